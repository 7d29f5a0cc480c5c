"""Reads mask images, and writes indexed PNG files in DAVIS's format."""

from pathlib import Path

import numpy as np
import PIL.Image
from jaxtyping import Bool, Real, UInt8

from data_pipelines.io.limits import check_frame_shape
from mmft_jax.errors import InputError

Mask = Bool[np.ndarray, "height width"]
LabelMap = UInt8[np.ndarray, "height width"]
"""The target's number in each pixel, and 0 for the background."""

_VOID_INDEX = 255  # DAVIS's index of unlabelled pixels
MAX_TARGET_NUMBER = _VOID_INDEX - 1
_MAX_GREY_TARGET_NUMBER = 63  # brighter values are more likely intensities
_MIN_ANTIALIASED_LEVEL_COUNT = 8
_MAX_ANTIALIASED_FRACTION = 0.1
_ADVICE = "save it as a black and white PNG, or as an indexed PNG with each target's number as palette index"


def _build_palette() -> bytes:
    """Returns PASCAL VOC's palette, which DAVIS uses: the bits of an index alternate between R, G and B."""
    bits = np.unpackbits(np.arange(256, dtype=np.uint8)[:, None], axis=1, count=9, bitorder="little")
    return np.packbits(bits.reshape(256, 3, 3), axis=1).tobytes()


_PALETTE = _build_palette()


def write_label_map(path: Path, label_map: LabelMap) -> None:
    """Writes `label_map` to `path` as an indexed PNG."""
    image = PIL.Image.fromarray(label_map)
    image.putpalette(_PALETTE)
    image.save(path, format="PNG")


def read_label_map(path: Path) -> LabelMap:
    """Reads the targets in the image file `path`.

    Palette indices and grey values are target numbers. An image with one colour on black, or on a transparent
    background, has one target, whose number is 1.

    Raises:
        InputError: If the file is unreadable, or its pixel values do not identify the targets.
    """
    try:
        with PIL.Image.open(path) as image:
            check_frame_shape((image.height, image.width), path)
            return _convert_to_label_map(image, path)
    except (OSError, SyntaxError, PIL.Image.DecompressionBombError) as error:
        raise InputError(f"cannot read the mask {path}: {getattr(error, 'strerror', None) or error}") from error


def _convert_to_label_map(image: PIL.Image.Image, path: Path) -> LabelMap:
    if image.mode != "P" and len(image.getbands()) == 1:
        return _convert_grey_values(np.asarray(image), path)
    pixels = np.asarray(image.convert("RGBA"))
    colours = pixels[..., :3]
    is_grey = (colours == colours[..., :1]).all()
    is_black_and_white = is_grey and np.unique(colours).tolist() == [0, 255]  # PNG optimisers reorder its palette
    if image.mode == "P" and not is_black_and_white:
        indices = np.asarray(image)
        return np.where(indices == _VOID_INDEX, 0, indices)
    is_opaque = pixels[..., 3] > 127
    if is_grey and (is_opaque.all() or is_black_and_white):
        values = colours[..., 0] * is_opaque
        if values.any() or is_opaque.all():
            return _convert_grey_values(values, path)
    is_target = np.asarray(colours.any(axis=-1)) if is_opaque.all() else is_opaque
    if (colours[is_target] != colours[is_target][:1]).any():
        raise InputError(f"the mask {path} has several colours but no palette: {_ADVICE}")
    return is_target.astype(np.uint8)


def _convert_grey_values(values: Real[np.ndarray, "height width"], path: Path) -> LabelMap:
    levels = np.unique(values[values != 0])
    if len(levels) <= 1:
        return (values != 0).astype(np.uint8)
    if np.isin(levels, np.arange(1, _MAX_GREY_TARGET_NUMBER + 1)).all():
        return values.astype(np.uint8)
    is_intermediate = (values > 31) & (values < 224)
    is_antialiased = len(levels) >= _MIN_ANTIALIASED_LEVEL_COUNT and is_intermediate.mean() < _MAX_ANTIALIASED_FRACTION
    if levels[-1] == 255 and is_antialiased:
        return (values > 127).astype(np.uint8)
    raise InputError(
        f"the mask {path} has {len(levels)} grey values from {levels[0]} to {levels[-1]}, "
        f"which are neither target numbers nor the edge of one white target: {_ADVICE}"
    )
