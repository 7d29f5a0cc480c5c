"""The classifier layers fc4 to fc6, which are trained online. Logit 0 is the background, and logit 1 the target."""

import flax.linen as nn
import jax.numpy as jnp
from jax import Array
from jax.typing import DTypeLike
from jaxtyping import Float

from mmft_jax.layers.dense import Dense
from mmft_jax.rgbt.ridge import LinearModel, fit_ridge

_TARGET_LOGIT = 3.0  # magnitude of the regression targets of `solve_fc6`
_RELATIVE_RIDGE_ALPHA = 0.1  # as a fraction of the total variance of the embeddings


class SharedLayers(nn.Module):
    """fc4 and fc5, which are shared by all videos in offline training."""

    width: int
    dropout_rate: float
    dtype: DTypeLike = jnp.float32

    @nn.compact
    def __call__(self, samples: Float[Array, "n features"], train: bool = False) -> Float[Array, "n hidden"]:
        """Returns the embeddings of `samples`. `train` enables dropout."""
        x = samples
        for name in ("fc4", "fc5"):
            x = nn.relu(Dense(self.width, dtype=self.dtype, name=name)(x))
            x = nn.Dropout(self.dropout_rate)(x, deterministic=not train)
        return x


def solve_fc6(positives: Float[Array, "p hidden"], negatives: Float[Array, "n hidden"]) -> LinearModel:
    """Fits fc6 by ridge regression, with equal total weight on the embeddings `positives` and `negatives`."""
    embeddings = jnp.concatenate([positives, negatives]).astype(jnp.float32)
    is_positive = jnp.arange(len(embeddings)) < len(positives)
    target_logits = _TARGET_LOGIT * jnp.where(is_positive, 1, -1)[:, None] * jnp.array([-1.0, 1.0])
    sample_weights = jnp.where(is_positive, 0.5 / len(positives), 0.5 / len(negatives))
    alpha = _RELATIVE_RIDGE_ALPHA * embeddings.var(axis=0).sum() + 1e-6
    return fit_ridge(embeddings, target_logits, sample_weights, alpha)


def compute_cross_entropy(
    positive_logits: Float[Array, "p 2"], negative_logits: Float[Array, "n 2"]
) -> Float[Array, "p+n"]:
    """Returns the loss of each sample: those of `positive_logits`, followed by those of `negative_logits`."""
    return -jnp.concatenate([nn.log_softmax(positive_logits)[:, 1], nn.log_softmax(negative_logits)[:, 0]])
