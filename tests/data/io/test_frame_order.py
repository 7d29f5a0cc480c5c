"""The order of frame files, and their alignment with annotation rows."""

from pathlib import Path

import pytest

from data_pipelines.datasets.layouts import DIRECTORY
from data_pipelines.io.frame_sources import open_frame_files
from mmft_jax import InputError


def create_names(numbers, template="{:04}.png"):
    return [template.format(number) for number in numbers]


def align_names(names, row_count, directory="/nonexistent/clip"):
    return (
        open_frame_files(Path(directory), tuple(reversed(names)))
        .align_to_annotations(row_count, DIRECTORY.trim_frames)
        .files
    )


@pytest.mark.parametrize(
    "stems",
    [
        "99.96 100.0 100.04 100.2 100.24",
        "99.5 100 100.04 100.2",
        "t_0.0s t_0.25s t_0.5s t_0.75s",
        "cam1_9.75 cam1_10.125 cam1_10.5",
        "v1.2_100.04 v1.2_100.2",
        "img.1 img.2 img.10",
        "v1.2_0009 v1.2_0010",
        "a.b.9 a.b.10",
        "cam1.1 cam1.9 cam1.10 cam1.11",
        "cam1.3 cam1.6 cam1.9 cam1.12 cam1.15",
        "100.40000000 100.80000000 100.120000000",
        "2024.1.9 2024.1.11",
        "Frame2 frame10",
    ],
)
def test_frames_are_in_time_order(stems):
    names = create_names(stems.split(), "{}.png")
    assert open_frame_files(Path("/nonexistent"), tuple(reversed(names))).files == names


@pytest.mark.parametrize("template", ["{:04}.png", "cam2_{}.jpg", "cam1.{:04}.png", "{:03}.tif"])
@pytest.mark.parametrize(
    ("numbers", "row_count", "expected_numbers"),
    [
        (range(11, 27), 26, range(1, 27)),
        (range(10, 26), 26, range(26)),
        (range(11, 27), 16, range(11, 27)),
        (range(11, 27), 1, range(11, 27)),
        (range(1, 9), 10, range(1, 9)),
        ([1, 2, 4], 6, range(1, 5)),
        ([301, 302, 305], 5, range(301, 306)),
        ([20, 30, 50], 6, range(0, 51, 10)),
        ([21, 31, 41], 5, range(1, 42, 10)),
        ([15, 20, 25], 5, range(5, 26, 5)),
        ([1, 3, 5], 5, range(1, 6)),
        ([1, 2, 4, 5, 6], 4, range(1, 7)),
    ],
)
def test_missing_files_keep_their_index(template, numbers, row_count, expected_numbers):
    names = create_names(numbers, template)
    aligned_names = align_names(names, row_count)
    expected = [name if name in names else None for name in create_names(expected_numbers, template)]
    assert [name if name in names else None for name in aligned_names] == expected


def test_gap_in_timestamps_keeps_its_index():
    names = ["100.0.png", "100.04.png", "100.121.png", "100.16.png"]
    assert [name in names for name in align_names(names, 5)] == [True, True, False, True, True]


@pytest.mark.parametrize(
    ("names", "row_count"),
    [
        (create_names(range(11, 27)), 30),
        (create_names(range(11, 27)), 20),
        (create_names(range(11, 41)), 20),
        (create_names(range(305, 321)), 21),
        (["100.0.png", "100.04.png", "100.08.png"], 5),
        (["a.png", "b.png"], 3),
    ],
)
def test_ambiguous_numbering_raises_input_error(names, row_count):
    with pytest.raises(InputError, match=f"clip has {len(names)} frames.* {row_count} rows"):
        align_names(names, row_count)


@pytest.mark.parametrize(
    ("video", "frame_count", "row_count"),
    [("Diving", 231, 215), ("Football1", 81, 74), ("Freeman3", 474, 460), ("Freeman4", 297, 283)],
)
def test_otb_trailing_frames_are_dropped(video, frame_count, row_count):
    names = create_names(range(1, frame_count + 1))
    assert align_names(names, row_count, f"/nonexistent/{video}/img") == names[:row_count]


def test_otb_late_start_survives_a_missing_file():
    names = create_names(number for number in range(1, 311) if number != 7)
    assert align_names(names, 11, "/nonexistent/David/img") == create_names(range(300, 311))
