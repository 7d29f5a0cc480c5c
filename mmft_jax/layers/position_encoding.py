"""Position encodings for tokens on a 2D grid, in row-major order."""

import math

import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Float


def make_sine_encoding(
    row_count: int, column_count: int, channel_count: int
) -> Float[np.ndarray, "rows*columns channels"]:
    """Returns DETR's sine position encoding.

    Args:
        row_count: Height of the token grid.
        column_count: Width of the token grid.
        channel_count: Width of the encoding. The first half of the channels encodes y, and the second half x.
    """
    channel_indices = np.arange(channel_count // 2)
    wavelengths = 10000.0 ** (2 * (channel_indices // 2) / channel_indices.size)

    def encode_axis(length: int) -> np.ndarray:
        angles = (np.arange(length)[:, None] + 1) / (length + 1e-6) * 2 * np.pi / wavelengths
        return np.where(channel_indices % 2 == 0, np.sin(angles), np.cos(angles))

    y_encoding = np.repeat(encode_axis(row_count), column_count, axis=0)
    x_encoding = np.tile(encode_axis(column_count), (row_count, 1))
    return np.concatenate([y_encoding, x_encoding], axis=-1).astype(np.float32)


def apply_rotary_encoding(tokens: Float[Array, "*n tokens channels"]) -> Float[Array, "*n tokens channels"]:
    """Applies the axial rotary position encoding to the `tokens` of a square grid.

    Adjacent channels are rotated as pairs: the first half of the pairs by x, and the second half by y.
    """
    grid_size = math.isqrt(tokens.shape[-2])
    frequency_count = tokens.shape[-1] // 4
    positions = np.indices((grid_size, grid_size))[::-1].reshape(2, -1).T
    wavelengths = 10000.0 ** (np.arange(frequency_count) / frequency_count)
    angles = (positions[..., None] / wavelengths).reshape(grid_size**2, -1)
    cos = np.cos(angles).astype(tokens.dtype)
    sin = np.sin(angles).astype(tokens.dtype)
    even = tokens[..., ::2]
    odd = tokens[..., 1::2]
    return jnp.stack([even * cos - odd * sin, odd * cos + even * sin], axis=-1).reshape(tokens.shape)
