"""A custom fusion in the RGB-thermal network, and BatchNorm in any fusion."""

from dataclasses import replace

import flax.linen as nn
import jax.numpy as jnp
import numpy as np
import pytest
from dataset_files import write_rgbt_sequence
from helpers import MICRO, MICRO_RGBT, random_like

import mmft_jax
from experiments.training import runner
from mmft_jax import InputError
from mmft_jax.errors import UntrustedFusionError
from mmft_jax.initialisation import compute_param_shapes
from mmft_jax.models.registry import get_family
from mmft_jax.rgbt.config import RGBT_MODELS
from mmft_jax.weights.serialisation import compute_params_digest


class TemplateGate(mmft_jax.RgbtFusion):
    @nn.compact
    def __call__(self, search, enhanced, template):
        return self.param("scale", nn.initializers.ones, ()) * enhanced * template.mean()


class Difference(mmft_jax.Fusion):
    def __call__(self, views, train=False):
        return views[0] - views[1]


class Normalised(mmft_jax.Fusion):
    @nn.compact
    def __call__(self, views, train=False):
        return nn.BatchNorm(use_running_average=not train)(views[0])


class Pooled(mmft_jax.Fusion):
    def __call__(self, views, train=False):
        return views.mean(axis=(0, 1))


def configure_rgbt(fusion):
    return replace(MICRO_RGBT, fsem=False, scaafm=False, fusion=f"{__name__}:{fusion.__name__}")


def build_network(config):
    return get_family(config).build_network(config)


@pytest.mark.parametrize(("fusion", "expected_branch"), [(TemplateGate, [30] * 8 + [6] * 8), (Difference, [4] * 16)])
def test_fusion_output_is_added_to_the_streams(fusion, expected_branch):
    params = {"gain": np.full(16, 0.5), "fusion": {"scale": np.array(3.0)}}
    primary = jnp.array([[[5.0] * 8 + [1.0] * 8]])
    fused = build_network(configure_rgbt(fusion)).bind({"params": params}).fuse_features(primary, np.full(3, 2.0))
    np.testing.assert_allclose(fused, primary + 0.5 * np.array(expected_branch))


@pytest.mark.parametrize(
    ("config", "message"),
    [
        (configure_rgbt(Normalised), "BatchNorm_0 is a BatchNorm"),
        (replace(MICRO, adapter=replace(MICRO.adapter, fusion=f"{__name__}:Normalised")), "BatchNorm_0 is a BatchNorm"),
        (configure_rgbt(Pooled), "must return shape"),
    ],
)
def test_unsupported_fusion_raises_input_error(config, message):
    with pytest.raises(InputError, match=message):
        compute_param_shapes(build_network(config))


def test_trained_fusion_must_be_named_to_load_or_continue(tmp_path, run_cli, monkeypatch):
    config = configure_rgbt(TemplateGate)
    params = random_like(compute_param_shapes(build_network(config)), seed=0)
    path = mmft_jax.save(tmp_path, config, params)
    with pytest.raises(UntrustedFusionError):
        mmft_jax.load(path)
    assert compute_params_digest(mmft_jax.load(path, fusion=config.fusion)[1]) == compute_params_digest(params)

    calls = []
    monkeypatch.setitem(RGBT_MODELS, "rgbt", MICRO_RGBT)
    monkeypatch.setattr(runner, "train_model", lambda *arguments, **_: calls.append(arguments))
    flags = "--fusion", config.fusion, "--without", "fsem", "--base-weights", path, "--out", tmp_path / "run"
    assert run_cli("train_rgbt", "--data", write_rgbt_sequence(tmp_path / "data"), *flags) == 0
    *_, model, pretrained = calls[0]
    assert model == replace(config, domains=1)
    assert compute_params_digest(pretrained) == compute_params_digest(params)
