"""The fast paths of image decoding, against OpenCV and Pillow."""

import io

import cv2
import numpy as np
import PIL.Image
import PIL.ImageOps
import pytest

from data_pipelines.io.frame_formats import decode_frame
from data_pipelines.io.image_decoding import decode_image
from data_pipelines.io.raw_frame import DamagedFrameError

RNG = np.random.default_rng(0)
COLOUR = cv2.resize(RNG.integers(0, 256, (30, 20, 3), np.uint8), (77, 150))


def encode_with_pillow(image, image_format, **options):
    PIL.Image.fromarray(image).save(file := io.BytesIO(), image_format, **options)
    return file.getvalue()


@pytest.mark.parametrize(
    "options", [{"subsampling": 0}, {"subsampling": 2}, {"progressive": True}, {"restart_marker_rows": 1}], ids=str
)
@pytest.mark.parametrize("min_row_count", [None, -5, 1, 31, 32, 149, 1000])
def test_requested_jpeg_rows_match_pillow(options, min_row_count):
    data = encode_with_pillow(COLOUR, "JPEG", **options)
    requested_rows = slice(min_row_count and max(min_row_count, 0))
    np.testing.assert_array_equal(
        decode_image(data, "", min_row_count)[requested_rows],
        np.array(PIL.Image.open(io.BytesIO(data)))[requested_rows],
    )


def test_jpeg_decoding_stops_after_requested_rows():
    assert decode_image(encode_with_pillow(COLOUR, "JPEG"), "", 20).shape == (36, 77, 3)


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
def test_grey_png_is_exact_with_any_filter(dtype):
    grey = cv2.resize(RNG.integers(0, np.iinfo(dtype).max, (9, 7), dtype), (41, 53))
    for data in (cv2.imencode(".png", grey)[1].tobytes(), encode_with_pillow(grey, "PNG")):
        np.testing.assert_array_equal(decode_image(data, ""), grey, strict=True)


@pytest.mark.parametrize("name", ["truncated.jpg", "truncated.png", "flipped.png"])
def test_damaged_image_error_names_file(tmp_path, name):
    data = bytearray(
        encode_with_pillow(COLOUR, "JPEG") if name.endswith("jpg") else encode_with_pillow(COLOUR[..., 0], "PNG")
    )
    data[len(data) // 2] ^= 0x10
    (tmp_path / name).write_bytes(data[: len(data) // 2] if name.startswith("truncated") else data)
    with pytest.raises(DamagedFrameError, match=name):
        decode_frame(tmp_path / name)


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize(
    ("image", "image_format", "options"),
    [
        (COLOUR, "JPEG", {}),
        (COLOUR, "JPEG", {"progressive": True}),
        (COLOUR[..., 0], "JPEG", {}),
        (COLOUR, "PNG", {}),
        (COLOUR[..., 0], "PNG", {}),
        (COLOUR, "WEBP", {"lossless": True, "method": 0}),
    ],
)
def test_exif_orientation_matches_pillow(image, image_format, options, orientation):
    exif = PIL.Image.Exif()
    exif[274] = orientation
    data = encode_with_pillow(image, image_format, exif=exif, **options)
    expected = np.array(PIL.ImageOps.exif_transpose(PIL.Image.open(io.BytesIO(data))))
    np.testing.assert_array_equal(decode_image(data, ""), expected)
    np.testing.assert_array_equal(decode_image(data, "", min_row_count=20)[:20], expected[:20])


def test_corrupt_exif_is_ignored():
    data = encode_with_pillow(COLOUR, "JPEG", exif=b"Exif\0\0corrupt data")
    np.testing.assert_array_equal(decode_image(data, ""), decode_image(encode_with_pillow(COLOUR, "JPEG"), ""))
