"""The step function, the schedules and the loop, on a model with a few thousand parameters."""

import itertools
import json
import os
import shutil
from contextlib import closing
from dataclasses import replace
from functools import partial
from pathlib import Path
from unittest.mock import Mock

import jax
import msgspec
import numpy as np
import pytest
from conftest import ROOT
from helpers import MICRO, assert_trees_close, count_params, random_pairs
from training_helpers import CONFIG, RECIPE, make_initial_params, read_metrics, stream_batches, train_run

from mmft_jax import InputError
from mmft_jax.config import MODELS
from mmft_jax.errors import DivergenceError
from mmft_jax.initialisation import compute_param_shapes
from mmft_jax.mmft.band_reduction import BandReduction
from mmft_jax.mmft.network import ADAPTER, build
from mmft_jax.models.mmft import load_run
from mmft_jax.training.accumulation import estimate_accumulation_steps
from mmft_jax.training.checkpoints import Checkpoints
from mmft_jax.training.metrics import SkippedStepCounter
from mmft_jax.training.optimiser import build_optimiser, build_schedule
from mmft_jax.training.recipes import RECIPES
from mmft_jax.training.run_directory import Run
from mmft_jax.training.step import TrainState
from mmft_jax.weights.serialisation import compute_params_digest


@pytest.fixture(scope="module")
def reference(tmp_path_factory):
    path = tmp_path_factory.mktemp("reference")
    return path, train_run(path)


def test_base_is_frozen(reference):
    assert_trees_close(reference[1]["base"], make_initial_params()[1]["base"])


def test_every_adapter_parameter_is_updated(reference):
    trained_params = {name: reference[1][name] for name in ADAPTER}
    changes = jax.tree.map(lambda a, b: abs(a - b).max(), make_initial_params()[0], trained_params)
    assert min(jax.tree.leaves(changes)) > 1e-4  # weight decay alone changes them by less than 1e-6


def test_views_stay_distinct_when_trained_on_rgb(tmp_path):
    params = train_run(
        tmp_path, batches=lambda start: (random_pairs(step, 8, bands=3) for step in itertools.count(start))
    )
    rgb = random_pairs(0, 1, bands=3).search[0] / 255
    views = BandReduction(MICRO.adapter).apply({"params": params["band_reduction"]}, rgb)
    assert all(abs(a - b).mean() > 0.05 for a, b in itertools.combinations(views, 2))


def test_result_is_independent_of_device_count(reference, run_python, tmp_path):
    script = (
        "import jax, pathlib, sys, training_helpers\n"
        "training_helpers.train_run(pathlib.Path(sys.argv[1]))\n"
        "print(jax.device_count())"
    )
    python_path = os.pathsep.join(map(str, (Path(__file__).parent, ROOT / "tests", ROOT)))
    output = run_python("-c", script, tmp_path, JAX_NUM_CPU_DEVICES="4", JAX_PLATFORMS="cpu", PYTHONPATH=python_path)
    assert output.strip() == "4"
    assert_trees_close(load_run(tmp_path)[1], reference[1], atol=2e-5)


def test_result_is_independent_of_accumulation(reference, tmp_path):
    assert_trees_close(train_run(tmp_path, accumulation=4), reference[1], atol=2e-5)


@pytest.mark.parametrize(("name", "expected_accumulation"), [("mmft-tiny", 1), ("mmft", 8)])
def test_accumulation_is_minimum_that_fits_memory(name, expected_accumulation, monkeypatch):
    monkeypatch.setattr(jax, "local_devices", lambda: [Mock(memory_stats=lambda: {"bytes_limit": 8e9})])
    shapes = compute_param_shapes(network := build(MODELS[name]))
    frozen = {"base": shapes.pop("base")}
    assert (
        estimate_accumulation_steps(network, shapes, frozen, random_pairs(0, 32, config=MODELS[name]))
        == expected_accumulation
    )


def test_dropout_depends_on_seed(reference, tmp_path):
    other = train_run(tmp_path, replace(CONFIG, seed=1))
    assert abs(other["fusion"]["mlp_norm"]["scale"] - reference[1]["fusion"]["mlp_norm"]["scale"]).max() > 1e-4


def test_resume_is_bit_exact(reference, tmp_path):
    def interrupt_at_step_3(step, metrics):
        if step == 3:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        train_run(tmp_path, report=interrupt_at_step_3)
    starts = []
    assert_trees_close(
        train_run(tmp_path, batches=lambda start: starts.append(start) or stream_batches(start)), reference[1]
    )
    assert starts == [2]
    assert [(row["step"], row["loss"]) for row in read_metrics(tmp_path)] == [
        (r["step"], r["loss"]) for r in read_metrics(reference[0])
    ]
    assert list((tmp_path / "tensorboard").glob("events.out.tfevents.*"))


def test_run_loads_best_checkpoint(reference, tmp_path):
    """The validation loss is lowest at step 4, because the target of that validation batch is absent."""
    validation_batch = random_pairs(99, 8)
    validation_batches = iter(
        [validation_batch, validation_batch._replace(search_box=0 * validation_batch.search_box), validation_batch]
    )
    params = train_run(tmp_path, validation=lambda: [next(validation_batches)])
    losses = {row["step"]: row["val_loss"] for row in read_metrics(tmp_path) if "val_loss" in row}
    assert list(losses) == [2, 4, 6]
    assert min(losses, key=losses.get) == 4
    assert sorted(path.name for path in (tmp_path / "checkpoints").glob("[0-9]")) == ["4", "6"]
    assert (params["fusion"]["weights"] != reference[1]["fusion"]["weights"]).any()
    for path, best in ((tmp_path, 4), (reference[0], 6)):
        with closing(Checkpoints(path / "checkpoints", run_path=path)) as checkpoints:
            assert checkpoints.best_step == best


def test_stored_format_1_run_resumes(tmp_path):
    """The archive represents users' existing runs. Never regenerate it."""
    shutil.unpack_archive(ROOT / "tests/stored/run-format-1.zip", tmp_path)
    config, params = load_run(tmp_path)
    assert compute_params_digest(params) == "636e612deae2050f"
    train_run(tmp_path, config)
    assert [row["step"] for row in read_metrics(tmp_path)] == [1, 2, 3, 4, 5, 6]


def test_resuming_with_other_settings_raises_input_error(reference):
    with pytest.raises(InputError, match=r"recipe\.steps was 6 and is now 7"):
        train_run(reference[0], replace(CONFIG, recipe=replace(RECIPE, steps=7)))


def test_second_writer_raises_input_error(reference):
    with Run(reference[0]).open(CONFIG), pytest.raises(InputError, match="another process"):
        train_run(reference[0])


def test_directory_with_unrelated_file_raises_input_error(tmp_path):
    (tmp_path / "thesis.tex").touch()
    with pytest.raises(InputError, match="other files"):
        train_run(tmp_path)


def test_directory_with_unrelated_config_raises_input_error(tmp_path):
    (tmp_path / "config.json").write_text("{}")
    with pytest.raises(InputError, match="format"):
        train_run(tmp_path)


def test_run_without_checkpoint_accepts_other_settings(tmp_path):
    for seed in (1, 2):
        with Run(tmp_path).open(replace(CONFIG, seed=seed)):
            assert Run(tmp_path).read_config().seed == seed


def make_stream_with_nans(steps):
    def generate_batches(start):
        for step, batch in enumerate(stream_batches(start), start + 1):
            yield batch._replace(search_gain=batch.search_gain * np.nan) if step in steps else batch

    return generate_batches


def test_non_finite_step_is_skipped(tmp_path):
    """Without dropout, and at a constant rate, skipping a step is the same as never having its batch."""
    model = replace(MICRO, adapter=replace(MICRO.adapter, dropout=0.0))
    config = replace(CONFIG, model=model, recipe=replace(RECIPE, steps=12, drop_at=1.0, checkpoint_every=4))
    with pytest.raises(DivergenceError, match="step 8, because the loss or its gradient was not finite in any step"):
        train_run(tmp_path / "skipping", config, batches=make_stream_with_nans({2, 5, 6, 7, 8}))
    params = train_run(tmp_path / "skipping", config, batches=make_stream_with_nans({2, 6}))
    assert [row["skipped_steps"] for row in read_metrics(tmp_path / "skipping")] == [0, 1, 1, 1, 1, 2, 2, 2, 2, 2, 2]
    finite_batches = (random_pairs(step, 8) for step in range(12) if step + 1 not in (2, 6))
    shorter = replace(config, recipe=replace(config.recipe, steps=10))
    assert_trees_close(
        params, train_run(tmp_path / "without", shorter, batches=lambda start: finite_batches), atol=1e-6
    )


def test_ten_consecutive_skipped_steps_raise_divergence_error():
    counter = SkippedStepCounter(0)
    finite_row = {"loss": 2.0, "skipped": False}
    skipped_row = {"loss": np.nan, "skipped": True}
    rows = [dict(row) for row in [skipped_row] * 9 + [finite_row] + [skipped_row] * 9]
    assert counter.add_steps(19, rows) == {"loss": 2, "skipped_steps": 18}
    with pytest.raises(DivergenceError, match="10 consecutive steps"):
        counter.add_steps(20, [skipped_row])


def test_bfloat16_losses_approximate_float32(reference, tmp_path):
    params = train_run(tmp_path, replace(CONFIG, precision="bfloat16"))
    assert {x.dtype for x in jax.tree.leaves(params)} == {np.dtype("float32")}
    bfloat16_losses, float32_losses = ([row["loss"] for row in read_metrics(path)] for path in (tmp_path, reference[0]))
    assert bfloat16_losses != float32_losses
    np.testing.assert_allclose(bfloat16_losses, float32_losses, rtol=0.02)


@pytest.mark.parametrize(
    ("stage", "steps", "rate", "drop"),
    [("pretrain_rgb", 100_000, 1e-4, 60_000), ("finetune_hsi", 30_000, 1e-5, 20_000)],
)
def test_paper_schedule_scales_with_steps(stage, steps, rate, drop):
    recipe = RECIPES["mmft", stage]
    assert (recipe.steps, recipe.batch_size, recipe.weight_decay, recipe.optimiser) == (steps, 32, 1e-4, "adamw")
    for divisor in (1, 100):
        schedule = build_schedule(recipe.scale_to_steps(steps // divisor))
        np.testing.assert_allclose(
            [schedule(0), schedule(drop // divisor - 1), schedule(drop // divisor)], [rate, rate, rate / 10], rtol=1e-6
        )


def test_backbone_has_tenth_of_learning_rate():
    params = {"base": {"backbone": {"w": np.zeros(2, np.float32)}, "matching": {"w": np.zeros(2, np.float32)}}}
    optimiser = build_optimiser(RECIPES["mmft", "train_base"])
    updates, _ = optimiser.update(jax.tree.map(np.ones_like, params), optimiser.init(params), params)
    np.testing.assert_allclose(jax.tree.leaves(updates), [[-1e-5] * 2, [-1e-4] * 2], rtol=1e-4)


def test_base_has_no_optimiser_state():
    shapes = compute_param_shapes(build(MODELS["mmft"]))
    optimiser = build_optimiser(RECIPES["mmft", "finetune_hsi"])
    state = jax.eval_shape(partial(TrainState.create, optimiser=optimiser), {name: shapes[name] for name in ADAPTER})
    assert count_params(state.params) == pytest.approx(12.6e6, rel=0.01)
    assert count_params(state.optimiser) == pytest.approx(2 * count_params(state.params), abs=4)


@pytest.mark.parametrize(("directory", "model"), [("rgbt-format-1", "rgbt"), ("sam2-format-1", "mmft-sam2")])
def test_released_config_keeps_every_value(directory, model):
    """The files come from real runs, and must never be regenerated."""
    run = Run(ROOT / "tests/stored" / directory)

    def is_superset(read, stored):
        return (
            all(is_superset(read[name], part) for name, part in stored.items())
            if isinstance(stored, dict)
            else read == stored
        )

    assert run.read_config().model.name == model
    assert is_superset(json.loads(msgspec.json.encode(run.read_config())), json.loads(run.config_file.read_text()))
