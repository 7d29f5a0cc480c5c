"""Tracking on SAM 2.1: masks, the fitted view, the commands on a small network, and real accuracy."""

import json
from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from helpers import MICRO_SAM2, override_model

import mmft_jax
from data_pipelines.datasets.discovery import find_sequences
from data_pipelines.io.annotations import read_boxes
from data_pipelines.synthetic.clips import generate_clip
from data_pipelines.synthetic.config import ClipConfig
from mmft_jax import boxes, spectra
from mmft_jax.bases.sam2 import masks
from mmft_jax.evaluation import metrics
from mmft_jax.mmft.adaptive_bands import fit_view_projection
from mmft_jax.mmft.network import BASE, build, fresh_params
from mmft_jax.weights.serialisation import save_weights


def test_bounding_box_excludes_small_components():
    logits = -np.ones((40, 40), np.float32)
    assert not boxes.is_present(masks.compute_bounding_box(logits))
    logits[10:20, 8:16] = logits[24:28, 8:16] = logits[2:4, 30:32] = logits[35, 10] = 1
    np.testing.assert_allclose(40 * masks.compute_bounding_box(logits), (8, 10, 8, 18), atol=1e-5)


def test_projection_loss_depends_only_on_bounding_box():
    box = jnp.array([0.25, 0.25, 0.5, 0.5])
    diagonal = 40 * np.diag([0, 0, 1, 1, 1, 1, 0, 0]) - 20.0
    assert masks.compute_projection_loss(diagonal, box) == pytest.approx(0, abs=1e-5)
    assert masks.compute_projection_loss(np.roll(diagonal, 2, axis=1), box) == pytest.approx(0.5, abs=1e-5)


def test_fitted_view_separates_target_from_metamer():
    rng = np.random.default_rng(0)
    colour = spectra.make_false_colour_matrix(16)
    target, metamer = 0.4 + 0.1 * np.sin(np.arange(16) / [[2], [3]])
    metamer += (target - metamer) @ colour @ spectra.make_resampling_matrix(3, 16)
    cube = np.repeat([target, metamer], 20, axis=0)[:, None] * rng.uniform(0.7, 1, (40, 1))[:20].T[..., None]
    cube = (cube + rng.normal(0, 0.003, cube.shape)).astype(np.float32)
    target_mask = np.repeat([[1.0] * 20, [0.0] * 20], 20, axis=0)
    false_colour = cube @ colour
    fitted = cube @ np.array(fit_view_projection(cube, target_mask))
    assert abs(false_colour[:20] - false_colour[20:]).max() < 0.01
    assert abs(fitted - false_colour)[:20].mean() < 0.01
    assert np.linalg.norm(fitted[:20] - fitted[20:], axis=-1).mean() > 0.1


def test_run_of_both_training_steps_tracks(run_cli, clips, tmp_path, monkeypatch):
    override_model(monkeypatch, MICRO_SAM2)
    base = tmp_path / "mmft-sam2-base.safetensors"
    save_weights(base, fresh_params(build(MICRO_SAM2), jax.random.key(0), BASE)["base"])
    schedule = "--steps", 2, "--batch-size", 2
    options = "--model", "mmft-sam2", "--base-weights", base, "--bands", 7, "--data", clips / "rgb/test"
    assert run_cli("pretrain_rgb", *options, "--out", tmp_path / "1", *schedule) == 0
    assert (
        run_cli("finetune_hsi", "--init", tmp_path / "1", "--data", clips / "seven", "--out", tmp_path / "2", *schedule)
        == 0
    )
    row = json.loads((tmp_path / "2/metrics.jsonl").read_text().splitlines()[0])
    assert min(row["projection"], row["presence"], row["gradient_norm"]) > 0
    assert run_cli("track", clips / "seven", "--model", tmp_path / "2", "--crop-size", 96, "--out", tmp_path) == 0
    assert boxes.is_present(read_boxes(tmp_path / "generated-train-00000.txt")).all()


@pytest.mark.parametrize(("bands", "modality"), [(1, None), (4, "rgb-thermal"), (25, None)])
def test_scan_lowers_for_accelerators_with_any_band_count(bands, modality):
    network = build(replace(MICRO_SAM2, adapter=None))
    tracker = mmft_jax.Tracker(network, modality=modality)
    params = jax.eval_shape(lambda: fresh_params(network, jax.random.key(0)))

    def track_frames(params, frames):
        state = tracker.init(params, frames[0], jnp.array([9.0, 9, 20, 20]))
        return jax.lax.scan(lambda state, frame: tracker.step(params, state, frame), state, frames)[1].mask

    exported = jax.export.export(jax.jit(track_frames), platforms=["cuda", "tpu"])(
        params, np.zeros((2, 50, 60, bands), "u2")
    )
    assert exported.out_avals[0].shape == (2, 64, 64)


def test_failed_download_names_files_to_download(run_cli, clips, tmp_path, monkeypatch, capsys):
    def raise_connection_error(*_, **__):
        raise ConnectionError

    monkeypatch.setattr("huggingface_hub.hf_hub_download", raise_connection_error)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path / "empty-cache"))
    assert run_cli("track", clips / "rgb/test", "--out", tmp_path) == 2
    message = capsys.readouterr().err
    assert all(word in message for word in ("huggingface.co/facebook/sam2.1-hiera-tiny", "--base-weights", "mmft-tiny"))


@pytest.mark.optimised
def test_real_model_distinguishes_metamers(sam2_source, reference_data_directory):
    live = mmft_jax.LiveTracker(*mmft_jax.load("mmft-sam2"))

    def compute_auc(frames, ground_truth):
        live.init(frames[0], ground_truth[0])
        return metrics.score(
            np.array([ground_truth[0]] + [live.update(x).box for x in frames[1:]]), ground_truth, "hot"
        ).auc

    (car,) = find_sequences(reference_data_directory / "spectral/car-7band")
    frames, ground_truth, _ = map(
        np.stack, zip(*generate_clip(ClipConfig(frames=24, bands=7), np.random.default_rng(0)), strict=True)
    )
    assert compute_auc(list(car), car.boxes) > 0.8
    assert compute_auc(frames, ground_truth) > 0.7
