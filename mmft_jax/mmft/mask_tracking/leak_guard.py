"""Keeps a mask that spreads into an occluder or the background out of the box and the memory.

A leak that enters the memory becomes permanent, and SAM 2.1 soon predicts a high IoU for it. With a clean memory, the
model returns to the target once the objects separate. So a doubtful mask may grow only slowly, and after any sign of a
leak nothing doubtful is stored for several frames. A trusted mask is exempt from both rules, and so is a
target that deforms or rotates, because it is lost without a current memory.
"""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array
from jaxtyping import Bool, Float

from mmft_jax import boxes
from mmft_jax.mmft.mask_tracking.rules import MaskRules
from mmft_jax.mmft.mask_tracking.selection import Candidate

_GROWTH_SLACK = 2.0  # in pixels
_TRUSTED_SIZE_RATE = 0.3
_DOUBTFUL_SIZE_RATE = 0.03
_AREA_RATE = 0.1
_PREDICTED_IOU_RATE = 0.05
_CORRELATION_RATE = 0.05
_INITIAL_CORRELATION = 0.7


class MaskSummary(NamedTuple):
    size: Float[Array, "2"]
    """Width and height of the mask's bounding box, in pixels."""
    area: Float[Array, ""]
    """In square pixels."""
    predicted_iou: Float[Array, ""]
    correlation: Float[Array, ""]
    """Of the template match."""


class LeakGuard(NamedTuple):
    average: MaskSummary
    """Moving averages over the frames in which the target was present."""
    freeze_count: Float[Array, ""]
    """Number of further frames for which the memory is frozen."""


def create_leak_guard(size: Float[Array, "2"], area: Float[Array, ""]) -> LeakGuard:
    """Returns the state for a first mask of `size` and `area`, which has no predicted IoU."""
    average = MaskSummary(size, area, predicted_iou=jnp.zeros(()), correlation=jnp.float32(_INITIAL_CORRELATION))
    return LeakGuard(average, freeze_count=jnp.zeros(()))


def is_rigid(guard: LeakGuard, rules: MaskRules) -> Bool[Array, ""]:
    """Returns whether the target has matched its template well in the recent frames that were not suspect."""
    return guard.average.correlation > rules.rigid_correlation


def is_trusted_mask(guard: LeakGuard, candidate: Candidate, rules: MaskRules) -> Bool[Array, ""]:
    """Returns whether `candidate` has a high predicted IoU, resembles the first frame, or is of a deformable target."""
    is_similar = candidate.similarities[0] > rules.trusted_similarity
    return (candidate.predicted_iou > rules.trusted_iou) | is_similar | ~is_rigid(guard, rules)


def limit_size(
    guard: LeakGuard, size: Float[Array, "2"], is_trusted: Bool[Array, ""], rules: MaskRules
) -> Float[Array, "2"]:
    """Returns the part of a mask's `size` that is plausible."""
    return jnp.where(is_trusted, size, jnp.minimum(size, rules.max_growth * guard.average.size + _GROWTH_SLACK))


def select_region(
    mask_box: Float[Array, "4"], size: Float[Array, "2"], preferred_box: Float[Array, "4"]
) -> Float[Array, "4"]:
    """Returns the box of `size` inside `mask_box` whose centre is nearest to that of `preferred_box`."""
    corner = jnp.clip(boxes.compute_centre(preferred_box) - size / 2, mask_box[:2], mask_box[:2] + mask_box[2:] - size)
    return jnp.concatenate([corner, size])


def update_leak_guard(
    guard: LeakGuard,
    mask: MaskSummary,
    *,
    is_present: Bool[Array, ""],
    is_trusted: Bool[Array, ""],
    is_limited: Bool[Array, ""],
    rules: MaskRules,
) -> tuple[LeakGuard, Bool[Array, ""]]:
    """Returns the next state, and whether `mask` may be stored.

    Args:
        guard: The state before the frame.
        mask: The frame's mask, after `limit_size`.
        is_present: Whether that mask is the target's. If not, it is ignored.
        is_trusted: The result of `is_trusted_mask`.
        is_limited: Whether `limit_size` has reduced it.
        rules: The tracker's rules.
    """
    average = guard.average
    area_ratio = jnp.maximum(mask.area, 1) / jnp.maximum(average.area, 1)
    is_suspect = is_limited | (area_ratio > rules.max_area_ratio)
    is_suspect |= mask.predicted_iou < rules.min_iou_ratio * average.predicted_iou
    should_freeze = is_present & is_suspect & ~is_trusted
    freeze_count = jnp.where(should_freeze, rules.freeze_frame_count, jnp.maximum(guard.freeze_count - 1, 0))

    size_rate = jnp.where(is_trusted, _TRUSTED_SIZE_RATE, _DOUBTFUL_SIZE_RATE)
    iou_rate = jnp.where(average.predicted_iou > 0, _PREDICTED_IOU_RATE, 1)
    correlation_rate = (is_present & (freeze_count == 0)) * _CORRELATION_RATE
    average = MaskSummary(
        size=average.size * (mask.size / average.size) ** (is_present * size_rate),
        area=average.area * area_ratio ** (is_present * _AREA_RATE),
        predicted_iou=average.predicted_iou + is_present * iou_rate * (mask.predicted_iou - average.predicted_iou),
        correlation=average.correlation + correlation_rate * (mask.correlation - average.correlation),
    )
    return LeakGuard(average, freeze_count), is_trusted | (freeze_count == 0)
