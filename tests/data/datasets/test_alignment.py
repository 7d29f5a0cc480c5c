"""Annotation rows stay on their frames, in tracking, training and scoring."""

import os

import numpy as np
import pytest
from dataset_files import BOX, IMAGE, ROW, write_files, write_frames, write_sequence, write_video

from data_pipelines.datasets.benchmarks.vtuav import read_offsets
from data_pipelines.datasets.discovery import add_thermal, find_sequences
from data_pipelines.datasets.selection import find_training_videos
from data_pipelines.scoring import evaluate
from mmft_jax import InputError

ABSENT_ROW = "nan,nan,nan,nan\n"
MISSED_ROW = "90,90,10,8\n"


def score_result(root, text, protocol=None):
    write_files(root, {f"results/{find_sequences(root / 'data')[0].name}.txt": text})
    return evaluate(root / "data", root / "results", protocol).score("results")


def test_start_is_first_frame_with_box_and_file(tmp_path):
    write_sequence(tmp_path, ROW * 2 + ABSENT_ROW + "5,6,10,8\n" + ROW, numbers=(3, 4, 5))
    start_index, box = find_sequences(tmp_path)[0].find_start()
    assert (start_index, box.tolist()) == (3, [5, 6, 10, 8])


@pytest.mark.parametrize(("rows", "message"), [(ROW * 3, "3 boxes for 4 frames"), (ABSENT_ROW * 4, "no target")])
def test_video_without_certain_start_raises_input_error(tmp_path, rows, message):
    write_video(tmp_path / "clip.mp4")
    write_files(tmp_path, {"clip.txt": rows})
    with pytest.raises(InputError, match=message):
        find_sequences(tmp_path)[0].find_start()


@pytest.mark.parametrize(
    ("protocol", "expected"), [("otb", 2 / 3), ("lasher", 2 / 3), ("got10k", 1 / 2), ("hot", 1 / 3)]
)
def test_protocol_first_frame_is_start_frame(tmp_path, protocol, expected):
    write_sequence(tmp_path / "data", "0,0,0,0\n" + ROW * 3)
    score = score_result(tmp_path, ABSENT_ROW + "15,15,10,8\n" + ROW + MISSED_ROW, protocol)
    assert score.success_50 == pytest.approx(expected)


@pytest.mark.parametrize("leading_rows", ["", ABSENT_ROW * 2])
def test_rows_of_missing_leading_frames_are_not_scored(tmp_path, leading_rows):
    write_sequence(tmp_path / "data", MISSED_ROW * 2 + ROW * 4, numbers=(3, 4, 5, 6))
    assert score_result(tmp_path, leading_rows + ROW * 3 + MISSED_ROW).precision == 0.75


def test_rows_past_end_of_video_are_not_scored(tmp_path):
    write_video(tmp_path / "data/clip.mp4")
    write_files(tmp_path, {"data/clip.txt": ROW * 6})
    assert score_result(tmp_path, ROW * 3 + MISSED_ROW).precision == 0.75


@pytest.mark.parametrize("trailing_rows", ["", MISSED_ROW * 2])
def test_otb_trailing_frames_are_not_scored(tmp_path, trailing_rows):
    write_frames(tmp_path / "data/Diving/img", range(1, 7))
    write_files(tmp_path, {"data/Diving/groundtruth_rect.txt": ROW * 4})
    assert score_result(tmp_path, ROW * 3 + MISSED_ROW + trailing_rows).precision == 0.75


@pytest.mark.parametrize("image", [IMAGE[:, :16], IMAGE[:8], np.tile(IMAGE, (2, 1, 1))])
def test_frame_size_change_raises_input_error(tmp_path, image):
    write_sequence(tmp_path, suffix="jpg")
    write_frames(tmp_path, [3], image, "jpg")
    (sequence,) = find_sequences(tmp_path)
    for read in (lambda: list(sequence.iter_frames_or_errors()), lambda: sequence.read_frame(2, min_row_count=12)):
        with pytest.raises(InputError, match=r"from 32×24 at frame 3 .*000003\.jpg"):
            read()


def test_partially_decoded_frame_is_no_size_change(tmp_path):
    write_sequence(tmp_path, suffix="jpg")
    assert len(find_sequences(tmp_path)[0].read_frame(2, min_row_count=1)) < len(IMAGE)


@pytest.mark.parametrize("thermal_frame_count", [3, 6])
def test_different_frame_rates_raise_input_error(tmp_path, thermal_frame_count):
    write_video(tmp_path / "visible.mp4", 6, rate=30)
    write_video(tmp_path / "thermal.mp4", thermal_frame_count, rate=15)
    (sequence,) = add_thermal(find_sequences(tmp_path / "visible.mp4"), tmp_path / "thermal.mp4")
    for read in (sequence.check_thermal, lambda: list(sequence)):
        with pytest.raises(InputError, match=r"frame rate of 30 and .* of 15"):
            read()


def write_vtuav_video(directory, frame_count):
    for camera in ("rgb", "ir"):
        write_frames(directory / camera, range(frame_count), IMAGE[:2, :2])
        write_files(directory, {f"{camera}.txt": ROW * 2})


def test_vtuav_offset_moves_rows(tmp_path):
    write_vtuav_video(tmp_path / "data/train_ST_001/bus_001", 26)
    np.save(tmp_path / "data/init_frame.npy", {"bus_001": np.int64(13), "car_002": 3})
    (video,) = find_training_videos(tmp_path / "data")
    assert (video.visible_indices.tolist(), video.find_start()[0], video.boxes[23].tolist()) == ([13, 23], 13, BOX)
    assert score_result(tmp_path, ABSENT_ROW * 13 + (ROW + MISSED_ROW * 9) + ROW + MISSED_ROW * 2).precision == 1


def test_vtuav_video_with_unknown_offset_is_skipped_in_training(tmp_path, caplog):
    write_vtuav_video(tmp_path / "bus_001", 23)
    write_vtuav_video(tmp_path / "bus_002", 20)
    assert [video.name for video in find_training_videos(tmp_path)] == ["bus_002"]
    assert "init_frame.npy" in caplog.text


def test_vtuav_offsets_file_runs_no_code(tmp_path):
    class DirectoryCreator:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "created"),)

    np.save(tmp_path / "init_frame.npy", {"bus_001": DirectoryCreator()})
    with pytest.raises(InputError, match="mkdir"):
        read_offsets(tmp_path / "init_frame.npy")
    assert not (tmp_path / "created").exists()
