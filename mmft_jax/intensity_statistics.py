"""Robust statistics of pixel values, for NumPy and JAX arrays.

Every statistic reads a fixed number of pixels, ignores values that are not finite, and is equivariant to a positive
gain and an offset of the frame.
"""

from __future__ import annotations

from typing import NamedTuple

from jaxtyping import Float, Real

from mmft_jax import boxes
from mmft_jax.types import AnyArray

_TARGET_GRID_SIZE = 16
_CONTEXT_GRID_SIZE = 32
_TARGET_SCALE = 0.8  # of the box's sides; its border is mostly background
_CONTEXT_SCALE = 4.0  # of the box's mean side, which is about the search window
_TARGET_QUANTILES = (0.05, 0.95)
_CONTEXT_QUANTILES = (0.01, 0.5, 0.99)
_FRAME_QUANTILES = (0.1, 0.9)
# In units of the target's range. It is irrational so that no integer value ties with a limit, where rounding
# would decide differently for each gain.
_OUTLIER_DISTANCE = 5**0.5
_MIN_RANGE_TO_NOISE = 16.0
_MIN_RANGE_TO_QUANTISATION_STEP = 48.0
_MIN_DISTINCT_VALUES = 16  # with fewer, as in a binary image, the gaps between values are the signal


class Samples(NamedTuple):
    """Pixels on regular grids. Values that are not finite are NaN."""

    target: Float[AnyArray, "target_samples channels"]
    context: Float[AnyArray, "samples channels"]
    context_neighbours: Float[AnyArray, "samples channels"]
    """The pixel to the right of each one in `context`."""
    frame: Float[AnyArray, "samples channels"]


class LocalRange(NamedTuple):
    """The values of a target and its context. All are NaN for a channel without a finite sample."""

    low: Float[AnyArray, "channels"]
    median: Float[AnyArray, "channels"]
    high: Float[AnyArray, "channels"]


def _sample_grid(frame: AnyArray, region: AnyArray, grid_size: int, column_offset: int = 0) -> AnyArray:
    """Reads `grid_size` × `grid_size` pixels of the part of `region` that is inside `frame`."""
    xp = region.__array_namespace__()
    frame_size = xp.asarray(frame.shape[1::-1], dtype=xp.float32)
    start = xp.clip(region[:2], 0, frame_size)
    stop = xp.clip(region[:2] + region[2:], 0, frame_size)
    fractions = (xp.arange(grid_size, dtype=xp.float32)[:, None] + 0.5) / grid_size
    columns, rows = xp.floor(start + fractions * (stop - start)).astype(xp.int32).T
    rows = xp.clip(rows, 0, frame.shape[0] - 1)
    columns = xp.clip(columns + column_offset, 0, frame.shape[1] - 1)
    pixels = frame[rows[:, None], columns].astype(xp.float32).reshape(grid_size**2, -1)
    return xp.where(xp.isfinite(pixels), pixels, xp.nan)


def sample_pixels(frame: Real[AnyArray, "height width channels"], box: Float[AnyArray, "4"] | None) -> Samples:
    """Samples the target, its context and the whole frame.

    Args:
        frame: Pixels in any unit.
        box: The target's `x, y, w, h` in pixels. If None, the whole frame is the target.
    """
    xp = frame.__array_namespace__()
    frame_box = xp.asarray([0, 0, frame.shape[1], frame.shape[0]], dtype=xp.float32)
    box = frame_box if box is None else xp.asarray(box, dtype=xp.float32)
    context_box = boxes.resize_box(box, box[2:] + (_CONTEXT_SCALE - 1) * xp.sqrt(box[2] * box[3]))
    return Samples(
        target=_sample_grid(frame, boxes.resize_box(box, _TARGET_SCALE * box[2:]), _TARGET_GRID_SIZE),
        context=_sample_grid(frame, context_box, _CONTEXT_GRID_SIZE),
        context_neighbours=_sample_grid(frame, context_box, _CONTEXT_GRID_SIZE, column_offset=1),
        frame=_sample_grid(frame, frame_box, _CONTEXT_GRID_SIZE),
    )


def _select_quantiles(
    sorted_values: AnyArray, start: AnyArray, stop: AnyArray, quantiles: tuple[float, ...]
) -> AnyArray:
    """Selects nearest-rank quantiles among the rows from `start` to `stop` of each sorted column."""
    xp = sorted_values.__array_namespace__()
    ranks = xp.asarray(quantiles, dtype=xp.float32)[:, None] * (stop - start - 1).astype(xp.float32)
    indices = xp.clip(start + ranks.astype(xp.int32), 0, len(sorted_values) - 1)
    return xp.take_along_axis(sorted_values, indices, axis=0)


def compute_quantiles(
    values: Float[AnyArray, "samples channels"], quantiles: tuple[float, ...]
) -> Float[AnyArray, "quantiles channels"]:
    """Computes each channel's nearest-rank `quantiles` of the `values` that are not NaN, or NaN if all are."""
    xp = values.__array_namespace__()
    count = (~xp.isnan(values)).sum(axis=0)
    return _select_quantiles(xp.sort(values, axis=0), xp.zeros_like(count), count, quantiles)


def compute_frame_range(samples: Samples) -> Float[AnyArray, "2 channels"]:
    """Computes a low and a high quantile of the whole frame."""
    return compute_quantiles(samples.frame, _FRAME_QUANTILES)


def _estimate_quantisation_step(values: Float[AnyArray, "samples channels"]) -> Float[AnyArray, "channels"]:
    """Returns the smallest gap between each channel's distinct `values`, or 0 if there are too few of them."""
    xp = values.__array_namespace__()
    gaps = xp.diff(xp.sort(values, axis=0), axis=0)
    is_gap = gaps > 0
    return xp.where(is_gap.sum(axis=0) >= _MIN_DISTINCT_VALUES, xp.where(is_gap, gaps, xp.inf).min(axis=0), 0)


def compute_local_range(samples: Samples) -> LocalRange:
    """Computes each channel's range over the target and its context.

    The target and the context's median define a core range. Context values far outside it, such as glare, a hot
    spot or an undeclared no-data value, are excluded. The result is wide enough to keep sensor noise and
    quantisation steps faint.
    """
    xp = samples.context.__array_namespace__()
    context = xp.sort(samples.context, axis=0)
    count = (~xp.isnan(context)).sum(axis=0)
    (context_median,) = _select_quantiles(context, xp.zeros_like(count), count, (0.5,))
    target_low, target_high = compute_quantiles(samples.target, _TARGET_QUANTILES)
    core_low = xp.fmin(target_low, context_median)
    core_high = xp.fmax(target_high, context_median)
    (noise,) = compute_quantiles(abs(samples.context - samples.context_neighbours), (0.5,))
    step = _estimate_quantisation_step(samples.frame)
    min_range = xp.fmax(_MIN_RANGE_TO_NOISE * noise, _MIN_RANGE_TO_QUANTISATION_STEP * step)

    tolerance = xp.where(core_high > core_low, _OUTLIER_DISTANCE * (core_high - core_low), xp.inf)
    start = (context < core_low - tolerance).sum(axis=0)
    stop = (context <= core_high + tolerance).sum(axis=0)
    low, median, high = _select_quantiles(context, start, stop, _CONTEXT_QUANTILES)
    low = xp.fmin(low, core_low)
    high = xp.fmax(high, core_high)
    margin = xp.maximum(min_range - (high - low), 0) / 2
    return LocalRange(low=low - margin, median=median, high=high + margin)
