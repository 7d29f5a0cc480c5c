"""A small head that corrects the tracker's box towards a user's annotation convention.

Its output is initially zero, and it affects only the reported box, not the tracker's state. So a video is tracked
once, and the head is then trained and validated on the recorded features.
"""

from typing import NamedTuple

import flax.linen as nn
import jax.numpy as jnp
from jax import Array
from jaxtyping import Float

from mmft_jax import boxes
from mmft_jax.types import AnyArray

BOX_FEATURE_COUNT = 19
BOX_HEAD = "box_head"
"""The top-level parameter key."""

_FEATURE_SCALE = 3.0  # gives about unit variance
_MAX_FEATURE = 3.0
_MAX_OFFSET = 0.7  # in the units of `boxes.apply_offsets`


class BoxExample(NamedTuple):
    """One tracked frame. Boxes are in pixels."""

    box: Float[AnyArray, "*n 4"]
    features: Float[AnyArray, "*n features"]
    expected_box: Float[AnyArray, "*n 4"]


class BoxHead(nn.Module):
    """A linear map and one hidden layer of `width` units, from `compute_box_features` to a box's offsets."""

    width: int

    @nn.compact
    def __call__(self, box: Float[Array, "*n 4"], features: Float[Array, "*n features"]) -> Float[Array, "*n 4"]:
        x = jnp.clip(_FEATURE_SCALE * features, -_MAX_FEATURE, _MAX_FEATURE)
        x = jnp.concatenate([x, nn.gelu(nn.Dense(self.width, precision="highest", name="hidden")(x))], axis=-1)
        offsets = nn.Dense(4, kernel_init=nn.initializers.zeros, precision="highest", name="output")(x)
        offsets = _MAX_OFFSET * jnp.tanh(offsets)
        # As `boxes.apply_offsets`, in a form that returns `box` without rounding if the offsets are zero.
        growth = box[..., 2:] * jnp.expm1(offsets[..., 2:])
        return box + jnp.concatenate([offsets[..., :2] * box[..., 2:] - growth / 2, growth], axis=-1)


class BoxHeadObjective(nn.Module):
    """The GIoU loss of a `BoxHead`. It implements `Trainable` and `Initialisable`."""

    width: int

    def setup(self) -> None:
        self.box_head = BoxHead(self.width)

    def __call__(self, example: BoxExample, train: bool = False) -> dict[str, Float[Array, ""]]:
        return {"giou": 1 - boxes.compute_giou(self.box_head(example.box, example.features), example.expected_box)}

    @nn.nowrap
    def loss_counts(self, pair: BoxExample) -> dict[str, Float[Array, ""]]:
        """Returns the contribution of the example `pair` to the loss's denominator."""
        return {"giou": jnp.ones(())}

    @nn.nowrap
    def make_dummy_pair(self) -> BoxExample:
        """Returns an example with the shapes that parameter initialisation needs."""
        return BoxExample(jnp.ones(4), jnp.zeros(BOX_FEATURE_COUNT), jnp.ones(4))
