"""Reads TIFF files: one image, one cube, or a time stack of either. `tifffile` loads on first use."""

import math
import re
from collections import Counter
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from jaxtyping import Real

from data_pipelines.io.limits import check_frame_shape
from data_pipelines.io.raw_frame import (
    ORIENTATION_TAG,
    RawFrame,
    apply_orientation,
    fill_with_nan,
    find_no_data,
    wrap_decode_errors,
)
from mmft_jax.errors import InputError

if TYPE_CHECKING:
    import tifffile

TIFF_SUFFIXES = (".tif", ".tiff")
_NO_DATA_TAG = 42113
_MINISWHITE = 0
_RGB = 2
_PALETTE = 3
_CMYK = 5
_YCBCR = 6
_UNSPECIFIED_SAMPLE = 0
_UNASSOCIATED_ALPHA = 2


@dataclass(frozen=True)
class TiffLayout:
    """The full-resolution data of a file. With it, reading one frame of a stack visits no other page."""

    path: Path
    axes: str
    """In tifffile's letters: T is time, S is samples, and Q is an axis that the file does not name."""
    shape: tuple[int, ...]
    page_offsets: tuple[int, ...]
    """Of each page's image file directory; only the first if `data_offset` is set."""
    data_offset: int | None = None
    """Where the array starts, if it is uncompressed and contiguous."""

    @property
    def frame_count(self) -> int:
        """The length of the time axis, or 1."""
        return self.shape[self.axes.index("T")] if "T" in self.axes else 1

    def resolve_time_axis(self, row_count: int | None) -> "TiffLayout":
        """Returns the layout of a sequence's only file, whose pages may be frames without being marked as time.

        Raises:
            InputError: The annotation has several rows, and the page count is not `row_count`.
        """
        if "T" in self.axes or self.axes[0] in "YXS":
            return self
        if self.shape[0] == row_count or "S" in self.axes:
            return replace(self, axes="T" + self.axes[1:])
        if row_count is not None and row_count > 1:
            raise InputError(
                f"{self.path} has {self.shape[0]} pages that are not marked as time, and its annotation has "
                f"{row_count} rows: the pages may be bands or frames. Save it with a T axis, or give each page a row"
            )
        return self

    def read_frame(self, index: int) -> RawFrame:
        """Returns the frame at `index` on the time axis, upright, without alpha, and with NaN for no-data values."""
        origin = f"{self.path}, frame {index + 1}" if "T" in self.axes else self.path
        with wrap_decode_errors(origin), _open_tiff(self.path) as tiff:
            return self._decode_frame(tiff, index, origin)

    def _decode_frame(self, tiff: "tifffile.TiffFile", index: int, origin: object) -> RawFrame:
        axes = self.axes.replace("T", "")
        shape = tuple(size for axis, size in zip(self.axes, self.shape, strict=True) if axis != "T")
        check_frame_shape(shape, origin)
        if len(axes) > 3:
            raise InputError(f"{origin} has the axes {self.axes} of shape {self.shape}: expected one band axis")
        page = _read_page(tiff, self.page_offsets[0])
        array = self._read_array(tiff, page, index).reshape(shape)
        if len(axes) == 3:
            band_axis = next((position for position, axis in enumerate(axes) if axis not in "YX"), 0)
            array = np.moveaxis(array, band_axis, -1)
        array = _convert_samples(np.atleast_3d(array), page, has_samples="S" in axes, is_shaped=tiff.is_shaped)
        orientation = int(page.tags.valueof(ORIENTATION_TAG, 1))
        if axes == "QYX" and tiff.is_shaped and orientation == 1:  # a NumPy array, whose bands may be on either end
            return RawFrame(np.moveaxis(array, -1, 0), origin)
        return RawFrame(apply_orientation(array, orientation), origin, True)

    def _read_array(self, tiff: "tifffile.TiffFile", page: Any, index: int) -> np.ndarray:
        time_axis = self.axes.find("T")
        if self.data_offset is not None:
            dtype = page.dtype.newbyteorder(tiff.byteorder)
            if time_axis <= 0:  # the frame is contiguous, so it survives a truncation later in the file
                count = math.prod(self.shape) // self.frame_count
                array = np.fromfile(self.path, dtype, count, offset=self.data_offset + index * count * dtype.itemsize)
            else:
                array = np.memmap(self.path, dtype, "r", self.data_offset, self.shape).take(index, time_axis)
            return np.asarray(array, dtype.newbyteorder("="))
        offsets = np.array(self.page_offsets)
        is_paged_by_time = time_axis >= 0 and len(offsets) % math.prod(self.shape[: time_axis + 1]) == 0
        if is_paged_by_time:
            offsets = offsets.reshape(*self.shape[: time_axis + 1], -1).take(index, time_axis).ravel()
        else:
            check_frame_shape(self.shape, self.path)
        array = np.stack([_read_page(tiff, int(offset)).asarray() for offset in offsets])
        return array if is_paged_by_time or time_axis < 0 else array.reshape(self.shape).take(index, time_axis)


def read_tiff_layout(path: Path) -> TiffLayout:
    """Returns the layout of the file at `path`, and decodes no pixels."""
    with wrap_decode_errors(path), _open_tiff(path) as tiff:
        return _find_layout(tiff, path)


def read_tiff(path: Path) -> RawFrame:
    """Returns the only frame of the file at `path`. Raises `InputError` for a time stack."""
    with _open_tiff(path) as tiff:
        layout = _find_layout(tiff, path)
        if layout.frame_count > 1:
            raise InputError(f"{path} is a time stack of {layout.frame_count} frames, where one frame is expected")
        return layout._decode_frame(tiff, 0, path)


def _open_tiff(path: Path) -> "tifffile.TiffFile":
    import tifffile

    return tifffile.TiffFile(path)


def _read_page(tiff: "tifffile.TiffFile", offset: int) -> Any:
    import tifffile

    if offset == tiff.pages.first.offset:
        return tiff.pages.first
    tiff.filehandle.seek(offset)
    return tifffile.TiffPage(tiff, index=0)


def _find_layout(tiff: "tifffile.TiffFile", path: Path) -> TiffLayout:
    # The OME metadata of a multi-file set describes all its files, and tifffile would open each of them.
    is_multifile = tiff.is_ome and len(set(re.findall(r'FileName="([^"]*)"', tiff.ome_metadata or ""))) > 1
    if (tiff.is_shaped or tiff.is_imagej or tiff.is_ome) and not is_multifile:
        series = max(tiff.series, key=lambda candidate: candidate.size)
        if sum(other.shape == series.shape for other in tiff.series) == 1 and not series.keyframe.is_reduced:
            pages: list[Any] = [series.keyframe] if series.dataoffset is not None else list(series)
            axes, shape = _squeeze_axes(series.axes, series.shape)
            return TiffLayout(path, axes, shape, tuple(page.offset for page in pages), series.dataoffset)
    pages = _select_image_pages([page.aspage() for page in tiff.pages], path)
    axes, shape = _squeeze_axes("I" + pages[0].axes, (len(pages), *pages[0].shape))
    return TiffLayout(path, axes, shape, tuple(page.offset for page in pages))


def _squeeze_axes(axes: str, shape: tuple[int, ...]) -> tuple[str, tuple[int, ...]]:
    kept = [(axis, size) for axis, size in zip(axes, shape, strict=True) if size > 1 or axis in "YX"]
    return "".join(axis for axis, _ in kept), tuple(size for _, size in kept)


def _select_image_pages(pages: list[Any], path: Path) -> list[Any]:
    """Returns `pages` without overviews, thumbnails and masks, whether or not their subfile type marks them."""
    if all(page.is_reduced for page in pages):  # the image is then in a sub-directory of the thumbnail
        pages = pages + [child.aspage() for page in pages for child in page.pages or ()]
    pages = [page for page in pages if not (page.is_reduced or page.is_mask)] or pages
    max_width = max(page.imagewidth for page in pages)
    pages = [page for page in pages if page.imagewidth > (max_width + 1) // 2 or page.imagewidth == max_width]
    shape = Counter(page.shape for page in pages).most_common(1)[0][0]
    if other_shapes := [page.shape for page in pages if page.ndim == len(shape) and page.shape != shape]:
        raise InputError(f"{path} has pages of different shapes, {shape} and {other_shapes[0]}")
    return [page for page in pages if page.shape == shape]


def _convert_samples(
    array: Real[np.ndarray, "height width samples"], page: Any, *, has_samples: bool, is_shaped: bool
) -> Real[np.ndarray, "height width bands"]:
    """Applies the extra samples, the photometric interpretation and the no-data value of `page`."""
    if has_samples:
        array = _drop_alpha(array, page, is_shaped=is_shaped)
    no_data_text = str(page.tags.valueof(_NO_DATA_TAG, "")).strip().replace(",", ".")
    no_data = find_no_data(array, float(no_data_text)) if no_data_text else None
    max_value = 2**page.bitspersample - 1 if array.dtype.kind in "ub" else 0
    if array.dtype == bool:
        array = array.astype(np.uint8)
    if page.photometric == _PALETTE and array.shape[-1] == 1:
        palette = page.colormap >> 8 if page.colormap.max() > 255 else page.colormap
        array = palette.T.astype(np.uint8)[array[..., 0]]
    elif page.photometric == _MINISWHITE:
        array = -1 - array if array.dtype.kind == "i" else max_value - array
    elif page.photometric == _CMYK and array.shape[-1] == 4 and max_value:
        array = ((max_value - array[..., :3]) * (1 - array[..., 3:] / max_value)).round().astype(array.dtype)
    elif no_data is not None and page.photometric in (_RGB, _YCBCR) and array.shape[-1] == 3:
        no_data = np.asarray(no_data.all(axis=-1, keepdims=True))  # a saturated colour has some channels at 0
    return array if no_data is None else fill_with_nan(array, no_data)


def _drop_alpha(
    array: Real[np.ndarray, "height width samples"], page: Any, *, is_shaped: bool
) -> Real[np.ndarray, "height width bands"]:
    extra_samples = tuple(page.extrasamples)
    if page.photometric == _RGB and array.shape[-1] == 4:
        if is_shaped and extra_samples == (_UNASSOCIATED_ALPHA,):
            # tifffile labels any array of four bands as RGBA by default. Real alpha has one level besides 0.
            alpha = array[..., 3]
            if not (alpha.any() and ((alpha == 0) | (alpha == alpha.max())).all()):
                return array
        extra_samples = extra_samples or (_UNASSOCIATED_ALPHA,)
    first_extra = array.shape[-1] - len(extra_samples)
    alpha_indices = [index for index, kind in enumerate(extra_samples, first_extra) if kind != _UNSPECIFIED_SAMPLE]
    return np.delete(array, alpha_indices, axis=-1) if alpha_indices else array
