"""`track` and its callable core, on video files, data sets and several targets."""

import csv
import shutil
import zipfile

import cv2
import numpy as np
import pytest
from helpers import write_video

from data_pipelines.datasets.discovery import find_sequences
from data_pipelines.io.annotations import read_boxes
from data_pipelines.io.video_sources import VideoSource
from data_pipelines.scoring import evaluate
from experiments.tracking.config import TrackingConfig
from experiments.tracking.planner import track_sequences
from mmft_jax import InputError, boxes

FIRST_CLIP = "generated-test-00000"
SECOND_CLIP = "generated-test-00001"
FRAME_COUNT = 12
TINY_CONFIG = TrackingConfig(model="mmft-tiny")


@pytest.fixture
def data(clips, tmp_path):
    return shutil.copytree(clips / "rgb/test", tmp_path / "data")


@pytest.fixture
def run_track(run_cli, tmp_path, capsys):
    def run(*arguments, status=0, out="out"):
        assert run_cli("track", *arguments, "--model", "mmft-tiny", "--out", tmp_path / out) == status
        return "".join(capsys.readouterr())

    return run


@pytest.fixture
def count_skipped(run_track, data):
    """Tracks `data` once, and returns a function that tracks it again and counts the skipped sequences."""
    assert "finished before" not in run_track(data)
    return lambda *options: run_track(data, *options).count("finished before")


@pytest.fixture
def video(data, tmp_path):
    path = tmp_path / "my [clip].mp4"
    write_video(path, find_sequences(data / FIRST_CLIP)[0], 25)
    return path


def delete_frames(directory, numbers):
    for number in numbers:
        (directory / f"{number:08}.jpg").unlink()


def test_core_prints_nothing(data, tmp_path, capfd):
    track_sequences(find_sequences(data), tmp_path / "out", TINY_CONFIG)
    assert "".join(capfd.readouterr()) == ""


def test_core_returns_the_scores_of_evaluate(data, tmp_path):
    report = track_sequences(find_sequences(data), tmp_path / "out", TINY_CONFIG)
    expected = evaluate(data, tmp_path / "out").compute_sequence_means("out")
    assert [result.score.auc for result in report.results] == pytest.approx(expected.tolist())


def test_core_returns_failures_with_the_other_results(data, tmp_path):
    (data / FIRST_CLIP / "00000001.jpg").write_bytes(b"damaged")
    report = track_sequences(find_sequences(data), tmp_path / "out", TINY_CONFIG)
    assert [result.stem for result in report.results] == [SECOND_CLIP]
    with pytest.raises(InputError, match=r"00000001\.jpg"):
        report.raise_failures()


def test_finished_sequences_are_skipped(count_skipped):
    assert count_skipped() == 2


@pytest.mark.parametrize("options", [["--again"], ["--band-order", "0,1,2"]])
def test_option_invalidates_finished_results(count_skipped, options):
    assert count_skipped(*options) == 0


def test_deleted_result_is_tracked_again(count_skipped, tmp_path):
    (tmp_path / f"out/{FIRST_CLIP}.txt").unlink()
    assert count_skipped() == 1


def test_sequence_with_changed_frame_is_tracked_again(count_skipped, data):
    shutil.copy(data / SECOND_CLIP / "00000001.jpg", data / SECOND_CLIP / "00000002.jpg")
    assert count_skipped() == 1


def test_missing_overlay_is_written_once(count_skipped):
    assert [count_skipped("--overlay"), count_skipped("--overlay")] == [0, 2]


def test_evaluate_reads_the_recorded_speed(run_track, data, tmp_path):
    run_track(data)
    assert evaluate(data, tmp_path / "out").speeds["out"] > 0


def test_evaluate_refuses_results_of_mixed_precision(run_track, data, tmp_path):
    run_track(data)
    assert "finished before" not in run_track(data / FIRST_CLIP, "--precision", "bfloat16")
    with pytest.raises(InputError, match="different models or settings"):
        evaluate(data, tmp_path / "out")


def test_failed_sequence_does_not_stop_the_others(run_track, data, tmp_path):
    (data / FIRST_CLIP / "00000001.jpg").write_bytes(b"damaged")
    output = run_track(data, "--overlay", status=2)
    assert "1 of 2 sequences" in output
    assert "00000001.jpg" in output
    names = {path.name for path in (tmp_path / "out").iterdir()}
    assert names == {f"{SECOND_CLIP}.txt", f"{SECOND_CLIP}.mp4", "confidence", "records"}


def test_missing_frame_repeats_the_previous_box(run_track, data, tmp_path):
    run_track(data / SECOND_CLIP, out="clean")
    delete_frames(data / SECOND_CLIP, [6])
    assert "00000006.jpg" in run_track(data / SECOND_CLIP)
    actual = read_boxes(tmp_path / f"out/{SECOND_CLIP}.txt")
    clean = read_boxes(tmp_path / f"clean/{SECOND_CLIP}.txt")
    np.testing.assert_array_equal(actual[:6], clean[[0, 1, 2, 3, 4, 4]])
    assert len(actual) == FRAME_COUNT
    assert boxes.compute_iou(actual[-1], clean[-1]) > 0.7


@pytest.mark.parametrize("missing_numbers", [[1, 2, 3], [1, 2, 3, 7]])
def test_missing_leading_frames_have_no_rows(run_track, data, tmp_path, missing_numbers):
    directory = data / FIRST_CLIP
    expected = np.delete(read_boxes(directory / "groundtruth.txt"), np.subtract(missing_numbers, 1), axis=0)
    delete_frames(directory, missing_numbers)
    output = run_track(directory, "--overlay")
    actual = read_boxes(tmp_path / f"out/{FIRST_CLIP}.txt")
    assert len(actual) == len(VideoSource(tmp_path / f"out/{FIRST_CLIP}.mp4")) == len(expected)
    np.testing.assert_allclose(actual[0], expected[0], atol=1e-3)
    assert boxes.compute_iou(actual, expected).mean() > 0.5
    assert f"AUC {evaluate(directory, tmp_path / 'out').score('out').auc:.3f}" in output


def test_late_target_after_missing_leading_frames_has_nan_rows(run_track, data, tmp_path):
    directory = data / FIRST_CLIP
    ground_truth = read_boxes(directory / "groundtruth.txt")
    ground_truth[:5] = np.nan
    np.savetxt(directory / "groundtruth.txt", ground_truth, delimiter=",")
    delete_frames(directory, [1, 2, 3])
    run_track(directory)
    actual = read_boxes(tmp_path / f"out/{FIRST_CLIP}.txt")
    assert len(actual) == 9
    np.testing.assert_allclose(actual[:3], ground_truth[3:6], atol=1e-3)


def test_submission_has_rows_for_missing_leading_frames(run_track, data, tmp_path):
    delete_frames(data / FIRST_CLIP, [1, 2, 3])
    run_track(data, "--submission", "hot")
    submitted = np.loadtxt(tmp_path / f"out/submission/hot-2023/vis-{FIRST_CLIP}.txt")
    np.testing.assert_array_equal(submitted[3:], read_boxes(tmp_path / f"out/{FIRST_CLIP}.txt"))


@pytest.mark.parametrize("batch_size", [1, 2])
def test_each_of_several_targets_equals_its_single_track(run_track, data, tmp_path, batch_size):
    box_options = ["--box=30,20,24,30", "--box=60,50,2,30", "--box=-200,40,500,10"]
    run_track(data / FIRST_CLIP, *box_options, "--batch", batch_size, "--overlay", out="together")
    for number, box_option in enumerate(box_options, start=1):
        run_track(data / FIRST_CLIP, box_option, "--again")
        expected = read_boxes(tmp_path / f"out/{FIRST_CLIP}.txt")
        assert boxes.is_present(expected).all()
        np.testing.assert_allclose(read_boxes(tmp_path / f"together/{FIRST_CLIP}-{number}.txt"), expected, atol=0.1)


def test_batching_sequences_of_different_lengths_changes_no_box(run_track, data, tmp_path):
    delete_frames(data / SECOND_CLIP, [11, 12])
    run_track(data)
    run_track(data, "--batch", 2, out="batched")
    for name in (FIRST_CLIP, SECOND_CLIP):
        expected = read_boxes(tmp_path / f"out/{name}.txt")
        np.testing.assert_allclose(read_boxes(tmp_path / f"batched/{name}.txt"), expected, atol=0.1)


def test_video_file_is_tracked(run_track, video, data, tmp_path):
    expected = read_boxes(data / FIRST_CLIP / "groundtruth.txt")
    assert "my [clip]: 12 frames" in run_track(video, "--box", ",".join(map(str, expected[0])))
    assert boxes.compute_iou(read_boxes(tmp_path / "out/my [clip].txt"), expected).mean() > 0.5


def test_box_may_start_with_a_minus_sign(run_track, video, tmp_path):
    run_track(video, "--box", "-3,-2,20,20")
    assert read_boxes(tmp_path / "out/my [clip].txt")[0].tolist() == [-3, -2, 20, 20]


def test_overlay_does_not_replace_the_input_video(run_track, video):
    run_track(video, "--box", "30,20,24,30", "--overlay", out=".", status=2)
    assert cv2.VideoCapture(str(video)).get(cv2.CAP_PROP_FRAME_COUNT) == FRAME_COUNT


def test_surplus_annotation_rows_are_reported(run_track, data):
    delete_frames(data / FIRST_CLIP, [12])
    for _ in range(2):  # the second call skips the sequence
        assert "1 annotation row(s) past the last frame" in run_track(data / FIRST_CLIP)


def test_short_annotation_is_refused(run_track, data):
    (data / FIRST_CLIP / "groundtruth.txt").write_text("1,2,30,40\n" * 5)
    assert "5 boxes for 12 frames" in run_track(data / FIRST_CLIP, status=2)


def test_results_inside_the_input_are_not_tracked(run_track, data):
    for _ in range(2):
        run_track(data, "--overlay", out="data/out")
    expected = [f"{name}.{suffix}" for name in (FIRST_CLIP, SECOND_CLIP) for suffix in ("mp4", "txt")]
    assert sorted(path.name for path in (data / "out").glob("*.*")) == expected


def test_got10k_submission_has_boxes_and_times(run_track, data, tmp_path):
    run_track(data)
    with zipfile.ZipFile(tmp_path / "out/submission/got10k.zip") as archive:
        expected = [f"{name}/{name}_{ending}.txt" for name in (FIRST_CLIP, SECOND_CLIP) for ending in ("001", "time")]
        assert archive.namelist() == expected
        assert archive.read(expected[0]) == (tmp_path / f"out/{FIRST_CLIP}.txt").read_bytes()
        assert np.loadtxt(archive.open(expected[1])).shape == (FRAME_COUNT,)


def test_rgbt_submission_has_corners(run_track, data, tmp_path):
    run_track(data, "--submission", "rgbt")
    x, y, w, h = read_boxes(tmp_path / f"out/{FIRST_CLIP}.txt").T
    corners = np.loadtxt(tmp_path / f"out/submission/rgbt/out_{FIRST_CLIP}.txt")
    np.testing.assert_allclose(corners.T, [x, y, x + w, y, x + w, y + h, x, y + h], atol=1e-3)


def test_hot_submission_has_both_formats(run_track, clips, tmp_path):
    run_track(clips / "hsi/test")
    expected = read_boxes(tmp_path / f"out/{SECOND_CLIP}.txt")
    np.testing.assert_array_equal(np.loadtxt(tmp_path / f"out/submission/hot-2023/vis-{SECOND_CLIP}.txt"), expected)
    header, *rows = csv.reader((tmp_path / "out/submission/hot-2026.csv").read_text().splitlines())
    assert header == ["ID", "x", "y", "width", "height"]
    assert len(rows) == 16
    assert rows[0][0] == f"vis-{FIRST_CLIP}_1"
    assert rows[-1] == [f"vis-{SECOND_CLIP}_8", *map(str, expected[-1])]


@pytest.mark.parametrize(
    ("path", "options", "message"),
    [
        ("nowhere", "", "nowhere does not exist"),
        (FIRST_CLIP, "--box 1,2,3", "four numbers"),
        (FIRST_CLIP, "--box 5,5,0,9", "w and h above 0"),
        (FIRST_CLIP, "--box 900,2,3,4", "outside the 128×96 frame"),
        (FIRST_CLIP, "--box 9,9,0.01,0.01", "is too small"),
        (FIRST_CLIP, "--box 9,9,1e9,1e9", "times as large"),
        (FIRST_CLIP, "--box 127.99,9,20,20", "less than half a pixel"),
        (".", "--box 1,2,3,4", "holds 2 sequences, but --box"),
        (".", "--frames 0", "--frames must be at least 1"),
    ],
)
def test_invalid_input_exits_with_status_2(run_track, clips, tmp_path, path, options, message):
    assert message in run_track(clips / "rgb/test" / path, *options.split(), status=2)
    assert not any(path.is_file() for path in tmp_path.rglob("*"))
