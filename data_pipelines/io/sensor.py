"""Converts a decoded array to a frame of shape `[height, width, channels]`, in the file's own units."""

import math
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

import cv2
import numpy as np
from jaxtyping import Float, Real

from data_pipelines.io.frame_formats import decode_frame
from data_pipelines.io.limits import MAX_BANDS
from data_pipelines.io.mosaics import detect_cell_size, mosaic_to_cube
from data_pipelines.io.raw_frame import RawFrame
from mmft_jax.errors import InputError

_MIN_FLOAT32_LEVELS = 64
_OFFSET_SIGNIFICANT_BITS = 10
_MAX_UNAMBIGUOUS_BAND_COUNT = 32  # an axis up to this length holds bands, if the opposite axis is longer


@dataclass(frozen=True)
class Sensor:
    """The properties of a camera that its frame files do not state. The field names are stored."""

    mosaic: int | None = None
    """The side of a mosaic's cell. It applies to grey frames only."""
    band_order: tuple[int, ...] | None = None
    """The file's bands to keep, counted from 0 with bad bands included, in order of rising wavelength."""
    mosaic_area: tuple[int, ...] | None = None
    """Where the cells start, as `x, y`, or what they cover, as `x, y, w, h`."""
    band_axis: Literal["first", "last"] | None = None
    assumed: bool = False
    """Whether `mosaic` was inferred from a directory name, and not set by the user."""

    def apply_overrides(self, overrides: "Sensor") -> "Sensor":
        """Returns a copy with the fields that are set in `overrides`."""
        fields = {name: value for name, value in vars(overrides).items() if value}
        fields["assumed"] = self.assumed and not overrides.mosaic
        return replace(self, **fields)

    def convert_frame(self, raw_frame: RawFrame) -> Real[np.ndarray, "height width channels"]:
        """Returns the frame of `raw_frame`. A cube keeps its bands, and a colour or grey image becomes RGB."""
        frame = self._move_bands_last(raw_frame)
        if self.mosaic and _is_grey(frame):
            frame = mosaic_to_cube(frame[..., 0], self.mosaic, self.mosaic_area)
            if not frame.size:
                raise InputError(f"{raw_frame.origin} is too small for one cell of the mosaic")
        bands = frame.shape[-1]
        if bands > MAX_BANDS:
            raise InputError(f"{raw_frame.origin} has {bands} bands, and the limit is {MAX_BANDS:,}")
        order = self.band_order or _find_band_order(raw_frame, bands)
        if order:
            if not all(0 <= band < bands for band in order):
                raise InputError(f"{raw_frame.origin} has bands 0 to {bands - 1}, but `band_order` has other indices")
            order = order[::-1] if len(order) == 3 else order  # three channels are red first, the longest wavelength
            frame = frame if order == tuple(range(bands)) else frame.take(order, axis=-1)
        return frame.repeat(3, axis=-1) if frame.shape[-1] == 1 else frame

    def detect_unexpected_mosaic(self, raw_frame: RawFrame) -> int | None:
        """Returns the cell size if `raw_frame` looks like a mosaic that neither the user nor the layout declares."""
        if (self.mosaic and not self.assumed) or not _is_grey(frame := self._move_bands_last(raw_frame)):
            return None
        cell = detect_cell_size(frame[..., 0])
        return cell if cell and not (self.mosaic and (cell == self.mosaic or cell < 4)) else None

    def _move_bands_last(self, raw_frame: RawFrame) -> np.ndarray:
        array = raw_frame.array
        if array.ndim not in (2, 3) or array.dtype.kind not in "uif" or not array.size:
            raise InputError(
                f"{raw_frame.origin} holds a {array.dtype} array of shape {array.shape}, which is not a frame"
            )
        if array.ndim == 3 and not raw_frame.bands_last:
            is_first = self.band_axis == "first" if self.band_axis else _bands_are_first(raw_frame)
            array = np.moveaxis(array, 0, -1) if is_first else array
        return np.atleast_3d(array if array.dtype in (np.uint8, np.uint16) else _convert_to_float32(array))


def _find_band_order(raw_frame: RawFrame, band_count: int) -> tuple[int, ...] | None:
    """Returns the valid bands by rising wavelength, or None if the file gives no reason to select or reorder."""
    if raw_frame.wavelengths is not None and len(raw_frame.wavelengths) != band_count:
        raise InputError(f"{raw_frame.origin} has {band_count} bands, but {len(raw_frame.wavelengths)} wavelengths")
    order = None if raw_frame.wavelengths is None else np.argsort(raw_frame.wavelengths, kind="stable")
    if raw_frame.valid_bands is not None and not raw_frame.valid_bands.all():
        if not raw_frame.valid_bands.any():
            raise InputError(f"{raw_frame.origin} marks all its bands as bad: select bands with `band_order`")
        order = np.flatnonzero(raw_frame.valid_bands) if order is None else order[raw_frame.valid_bands[order]]
    return None if order is None else tuple(order.tolist())


def _convert_to_float32(array: Real[np.ndarray, "*shape"]) -> Float[np.ndarray, "*shape"]:
    """Keeps the values, unless their offset is so large that float32 would round the image away.

    The offset is then subtracted. It is rounded coarsely, so that the frames of a sequence lose the same offset.
    """
    if np.can_cast(array.dtype, np.float32):
        return array.astype(np.float32, copy=False)
    sample = array[:: max(array.shape[0] // 32, 1), :: max(array.shape[1] // 32, 1)].astype(float)
    if (sample := sample[np.isfinite(sample)]).size:
        median = float(np.median(sample))
        spread = 2 * np.percentile(np.abs(sample - median), 75)
        if 0 < spread < _MIN_FLOAT32_LEVELS * np.finfo(np.float32).eps * abs(median):
            quantum = 2.0 ** (round(math.log2(abs(median))) - _OFFSET_SIGNIFICANT_BITS)
            array = array - round(median / quantum) * quantum
    return array.astype(np.float32)


def _is_grey(frame: np.ndarray) -> bool:
    return frame.shape[-1] in (1, 3) and bool((frame[..., 1:] == frame[..., :1]).all())


def _bands_are_first(raw_frame: RawFrame) -> bool:
    """The band axis is the outer axis whose length equals the wavelength count, or else the shorter one.

    If both are long, the longer one is the band axis if its slices are much more correlated.
    """
    array = raw_frame.array
    first, _, last = array.shape
    if raw_frame.wavelengths is not None and first != last:
        return len(raw_frame.wavelengths) == first
    if min(first, last) > _MAX_UNAMBIGUOUS_BAND_COUNT:
        grid = array[np.ix_(*(np.linspace(0, side - 1, 24, dtype=int) for side in array.shape))]
        grid = np.nan_to_num(grid.astype(float), posinf=0, neginf=0)
        along_first, along_last = (_compute_residual_energy(np.moveaxis(grid, axis, 0)) for axis in (0, -1))
        if min(along_first, along_last) < 0.5 * max(along_first, along_last):
            return along_first < along_last
    return first < last


def _compute_residual_energy(slices: np.ndarray) -> float:
    """Returns the energy of `slices` outside their first three principal components."""
    products = np.einsum("iab,jab->ij", slices, slices)  # an SVD would leave BLAS's threads spinning beside the network
    return float(np.linalg.eigvalsh(products)[:-3].clip(0).sum())


def read_frame(path: Path, sensor: Sensor) -> Real[np.ndarray, "height width channels"]:
    """Decodes the frame file at `path`, and arranges its bands as `sensor` specifies."""
    return sensor.convert_frame(decode_frame(path))


def append_thermal_channel(
    visible: Real[np.ndarray, "height width 3"], thermal: Real[np.ndarray, "rows columns 3"]
) -> Real[np.ndarray, "height width 4"]:
    """Appends `thermal` to `visible` as one grey channel, resized to match. Both keep their units."""
    if visible.shape[-1] != 3 or thermal.shape[-1] != 3:
        raise InputError(
            f"expected RGB or grey images, not frames of {visible.shape[-1]} and {thermal.shape[-1]} bands"
        )
    thermal_channel = cv2.resize(cv2.cvtColor(thermal, cv2.COLOR_RGB2GRAY), visible.shape[1::-1])
    dtype = np.result_type(visible, thermal_channel)
    return cv2.merge([visible.astype(dtype, copy=False), thermal_channel.astype(dtype, copy=False)])
