"""The names that release 0.3.0 documented or stored. Names may be added, but none of these may change.

The keys of `config.json` and of checkpoints are also pinned by the runs in `tests/stored`.
"""

import inspect
import pkgutil
import re
from dataclasses import asdict, replace

import jax
import numpy as np
import pytest
from conftest import ROOT
from flax.traverse_util import flatten_dict
from helpers import MICRO, random_pairs

import mmft_jax
from mmft_jax.config import MODELS
from mmft_jax.initialisation import compute_param_shapes
from mmft_jax.mmft.fusions import FUSIONS
from mmft_jax.mmft.network import ADAPTER, build
from mmft_jax.rgbt.config import RGBT_MODELS

# The released parameters, in order. Those after `*` are keyword-only.
SIGNATURES = {
    "mmft_jax:load": "model bands=None * base_weights=None dtype='float32' crop_size=None false_colour=False",
    "mmft_jax:enable_compilation_cache": "",
    "mmft_jax:Tracker": "network bands=None",
    "mmft_jax:Tracker.init": "self params frame box key=None",
    "mmft_jax:Tracker.step": "self params state frame",
    "mmft_jax:Tracker.crop_template": "self frame box",
    "mmft_jax:Tracker.start": "self params template key=None",
    "mmft_jax:Tracker.crop_search": "self state frame",
    "mmft_jax:Tracker.advance": "self params state search",
    "mmft_jax:LiveTracker": "tracker params seed=0",
    "mmft_jax:LiveTracker.init": "self frame box",
    "mmft_jax:LiveTracker.update": "self frame",
    "mmft_jax:LiveTracker.update_together": "lives frames batch=1",
    "mmft_jax:LiveTracker.mask": "self",
    "mmft_jax:Fusion": "config dtype",
    "mmft_jax:Fusion.__call__": "self views train=False",
    "mmft_jax:Fusion.weighted_sum": "self views",
    "mmft_jax.crop:CropShape": "size context",
    "mmft_jax.crop:paste": "mask window height width",
    "mmft_jax.pair:Pair": "template template_gain template_box search search_gain search_box",
    "mmft_jax.mmft.network:MMFT": "base adapter",
    "mmft_jax.mmft.network:build": "config dtype",
    "mmft_jax.mmft.network:fresh_params": "network key parts",
    "mmft_jax.training.step:TrainState": "step params optimiser",
    "mmft_jax.training.step:TrainState.create": "params optimiser",
    "mmft_jax.training.step:train_step": "state frozen batch key * network optimiser accumulation=1 axis_name=None",
    "mmft_jax.bases.protocol:Features": "main detail=()",
    "mmft_jax.bases.protocol:Estimate": "box score lost",
    "mmft_jax.bases.protocol:Base.encode": "self views",
    "mmft_jax.bases.protocol:Base.remember": "self template box",
    "mmft_jax.bases.protocol:Base.locate": "self memory search",
    "mmft_jax.bases.protocol:Base.loss_counts": "self search_box",
    "mmft_jax.bases.protocol:Base.loss_sums": "self template template_box search search_box train",
    "mmft_jax.evaluation:score": "track truth protocol",
    "mmft_jax.evaluation:mean_score": "scores",
    "data_pipelines.scoring:evaluate": "truth results protocol=None attributes=None",
}

# A class or module here may move or be renamed, unless `SIGNATURES` has it. Its attributes may not change.
ATTRIBUTES = {
    "mmft_jax.bases.protocol:Base": "template_shape search_shape settle",
    "mmft_jax.evaluation.metrics:Score": "auc precision normalised_precision success_50 success_75 success_curve",
    "mmft_jax.evaluation.statistics:Comparison": "difference low high p_value wins losses",
    "data_pipelines.scoring.evaluation:Evaluation": "score summary",
    "data_pipelines.scoring.records:Record": "model tracker bands inputs result overlay seconds frames_per_second "
    "format",
    "data_pipelines.datasets.prepared:Index": "data_set videos format",
    "data_pipelines.datasets.prepared:VideoEntry": "name sensor boxes visible streams pictures",
    "data_pipelines.io.sensor:Sensor": "mosaic band_order mosaic_area band_axis assumed",
    "data_pipelines.datasets.tfds_builders": "Got10k Hot Rgbt",
}

SENSOR_FLAGS = "mosaic mosaic-area band-order band-axis"
SCHEDULE_FLAGS = f"{SENSOR_FLAGS} steps batch-size learning-rate checkpoint-every accumulation precision workers seed"
TRAINING_FLAGS = (
    f"{SCHEDULE_FLAGS} data out data-weights distributed coordinator processes process-id model base-weights"
)
FLAGS = {
    "demo": "out seed steps clips colour-only",
    "track": f"{SENSOR_FLAGS} out box thermal model base-weights crop-size false-colour overlay frames again "
    "submission precision batch seed",
    "evaluate": f"{SENSOR_FLAGS} truth results out protocol attributes seed",
    "inspect": f"{SENSOR_FLAGS} out pictures every-frame",
    "pretrain_rgb": f"{TRAINING_FLAGS} fusion channels head-split bands",
    "finetune_hsi": f"{TRAINING_FLAGS} fusion channels head-split init",
    "train_base": f"{TRAINING_FLAGS} backbone",
    "train_rgbt": f"{TRAINING_FLAGS} backbone without",
    "ablate": f"{SCHEDULE_FLAGS} data out test model base-weights pretrain-steps protocol",
    "benchmark": "out only seconds eager-only precision base-weights data seed",
    "prepare": f"{SENSOR_FLAGS} out",
    "generate": "clips frames stride bands width height colour-only same-spectra thermal outages out split photos seed",
    "export_base": "out",
}
CHOICES = {
    "track": "hot rgbt got10k auto float32 bfloat16",
    "evaluate": "hot gtot rgbt234 lasher otb got10k",
    "ablate": "mmft-1 mmft-2 mmft-3 rgbt-3",
    "train_rgbt": "rgbt rgbt-lite fsem scaafm",
}

ATTENTION_KEYS = {"weights", "attention", "attention_norm", "mlp", "mlp_norm"}
FUSION_KEYS = {
    "add": set(),
    "weighted": {"weights"},
    "concat": {"reduce"},
    **dict.fromkeys(("mmff", "mmff-na", "self-attention", "concat-attention"), ATTENTION_KEYS),
}


@pytest.mark.parametrize("name", SIGNATURES)
def test_released_signature_is_compatible(name):
    actual = dict(inspect.signature(pkgutil.resolve_name(name)).parameters)
    positional, _, keyword_only = SIGNATURES[name].partition("*")
    positional_names = [entry.partition("=")[0] for entry in positional.split()]
    actual_names = [key for key, parameter in actual.items() if parameter.kind != parameter.KEYWORD_ONLY]
    assert actual_names[: len(positional_names)] == positional_names
    for entry in positional.split() + keyword_only.split():
        parameter_name, _, default = entry.partition("=")
        parameter = actual.pop(parameter_name)
        assert not default or repr(parameter.default) == default
    assert [key for key, added in actual.items() if added.default is added.empty] == []


@pytest.mark.parametrize("name", ATTRIBUTES)
def test_released_attributes_exist(name):
    assert set(ATTRIBUTES[name].split()) <= set(dir(pkgutil.resolve_name(name)))


def test_input_error_is_value_error():
    assert issubclass(mmft_jax.InputError, ValueError)


def test_released_model_names_exist():
    assert {"mmft", "mmft-sam2", "mmft-tiny"} <= set(MODELS)
    assert {"rgbt", "rgbt-lite"} <= set(RGBT_MODELS)


@pytest.mark.parametrize("command", FLAGS)
def test_command_has_released_flags(command, run_cli, capsys):
    assert run_cli(command, "--help") == 0
    defined_flags = re.findall(r"^\W? (?:-\w, )?--([\w-]+)", capsys.readouterr().out, re.MULTILINE)
    assert set(FLAGS[command].split()) <= set(defined_flags)


@pytest.mark.parametrize("command", CHOICES)
def test_command_has_released_choices(command, run_cli, capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "400")
    assert run_cli(command, "--help") == 0
    choices = ",".join(re.findall(r"\{(\S+?)\}", capsys.readouterr().out)).split(",")
    assert set(CHOICES[command].split()) <= set(choices)


def test_benchmark_lists_released_cases(run_cli, capsys):
    assert run_cli("benchmark", "--help") == 0
    cases = "transt-track mmft-track sam2-track mmft-train rgbt-track rgbt-lite-track pairs-rgb pairs-hsi"
    assert set(cases.split()) <= set(re.findall(r"[\w-]+", capsys.readouterr().out))


def test_refiner_config_has_released_keys():
    """The one config class that no stored run contains."""
    assert {"centre_error", "size_drift", "doubtful_gain", "memory_rate"} <= set(
        asdict(RGBT_MODELS["rgbt-lite"].refiner)
    )


@pytest.mark.parametrize("name", FUSION_KEYS)
def test_fusion_has_released_parameter_keys(name):
    views = np.zeros((3, 2, 2, 16), np.float32)
    variables = jax.eval_shape(FUSIONS[name](MICRO.adapter).init, jax.random.key(0), views)
    assert set(variables.get("params", {})) == FUSION_KEYS[name]


def test_band_reduction_has_released_parameter_keys():
    config = replace(MICRO, adapter=replace(MICRO.adapter, other_bands=(7,)))
    keys = flatten_dict(compute_param_shapes(build(config))["band_reduction"], sep="/")
    assert set(keys) == {"linear", "hidden", "linear_7", "hidden_7", "hidden_bias", "out", "bias"}


def test_released_python_examples_run():
    """The file is a verbatim copy of the code blocks of 0.3.0's `docs/python.md`. Never edit it."""
    frames = np.random.default_rng(0).integers(0, 256, (3, 96, 128, 16), np.uint8)
    boxes = np.array([[40.0, 30, 20, 24], [70, 40, 24, 20]])
    batches = [random_pairs(0, 2, config=MODELS["mmft-tiny"])]
    namespace = {"frames": frames, "box": boxes[0], "boxes": boxes, "batches": batches, "__name__": __name__}
    text = (ROOT / "tests/stored/python-examples-0.3.0.txt").read_text()
    for example in re.findall(r"```python\n(.*?)```", text, re.DOTALL):
        exec(example, namespace)
    assert namespace["outs"].box.shape == (2, 2, 4)
    assert np.isfinite(namespace["outs"].box).all()
    assert np.isfinite(namespace["metrics"]["loss"])
    assert set(namespace["params"]) == {"base", *ADAPTER}
