"""Box geometry for NumPy and JAX arrays.

A box is float `x, y, w, h`, with (0, 0) the top-left corner of the first pixel. A function that takes or returns
another format names that format.
"""

from __future__ import annotations

from jaxtyping import Bool, Float

from mmft_jax.types import AnyArray

_MIN_AREA = 1e-12  # prevents division by zero


def compute_centre(box: Float[AnyArray, "*n 4"]) -> Float[AnyArray, "*n 2"]:
    """Returns the `x, y` centre of `box`."""
    return box[..., :2] + box[..., 2:] / 2


def xywh_to_cxcywh(box: Float[AnyArray, "*n 4"]) -> Float[AnyArray, "*n 4"]:
    """Converts `box` from top-left corner and size to centre and size."""
    return box.__array_namespace__().concat([compute_centre(box), box[..., 2:]], axis=-1)


def cxcywh_to_xywh(box: Float[AnyArray, "*n 4"]) -> Float[AnyArray, "*n 4"]:
    """Converts `box` from centre and size to top-left corner and size."""
    return box.__array_namespace__().concat([box[..., :2] - box[..., 2:] / 2, box[..., 2:]], axis=-1)


def points_to_xywh(points: Float[AnyArray, "*n points 2"]) -> Float[AnyArray, "*n 4"]:
    """Returns the axis-aligned bounding box of the `x, y` coordinates in `points`."""
    top_left = points.min(axis=-2)
    bottom_right = points.max(axis=-2)
    return points.__array_namespace__().concat([top_left, bottom_right - top_left], axis=-1)


def mask_to_xywh(mask: Bool[AnyArray, "height width"]) -> Float[AnyArray, "4"]:
    """Returns the bounding box of the true pixels of `mask`. An empty mask gives an empty box."""
    xp = mask.__array_namespace__()
    projections = mask.any(axis=0), mask.any(axis=1)
    start = xp.stack([projection.argmax() for projection in projections])
    stop = xp.stack([len(projection) - projection[::-1].argmax() for projection in projections])
    return xp.where(mask.any(), xp.concat([start, stop - start]), 0).astype(xp.float32)


def resize_box(box: Float[AnyArray, "*n 4"], size: Float[AnyArray, "*#n 2"]) -> Float[AnyArray, "*n 4"]:
    """Returns the box with the centre of `box` and the width and height in `size`."""
    xp = box.__array_namespace__()
    return xp.concat(xp.broadcast_arrays(compute_centre(box) - size / 2, size), axis=-1)


def encode_offsets(box: Float[AnyArray, "*#n 4"], target_box: Float[AnyArray, "*#n 4"]) -> Float[AnyArray, "*n 4"]:
    """Computes R-CNN's regression targets from `box` to `target_box`.

    Returns:
        The displacement of the centre in units of the size of `box`, followed by the log of the size ratio.
    """
    xp = box.__array_namespace__()
    displacement = (compute_centre(target_box) - compute_centre(box)) / box[..., 2:]
    return xp.concat([displacement, xp.log(target_box[..., 2:] / box[..., 2:])], axis=-1)


def apply_offsets(box: Float[AnyArray, "*#n 4"], box_offsets: Float[AnyArray, "*#n 4"]) -> Float[AnyArray, "*n 4"]:
    """Moves and scales `box` by `box_offsets`. The inverse of `encode_offsets`."""
    xp = box.__array_namespace__()
    size = box[..., 2:] * xp.exp(box_offsets[..., 2:])
    return xp.concat([compute_centre(box) + box_offsets[..., :2] * box[..., 2:] - size / 2, size], axis=-1)


def is_present(box: Float[AnyArray, "*n 4"]) -> Bool[AnyArray, "*n"]:
    """Returns False where `box` marks an absent target in any annotation convention: NaN, -1 or zero area."""
    return box.__array_namespace__().isfinite(box).all(axis=-1) & (box[..., 2:] > 0).all(axis=-1)


def _compute_areas(a: AnyArray, b: AnyArray) -> tuple[AnyArray, AnyArray, AnyArray]:
    """Returns the areas of the intersection, the union and the smallest enclosing box of `a` and `b`."""
    xp = a.__array_namespace__()
    a_end = a[..., :2] + a[..., 2:]
    b_end = b[..., :2] + b[..., 2:]
    intersection_size = xp.maximum(xp.minimum(a_end, b_end) - xp.maximum(a[..., :2], b[..., :2]), 0)
    enclosing_size = xp.maximum(a_end, b_end) - xp.minimum(a[..., :2], b[..., :2])
    intersection = intersection_size[..., 0] * intersection_size[..., 1]
    union = xp.maximum(a[..., 2] * a[..., 3] + b[..., 2] * b[..., 3] - intersection, _MIN_AREA)
    enclosing = xp.maximum(enclosing_size[..., 0] * enclosing_size[..., 1], _MIN_AREA)
    return intersection, union, enclosing


def compute_iou(a: Float[AnyArray, "*#n 4"], b: Float[AnyArray, "*#n 4"]) -> Float[AnyArray, "*n"]:
    """Returns the intersection over union of `a` and `b`, in continuous coordinates (sides have no +1)."""
    intersection, union, _ = _compute_areas(a, b)
    return intersection / union


def compute_giou(a: Float[AnyArray, "*#n 4"], b: Float[AnyArray, "*#n 4"]) -> Float[AnyArray, "*n"]:
    """Returns the generalised IoU of `a` and `b`: the IoU minus the uncovered fraction of their enclosing box."""
    intersection, union, enclosing = _compute_areas(a, b)
    return intersection / union - (enclosing - union) / enclosing


def clip_to_frame(
    box: Float[AnyArray, "*n 4"], frame_size: Float[AnyArray, "2"], min_side: float
) -> Float[AnyArray, "*n 4"]:
    """Clips the centre of a box to the frame, and its size to at most the frame's.

    Args:
        box: The box, in pixels.
        frame_size: Width and height of the frame.
        min_side: Minimum width and height of the result.
    """
    xp = box.__array_namespace__()
    size = xp.maximum(xp.minimum(box[..., 2:], frame_size), min_side)
    return xp.concat([xp.clip(compute_centre(box), 0, frame_size) - size / 2, size], axis=-1)
