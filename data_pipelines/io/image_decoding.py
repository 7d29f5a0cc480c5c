"""Decodes image files. That dominates the cost of a training pair, so colour JPEG and grey PNG have fast paths."""

import io
import struct
from collections.abc import Iterator

import cv2
import imagecodecs
import numpy as np
import PIL.Image
from jaxtyping import Real

from data_pipelines.io.limits import check_frame_shape
from data_pipelines.io.raw_frame import ORIENTATION_TAG, apply_orientation
from mmft_jax.errors import InputError

_JPEG_START = b"\xff\xd8"
_JPEG_END = b"\xff\xd9"
_BASELINE_FRAME = b"\xff\xc0"
_EXIF_SEGMENT = b"\xff\xe1"
_EXIF_START = b"Exif\0\0"
_ROW_PRESERVING_ORIENTATIONS = (1, 2)
_JPEG_MARGIN = 16  # a row's colours are interpolated from those below it
_PNG_START = b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR"
_PNG_HEADER_END = 33
_PNG_END = b"\0\0\0\0IEND\xae\x42\x60\x82"
_PNG_SUB_FILTER = 1  # the filter that OpenCV applies to every row of a PNG


def decode_image(
    data: bytes, origin: object, min_row_count: int | None = None
) -> Real[np.ndarray, "height width *channels"]:
    """Returns the upright image. Colour is RGB, and the bit bytes_per_pixel is preserved.

    Args:
        data: The content of an image file.
        origin: Names the image in error messages.
        min_row_count: If set, decoding may stop after that many rows.
    """
    if (image := _decode_baseline_jpeg(data, origin, min_row_count)) is not None:
        return image
    is_png = data.startswith(_PNG_START)
    exif = next((bytes(chunk) for kind, chunk in _iter_png_chunks(data) if kind == b"eXIf"), None) if is_png else None
    if (image := _decode_grey_png(data, origin)) is not None:
        return apply_orientation(image, _parse_orientation(exif))
    try:
        with PIL.Image.open(io.BytesIO(data)) as header:
            check_frame_shape((header.height, header.width), origin)
            exif = exif or header.info.get("exif")
    except PIL.UnidentifiedImageError:
        raise OSError("it is damaged, or not an image") from None
    except PIL.Image.DecompressionBombError as error:
        raise InputError(f"{origin} is past the limit on a frame's size: {error}") from None
    return apply_orientation(_decode_with_opencv(data), _parse_orientation(exif))


def _parse_orientation(exif: bytes | None) -> int:
    """Returns the EXIF orientation, or 1 if `exif` is absent or corrupt, as image viewers do."""
    if not exif:
        return 1
    tags = PIL.Image.Exif()
    try:
        tags.load(exif)
        return int(tags.get(ORIENTATION_TAG, 1))
    except (SyntaxError, ValueError, TypeError, struct.error):
        return 1


def _decode_with_opencv(data: bytes) -> np.ndarray:
    flags = cv2.IMREAD_ANYDEPTH | cv2.IMREAD_ANYCOLOR | cv2.IMREAD_IGNORE_ORIENTATION
    if (image := cv2.imdecode(np.frombuffer(data, np.uint8), flags)) is None:
        raise OSError("it is damaged")
    return cv2.cvtColor(image, cv2.COLOR_BGR2RGB, image) if image.ndim == 3 else image


def _decode_baseline_jpeg(data: bytes, origin: object, min_row_count: int | None) -> np.ndarray | None:
    """Returns None unless `data` is a complete baseline colour JPEG. A smaller header height stops decoding early."""
    if not (data.startswith(_JPEG_START) and data.endswith(_JPEG_END)):
        return None
    offset = len(_JPEG_START)
    exif = None
    while not data.startswith(_BASELINE_FRAME, offset):
        if not data.startswith(b"\xff", offset):
            return None
        end = offset + 2 + int.from_bytes(data[offset + 2 : offset + 4])
        if exif is None and data.startswith(_EXIF_SEGMENT, offset) and data.startswith(_EXIF_START, offset + 4):
            exif = data[offset + 4 : end]
        offset = end
    height, width, channels = struct.unpack_from(">HHB", data, offset + 5)
    if channels != 3:
        return None
    check_frame_shape((height, width), origin)
    orientation = _parse_orientation(exif)
    if min_row_count is not None and orientation in _ROW_PRESERVING_ORIENTATIONS:
        height = min(max(min_row_count, 0) + _JPEG_MARGIN, height)
    data = b"".join([data[: offset + 5], height.to_bytes(2), data[offset + 7 :]])
    return apply_orientation(imagecodecs.jpeg8_decode(data, outcolorspace="RGB"), orientation)


def _iter_png_chunks(data: bytes) -> Iterator[tuple[bytes, memoryview]]:
    offset = _PNG_HEADER_END
    while offset + 8 <= len(data):
        size, kind = struct.unpack_from(">I4s", data, offset)
        yield kind, memoryview(data)[offset + 8 : offset + 8 + size]
        offset += 12 + size


def _decode_grey_png(data: bytes, origin: object) -> np.ndarray | None:
    """Returns None unless `data` is a grey PNG. libdeflate inflates and verifies it in half the time of zlib."""
    if not (data.startswith(_PNG_START) and data.endswith(_PNG_END)):
        return None
    width, height, bits, colour, _, _, interlaced = struct.unpack_from(">IIBBBBB", data, len(_PNG_START))
    if colour or interlaced or bits < 8:
        return None
    check_frame_shape((height, width), origin)
    compressed = b"".join(part for kind, part in _iter_png_chunks(data) if kind == b"IDAT")
    bytes_per_pixel = bits // 8
    inflated = imagecodecs.deflate_decode(compressed, out=height * (1 + width * bytes_per_pixel))
    scanlines = np.frombuffer(inflated, np.uint8).reshape(height, 1 + width * bytes_per_pixel)
    if (scanlines[:, 0] == _PNG_SUB_FILTER).all():
        unfiltered = imagecodecs.delta_decode(scanlines[:, 1:].reshape(height, width, bytes_per_pixel), axis=1)
        return unfiltered.view(f">u{bytes_per_pixel}")[..., 0].astype(f"u{bytes_per_pixel}", copy=False)
    chunk = b"IDAT" + imagecodecs.deflate_encode(inflated, level=0)
    size = (len(chunk) - 4).to_bytes(4)
    checksum = imagecodecs.deflate_crc32(chunk).to_bytes(4)
    return _decode_with_opencv(b"".join([data[:_PNG_HEADER_END], size, chunk, checksum, _PNG_END]))
