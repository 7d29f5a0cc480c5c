"""The intensity normalisation of tracking, training and drawing, for NumPy and JAX arrays.

Eight-bit colour is divided by 255. Any other frame gets a black level and a gain from the pixels around the target,
so that its own unit and offset have no effect. The bands of a sensor use the same values, which preserves spectra.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple, TypeVar

import numpy as np
from jaxtyping import Bool, Float, Int, Real

from mmft_jax import spectra
from mmft_jax.intensity_statistics import (
    LocalRange,
    Samples,
    compute_frame_range,
    compute_local_range,
    compute_quantiles,
    sample_pixels,
)
from mmft_jax.types import AnyArray

_Result = TypeVar("_Result")

_OUTLIER_BAND_DISTANCE = 17**0.5  # in units of the median band's range; irrational, so that integers do not tie
_REFERENCE_RATE = 0.05  # per frame


class _Levels(NamedTuple):
    """The normalised values of the ends of the local range, and the value at which pixels are clipped."""

    low: float
    high: float
    maximum: float


_IMAGE_LEVELS = _Levels(low=0.08, high=0.92, maximum=1.0)
# The darkest band of a scene reflects some light, and clipping a brighter material would change its spectrum.
_SPECTRAL_LEVELS = _Levels(low=0.2, high=1.0, maximum=2.0)


class BandCorrection(NamedTuple):
    """Makes normalised band `b` into `scale[b] * mean(bands[sources[:, b]]) + shift[b]`.

    A stuck band becomes the mean of its nearest regular bands, and a band on another scale is mapped to theirs.
    """

    is_needed: Bool[AnyArray, ""]
    sources: Int[AnyArray, "2 channels"]
    scale: Float[AnyArray, "channels"]
    shift: Float[AnyArray, "channels"]


class Exposure(NamedTuple):
    """The statistics that detect a change of exposure. They are of the intensity: the mean of the regular bands."""

    is_regular: Bool[AnyArray, "channels"]
    local_range: Float[AnyArray, "2"]
    """The first frame's range around the target, at the current exposure."""
    frame_range: Float[AnyArray, "2"]
    """The whole frame's expected range, at the current exposure."""


class Normalisation(NamedTuple):
    """`(pixels - black) * gain` is 0 for black and 1 for white."""

    black: Float[AnyArray, ""]
    gain: Float[AnyArray, ""]
    fill: Float[AnyArray, "channels"]
    """The value of a pixel that is outside the frame or not finite, in the frame's unit."""
    is_fixed: Bool[AnyArray, ""]
    """True for eight-bit colour."""
    correction: BandCorrection
    exposure: Exposure


def _get_levels(channel_count: int) -> _Levels:
    return _IMAGE_LEVELS if channel_count <= spectra.RGB_CHANNEL_COUNT else _SPECTRAL_LEVELS


def _branch(condition: AnyArray, if_true: Callable[[], _Result], if_false: Callable[[], _Result]) -> _Result:
    """Evaluates only the branch that `condition` selects, also under `jax.jit`."""
    if isinstance(condition, bool | np.generic | np.ndarray):
        return if_true() if condition else if_false()
    from jax import lax  # already loaded, since `condition` is a JAX array

    return lax.cond(condition, if_true, if_false)


def estimate_normalisation(
    frame: Real[AnyArray, "height width channels"], box: Float[AnyArray, "4"] | None = None
) -> Normalisation:
    """Estimates the normalisation of a track from its first frame.

    Args:
        frame: The bands of one sensor, in any unit. Values that are not finite are ignored.
        box: The target's `x, y, w, h` in pixels. If None, the whole frame is the target.
    """
    xp = frame.__array_namespace__()
    if frame.dtype != xp.uint8 or frame.shape[-1] != spectra.RGB_CHANNEL_COUNT:
        return _estimate_from_values(frame, box)
    is_colour = (frame[..., 0] != frame[..., 1]).any() | (frame[..., 0] != frame[..., 2]).any()
    return _branch(is_colour, lambda: _estimate_eight_bit(frame), lambda: _estimate_from_values(frame, box))


def estimate_visible_normalisation(
    frame: Real[AnyArray, "height width 3"], box: Float[AnyArray, "4"] | None = None
) -> Normalisation:
    """As `estimate_normalisation`, for the visible channels of an RGB-thermal frame.

    They have the dtype of the thermal channel, so their values decide whether they are eight-bit: all are integers
    from 0 to 255. A night scene may have no colour, and is eight-bit too.
    """
    xp = frame.__array_namespace__()
    values = sample_pixels(frame, None).frame
    is_eight_bit = (xp.isnan(values) | (values == xp.clip(xp.round(values), 0, 255))).all()
    return _branch(is_eight_bit, lambda: _estimate_eight_bit(frame), lambda: _estimate_from_values(frame, box))


def _estimate_eight_bit(frame: AnyArray) -> Normalisation:
    """As in TransT, the fill is each channel's mean, rounded down."""
    xp = frame.__array_namespace__()
    height, width, _ = frame.shape
    finite = xp.nan_to_num(frame, posinf=0, neginf=0) if frame.dtype.kind == "f" else frame
    means = finite.sum(axis=0, dtype=xp.int32).astype(xp.float32).sum(axis=0) / (height * width)
    return make_eight_bit_normalisation(fill=xp.floor(means))


def make_eight_bit_normalisation(fill: Float[AnyArray, "channels"]) -> Normalisation:
    """Returns the fixed normalisation that divides by 255, with `fill` outside the frame."""
    xp = fill.__array_namespace__()
    channel_count = len(fill)
    full_range = xp.asarray([0, 255], dtype=xp.float32)
    return Normalisation(
        black=xp.asarray(0, dtype=xp.float32),
        gain=xp.asarray(1 / 255, dtype=xp.float32),
        fill=fill,
        is_fixed=xp.asarray(True),
        correction=BandCorrection(
            is_needed=xp.asarray(False),
            sources=xp.tile(xp.arange(channel_count, dtype=xp.int32), (2, 1)),
            scale=xp.ones(channel_count, dtype=xp.float32),
            shift=xp.zeros(channel_count, dtype=xp.float32),
        ),
        exposure=Exposure(xp.ones(channel_count, dtype=xp.bool), full_range, full_range),
    )


def _estimate_from_values(frame: AnyArray, box: AnyArray | None) -> Normalisation:
    xp = frame.__array_namespace__()
    levels = _get_levels(frame.shape[-1])
    samples = sample_pixels(frame, box)
    ranges = compute_local_range(samples)
    is_stuck = _find_stuck_bands(samples)
    is_regular = _find_regular_bands(ranges, is_stuck)
    low = xp.nan_to_num(xp.where(is_regular, ranges.low, xp.inf).min(), posinf=0)
    high = xp.nan_to_num(xp.where(is_regular, ranges.high, -xp.inf).max(), neginf=0)
    gain = (levels.high - levels.low) / xp.where(high > low, high - low, xp.maximum(abs(high), 1))
    black = low - levels.low / gain
    local_range, frame_range = _measure_intensity(samples, is_regular)
    normalised_ranges = LocalRange(*((values - black) * gain for values in ranges))
    return Normalisation(
        black=black.astype(xp.float32),
        gain=gain.astype(xp.float32),
        fill=xp.where(xp.isnan(ranges.median), low, ranges.median),
        is_fixed=xp.asarray(False),
        correction=_fit_band_correction(normalised_ranges, is_stuck, is_regular),
        exposure=Exposure(is_regular, xp.nan_to_num(local_range), xp.nan_to_num(frame_range)),
    )


def _find_stuck_bands(samples: Samples) -> Bool[AnyArray, "channels"]:
    """Finds the bands with at most one finite value in the frame. In a blank frame, no band is stuck."""
    xp = samples.frame.__array_namespace__()
    values = xp.concat([samples.target, samples.context, samples.frame])
    is_missing = xp.isnan(values)
    varies = xp.where(is_missing, -xp.inf, values).max(axis=0) > xp.where(is_missing, xp.inf, values).min(axis=0)
    return ~varies & varies.any()


def _find_regular_bands(ranges: LocalRange, is_stuck: AnyArray) -> Bool[AnyArray, "channels"]:
    """Finds the bands that are not stuck, and whose range is not far from the median band's."""
    xp = is_stuck.__array_namespace__()
    limits = xp.where(is_stuck[:, None], xp.nan, xp.stack([ranges.low, ranges.high], axis=-1))
    low, high = compute_quantiles(limits, (0.5,))[0]
    tolerance = xp.where(high > low, _OUTLIER_BAND_DISTANCE * (high - low), xp.inf)
    return ~is_stuck & (ranges.low >= low - tolerance) & (ranges.high <= high + tolerance)


def _fit_band_correction(ranges: LocalRange, is_stuck: AnyArray, is_regular: AnyArray) -> BandCorrection:
    """Fits the correction of the irregular bands, from all bands' normalised `ranges`."""
    xp = is_stuck.__array_namespace__()
    band_count = len(is_stuck)
    levels = _get_levels(band_count)
    bands = xp.arange(band_count, dtype=xp.int32)
    is_rescaled = ~is_regular & (ranges.high > ranges.low)
    is_replaced = ~is_regular & ~is_rescaled
    below = xp.where(is_regular & (bands < bands[:, None]), bands, -1).max(axis=1)
    above = xp.where(is_regular & (bands > bands[:, None]), bands, band_count).min(axis=1)
    neighbours = xp.stack([xp.where(below < 0, above, below), xp.where(above == band_count, below, above)])
    scale = xp.where(is_rescaled, (levels.high - levels.low) / xp.where(is_rescaled, ranges.high - ranges.low, 1), 1)
    return BandCorrection(
        is_needed=is_regular.any() & ~is_regular.all(),
        sources=xp.where(is_replaced, neighbours, bands).astype(xp.int32),
        scale=scale.astype(xp.float32),
        shift=xp.where(is_rescaled, levels.low - scale * ranges.low, 0).astype(xp.float32),
    )


def _measure_intensity(samples: Samples, is_regular: AnyArray) -> tuple[Float[AnyArray, "2"], Float[AnyArray, "2"]]:
    """Returns the range of the regular bands' mean around the target, and in the whole frame."""
    xp = is_regular.__array_namespace__()

    def average_bands(values: AnyArray) -> AnyArray:
        is_used = is_regular & ~xp.isnan(values)
        count = is_used.sum(axis=1, keepdims=True).astype(xp.float32)
        # Dividing first keeps a no-data value of -3.4e38 from overflowing.
        return xp.where(is_used | (count == 0), values / xp.where(count > 0, count, xp.nan), 0).sum(axis=1)[:, None]

    intensity = Samples(*map(average_bands, samples))
    local = compute_local_range(intensity)
    return xp.concat([local.low, local.high]), compute_frame_range(intensity)[:, 0]


def _map_range(values: AnyArray, source: AnyArray, target: AnyArray) -> AnyArray:
    """Applies the affine map from the range `source` to the range `target`. An empty range gives a gain of 1."""
    xp = source.__array_namespace__()
    has_extent = (source[1] > source[0]) & (target[1] > target[0])
    gain = xp.where(has_extent, (target[1] - target[0]) / xp.where(has_extent, source[1] - source[0], 1), 1)
    return target[0] + gain * (values - source[0])


def update_normalisation(
    normalisation: Normalisation, frame: Real[AnyArray, "height width channels"], box: Float[AnyArray, "4"] | None
) -> Normalisation:
    """Follows a change of exposure: a gain or an offset that affects the whole frame.

    The range around the target also changes when an object enters it or the target leaves, and the whole frame's when
    the camera pans. So each end of the range moves only as far as both statistics agree: to the median of its
    previous value and their two estimates.

    Args:
        normalisation: That of the previous frame.
        frame: The next frame.
        box: The target's last known `x, y, w, h`. If None, the whole frame is the target.
    """
    xp = frame.__array_namespace__()
    previous = normalisation.exposure
    samples = sample_pixels(frame, box)  # outside the branch, whose operands XLA copies

    def update_exposure() -> Normalisation:
        local_estimate, frame_range = _measure_intensity(samples, previous.is_regular)
        frame_estimate = _map_range(previous.local_range, previous.frame_range, frame_range)
        lower = xp.minimum(local_estimate, frame_estimate)
        upper = xp.maximum(local_estimate, frame_estimate)
        is_informative = (local_estimate[1] > local_estimate[0]) & xp.isfinite(frame_estimate).all()
        local_range = xp.where(is_informative, xp.clip(previous.local_range, lower, upper), previous.local_range)

        def apply_exposure(values: AnyArray) -> AnyArray:
            return _map_range(values, previous.local_range, local_range)

        # The expected range converges to the scene's, so that an earlier pan does not hide a change of exposure.
        expected_range = apply_exposure(previous.frame_range)
        expected_range += xp.where(is_informative, _REFERENCE_RATE * (frame_range - expected_range), 0)
        old_extent = previous.local_range[1] - previous.local_range[0]
        ratio = xp.where(old_extent > 0, old_extent / xp.where(old_extent > 0, local_range[1] - local_range[0], 1), 1)
        return normalisation._replace(
            black=apply_exposure(normalisation.black),
            gain=normalisation.gain * ratio,
            fill=apply_exposure(normalisation.fill),
            exposure=Exposure(previous.is_regular, local_range, expected_range),
        )

    return _branch(normalisation.is_fixed, lambda: normalisation, update_exposure)


def scale_pixels(
    pixels: Real[AnyArray, "*shape channels"], black: Float[AnyArray, ""] | float, gain: Float[AnyArray, ""] | float
) -> Float[AnyArray, "*shape channels"]:
    """Returns `(pixels - black) * gain`, clipped to [0, 1], or to [0, 2] for more than three bands."""
    xp = pixels.__array_namespace__()
    return xp.clip((pixels.astype(xp.float32) - black) * gain, 0, _get_levels(pixels.shape[-1]).maximum)


def normalise_pixels(
    pixels: Real[AnyArray, "*shape channels"], normalisation: Normalisation
) -> Float[AnyArray, "*shape channels"]:
    """Returns finite `pixels` in the frame's unit as the networks take them: 0 is black and 1 is white."""
    xp = pixels.__array_namespace__()
    black, gain, _, _, correction, _ = normalisation

    def correct_bands() -> AnyArray:
        scaled = (pixels.astype(xp.float32) - black) * gain
        mixed = (scaled[..., correction.sources[0]] + scaled[..., correction.sources[1]]) / 2
        return scale_pixels(correction.scale * mixed + correction.shift, black=0.0, gain=1.0)

    return _branch(correction.is_needed, correct_bands, lambda: scale_pixels(pixels, black, gain))
