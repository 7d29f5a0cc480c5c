"""The first three convolutions of VGG-M at stride 8, as used by RT-MDNet."""

from functools import partial

import flax.linen as nn
import jax.numpy as jnp
from jax import Array
from jax.typing import DTypeLike
from jaxtyping import Float

from mmft_jax.layers.convolution import Conv, max_pool

RECEPTIVE_FIELD = 75
"""Side of an output cell's receptive field, in pixels."""


def _normalise_local_response(x: Array) -> Array:
    """Applies RT-MDNet's local response normalisation, whose window is a single channel."""
    root = jnp.sqrt(2 + 1e-4 * x * x)
    return x / (root * jnp.sqrt(root))  # two square roots are much cheaper than a power of 0.75


class VggM(nn.Module):
    """conv1 to conv3 of VGG-M, without padding."""

    channels: int = 512
    """Number of output channels."""
    dtype: DTypeLike = jnp.float32

    @nn.compact
    def __call__(self, images: Float[Array, "n h w 3"]) -> Float[Array, "n (h-67)/8 (w-67)/8 channels"]:
        """Encodes RGB `images` in the range [0, 1]."""
        conv = partial(Conv, padded=False, dtype=self.dtype)
        x = conv(96, kernel_size=7, stride=2, name="conv1")(255 * images - 128)
        x = max_pool(_normalise_local_response(nn.relu(x)), padded=False)
        x = _normalise_local_response(nn.relu(conv(256, kernel_size=5, stride=2, name="conv2")(x)))
        return nn.relu(conv(self.channels, kernel_size=3, dilation=3, name="conv3")(x))
