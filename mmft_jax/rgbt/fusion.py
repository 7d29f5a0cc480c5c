"""The interface of SCAAFM, and of a module that replaces it."""

import flax.linen as nn
import jax.numpy as jnp
from jax import Array
from jax.typing import DTypeLike
from jaxtyping import Float


class RgbtFusion(nn.Module):
    """Computes the branch that Eq. 15 adds to the streams' features.

    To define one, subclass this class, write `__call__` under `@nn.compact`, and name it as `module:Class`.
    """

    dtype: DTypeLike = jnp.float32

    def __call__(
        self,
        search: Float[Array, "h w channels"],
        enhanced: Float[Array, "h w channels"],
        template: Float[Array, "k k channels"],
    ) -> Float[Array, "h w channels"]:
        """Fuses `search` (F1), `enhanced` (F2) and `template` (F3). Each has the visible, then the thermal channels."""
        raise NotImplementedError
