"""`train_rgbt` and `mmft-sam2` runs that release 0.3.0 wrote, stopped at step 1 of 2. Never regenerate the archives.

Each was written by the command that `prepare_command` returns. A run stores digests of its boxes and initial weights,
so those inputs must not change either. The SAM 2.1 base is random, rounded to sixteenths so that it compresses.
The commit files were emptied and `tensorboard/` was removed, because they name a path and a host.
"""

import json
import shutil

import numpy as np
import pytest
import scipy.io
from conftest import ROOT
from helpers import MICRO_RGBT, MICRO_SAM2, override_model
from PIL import Image

import mmft_jax
from mmft_jax.rgbt.config import RGBT_MODELS
from mmft_jax.training.run_directory import Run
from mmft_jax.weights.serialisation import compute_params_digest

DIGESTS = {"rgbt": "dfb58539798223aa", "sam2": "054b192b9975b96e"}


def write_sequence(directory, annotation_names):
    """Writes three frames of a moving square to each subdirectory that is a key of `annotation_names`."""
    for frame_directory, annotation_name in annotation_names.items():
        (directory / frame_directory).mkdir(parents=True)
        for index in range(3):
            frame = np.full((64, 64, 3), 40, np.uint8)
            frame[20:40, 20 + index : 40 + index] = (220, 120, 60)
            Image.fromarray(frame).save(directory / frame_directory / f"{index + 1:04}.png")
        (directory / annotation_name).write_text("".join(f"{20 + index},20,20,20\n" for index in range(3)))


def write_sparse_vgg_m(path):
    """Only four channels of each layer are non-zero. The others get no gradient, so the checkpoint compresses."""
    layers = np.empty((1, 9), object)
    layers[0] = [{"type": "relu"}] * 9
    for index, shape in {0: (7, 7, 3, 96), 4: (5, 5, 96, 256), 8: (3, 3, 256, 8)}.items():
        kernel = np.zeros(shape, np.float32)
        active_block = kernel[:, :, :4, :4]
        active_block[...] = (np.arange(active_block.size).reshape(active_block.shape) % 13 - 5) / 256
        weights = np.empty((1, 2), object)
        weights[0, 0] = kernel
        weights[0, 1] = np.zeros((shape[-1], 1), np.float32)
        layers[0, index] = {"type": "conv", "weights": weights}
    scipy.io.savemat(path, {"layers": layers})


def prepare_command(family, directory, base_file, monkeypatch):
    """Writes the inputs to `directory`, and returns the arguments that train `directory / "run"`."""
    if family == "rgbt":
        monkeypatch.setitem(RGBT_MODELS, "rgbt", MICRO_RGBT)
        write_sequence(directory / "data/square", {"visible": "visible.txt", "infrared": "infrared.txt"})
        base_weights = directory / "imagenet-vgg-m.mat"
        write_sparse_vgg_m(base_weights)
        command = ["train_rgbt", "--model", "rgbt"]
    else:
        override_model(monkeypatch, MICRO_SAM2)
        write_sequence(directory / "data/square", {"img": "groundtruth_rect.txt"})
        base_weights = shutil.copy(base_file, directory / "mmft-sam2-base.safetensors")
        command = ["pretrain_rgb", "--model", "mmft-sam2", "--bands", 7]
    paths = ["--base-weights", base_weights, "--data", directory / "data", "--out", directory / "run"]
    schedule = ["--steps", 2, "--checkpoint-every", 1, "--batch-size", 2, "--accumulation", 1]
    return [*command, *paths, *schedule, "--precision", "float32"]


@pytest.fixture(params=list(DIGESTS))
def family(request, tmp_path):
    """The model family, whose stored run is unpacked to `tmp_path / "run"`."""
    shutil.unpack_archive(ROOT / f"tests/stored/{request.param}-run-format-1.zip", tmp_path / "run")
    return request.param


def test_stored_run_has_released_digest(family, tmp_path):
    assert compute_params_digest(Run(tmp_path / "run").load_best_params()) == DIGESTS[family]


def test_stored_run_loads_as_tracker(family, tmp_path):
    expected = Run(tmp_path / "run").load_best_params()
    expected.pop("fc6", None)  # one classifier for each training video, which tracking does not use
    assert compute_params_digest(mmft_jax.load(tmp_path / "run")[1]) == compute_params_digest(expected)


def test_released_command_resumes_stored_run(family, tmp_path, run_cli, monkeypatch):
    metrics_file = tmp_path / "run/metrics.jsonl"
    stored_row = json.loads(metrics_file.read_text())
    assert run_cli(*prepare_command(family, tmp_path, tmp_path / "run/base.safetensors", monkeypatch)) == 0
    first_row, second_row = map(json.loads, metrics_file.read_text().splitlines())
    assert first_row == stored_row
    assert set(second_row) >= set(stored_row)
    assert (second_row["step"], second_row["skipped_steps"]) == (2, 0)
    assert compute_params_digest(Run(tmp_path / "run").load_best_params()) != DIGESTS[family]
