"""`train_rgbt`, and `track` on RGB-thermal video."""

import json
from dataclasses import replace
from functools import partial

import cv2
import jax
import numpy as np
import optax
import pytest
import scipy.io
from helpers import MICRO_RGBT, assert_trees_close, write_video

import mmft_jax
from data_pipelines.datasets.discovery import find_sequences
from data_pipelines.datasets.selection import find_training_videos
from data_pipelines.io.annotations import read_boxes
from data_pipelines.sampling.batches import BatchSource
from data_pipelines.sampling.rgbt_pairs import RgbtPairSampler
from mmft_jax import boxes
from mmft_jax.initialisation import init_params
from mmft_jax.pair import SamplingConfig
from mmft_jax.rgbt.config import RGBT_MODELS
from mmft_jax.rgbt.network import RgbtNetwork
from mmft_jax.training.recipes import RECIPES
from mmft_jax.training.run_directory import Run
from mmft_jax.training.step import TrainState, train_step

CLIP = "generated-test-00000"


@pytest.fixture(scope="module")
def data(run_cli, tmp_path_factory):
    root = tmp_path_factory.mktemp("rgbt")
    options = "generate", "--thermal", "--outages", 0, "--out", root
    assert run_cli(*options, "--clips", 3, "--frames", 3, "--stride", 5) == 0
    assert run_cli(*options, "--split", "test", "--clips", 1, "--frames", 8) == 0
    return root


def write_vgg_m(path, channels=8):
    """A file with MatConvNet's structure: a cell of structs, with a cell of kernel and bias in each convolution."""
    rng = np.random.default_rng(0)
    layers = np.empty((1, 10), object)
    layers[0] = [{"type": "relu", "name": "other"}] * 10
    kernels = [
        rng.normal(0, 0.03, shape).astype("f4") for shape in [(7, 7, 3, 96), (5, 5, 96, 256), (3, 3, 256, channels)]
    ]
    for index, kernel in zip((0, 4, 8), kernels, strict=True):
        weights = np.empty((1, 2), object)
        weights[0, 0] = kernel
        weights[0, 1] = kernel[0, 0, 0][:, None]
        layers[0, index] = {"type": "conv", "weights": weights}
    scipy.io.savemat(path, {"layers": layers, "meta": {"inputs": "data"}})
    return kernels


def test_run_trained_from_vgg_m_tracks(run_cli, data, tmp_path, monkeypatch):
    monkeypatch.setitem(RGBT_MODELS, "rgbt", MICRO_RGBT)
    kernels = write_vgg_m(tmp_path / "imagenet-vgg-m.mat")
    run = tmp_path / "run"
    options = "--base-weights", tmp_path / "imagenet-vgg-m.mat", "--without", "fsem", "--steps", 2, "--batch-size", 2
    assert run_cli("train_rgbt", "--data", data, "--out", run, *options) == 0
    params = Run(run).load_best_params()
    assert sorted(params) == ["fc6", "gain", "scaafm", "shared", "streams"]
    assert len(params["fc6"]) == 3
    for layer, kernel in zip(("conv1", "conv2", "conv3"), kernels, strict=True):
        visible, thermal = (params["streams"][name][layer] for name in ("visible", "thermal"))
        assert_trees_close([visible, thermal], [{"kernel": kernel, "bias": kernel[0, 0, 0]}] * 2, atol=0.02)
        assert (visible["kernel"] != thermal["kernel"]).any()
    assert run_cli("track", data / "test", "--model", run, "--out", tmp_path) == 0
    assert boxes.is_present(read_boxes(tmp_path / f"{CLIP}.txt")).sum() == 8


def test_recipe_has_the_papers_values():
    recipe = RECIPES["rgbt", "train_rgbt"]
    model = RGBT_MODELS["rgbt"]
    assert (recipe.optimiser, recipe.learning_rate, recipe.weight_decay, recipe.batch_size) == ("sgd", 1e-3, 5e-4, 8)
    assert (model.positives.count, model.negatives.count) == (64, 196)


def test_step_updates_only_the_fc6_of_its_domain(data):
    """With a zero fc6, each sample's loss is log 2, and the bias gradient reflects the 64 and 196 samples."""
    network = RgbtNetwork(replace(MICRO_RGBT, domains=3))
    optimiser = optax.sgd(1.0)
    params = init_params(network, jax.random.key(0)) | {"fc6": np.zeros((3, 9, 2), np.float32)}
    sampler = RgbtPairSampler(
        [find_training_videos(data, thermal=True)], [1], SamplingConfig(), 4, MICRO_RGBT.canvas, True
    )
    batch = BatchSource(sampler, 8, 1, seed=0)[0]
    step = jax.jit(partial(train_step, network=network, optimiser=optimiser, accumulation=2))
    state, metrics = step(TrainState.create(params, optimiser), {}, batch, jax.random.key(0))
    np.testing.assert_allclose(metrics["loss"], np.log(2), rtol=1e-5)
    expected = np.outer(np.arange(3) == batch.domain[0], [1, -1]) * (196 - 64) / 2 / 260
    np.testing.assert_allclose(state.params["fc6"][:, -1], expected, atol=1e-5)


@pytest.fixture(scope="module")
def lite_run(run_cli, data, tmp_path_factory):
    run = tmp_path_factory.mktemp("lite") / "run"
    options = ["--model", "rgbt-lite", "--data", data, "--steps", 2, "--batch-size", 2]
    assert run_cli("train_rgbt", *options, "--out", run) == 0
    return run


def test_lite_logs_each_loss_term(lite_run):
    first_row = json.loads((lite_run / "metrics.jsonl").read_text().splitlines()[0])
    assert {"box", "classification", "ranking"} < set(first_row)


def test_lite_updates_all_shipped_weights_except_the_base(lite_run):
    shipped = mmft_jax.load("rgbt-lite")[1]
    trained = mmft_jax.load(lite_run)[1]
    assert_trees_close(trained["base"], shipped["base"])
    for name in set(shipped) - {"base"}:
        assert 0 < optax.tree.max(jax.tree.map(abs, optax.tree.sub(trained[name], shipped[name]))) < 0.05


def test_exported_lite_equals_the_run(run_cli, lite_run, tmp_path):
    assert run_cli("export_base", lite_run, "--out", tmp_path) == 0
    exported = mmft_jax.load("rgbt-lite", base_weights=tmp_path / "rgbt-lite-base.safetensors")[1]
    assert_trees_close(exported, mmft_jax.load(lite_run)[1], atol=0.01)


@pytest.fixture(scope="module")
def sequence(data):
    (sequence,) = find_sequences(data / "test")
    return sequence


@pytest.fixture(scope="module")
def run_track(run_cli, tmp_path_factory):
    """Returns a function that tracks one sequence into a new directory, and returns the path of its result."""

    def run(*arguments):
        output_directory = tmp_path_factory.mktemp("results")
        model = () if "--model" in arguments else ("--model", "rgbt-lite")
        assert run_cli("track", *arguments, *model, "--out", output_directory) == 0
        return next(output_directory.glob("*.txt"))

    return run


@pytest.fixture(scope="module")
def reference_result(run_track, data):
    return run_track(data / "test", "--overlay")


def write_16_bit_images(path, images):
    path.mkdir()
    for index, image in enumerate(images):
        cv2.imwrite(str(path / f"{index}.tif"), image)


def write_16_bit_video(path, images):
    properties = [cv2.VIDEOWRITER_PROP_DEPTH, cv2.CV_16U, cv2.VIDEOWRITER_PROP_IS_COLOR, 0]
    writer = cv2.VideoWriter(str(path), cv2.CAP_FFMPEG, cv2.VideoWriter.fourcc(*"FFV1"), 25, (128, 96), properties)
    for image in images:
        writer.write(image)
    writer.release()


def test_default_model_tracks_the_target(reference_result, sequence):
    assert boxes.compute_iou(read_boxes(reference_result), sequence.boxes).mean() > 0.7


def test_overlay_shows_both_modalities(reference_result):
    assert cv2.VideoCapture(str(reference_result.with_suffix(".mp4"))).get(cv2.CAP_PROP_FRAME_WIDTH) == 2 * 512


@pytest.mark.parametrize(("name", "write"), [("counts", write_16_bit_images), ("counts.mkv", write_16_bit_video)])
def test_16_bit_thermal_counts_change_no_box(run_track, reference_result, sequence, tmp_path, name, write):
    write(tmp_path / name, [7000 + frame[..., 3].astype(np.uint16) for frame in sequence])
    actual = read_boxes(run_track(sequence.path, "--thermal", tmp_path / name))
    np.testing.assert_allclose(actual, read_boxes(reference_result), atol=0.05)


def test_video_files_of_different_sizes_are_paired(run_track, reference_result, sequence, tmp_path, capsys):
    frames = np.stack(list(sequence))
    write_video(tmp_path / "visible.mp4", frames[..., :3].copy(), 25)
    write_video(tmp_path / "thermal.mp4", frames[:, ::2, ::2, 3:].repeat(3, axis=-1), 25)
    box = ",".join(map(str, sequence.boxes[0]))
    actual = read_boxes(run_track(tmp_path / "visible.mp4", "--thermal", tmp_path / "thermal.mp4", "--box", box))
    assert "8 frames of RGB and thermal" in capsys.readouterr().out
    assert boxes.compute_iou(actual, read_boxes(reference_result)).mean() > 0.7


def test_fourth_band_is_thermal_for_rgbt_model(run_track, reference_result, sequence, tmp_path):
    for index, frame in enumerate(sequence):
        np.save(tmp_path / f"{index}.npy", frame)
    actual = read_boxes(run_track(tmp_path, "--model", "rgbt-lite", "--box", ",".join(map(str, sequence.boxes[0]))))
    np.testing.assert_allclose(actual, read_boxes(reference_result), atol=0.05)


def test_seed_changes_the_boxes(run_track, reference_result, data):
    assert (read_boxes(run_track(data / "test", "--seed", 1)) != read_boxes(reference_result)).any()


def test_rgb_model_ignores_thermal_frames(run_track, data, capsys):
    run_track(data / "test", "--model", "mmft-tiny")
    assert "8 frames of 3 bands" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("track {clips}/rgb/test --model rgbt-lite", "needs thermal frames"),
        ("track {data}/test --model mmft-tiny --thermal {data}/test", "takes no thermal frames"),
        ("track {data}/test --model rgbt", "train it with train_rgbt"),
        ("track {data}/train --thermal {data}/test", "no thermal sequence named"),
        ("track {data}/test --thermal {data}/train/generated-train-00000", "has 8 frames and"),
        (f"track {{data}}/test --thermal {{clips}}/hsi/test/{CLIP}", "3 and 16 bands"),
        ("train_rgbt --data {clips}/rgb", "has no thermal frames"),
        ("train_rgbt --data {data} --base-weights {data}/test/README.txt", "is not MatConvNet's"),
        ("train_rgbt --data {data} --backbone any", "--backbone any is not supported"),
    ],
)
def test_invalid_input_exits_with_status_2(run_cli, clips, data, tmp_path, capsys, command, message):
    assert run_cli(*(word.format(clips=clips, data=data) for word in command.split()), "--out", tmp_path / "out") == 2
    assert message in capsys.readouterr().err
    assert not any(path.is_file() for path in tmp_path.rglob("*"))
