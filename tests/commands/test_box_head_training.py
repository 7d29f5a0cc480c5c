"""`finetune_hsi` with its defaults, which trains the box head. The base is a stub that segments by colour."""

import json
from types import SimpleNamespace

import cv2
import jax
import numpy as np
import pytest
from sam2_stub import RED, StubSam2, draw_frame

import mmft_jax
from experiments.training.recorded_tracks import plan_clips
from mmft_jax import boxes
from mmft_jax.mmft.box_head import BOX_FEATURE_COUNT, BoxHead
from mmft_jax.mmft.network import BASE_NETWORKS


def write_video(directory, speed, margin):
    """Writes a red square that is annotated tightly in the first frame, and with `margin` in the others."""
    (directory / "img").mkdir(parents=True)
    rows = []
    for index in range(9):
        x = 100 + speed * index
        cv2.imwrite(str(directory / f"img/{index + 1:04}.png"), draw_frame((RED, (x, 100, 20, 20)))[..., ::-1])
        rows.append((x - margin, 100, 20 + 2 * margin, 20) if index else (x, 100, 20, 20))
    np.savetxt(directory / "groundtruth_rect.txt", rows, fmt="%d", delimiter=",")


@pytest.fixture(autouse=True)
def stub_base(monkeypatch):
    monkeypatch.setitem(BASE_NETWORKS, "sam2", StubSam2)
    monkeypatch.setattr("mmft_jax.models.sam2.read_sizes", lambda _: mmft_jax.config.Sam2Sizes())
    monkeypatch.setattr("mmft_jax.models.sam2.import_sam2", lambda _: {"unused": np.zeros(1, np.float32)})
    for module in ("family", "mmft"):
        monkeypatch.setattr(f"mmft_jax.models.{module}.check_param_shapes", lambda *_: None)
        monkeypatch.setattr(f"mmft_jax.models.{module}.compute_param_shapes", lambda _: {"base": None})


def track_square(model):
    live = mmft_jax.LiveTracker(*mmft_jax.load(model))
    live.init(draw_frame((RED, (200, 50, 20, 20))), (200, 50, 20, 20))
    return live.update(draw_frame((RED, (204, 50, 20, 20)))).box


def test_run_learns_annotation_margin_and_resumes(run_cli, tmp_path, capsys):
    write_video(tmp_path / "data/a", speed=2, margin=4)
    write_video(tmp_path / "data/b", speed=5, margin=4)
    command = "finetune_hsi", "--data", tmp_path / "data", "--out", tmp_path / "run", "--steps", 100
    assert run_cli(*command) == 0
    log = (tmp_path / "run/metrics.jsonl").read_text()
    rows = [json.loads(line) for line in log.splitlines()]
    assert rows[0]["step"] == 0
    assert rows[-1]["val_auc"] > rows[0]["val_auc"] + 0.1
    assert f"{rows[0]['val_auc']:.3f} before" in capsys.readouterr().out
    assert boxes.compute_iou(track_square(tmp_path / "run"), np.array([200.0, 50, 28, 20])) > 0.88
    assert run_cli(*command) == 0
    assert (tmp_path / "run/metrics.jsonl").read_text() == log


def test_run_that_validates_worse_tracks_as_untrained_model(run_cli, tmp_path):
    write_video(tmp_path / "data/a", speed=2, margin=4)
    write_video(tmp_path / "validation/b", speed=5, margin=0)
    data = "--data", tmp_path / "data", "--val-data", tmp_path / "validation"
    assert run_cli("train_rgbt", "--model", "mmft-sam2", *data, "--out", tmp_path / "run", "--steps", 100) == 0
    np.testing.assert_allclose(track_square(tmp_path / "run"), track_square("mmft-sam2"), atol=1e-4)


def test_initial_head_is_exact_identity():
    rng = np.random.default_rng(0)
    box = rng.uniform(1, 500, (20, 4)).astype(np.float32)
    features = rng.normal(size=(20, BOX_FEATURE_COUNT))
    refined_box, _ = jax.jit(BoxHead(8).init_with_output)(jax.random.key(0), box, features)
    np.testing.assert_array_equal(refined_box, box)


@pytest.mark.parametrize(
    ("visible_indices", "max_frame_count", "expected_indices"),
    [
        ([range(2, 6), [7]], 100, [[2, 3, 4, 5]]),
        ([range(8)], 5, [[0, 2, 4, 6, 7]]),
        ([range(100)], 3, [[0, 2, 4]]),
        ([[0, 5, 10]], 8, [[0, 2, 4, 5, 6, 8, 10]]),
    ],
)
def test_clips_fit_frame_count(visible_indices, max_frame_count, expected_indices):
    videos = [SimpleNamespace(visible_indices=np.array(indices)) for indices in visible_indices]
    assert [clip.indices.tolist() for clip in plan_clips(videos, max_frame_count)] == expected_indices
