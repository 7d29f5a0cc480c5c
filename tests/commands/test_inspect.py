"""What `inspect` reports, and the images that it writes."""

import cv2
import numpy as np
import pytest
from dataset_files import ABSENT, BOX, IMAGE, ROW, write_files, write_frames, write_sequence, write_video

from experiments import inspect


@pytest.fixture
def run_inspect(run_cli, tmp_path, capsys):
    def run(*arguments, path="data"):
        assert run_cli("inspect", tmp_path / path, "--out", tmp_path / "out", *arguments) == 0
        return capsys.readouterr().out

    return run


def test_clean_sequence_has_no_problems(tmp_path, run_inspect):
    write_sequence(tmp_path / "data")
    assert "No problem(s) found" in run_inspect()


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (ROW * 3, "3 boxes for 4 frames"),
        (ROW * 5, "5 boxes for 4 frames"),
        ("0,0,0,0\n" + ROW * 3, "starts at frame 2"),
        ("0.1,0.1,0.2,0.2\n" * 4, "normalised"),
        ("4,6,0.01,0.01\n" * 4, "too small"),
        ("90,90,5,5\n" * 4, "outside"),
        ("1,3,4,6,10,8\n", "identity 3"),
    ],
)
def test_annotation_finding_is_reported(tmp_path, run_inspect, rows, message):
    write_sequence(tmp_path / "data", rows)
    text = run_inspect()
    assert message in text and "No problem" not in text


def test_missing_annotation_is_reported(tmp_path, run_inspect):
    write_frames(tmp_path / "data")
    assert "needs --box" in run_inspect()


@pytest.mark.parametrize("max_frame_count", [2, 100])
def test_frame_size_change_is_reported(tmp_path, run_inspect, monkeypatch, max_frame_count):
    monkeypatch.setattr(inspect, "_MAX_DECODED_FRAMES", max_frame_count)
    write_sequence(tmp_path / "data")
    write_frames(tmp_path / "data", [4], IMAGE[:16])
    assert "size changes from 32×24 at frame 4" in run_inspect()


def test_grouped_band_files_and_stuck_band_are_reported(tmp_path, run_inspect):
    write_files(tmp_path, {"data/groundtruth.txt": ROW * 2})
    for frame_index, band in np.ndindex(2, 4):
        plane = IMAGE[..., band] if band < 3 else np.zeros_like(IMAGE[..., 0])
        cv2.imwrite(str(tmp_path / f"data/frame{frame_index}_band{band}.png"), plane)
    text = run_inspect()
    assert "8 band files are grouped into 2 frames" in text and "band(s) [3] are stuck" in text


def test_thermal_rate_mismatch_is_reported(tmp_path, run_inspect):
    write_video(tmp_path / "visible.mp4", rate=30)
    write_video(tmp_path / "thermal.mp4", rate=9)
    assert "frame rate of 30" in run_inspect("--thermal", tmp_path / "thermal.mp4", path="visible.mp4")


def test_image_has_frame_coordinates(tmp_path, run_inspect):
    write_sequence(tmp_path / "data", ",".join(map(str, ABSENT)) + "\n" + ROW * 3)
    run_inspect()
    image = cv2.imread(str(tmp_path / "out/data.png"))
    x, y, width, height = BOX
    assert image.shape == IMAGE.shape
    assert image[y + height // 2, x + width].tolist() == [140, 200, 0]
    np.testing.assert_array_equal(image[:, 20:], IMAGE[:, 20:])


def test_only_own_images_are_replaced(tmp_path, run_inspect):
    write_sequence(tmp_path / "data")
    write_files(tmp_path, {"out/data.png": "the user's file"})
    run_inspect()
    run_inspect()
    assert (tmp_path / "out/data.png").read_text() == "the user's file"
    assert sorted(path.name for path in (tmp_path / "out").iterdir()) == ["data.2.png", "data.png"]


def test_camera_password_is_not_printed(run_cli, tmp_path, capsys, monkeypatch):
    from data_pipelines.io.raw_frame import RawFrame
    from data_pipelines.io.video_sources import CameraSource

    monkeypatch.setattr(CameraSource, "__iter__", lambda camera: iter([RawFrame(IMAGE, camera.path, bands_last=True)]))
    assert run_cli("inspect", "RTMP://user:secret@camera.invalid/live", "--out", tmp_path) == 0
    text = "".join(capsys.readouterr())
    assert "32×24" in text and "secret" not in text
