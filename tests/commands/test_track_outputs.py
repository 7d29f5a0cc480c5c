"""`track` and `evaluate` replace only their own files, and `track` starts where the target appears."""

import json
import shutil
import subprocess
import sys

import numpy as np
import pytest
from helpers import write_video

from data_pipelines.datasets.discovery import find_sequences
from data_pipelines.io.annotations import read_boxes
from data_pipelines.io.video_sources import VideoSource
from experiments.tracking import result_store
from mmft_jax import boxes

BOX = "30,20,24,30"


@pytest.fixture
def run_track(run_cli, clips, tmp_path, monkeypatch, capsys):
    """Runs `track` in a directory with two different sequences, `day1/clip` and `day2/clip`."""
    for number in (0, 1):
        shutil.copytree(clips / f"rgb/test/generated-test-0000{number}", tmp_path / f"day{number + 1}/clip")
    monkeypatch.chdir(tmp_path)

    def run(*arguments, status=0, out="out"):
        assert run_cli("track", *arguments, "--model", "mmft-tiny", "--out", out) == status
        return "".join(capsys.readouterr())

    return run


def read_files(directory):
    return {path: path.read_bytes() for path in directory.rglob("*") if path.is_file()}


def downgrade_records(directory):
    """Leaves only what release 0.3.0 wrote."""
    keys = "model", "tracker", "bands", "inputs", "result", "overlay", "seconds", "frames_per_second", "format"
    for path in directory.glob("records/*.json"):
        record = json.loads(path.read_text())
        path.write_text(json.dumps({key: record[key] for key in keys} | {"tracker": "old", "inputs": "old"}))
    (directory / "submission/.mmft-track.json").unlink(missing_ok=True)


@pytest.mark.parametrize("name", ["clip.txt", "clip.mp4", "confidence/clip.csv", "records/clip.json", "confidence"])
def test_foreign_file_is_never_replaced(run_track, tmp_path, name):
    (tmp_path / "day1" / name).parent.mkdir(exist_ok=True)
    (tmp_path / "day1" / name).write_text("1,2,3,4\n")
    before = read_files(tmp_path)
    assert name in run_track("day1/clip", "--box", BOX, "--overlay", "--again", out="day1", status=2)
    assert read_files(tmp_path) == before


def test_foreign_video_beside_own_result_is_not_replaced_by_overlay(run_track, tmp_path):
    run_track("day1/clip")
    (tmp_path / "out/clip.mp4").write_text("a video")
    assert "not written by track" in run_track("day1/clip", "--overlay", "--again", status=2)


def test_foreign_submission_is_refused_before_tracking(run_track, clips, tmp_path):
    (tmp_path / "out/submission").mkdir(parents=True)
    (tmp_path / "out/submission/got10k.zip").write_text("an archive")
    before = read_files(tmp_path)
    assert "got10k.zip was not written by track" in run_track(clips / "rgb/test", status=2)
    assert read_files(tmp_path) == before


@pytest.mark.parametrize("is_first_input_deleted", [False, True])
def test_result_of_another_input_with_the_same_name_is_kept(run_track, tmp_path, is_first_input_deleted):
    run_track("day1/clip", "--box", BOX)
    if is_first_input_deleted:
        shutil.rmtree(tmp_path / "day1")
    before = read_files(tmp_path)
    assert "another input" in run_track("day2/clip", "--box", BOX, "--again", status=2)
    assert read_files(tmp_path) == before


def test_moved_input_is_still_finished(run_track, tmp_path):
    run_track("day1/clip")
    (tmp_path / "day1").rename(tmp_path / "archive")
    assert "finished before" in run_track("archive/clip")


def test_result_of_another_target_is_replaced_only_with_again(run_track, tmp_path):
    run_track("day1/clip")
    assert "another target" in run_track("day1/clip", "--box", BOX, status=2)
    run_track("day1/clip", "--box", BOX, "--again")
    assert read_boxes(tmp_path / "out/clip.txt")[0].tolist() == [30, 20, 24, 30]


def test_corrected_annotation_replaces_the_result(run_track, tmp_path):
    run_track("day1/clip")
    (tmp_path / "day1/clip/groundtruth.txt").write_text(f"{BOX}\n")
    run_track("day1/clip")
    assert read_boxes(tmp_path / "out/clip.txt")[0].tolist() == [30, 20, 24, 30]


def test_edited_result_is_replaced_only_with_again(run_track, tmp_path):
    run_track("day1/clip")
    (tmp_path / "out/clip.txt").write_text("1,2,3,4\n")
    assert "was edited" in run_track("day1/clip", status=2)
    assert (tmp_path / "out/clip.txt").read_text() == "1,2,3,4\n"
    run_track("day1/clip", "--again")
    assert len(read_boxes(tmp_path / "out/clip.txt")) == 12


def test_overlay_of_earlier_settings_is_not_finished(run_track, tmp_path):
    run_track("day1/clip", "--overlay")
    run_track("day1/clip", "--frames", 5)
    run_track("day1/clip", "--frames", 5, "--overlay")
    assert len(VideoSource(tmp_path / "out/clip.mp4")) == 5


@pytest.mark.parametrize("has_earlier_result", [False, True])
@pytest.mark.parametrize("moved_count", [0, 1, 2])
def test_run_killed_between_files_resumes(run_track, tmp_path, monkeypatch, has_earlier_result, moved_count):
    if has_earlier_result:
        run_track("day1/clip", "--overlay", "--frames", 3)
    moves = iter([result_store.move_file] * moved_count + [lambda *_: sys.exit(137)])
    with monkeypatch.context() as patch:
        patch.setattr(result_store, "move_file", lambda *paths: next(moves)(*paths))
        run_track("day1/clip", "--overlay", "--frames", 4, status=137)
    assert "finished before" not in run_track("day1/clip", "--overlay", "--frames", 4)
    assert len(read_boxes(tmp_path / "out/clip.txt")) == len(VideoSource(tmp_path / "out/clip.mp4")) == 4


def test_results_of_release_0_3_are_replaced_for_the_same_input(run_track, clips, tmp_path):
    run_track(clips / "rgb/test", "--overlay")
    downgrade_records(tmp_path / "out")
    assert "finished before" not in run_track(clips / "rgb/test", "--overlay")


def test_results_of_release_0_3_are_kept_for_another_input(run_track, tmp_path):
    run_track("day1/clip")
    downgrade_records(tmp_path / "out")
    assert "another target or input" in run_track("day2/clip", status=2)


@pytest.mark.skipif(sys.platform == "win32", reason="needs ulimit")
def test_overlay_over_the_file_size_limit_leaves_no_file(run_track, tmp_path):
    command = [
        sys.executable,
        "-m",
        "experiments.track",
        "day1/clip",
        "--model",
        "mmft-tiny",
        "--out",
        "out",
        "--overlay",
    ]
    process = subprocess.run(["sh", "-c", 'ulimit -f 10 && exec "$@"', "sh", *command], capture_output=True, text=True)
    assert process.returncode == 2
    assert "error: cannot write out/clip.mp4: File too large" in process.stderr
    assert not list((tmp_path / "out").iterdir())


def test_late_target_has_nan_rows_and_ignores_earlier_damage(run_track, tmp_path):
    annotation = tmp_path / "day1/clip/groundtruth.txt"
    expected = read_boxes(annotation)
    expected[:3] = np.nan
    np.savetxt(annotation, expected, delimiter=",")
    (tmp_path / "day1/clip/00000001.jpg").write_bytes(b"damaged")
    run_track("day1/clip", "--overlay")
    result = read_boxes(tmp_path / "out/clip.txt")
    np.testing.assert_allclose(result[:4], expected[:4], atol=1e-3)
    assert boxes.compute_iou(result[3:], expected[3:]).mean() > 0.5
    assert len(VideoSource(tmp_path / "out/clip.mp4")) == 12
    assert "first appears in frame 4" in run_track("day1/clip", "--frames", 3, status=2)


def test_truncated_video_has_a_row_for_every_frame(run_track, tmp_path):
    video = tmp_path / "clip.mp4"
    write_video(video, find_sequences("day1/clip")[0], 25)
    video.write_bytes(video.read_bytes()[:-10])
    run_track(video, "--box", BOX)
    assert len(read_boxes(tmp_path / "out/clip.txt")) == 12


@pytest.fixture
def run_evaluate(run_track, run_cli):
    run_track("day1/clip")
    return lambda *options: run_cli("evaluate", "--truth", "day1", "--results", "out", "--out", "report", *options)


def test_evaluate_keeps_a_foreign_file(run_evaluate, tmp_path):
    (tmp_path / "report").mkdir()
    (tmp_path / "report/report.html").write_text("my report")
    before = read_files(tmp_path)
    assert run_evaluate() == 2
    assert read_files(tmp_path) == before


def test_evaluate_replaces_its_own_report_without_a_manifest(run_evaluate, tmp_path):
    assert run_evaluate() == 0
    for pattern in (".mmft-evaluate.json", "normalised-precision.*", "tables/*.md"):  # release 0.3.0 wrote none
        for path in list((tmp_path / "report").glob(pattern)):
            path.unlink()
    assert run_evaluate("--protocol", "hot") == 0
    assert "hot protocol" in (tmp_path / "report/report.html").read_text()
