"""Frames with one file for each band, and ordinary videos whose names look similar."""

import cv2
import numpy as np
import pytest

from data_pipelines.datasets.prepared import pack_frame, unpack_frame
from data_pipelines.io.band_directories import find_band_directory_files
from data_pipelines.io.frame_sources import open_frame_files
from data_pipelines.io.raw_frame import DamagedFrameError
from data_pipelines.io.sensor import Sensor
from mmft_jax import InputError

RNG = np.random.default_rng(0)
CUBES = RNG.integers(0, 4096, (5, 8, 9, 4), np.uint16)
NUMBERS = (1, 2, 3, 4)
# Each frame of this grey video differs a little from the previous one.
GREY_VIDEO = (30_000 + RNG.integers(-99, 100, (12, 8, 9)).cumsum(axis=0)).astype(np.uint16)


def write_images(directory, names, images):
    for name, image in zip(names, images, strict=True):
        (directory / name).parent.mkdir(exist_ok=True)
        cv2.imwrite(str(directory / name), image)


def write_band_files(directory, template, labels=NUMBERS, cubes=CUBES):
    for number, cube in enumerate(cubes, start=1):
        write_images(directory, [template.format(number, label) for label in labels], np.moveaxis(cube, -1, 0))


def open_directory(directory, row_count=None):
    subdirectories = {path.name: [file.name for file in path.iterdir()] for path in directory.glob("*/")}
    names = tuple(path.name for path in directory.iterdir())
    if subdirectories and not (names := find_band_directory_files(directory, subdirectories, row_count)):
        return None
    source = open_frame_files(directory, names)
    return source if row_count is None else source.align_to_annotations(row_count)


def read_frames(source):
    assert len(source.files) == len(source)
    return [None if isinstance(stored, DamagedFrameError) else Sensor().convert_frame(stored) for stored in source]


BAND_NAMINGS = [
    ("IMG_{:04}_{}.tif", NUMBERS),
    ("{:03}-{}.png", (0, 1, 2, 3)),
    ("frame{:03}_band{:02}.png", NUMBERS),
    ("{}_b{}.png", (8, 9, 10, 11)),
    ("Band{1}_{0:04}.png", NUMBERS),
    ("f{}_{}nm.png", (450, 550.5, 900, 1000)),
    ("f{:04}_{}.png", (450, 550, 900, 1000)),
    ("IMG_170101_{:04}_{}.TIF", ("GRE", "RED", "REG", "NIR")),
    ("DJI_{:04}_MS_{}.TIF", ("G", "R", "RE", "NIR")),
    ("{}_{}.png", ("blue", "red", "red_edge", "nir")),
    ("band{1}/{0:04}.tif", (8, 9, 10, 11)),
    ("band{1}/IMG_{0:04}_{1}.tif", NUMBERS),
    ("{1}nm/{0}.png", (450, 550, 900, 1000)),
    ("{1}/{0:05}.png", (450, 550, 900, 1000)),
    ("{1}/{0}.png", ("Green", "Red", "RedEdge", "NIR")),
    ("frame_{:04}/x_{:02}.png", NUMBERS),
    ("frame_{0}/frame_{0}_ms_{1}.png", (8, 9, 10, 11)),
    ("{:04}/{}.png", ("green", "red", "rededge", "nir")),
]


@pytest.mark.parametrize("row_count", [None, 1, 5])
@pytest.mark.parametrize(("template", "labels"), BAND_NAMINGS)
def test_band_files_are_grouped_in_wavelength_order(tmp_path, template, labels, row_count):
    write_band_files(tmp_path, template, labels)
    np.testing.assert_array_equal(read_frames(open_directory(tmp_path, row_count)), CUBES)


@pytest.mark.parametrize("row_count", [None, 5])
@pytest.mark.parametrize(("template", "labels"), BAND_NAMINGS)
def test_incomplete_group_is_a_damaged_frame(tmp_path, template, labels, row_count):
    write_band_files(tmp_path, template, labels)
    (tmp_path / template.format(2, labels[0])).unlink()
    frames = read_frames(open_directory(tmp_path, row_count))
    assert frames.pop(1) is None
    np.testing.assert_array_equal(frames, CUBES[[0, 2, 3, 4]])


@pytest.mark.parametrize("template", ["IMG_{:04}_{}.tif", "band{1}/{0:04}.png", "frame_{:04}/x_{:02}.png"])
def test_missing_leading_group_keeps_its_index(tmp_path, template):
    write_band_files(tmp_path, template)
    for label in NUMBERS:
        (tmp_path / template.format(1, label)).unlink()
    first_frame, *frames = read_frames(open_directory(tmp_path, row_count=5))
    assert first_frame is None
    np.testing.assert_array_equal(frames, CUBES[1:])


def test_three_named_bands_are_rgb(tmp_path):
    write_band_files(tmp_path, "{}_{}.png", ("red", "green", "blue"), CUBES[..., :3])
    np.testing.assert_array_equal(read_frames(open_directory(tmp_path)), CUBES[..., :3])


def test_band_directories_with_their_own_numbering_are_paired_by_position(tmp_path):
    for band in range(4):
        write_images(tmp_path, [f"band{band}/{band + index}.png" for index in range(5)], CUBES[..., band])
    np.testing.assert_array_equal(read_frames(open_directory(tmp_path)), CUBES)


def test_prepared_record_holds_all_bands(tmp_path):
    write_band_files(tmp_path, "{}_band{}.png")
    record = pack_frame(open_directory(tmp_path), 3)
    np.testing.assert_array_equal(Sensor().convert_frame(unpack_frame(record, "record", None)), CUBES[3])


@pytest.mark.parametrize("row_count", [None, 12])
@pytest.mark.parametrize(
    "names",
    [
        [f"clip_{clip}_{number:04}.png" for clip in (1, 2) for number in range(1, 7)],
        [f"clip_{clip}_{number:03}.png" for clip in (1, 2) for number in range(1, 7)],
        [f"2024_{month:02}.png" for month in range(1, 13)],
        [f"{year}_{month:02}.png" for year in (2023, 2024) for month in range(1, 7)],
        [f"{second:04}_{number}.png" for second in range(3) for number in range(4)],
        [f"{second}_{250 * number}.png" for second in range(100, 103) for number in range(4)],
        [f"{second}_{250_000_000 * number:09}.png" for second in range(100, 103) for number in range(4)],
        [f"{100 + number / 4}.png" for number in range(12)],
        [f"b{number}.png" for number in range(12)],
        [f"nir_{number}.png" for number in range(12)],
        [f"{number}_band3.png" for number in range(12)],
    ],
    ids=lambda names: names[1],
)
def test_grey_video_is_not_grouped(tmp_path, names, row_count):
    write_images(tmp_path, names, GREY_VIDEO)
    np.testing.assert_array_equal(np.array(read_frames(open_directory(tmp_path, row_count)))[..., 0], GREY_VIDEO)


def test_colour_images_are_not_grouped(tmp_path):
    names = [f"IMG_{shot:04}_{number}.png" for shot in range(2) for number in (1, 2)]
    write_images(tmp_path, names, CUBES[:4, ..., :3])
    assert open_directory(tmp_path).files == names


def test_ambiguous_trailing_number_needs_an_annotation(tmp_path):
    write_band_files(tmp_path, "clip{}_{}.png")
    assert [len(open_directory(tmp_path, row_count)) for row_count in (5, 20)] == [5, 20]
    with pytest.raises(InputError, match="either 5 frames of 4 bands, or 20 frames"):
        len(open_directory(tmp_path))


def test_bands_of_different_sizes_raise_input_error(tmp_path):
    write_images(tmp_path, ["1_band1.png", "1_band2.png"], [GREY_VIDEO[0], GREY_VIDEO[0, :4]])
    with pytest.raises(InputError, match=r"1_band2\.png has the shape \(4, 9\)"):
        read_frames(open_directory(tmp_path))


@pytest.mark.parametrize(
    ("template", "row_count"), [("video{}/{:04}.png", None), ("{}/{:04}.png", None), ("part{}/{:04}.png", 20)]
)
def test_directories_of_videos_are_not_grouped(tmp_path, template, row_count):
    write_band_files(tmp_path, template)
    assert open_directory(tmp_path, row_count) is None


def test_directories_of_colour_videos_are_not_bands(tmp_path):
    write_images(tmp_path, ["red/1.png", "red/2.png", "blue/1.png", "blue/2.png"], CUBES[:4, ..., :3])
    assert open_directory(tmp_path) is None
