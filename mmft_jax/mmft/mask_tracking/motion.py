"""A constant-velocity model, which holds the expected position on course while masks are doubtful.

SAM 2.1 favours the object at the centre of the crop, where its memory has the target. If the crop followed each
doubtful mask, an occluder would stay there.
"""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array
from jaxtyping import Bool, Float

from mmft_jax import boxes
from mmft_jax.mmft.mask_tracking.rules import MaskRules

_VELOCITY_RATE = 0.2
_DOUBTFUL_VELOCITY_RATE = 0.03


class Motion(NamedTuple):
    velocity: Float[Array, "2"]
    """In pixels per frame."""
    offset: Float[Array, "2"]
    """From the centre of the last mask to the expected centre in the next frame. Zero after a reliable mask."""


def create_motion() -> Motion:
    """Returns the state of a target at rest."""
    return Motion(jnp.zeros(2), jnp.zeros(2))


def update_motion(
    motion: Motion,
    previous_box: Float[Array, "4"],
    mask_box: Float[Array, "4"],
    *,
    is_doubtful: Bool[Array, ""],
    has_jumped: Bool[Array, ""],
    rules: MaskRules,
) -> Motion:
    """Updates `motion` with the displacement from `previous_box` to `mask_box`, at a low gain if `is_doubtful`.

    If the target `has_jumped`, as after a cut or a re-detection, the model restarts at rest.
    """
    displacement = boxes.compute_centre(mask_box) - boxes.compute_centre(previous_box)
    rate = jnp.where(is_doubtful, _DOUBTFUL_VELOCITY_RATE, _VELOCITY_RATE)
    velocity = motion.velocity + rate * (displacement - motion.velocity)
    expected_displacement = jnp.where(motion.offset.any(), motion.offset, motion.velocity)
    offset = expected_displacement - displacement + velocity
    max_offset = rules.max_offset * jnp.sqrt(mask_box[2] * mask_box[3])  # the mask stays well inside the crop
    offset = jnp.where(is_doubtful & ~has_jumped, jnp.clip(offset, -max_offset, max_offset), 0)
    return Motion(jnp.where(has_jumped, 0, velocity), offset)
