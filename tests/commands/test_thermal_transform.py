"""`--thermal-transform` of `track` and `inspect`. A stub tracker records the frames, so nothing is compiled."""

import json
import shutil
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
from dataset_files import write_rgbt_sequence
from helpers import write_video

import mmft_jax
from data_pipelines.datasets import thermal_registration
from data_pipelines.synthetic.clips import generate_rgbt_clip
from data_pipelines.synthetic.config import ClipConfig
from experiments.tracking import model_loading
from experiments.training.datasets import TrainingData
from experiments.training.options import TrainingOptions
from mmft_jax.tracking.live import LiveTracker, Result

SHIFT = 20
BOX = [40, 30, 20, 20]


@pytest.fixture(scope="module")
def frames():
    """The thermal camera is the inverted grey of the visible one, so the cameras are exactly aligned."""
    config = ClipConfig(frames=4, stride=12, width=128, height=96, thermal=True, outages=0)
    visible = np.stack([pair[0].frame for pair in generate_rgbt_clip(config, np.random.default_rng(0))])
    thermal = (255 - visible.mean(axis=-1)).astype(np.uint8)
    shifted = np.pad(thermal, ((0, 0), (0, 0), (SHIFT, 0)), mode="edge")[..., :-SHIFT]
    return SimpleNamespace(visible=visible, thermal=thermal, shifted=shifted)


def write_cameras(directory, visible, thermal):
    for name, images in (("visible", visible[..., ::-1]), ("infrared", thermal)):
        (directory / name).mkdir(parents=True)
        for index, image in enumerate(images):
            cv2.imwrite(str(directory / name / f"{index}.png"), image)
    np.savetxt(directory / "init.txt", [BOX] * len(visible))
    return directory


@pytest.fixture
def shifted_directory(frames, tmp_path):
    return write_cameras(tmp_path / "clip", frames.visible, frames.shifted)


@pytest.fixture
def transform_path(tmp_path):
    (tmp_path / "transform.txt").write_text(f"1 0 {-SHIFT}\n0 1 0\n0 0 1\n")
    return tmp_path / "transform.txt"


@pytest.fixture
def run_track(run_cli, tmp_path, capsys, monkeypatch):
    """Returns a function that runs `track`, and returns its output and the first frames of its trackers."""
    first_frames = []
    result = Result(np.array(BOX, float), score=1.0, lost=False)
    stub = SimpleNamespace(state=None, init=lambda frame, _box: first_frames.append(frame))
    monkeypatch.setattr(mmft_jax, "load", lambda *_, **__: (SimpleNamespace(predicts_masks=False), {}))
    monkeypatch.setattr(model_loading, "LiveTracker", lambda *_: stub)
    monkeypatch.setattr(LiveTracker, "update_together", lambda trackers, *_: [result] * len(trackers))

    def run(*arguments, status=0):
        first_frames.clear()
        assert run_cli("track", *arguments, "--out", tmp_path / "out") == status
        return SimpleNamespace(text="".join(capsys.readouterr()), frames=first_frames)

    return run


def measure_thermal_error(frame, frames):
    """Returns the mean absolute difference from the aligned thermal frame, inside the thermal field of view."""
    return np.nanmean(np.abs(frame[..., 3].astype(float) - frames.thermal[0]))


def test_aligned_cameras_yield_unchanged_frames(run_track, frames, tmp_path):
    output = run_track(write_cameras(tmp_path / "clip", frames.visible, frames.thermal))
    np.testing.assert_array_equal(output.frames[0], np.dstack([frames.visible[0], frames.thermal[0]]), strict=True)
    assert "thermal transform" not in output.text


def test_shift_is_estimated_by_default(run_track, frames, shifted_directory):
    output = run_track(shifted_directory)
    assert measure_thermal_error(output.frames[0], frames) < 2
    assert "thermal transform: offset (-" in output.text


def test_shift_is_estimated_from_video_files(run_track, frames, tmp_path):
    write_video(tmp_path / "visible.mp4", frames.visible, 25)
    write_video(tmp_path / "thermal.mp4", frames.shifted[..., None].repeat(3, axis=-1), 25)
    output = run_track(tmp_path / "visible.mp4", "--thermal", tmp_path / "thermal.mp4", "--box", "40,30,20,20")
    assert np.isnan(output.frames[0][48, :, 3]).sum() == pytest.approx(SHIFT, abs=1)


def test_damaged_frame_is_excluded_from_estimate(run_track, frames, shifted_directory):
    (shifted_directory / "infrared/2.png").write_bytes(b"damaged")
    assert measure_thermal_error(run_track(shifted_directory).frames[0], frames) < 2


def test_none_keeps_shifted_frames(run_track, frames, shifted_directory):
    output = run_track(shifted_directory, "--thermal-transform", "none")
    np.testing.assert_array_equal(output.frames[0][..., 3], frames.shifted[0], strict=True)


def test_file_maps_thermal_to_visible_pixels(run_track, frames, shifted_directory, transform_path):
    expected = frames.thermal[0].astype(np.float32)
    expected[:, -SHIFT:] = np.nan
    output = run_track(shifted_directory, "--thermal-transform", transform_path)
    np.testing.assert_allclose(output.frames[0], np.dstack([frames.visible[0], expected]), atol=1e-4)


def test_finished_sequence_is_not_estimated_again(run_track, shifted_directory, monkeypatch):
    run_track(shifted_directory)
    monkeypatch.delattr(thermal_registration, "estimate_transform")
    assert "finished before" in run_track(shifted_directory).text


def test_fingerprint_has_option_and_file_content(run_track, shifted_directory, transform_path, tmp_path):
    def is_skipped(transform):
        return "finished before" in run_track(shifted_directory, "--thermal-transform", transform).text

    copy_path = shutil.copy(transform_path, tmp_path / "copy.txt")
    assert list(map(is_skipped, ["none", "auto", transform_path, copy_path])) == [False, False, False, True]
    transform_path.write_text("1 0 -19\n0 1 0\n0 0 1\n")
    assert not is_skipped(transform_path)


def test_misaligned_labels_pair_only_with_transform(run_track, shifted_directory, transform_path):
    (shifted_directory / "init.txt").unlink()
    for name, offset in (("visible", 0), ("infrared", SHIFT)):
        label = {"exist": [1] * 4, "gt_rect": [[BOX[0] + offset, *BOX[1:]]] * 4}
        (shifted_directory / f"{name}.json").write_text(json.dumps(label))
    arguments = shifted_directory / "visible", "--thermal", shifted_directory / "infrared", "--thermal-transform"
    assert "not aligned" in run_track(*arguments, "none", status=2).text
    for transform in ("auto", transform_path):
        assert "RGB and thermal" in run_track(*arguments, transform).text


def test_unknown_value_is_input_error(run_track, shifted_directory):
    assert "--thermal-transform must be" in run_track(shifted_directory, "--thermal-transform", "on", status=2).text


def test_file_without_thermal_frames_is_input_error(run_track, shifted_directory, transform_path):
    output = run_track(shifted_directory / "visible", "--thermal-transform", transform_path, status=2)
    assert "has no thermal frames" in output.text


def test_file_without_overlap_is_input_error(run_track, shifted_directory, transform_path):
    transform_path.write_text("1 0 500\n0 1 0\n")
    output = run_track(shifted_directory, "--thermal-transform", transform_path, status=2)
    assert "outside the visible frame" in output.text


def test_inspect_states_and_draws_transform(run_cli, frames, shifted_directory, transform_path, tmp_path, capsys):
    assert run_cli("inspect", shifted_directory, "--thermal-transform", transform_path, "--out", tmp_path / "a/b") == 0
    assert "offset (-20.0, +0.0) px, zoom 1.00 (supplied)" in capsys.readouterr().out
    thermal_image = cv2.imread(str(tmp_path / "a/b/clip.png"))[:25, 128:-SHIFT, 0]  # the rows above the box
    assert np.corrcoef(thermal_image.ravel(), frames.thermal[0, :25, :-SHIFT].ravel())[0, 1] > 0.95


def test_track_reports_ignored_thermal_frames_once(run_track, tmp_path):
    for name in "ab":
        write_rgbt_sequence(tmp_path / "data" / name)
    lines = run_track(tmp_path / "data", "--model", "mmft-tiny").text.splitlines()
    (line,) = (line for line in lines if "are ignored" in line)
    assert "mmft-tiny takes no thermal frames, so those of 2 sequence(s)" in line
    assert "rgbt-lite" in line


@pytest.mark.parametrize(("has_thermal", "expected_count"), [(False, 1), (True, 0)])
def test_training_reports_ignored_thermal_frames_once(tmp_path, caplog, has_thermal, expected_count):
    directories = [write_rgbt_sequence(tmp_path / name) for name in "ab"]
    TrainingData.read(TrainingOptions(data=directories, out=tmp_path / "run"), has_thermal=has_thermal)
    assert caplog.text.count("takes no thermal frames, so those of 2 sequence(s)") == expected_count
