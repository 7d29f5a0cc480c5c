"""The trainable RGB-thermal network: the layers of `features` with the offline losses of `losses`."""

import flax.linen as nn
import jax.numpy as jnp

from mmft_jax.rgbt.features import RgbtFeatureNetwork
from mmft_jax.rgbt.losses import LossTerms, compute_multi_domain_loss, compute_ridge_loss
from mmft_jax.rgbt.views import RgbtPair, View
from mmft_jax.rgbt_normalisation import RGBT_CHANNEL_COUNT


class RgbtNetwork(RgbtFeatureNetwork):
    """Adds the interface that the training step calls. It has the same parameters as its base class."""

    def __call__(self, pair: RgbtPair, train: bool = False) -> LossTerms:
        """Returns one pair's contribution to the numerator of each loss term.

        Args:
            pair: One training example, without a batch axis.
            train: Whether to enable dropout. If False, fc6 is always solved, because validation videos have no row
                in the fc6 table.
        """
        if train and self.config.fc6 == "stored":
            return compute_multi_domain_loss(self, pair)
        return compute_ridge_loss(self, pair, train)

    @nn.nowrap
    def loss_counts(self, pair: RgbtPair) -> LossTerms:
        """Returns the contribution of `pair` to the denominator of each loss term, which is always 1."""
        return dict.fromkeys(("classification", "ranking", "box"), jnp.ones(()))

    @nn.nowrap
    def make_dummy_pair(self) -> RgbtPair:
        """Returns a training example with the shapes that parameter initialisation needs."""
        size = self.config.canvas.size
        windows = jnp.tile(jnp.array([0.0, 0.0, size, size]), (2, 1))
        views = View(jnp.zeros((2, size, size, RGBT_CHANNEL_COUNT)), windows)
        zero = jnp.zeros((), jnp.int32)
        return RgbtPair(views, boxes=windows / 4, domain=zero, batch_index=zero, seed=zero)
