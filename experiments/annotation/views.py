"""Renders a frame for the page, and samples its spectra. No result depends on another frame."""

from contextlib import suppress
from dataclasses import replace

import cv2
import numpy as np
from jaxtyping import Float, Real, UInt8

from data_pipelines.datasets.sequence import Frame, VideoSequence
from data_pipelines.io.label_files import Box
from data_pipelines.io.raw_frame import DamagedFrameError
from experiments.reports.overlay_rendering import Image, OverlayRenderer
from mmft_jax.errors import InputError
from mmft_jax.spectra import RGB_CHANNEL_COUNT

_MAX_PNG_PIXEL_COUNT = 100_000  # a small frame is displayed enlarged, which would show JPEG's artefacts
_JPEG_QUALITY = 92
_STRETCH_PERCENTILES = (1, 99.9)  # a black border is clipped, and a small hot target is not
_STRETCH_SAMPLE_SIDE = 256


def list_views(has_thermal: bool) -> list[str]:
    """Returns the names of the views other than `band-INDEX`."""
    return ["colour", "thermal", "blend"] if has_thermal else ["colour"]


def encode_view(frame: Frame, view: str, has_thermal: bool) -> UInt8[np.ndarray, "bytes"]:
    """Returns a PNG or JPEG file of `frame`.

    Args:
        frame: The pixels, in the file's own unit.
        view: An item of `list_views`, or `band-INDEX`.
        has_thermal: Whether the last channel is thermal.

    Raises:
        InputError: If `frame` has no such view.
    """
    if view not in [*list_views(has_thermal), *(f"band-{band}" for band in range(frame.shape[-1]))]:
        raise InputError(f"the frames have no view {view!r}")
    if view == "colour":
        image = _render_colour(frame, has_thermal)
    else:
        image = _stretch_band(frame[..., int(view.removeprefix("band-")) if view.startswith("band-") else -1])
    if view == "blend":
        image = cv2.addWeighted(
            _render_colour(frame, has_thermal), 0.6, cv2.applyColorMap(image, cv2.COLORMAP_INFERNO)[..., ::-1], 0.4, 0
        )
    image = cv2.cvtColor(image, cv2.COLOR_RGB2BGR) if image.ndim == 3 else image
    if image.shape[0] * image.shape[1] <= _MAX_PNG_PIXEL_COUNT:
        return cv2.imencode(".png", image)[1]
    return cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, _JPEG_QUALITY])[1]


def _render_colour(frame: Frame, has_thermal: bool) -> Image:
    visible = frame[..., :RGB_CHANNEL_COUNT] if has_thermal else frame
    if visible.dtype == np.uint8 and visible.shape[-1] == RGB_CHANNEL_COUNT:
        return np.ascontiguousarray(visible)
    return OverlayRenderer.from_first_frame(frame, has_thermal).render_modalities(frame)[0]


def _stretch_band(band: Real[np.ndarray, "height width"]) -> UInt8[np.ndarray, "height width"]:
    stride = max(max(band.shape) // _STRETCH_SAMPLE_SIDE, 1)
    sample = band[::stride, ::stride]
    sample = sample[np.isfinite(sample)]
    if not sample.size:
        return np.zeros(band.shape, np.uint8)
    low, high = np.percentile(sample, _STRETCH_PERCENTILES)
    high = high if high > low else sample.max()
    scaled = (band.astype(np.float32) - np.float32(low)) * np.float32(255 / ((high - low) or 1))
    return np.nan_to_num(scaled, copy=False).clip(0, 255).round().astype(np.uint8)


def compute_box_spectrum(frame: Frame, box: Box) -> Float[np.ndarray, "channels"] | None:
    """Returns the mean of the finite values in the central half of `box`, or None if that is outside `frame`."""
    x, y, width, height = box
    limits = np.tile(frame.shape[1::-1], 2)
    corners = np.r_[np.floor([x + width / 4, y + height / 4]), np.ceil([x + 3 * width / 4, y + 3 * height / 4])]
    left, top, right, bottom = np.nan_to_num(corners).clip(0, limits).astype(int)
    pixels = frame[top:bottom, left:right].reshape(-1, frame.shape[-1])
    return np.ma.masked_invalid(pixels.astype(float)).mean(axis=0).filled(np.nan) if pixels.size else None


def list_band_names(video: VideoSequence, channel_count: int) -> list[str]:
    """Returns a name for each channel: its colour, its wavelength if the first file states it, or its index."""
    if video.thermal:
        return ["R", "G", "B", "thermal"]
    with suppress(InputError):
        raw_frame = next(frame for frame in video.source if not isinstance(frame, DamagedFrameError))
        if raw_frame.wavelengths is not None:  # the sensor selects and orders them as it does the bands
            pixel = raw_frame._replace(array=raw_frame.wavelengths[None, None], bands_last=True)
            wavelengths = replace(video.sensor, mosaic=None).convert_frame(pixel)[0, 0]
            if len(wavelengths) == channel_count:
                return [f"{wavelength:.4g}" for wavelength in wavelengths]
    return list("RGB") if channel_count == RGB_CHANNEL_COUNT else list(map(str, range(channel_count)))
