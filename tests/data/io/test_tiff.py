"""TIFF files as cameras, GDAL, ImageJ and OME write them."""

import numpy as np
import PIL.Image
import PIL.ImageOps
import pytest
import tifffile

from data_pipelines.io.frame_sources import open_frame_files
from data_pipelines.io.raw_frame import DamagedFrameError
from data_pipelines.io.sensor import Sensor, read_frame
from mmft_jax import InputError

VIDEO = np.random.default_rng(0).integers(1, 255, (6, 10, 12, 5), np.uint8)
CUBE = VIDEO[0]
GREY = CUBE[..., 0]
RGB = CUBE[..., :3]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "frame.tif"


def assert_frame_equal(path, expected):
    expected = expected[..., None].repeat(3, axis=-1) if expected.ndim == 2 else expected
    np.testing.assert_array_equal(read_frame(path, Sensor()), expected)


def read_directory(directory, row_count=None):
    source = open_frame_files(directory, tuple(path.name for path in directory.iterdir()))
    source = source if row_count is None else source.align_to_annotations(row_count)
    assert len(source.files) == len(source)
    return np.stack([Sensor().convert_frame(stored) for stored in source])


def create_no_data_tag(text):
    return [(42113, "s", 0, text, True)]


@pytest.mark.parametrize("metadata", [None, {}], ids=["plain", "shaped"])
@pytest.mark.parametrize("subfiletype", [0, 1])
@pytest.mark.parametrize("thumbnail_index", [0, 5])
def test_thumbnail_page_is_skipped(path, metadata, subfiletype, thumbnail_index):
    pages = [(CUBE[..., band], 0) for band in range(5)]
    pages.insert(thumbnail_index, (RGB[::2, ::2], subfiletype))
    with tifffile.TiffWriter(path) as writer:
        for image, page_type in pages:
            writer.write(image, subfiletype=page_type, metadata=metadata)
    assert_frame_equal(path, CUBE)


@pytest.mark.parametrize("metadata", [None, {}], ids=["plain", "shaped"])
def test_overviews_and_mask_page_are_skipped(path, metadata):
    with tifffile.TiffWriter(path) as writer:
        writer.write(GREY, metadata=metadata)
        writer.write(GREY > 9, subfiletype=4, photometric="mask", metadata=None)
        writer.write(GREY[::2, ::2], subfiletype=1, metadata=metadata)
    assert_frame_equal(path, GREY)


def test_pages_of_different_shapes_raise_input_error(path):
    with tifffile.TiffWriter(path) as writer:
        writer.write(GREY, metadata=None)
        writer.write(GREY[1:], metadata=None)
    with pytest.raises(InputError, match=r"frame\.tif has pages of different shapes"):
        read_frame(path, Sensor())


def test_palette_matches_pillow(path):
    image = PIL.Image.fromarray(RGB).quantize(16)
    image.save(path)
    assert_frame_equal(path, np.array(image.convert("RGB")))


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
def test_miniswhite_is_inverted(path, dtype):
    tifffile.imwrite(path, np.iinfo(dtype).max - GREY.astype(dtype), photometric="miniswhite")
    assert_frame_equal(path, GREY)


@pytest.mark.parametrize(
    ("dtype", "value", "text"),
    [("u2", 65535, "65535"), ("i2", -9999, "-9999"), ("f4", 0.1, "0.1"), ("f4", np.finfo("f4").min, "-3.40282e+38")],
)
def test_no_data_value_becomes_nan(path, dtype, value, text):
    cube = CUBE.astype(dtype)
    cube[:, :3] = value
    tifffile.imwrite(path, cube, photometric="minisblack", planarconfig="contig", extratags=create_no_data_tag(text))
    assert_frame_equal(path, np.where(np.arange(12)[:, None] < 3, np.nan, CUBE))


def test_colour_pixel_is_no_data_only_if_all_channels_are(path):
    image = np.array([[[0, 0, 0], [255, 0, 0]]] * 2, np.uint8)
    tifffile.imwrite(path, image, photometric="rgb", extratags=create_no_data_tag("0"))
    assert_frame_equal(path, np.array([[[np.nan] * 3, [255, 0, 0]]] * 2))


@pytest.mark.parametrize("planarconfig", ["contig", "separate"])
@pytest.mark.parametrize(
    ("photometric", "extrasamples", "expected_bands"),
    [
        ("rgb", [0, 0], [0, 1, 2, 3, 4]),
        ("rgb", [0], [0, 1, 2, 3]),
        ("rgb", [2, 0], [0, 1, 2, 4]),
        ("rgb", [1], [0, 1, 2]),
        ("minisblack", [2], [0, 0, 0]),
    ],
)
def test_only_alpha_samples_are_dropped(path, planarconfig, photometric, extrasamples, expected_bands):
    samples = CUBE[..., : len(extrasamples) + (3 if photometric == "rgb" else 1)]
    samples = samples if planarconfig == "contig" else np.moveaxis(samples, -1, 0)
    tifffile.imwrite(path, samples, photometric=photometric, planarconfig=planarconfig, extrasamples=extrasamples)
    assert_frame_equal(path, CUBE[..., expected_bands])


def test_four_band_array_with_default_tags_keeps_its_last_band(path):
    tifffile.imwrite(path, CUBE[..., :4])
    assert_frame_equal(path, CUBE[..., :4])


def test_opaque_alpha_with_default_tags_is_dropped(path):
    tifffile.imwrite(path, np.dstack([RGB, np.full_like(GREY, 255)]))
    assert_frame_equal(path, RGB)


@pytest.mark.parametrize("orientation", range(1, 9))
def test_orientation_tag_matches_pillow(path, orientation):
    tifffile.imwrite(path, RGB, extratags=[(274, "H", 1, orientation, True)])
    image = PIL.Image.fromarray(RGB)
    image.getexif()[274] = orientation
    assert_frame_equal(path, np.array(PIL.ImageOps.exif_transpose(image)))


@pytest.mark.parametrize("compression", [None, "zlib"])
@pytest.mark.parametrize(
    ("axes", "options"),
    [
        ("TCYX", {"imagej": True}),
        ("TCYX", {"imagej": True, "byteorder": ">"}),
        ("TCYX", {"ome": True}),
        ("CTYX", {"ome": True}),
        ("TYXC", {}),
        ("YXCT", {}),
    ],
)
def test_marked_time_stack_of_cubes_is_expanded(path, axes, options, compression):
    array = VIDEO.astype(np.uint16).transpose(["TYXC".index(axis) for axis in axes])
    tifffile.imwrite(path, array, metadata={"axes": axes}, compression=compression, **options)
    np.testing.assert_array_equal(read_directory(path.parent), VIDEO)


def test_time_stacks_in_several_files_are_concatenated(tmp_path):
    for name, frames in (("part9.tif", VIDEO[:4]), ("part10.tif", VIDEO[4:])):
        tifffile.imwrite(tmp_path / name, frames[..., 0], imagej=True, metadata={"axes": "TYX"})
    np.testing.assert_array_equal(read_directory(tmp_path), VIDEO[..., [0, 0, 0]])


def test_colour_pages_are_frames(path):
    tifffile.imwrite(path, VIDEO[..., :3], metadata=None)
    np.testing.assert_array_equal(read_directory(path.parent), VIDEO[..., :3])


@pytest.mark.parametrize("options", [{"metadata": None}, {}, {"imagej": True}], ids=str)
def test_unmarked_pages_are_frames_if_each_has_a_row(path, options):
    tifffile.imwrite(path, VIDEO[..., 0], **options)
    np.testing.assert_array_equal(read_directory(path.parent, row_count=6), VIDEO[..., [0, 0, 0]])
    np.testing.assert_array_equal(read_directory(path.parent, row_count=1), [np.moveaxis(VIDEO[..., 0], 0, -1)])
    with pytest.raises(InputError, match=r"frame\.tif has 6 pages .* 5 rows"):
        read_directory(path.parent, row_count=5)


def test_time_stack_among_single_frames_raises_input_error(tmp_path):
    tifffile.imwrite(tmp_path / "1.tif", GREY)
    tifffile.imwrite(tmp_path / "2.tif", VIDEO[..., 0], imagej=True, metadata={"axes": "TYX"})
    with pytest.raises(InputError, match=r"2\.tif is a time stack"):
        read_directory(tmp_path)


def test_stack_with_depth_and_channels_raises_input_error(path):
    tifffile.imwrite(path, VIDEO.transpose(0, 3, 1, 2), imagej=True, metadata={"axes": "ZCYX"})
    with pytest.raises(InputError, match="axes ZCYX"):
        read_directory(path.parent)


def test_truncated_file_is_a_damaged_frame(path):
    tifffile.imwrite(path, GREY)
    path.write_bytes(path.read_bytes()[:-20])
    with pytest.raises(DamagedFrameError, match=r"frame\.tif"):
        read_frame(path, Sensor())
