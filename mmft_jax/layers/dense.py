"""Per-token layers, with the initialisers and the epsilon of the papers' PyTorch layers."""

from collections.abc import Callable
from functools import partial

import flax.linen as nn
import jax.numpy as jnp
from jax import Array
from jax.typing import DTypeLike
from jaxtyping import Float

from mmft_jax.layers.matmul import multiply_by_kernel

Dense = partial(nn.Dense, kernel_init=nn.initializers.xavier_uniform(), dot_general=multiply_by_kernel)
LayerNorm = partial(nn.LayerNorm, epsilon=1e-5)
gelu = partial(nn.gelu, approximate=False)


class MLP(nn.Module):
    """A stack of dense layers, with an activation and dropout between consecutive layers."""

    widths: tuple[int, ...]
    """Output width of each layer."""
    dropout_rate: float = 0.0
    dtype: DTypeLike = jnp.float32
    activation: Callable[[Array], Array] = nn.relu

    @nn.compact
    def __call__(self, x: Float[Array, "*tokens c_in"], train: bool = False) -> Float[Array, "*tokens c_out"]:
        """Applies the layers to the last axis of `x`. `train` enables dropout."""
        for index, width in enumerate(self.widths):
            if index > 0:
                x = nn.Dropout(self.dropout_rate)(self.activation(x), deterministic=not train)
            x = Dense(width, dtype=self.dtype, name=f"dense_{index}")(x)
        return x
