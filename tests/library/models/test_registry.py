"""The table of model families, and a third base that is registered without a change to any module."""

import json
from dataclasses import dataclass, replace
from typing import Literal

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from helpers import MICRO

import mmft_jax
from data_pipelines.io.annotations import read_boxes
from mmft_jax.bases.protocol import Estimate, Features
from mmft_jax.config import MODELS, ModelConfig
from mmft_jax.crop import CropShape
from mmft_jax.modality import Modality
from mmft_jax.models.mmft import MmftFamily
from mmft_jax.models.registry import FAMILIES, get_default_model, get_modalities, get_named_models, register_family
from mmft_jax.rgbt.config import RGBT_MODELS
from mmft_jax.training.recipes import Recipe
from mmft_jax.training.run_directory import Run
from mmft_jax.weights.serialisation import compute_params_digest


@dataclass(frozen=True)
class DriftConfig:
    kind: Literal["drift"] = "drift"
    template: CropShape = CropShape(size=16, context=1.0)
    search: CropShape = CropShape(size=32, context=3.0)
    pixels_per_frame: float = 2.0


class DriftBase(nn.Module):
    """Moves its box to the right at a constant speed, so that its track is known."""

    config: DriftConfig
    dtype: str

    def setup(self):
        self.encoder = nn.Conv(8, kernel_size=(8, 8), strides=8)

    @property
    def template_shape(self):
        return self.config.template

    @property
    def search_shape(self):
        return self.config.search

    def encode(self, views):
        return Features(self.encoder(views))

    def remember(self, template, box):
        return template.main.mean()

    def locate(self, memory, search):
        return memory, Estimate(jnp.zeros(4), score=nn.sigmoid(search.main.mean()), lost=jnp.array(False))

    def settle(self, previous, estimate, frame_size):
        return previous.at[0].add(self.config.pixels_per_frame)

    def loss_counts(self, search_box):
        return {"distance": jnp.ones(())}

    def loss_sums(self, template, template_box, search, search_box, train):
        return {"distance": (search.main.mean() - 5) ** 2}


RECIPE = Recipe(steps=4, learning_rate=1e-2, drop_at=1.0, batch_size=2, validation_batches=1)
FAMILY = MmftFamily(
    kind="drift",
    base_config_type=DriftConfig,
    base_network=DriftBase,
    models={"mmft-drift": ModelConfig("mmft-drift", DriftConfig(), replace(MICRO.adapter, fusion="weighted"))},
    recipes={("mmft-drift", "train_base"): RECIPE, ("mmft-drift", "finetune_hsi"): RECIPE},
)


@pytest.fixture(scope="module")
def runs_directory(run_cli, clips, tmp_path_factory):
    """Registers the family, trains its base in `base`, exports that, and trains an adapter on it in `adapter`."""
    directory = tmp_path_factory.mktemp("drift")
    options = ["--model", "mmft-drift", "--data", clips / "seven", "--accumulation", 1]
    register_family(FAMILY)
    try:
        assert run_cli("train_base", *options, "--out", directory / "base") == 0
        assert run_cli("export_base", directory / "base", "--out", directory) == 0
        base_weights = directory / "mmft-drift-base.safetensors"
        assert run_cli("finetune_hsi", *options, "--base-weights", base_weights, "--out", directory / "adapter") == 0
        yield directory
    finally:
        del FAMILIES[FAMILY.kind]


def test_train_base_reduces_loss_of_registered_base(runs_directory):
    rows = [json.loads(line) for line in (runs_directory / "base/metrics.jsonl").read_text().splitlines()]
    assert rows[-1]["distance"] < rows[0]["distance"]


def test_run_restores_registered_config_type(runs_directory):
    assert Run(runs_directory / "adapter").read_config().model.base == DriftConfig()


def test_registered_name_loads_base_weights(runs_directory):
    _, params = mmft_jax.load("mmft-drift", base_weights=runs_directory / "base")
    assert compute_params_digest(params) == compute_params_digest(Run(runs_directory / "base").load_best_params())


@pytest.mark.parametrize("is_run", [False, True])
def test_track_uses_registered_base(runs_directory, run_cli, clips, tmp_path, is_run):
    model = [runs_directory / "adapter"] if is_run else ["mmft-drift", "--base-weights", runs_directory / "base"]
    assert run_cli("track", clips / "seven", "--model", *model, "--out", tmp_path) == 0
    track = read_boxes(tmp_path / "generated-train-00000.txt")
    np.testing.assert_allclose(np.diff(track, axis=0), [[2, 0, 0, 0]] * 2, atol=0.02)


def test_stage_without_recipe_exits_with_status_2(runs_directory, run_cli, clips, tmp_path, capsys):
    assert run_cli("pretrain_rgb", "--model", "mmft-drift", "--data", clips / "rgb/test", "--out", tmp_path) == 2
    assert "pretrain_rgb has no recipe for a model named 'mmft-drift'" in capsys.readouterr().err


def test_run_of_another_family_is_refused_as_base_weights(runs_directory):
    with pytest.raises(mmft_jax.InputError, match="is a run of mmft-drift, and has no base weights for mmft-tiny"):
        mmft_jax.load("mmft-tiny", base_weights=runs_directory / "base")


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"kind": "transt"}, "kind='transt' is already registered"),
        ({"kind": "other", "models": {"mmft": MICRO}}, "'mmft' is already registered"),
        ({"kind": "other", "models": {"micro": MICRO}}, "must have name='micro' and kind='other'"),
    ],
)
def test_conflicting_family_raises_input_error(changes, message):
    with pytest.raises(mmft_jax.InputError, match=message):
        register_family(replace(FAMILY, **changes))


def test_every_public_config_is_registered():
    assert (MODELS | RGBT_MODELS).items() <= get_named_models().items()


@pytest.mark.parametrize("modality", Modality)
def test_default_model_supports_its_modality(modality):
    assert modality in get_modalities(get_default_model(modality))


def test_modality_reaches_tracker():
    assert mmft_jax.load("mmft-tiny", modality="spectral")[0].modality is Modality.SPECTRAL


@pytest.mark.parametrize(
    ("model", "arguments", "message"),
    [
        ("mmft", {}, r"transt\.pth"),
        ("mfft", {}, "neither a run directory nor a model"),
        ("mmft-tiny", {"bands": 0}, "`bands` must be at least 1, got 0"),
        ("mmft-tiny", {"crop_size": 384}, "`crop_size=384` is not supported"),
        ("mmft-tiny", {"modality": "rgb-thermal"}, "expected rgb or spectral"),
        ("mmft-tiny", {"modality": "x-ray"}, "expected rgb or spectral"),
        ("rgbt-lite", {"modality": Modality.RGB}, "expected rgb-thermal"),
    ],
)
def test_invalid_load_argument_raises_input_error(model, arguments, message):
    with pytest.raises(mmft_jax.InputError, match=message):
        mmft_jax.load(model, **arguments)


def test_shipped_rgbt_weights_match_model():
    """`load` skips the shape check for default weights, but not for an explicit path."""
    path = FAMILIES["rgbt"].default_weights["rgbt-lite"]
    checked_params = mmft_jax.load("rgbt-lite", base_weights=path)[1]
    assert jax.tree.structure(checked_params) == jax.tree.structure(mmft_jax.load("rgbt-lite")[1])
