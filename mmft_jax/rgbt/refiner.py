"""The box refiner of `rgbt-lite`, which follows scale changes that the paper's online loop cannot.

It matches the feature grid of a candidate box against that of a reference box, and predicts the candidate's offsets.
"""

from functools import partial

import flax.linen as nn
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import DTypeLike
from jaxtyping import Float

from mmft_jax.layers.convolution import Conv
from mmft_jax.layers.dense import MLP, Dense

GRID_BIN_COUNT = 8
"""Number of bins along each axis of a grid."""
GRID_SCALE = 1.6
"""Size of a grid relative to its box."""

_DESCRIPTOR_WIDTH = 64
_HIDDEN_WIDTH = 48
_APPEARANCE_WIDTH = 16
_MATCHING_INVERSE_TEMPERATURE = 10.0
_OFFSET_SCALE = 0.1  # magnitude of a typical offset
_BIN_COORDINATES = (np.indices((GRID_BIN_COUNT,) * 2, np.float32).reshape(2, -1).T - (GRID_BIN_COUNT - 1) / 2) / 2


class Refiner(nn.Module):
    """Regresses box offsets, and their uncertainty, from the correlation of two grids."""

    dtype: DTypeLike = jnp.float32

    def setup(self) -> None:
        # The attribute names are keys of stored weights. `looks` is the appearance projection, `mix` the input
        # projection, and `places` the position embedding.
        dense = partial(Dense, dtype=self.dtype)
        conv = partial(Conv, kernel_size=3, dtype=self.dtype)
        self.descriptor = dense(_DESCRIPTOR_WIDTH)
        self.looks = dense(_APPEARANCE_WIDTH)
        self.mix = dense(_HIDDEN_WIDTH)
        self.places = self.param("places", nn.initializers.zeros, (GRID_BIN_COUNT**2, _HIDDEN_WIDTH))
        self.conv1 = conv(_HIDDEN_WIDTH)
        self.conv2 = conv(_DESCRIPTOR_WIDTH, stride=2)
        self.head = MLP((2 * _DESCRIPTOR_WIDTH, 8), dtype=self.dtype)

    def compute_descriptors(self, fused: Float[Array, "h w channels"]) -> Float[Array, "h w depth"]:
        """Projects `fused` (F4) to the feature map from which grids are pooled."""
        return self.descriptor(fused)

    def __call__(
        self, candidates: Float[Array, "n bins bins depth"], reference: Float[Array, "bins bins depth"]
    ) -> tuple[Float[Array, "n 4"], Float[Array, "n 4"]]:
        """Predicts how each candidate box must move to match the target.

        Args:
            candidates: The grids of the candidate boxes.
            reference: The grid of a box that is on the target.

        Returns:
            The offsets (see `boxes.encode_offsets`), and the log scale of the Laplace distribution of their errors.
        """
        candidates = candidates.reshape(len(candidates), -1, _DESCRIPTOR_WIDTH)
        reference = reference.reshape(-1, _DESCRIPTOR_WIDTH)
        similarities = _normalise_l2(candidates) @ _normalise_l2(reference).T
        flow = nn.softmax(_MATCHING_INVERSE_TEMPERATURE * similarities) @ _BIN_COORDINATES - _BIN_COORDINATES
        appearance = self.looks(candidates)
        inputs = [2 * similarities, flow, appearance, jnp.broadcast_to(self.looks(reference), appearance.shape)]
        x = nn.relu(self.mix(jnp.concatenate(inputs, axis=-1)) + self.places)
        x = x.reshape(-1, GRID_BIN_COUNT, GRID_BIN_COUNT, _HIDDEN_WIDTH)
        x = nn.relu(self.conv2(nn.relu(x + self.conv1(x))))
        offsets, log_scales = jnp.split(self.head(x.reshape(len(x), -1) / 4).astype(jnp.float32), 2, axis=-1)
        return _OFFSET_SCALE * offsets, jnp.log(_OFFSET_SCALE) + 3 * jnp.tanh(log_scales / 3)


def _normalise_l2(x: Array) -> Array:
    return x / jnp.sqrt((x * x).sum(axis=-1, keepdims=True) + 1e-4)
