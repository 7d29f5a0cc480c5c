"""The MMFT network (Section 3.1): band reduction and fusion around the encoder of a base tracker."""

from collections.abc import Callable, Collection

import flax.linen as nn
import jax.numpy as jnp
from jax import Array
from jax.typing import DTypeLike
from jaxtyping import Float, PRNGKeyArray

from mmft_jax import spectra
from mmft_jax.bases.protocol import BaseNetwork, Features
from mmft_jax.bases.sam2.network import Sam2
from mmft_jax.bases.transt.network import TransT
from mmft_jax.config import AdapterConfig, ModelConfig, Sam2Config
from mmft_jax.initialisation import init_params
from mmft_jax.mmft.band_reduction import BandReduction, project_bands
from mmft_jax.mmft.box_head import BOX_FEATURE_COUNT, BoxHead
from mmft_jax.mmft.fusions import resolve_fusion
from mmft_jax.normalisation import scale_pixels
from mmft_jax.pair import Pair
from mmft_jax.types import Params

BASE = ("base",)
ADAPTER = ("band_reduction", "fusion")

BASE_NETWORKS: dict[str, Callable[..., BaseNetwork]] = {"transt": TransT, "sam2": Sam2}
"""The constructor of each kind of base, which takes its config and a dtype. `register_family` adds entries."""


class MMFT(nn.Module):
    """A base with an adapter. Methods process one example, whose pixels are normalised so that white is 1.

    The top-level parameter keys are `base`, `band_reduction`, `fusion` and `box_head`. Without an adapter, the base is
    applied to the false-colour view. That equals a newly initialised adapter with fusion weights (1, 0, 0), but does
    not encode the views whose weight is zero.
    """

    base: BaseNetwork
    adapter: AdapterConfig | None
    dtype: DTypeLike = jnp.float32
    box_head: BoxHead | None = None

    def setup(self) -> None:
        if self.adapter:
            self.band_reduction = BandReduction(self.adapter)
            self.fusion = resolve_fusion(self.adapter.fusion)(self.adapter, self.dtype)

    def encode(self, crop: Float[Array, "size size channels"], train: bool = False) -> Features:
        """Encodes the views of `crop`, and fuses their main feature maps. `train` enables dropout."""
        if self.adapter:
            features = self.base.encode(self.band_reduction(crop))
            main = self.fusion(features.main, train)
        else:
            bands = crop.shape[-1]
            view = (
                crop
                if bands == spectra.RGB_CHANNEL_COUNT
                else project_bands(crop, spectra.make_false_colour_matrix(bands))
            )
            features = self.base.encode(view[None])
            main = features.main[0]
        return Features(main, tuple(detail[0] for detail in features.detail))

    def refine_box(self, box: Float[Array, "4"], features: Float[Array, "features"]) -> Float[Array, "4"]:
        """Applies the box head, if there is one, to `box` and its `features`."""
        return box if self.box_head is None else self.box_head(box, features)

    def __call__(self, pair: Pair, train: bool = False) -> dict[str, Float[Array, ""]]:
        """Returns the contribution of `pair` to each loss term's numerator. A frozen base has no dropout."""
        if self.is_initializing():
            self.refine_box(pair.search_box, jnp.zeros(BOX_FEATURE_COUNT))
        template_black = 0.0 if pair.template_black is None else pair.template_black
        search_black = 0.0 if pair.search_black is None else pair.search_black
        template = self.encode(scale_pixels(pair.template, template_black, pair.template_gain), train)
        search = self.encode(scale_pixels(pair.search, search_black, pair.search_gain), train)
        train_base = train and not self.adapter
        return self.base.loss_sums(template, pair.template_box, search, pair.search_box, train_base)

    @nn.nowrap
    def loss_counts(self, pair: Pair) -> dict[str, Float[Array, ""]]:
        """Returns the contribution of `pair` to each loss term's denominator."""
        return self.base.loss_counts(pair.search_box)

    @nn.nowrap
    def make_dummy_pair(self) -> Pair:
        """Returns a training example with the shapes that parameter initialisation needs."""

        def make_dummy_crop(size: int) -> tuple[Array, Array, Array]:
            return jnp.zeros((size, size, spectra.RGB_CHANNEL_COUNT)), jnp.ones(()), jnp.array([0.25, 0.25, 0.5, 0.5])

        return Pair(*make_dummy_crop(self.base.template_shape.size), *make_dummy_crop(self.base.search_shape.size))


def build(config: ModelConfig, dtype: DTypeLike = jnp.float32) -> MMFT:
    """Builds the network of `config`. It computes in `dtype`, and its parameters are always float32."""
    base = BASE_NETWORKS[config.kind](config.base, dtype)
    head_width = config.base.box_head_width if isinstance(config.base, Sam2Config) else 0
    return MMFT(base, config.adapter, dtype, BoxHead(head_width) if head_width else None)


def fresh_params(network: MMFT, key: PRNGKeyArray, parts: Collection[str] = BASE + ADAPTER) -> Params:
    """Returns initial parameters of `network`.

    Args:
        network: The network to initialise.
        key: PRNG key of the initialisers.
        parts: The top-level parameter keys to initialise. The others are not computed.
    """
    return init_params(network, key, skipped_parts=[name for name in BASE + ADAPTER if name not in parts])
