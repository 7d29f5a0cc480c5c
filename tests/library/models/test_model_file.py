"""`export` and `save`, and loading their files by path and from a mock of the hub."""

import json
import shutil
import sys
from dataclasses import replace

import jax
import numpy as np
import pytest
import safetensors.numpy
from conftest import ROOT
from helpers import MICRO, MICRO_SAM2, override_model, random_like

import mmft_jax
from mmft_jax import InputError
from mmft_jax.config import SAM2
from mmft_jax.errors import UntrustedFusionError
from mmft_jax.initialisation import compute_param_shapes
from mmft_jax.mmft.fusions import FUSIONS
from mmft_jax.mmft.network import build
from mmft_jax.models.model_file import HUB_BASE_IMPORTERS, ModelFile
from mmft_jax.training.run_directory import Run
from mmft_jax.weights.hub import PINNED_REVISIONS, locate_file
from mmft_jax.weights.serialisation import compute_params_digest, load_weights, read_tensors, save_weights

MAIN_COMMIT = "a" * 40


@pytest.fixture(autouse=True)
def hub(tmp_path, monkeypatch):
    """Returns the function that maps a repository and a commit to the directory that the mock serves."""

    def get_snapshot(repository, commit=MAIN_COMMIT):
        directory = tmp_path / "hub" / repository / commit
        directory.mkdir(parents=True, exist_ok=True)
        return directory

    def download(repository, file_name, revision):
        return (get_snapshot(repository, revision or MAIN_COMMIT) / file_name).resolve(strict=True)

    monkeypatch.setattr("huggingface_hub.hf_hub_download", download)
    monkeypatch.setattr("huggingface_hub.try_to_load_from_cache", lambda *_, **__: None)
    # The mock's SAM 2.1 is in this package's own format, since the conversion has its own tests.
    monkeypatch.setitem(
        HUB_BASE_IMPORTERS, "sam2", lambda name: load_weights(locate_file(name, "model.safetensors", ""))
    )
    monkeypatch.chdir(tmp_path)
    return get_snapshot


def unpack_run(prefix, directory):
    shutil.unpack_archive(ROOT / f"tests/stored/{prefix}run-format-1.zip", directory / "run")
    return directory / "run"


@pytest.fixture(scope="module")
def micro_shapes():
    return compute_param_shapes(build(MICRO))


@pytest.fixture
def micro_params(micro_shapes, monkeypatch):
    """Random parameters of `MICRO`. Saving and loading reuse its shapes, since tracing them takes half a second."""
    for module in ("saving", "mmft"):
        monkeypatch.setattr(f"mmft_jax.models.{module}.compute_param_shapes", lambda _: micro_shapes)
    return random_like(micro_shapes, seed=0)


def rewrite_metadata(path, **changes):
    tensors, metadata = read_tensors(path)
    safetensors.numpy.save_file(tensors, path, metadata | changes)


@pytest.mark.parametrize("prefix", ["", "rgbt-"])
def test_copied_file_loads_the_tracker_and_weights_of_its_run(prefix, tmp_path, run_cli):
    run = unpack_run(prefix, tmp_path)
    expected_tracker, expected_params = mmft_jax.load(run)
    assert run_cli("export", run, "--out", "exported") == 0
    copy = shutil.move("exported/model.safetensors", "renamed.safetensors")
    shutil.rmtree(run)
    tracker, params = mmft_jax.load(copy)
    assert tracker == expected_tracker
    assert compute_params_digest(params) == compute_params_digest(expected_params)


@pytest.mark.parametrize(
    ("repository", "commit", "flags"),
    [(SAM2, PINNED_REVISIONS[SAM2], []), ("someone/sam", MAIN_COMMIT, ["--hub-base", "someone/sam"])],
)
def test_hub_base_is_named_by_commit_and_not_copied(repository, commit, flags, hub, tmp_path, run_cli):
    run = unpack_run("sam2-", tmp_path)
    shutil.copy(run / "base.safetensors", hub(repository, commit) / "model.safetensors")
    assert run_cli("export", run, "--out", tmp_path, *flags) == 0
    tensors, metadata = read_tensors(path := tmp_path / "model.safetensors")
    assert metadata["base"] == f"{repository}@{commit}"
    assert not any(name.startswith("base/") for name in tensors)
    assert compute_params_digest(ModelFile(path).load_best_params()) == compute_params_digest(
        Run(run).load_best_params()
    )
    shutil.rmtree(tmp_path / "hub")
    with pytest.raises(InputError, match=f"cannot load {repository}@{commit}, the base of"):
        ModelFile(path).load_best_params()


def test_different_hub_base_is_not_named(hub, tmp_path, run_cli, monkeypatch):
    override_model(monkeypatch, MICRO_SAM2)
    run = unpack_run("sam2-", tmp_path)
    other_base = random_like(load_weights(run / "base.safetensors"), seed=0)
    save_weights(hub(SAM2, PINNED_REVISIONS[SAM2]) / "model.safetensors", other_base)
    assert run_cli("export", run, "--out", tmp_path, "--hub-base", SAM2) == 2
    assert run_cli("export", run, "--out", tmp_path) == 0
    assert "base" not in read_tensors(tmp_path / "model.safetensors")[1]


@pytest.mark.parametrize(
    ("model", "commit", "file_name"),
    [
        ("me/tracker", MAIN_COMMIT, "model.safetensors"),
        ("me/tracker@v1", "v1", "model.safetensors"),
        ("hf://me/tracker/small.safetensors", MAIN_COMMIT, "small.safetensors"),
    ],
)
def test_saved_model_loads_from_hub(model, commit, file_name, hub, micro_params):
    mmft_jax.save(hub("me/tracker", commit) / file_name, MICRO, micro_params)
    tracker, params = mmft_jax.load(model)
    assert tracker.network == build(MICRO, "float32")
    assert compute_params_digest(params) == compute_params_digest(micro_params)


def test_missing_run_in_local_directory_is_not_downloaded(hub, tmp_path, micro_params):
    mmft_jax.save(hub("runs/mine"), MICRO, micro_params)
    (tmp_path / "runs").mkdir()
    with pytest.raises(InputError, match="neither a run directory"):
        mmft_jax.load("runs/mine")


def test_file_imports_no_fusion_unless_named(tmp_path, micro_params, monkeypatch):
    class Custom(FUSIONS["mmff"]):
        pass

    (tmp_path / "published_fusion.py").touch()
    monkeypatch.syspath_prepend(tmp_path)
    Custom.__module__ = "published_fusion"
    path = mmft_jax.save(tmp_path, replace(MICRO, adapter=replace(MICRO.adapter, fusion=Custom)), micro_params)
    with pytest.raises(UntrustedFusionError, match="published_fusion:"):
        mmft_jax.load(path)
    assert mmft_jax.load(path, fusion=Custom)[0].network.adapter.fusion is Custom
    assert "published_fusion" not in sys.modules


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"mmft_jax_model_format": "2"}, "its format is 2"),
        ({"config": "{"}, "cannot read the config"),
        ({"config": json.dumps({"format": 1})}, "missing key"),
        ({"base": "../other"}, "names the base"),
    ],
)
def test_invalid_metadata_raises_input_error(changes, message, tmp_path, run_cli):
    assert run_cli("export", unpack_run("", tmp_path), "--out", tmp_path) == 0
    rewrite_metadata(tmp_path / "model.safetensors", **changes)
    with pytest.raises(InputError, match=message):
        mmft_jax.load(tmp_path / "model.safetensors")


def test_save_refuses_incomplete_or_non_finite_params(tmp_path, micro_params):
    with pytest.raises(InputError, match=r"base/.*missing"):
        mmft_jax.save(tmp_path, MICRO, micro_params | {"base": {}})
    with pytest.raises(InputError, match="not finite"):
        mmft_jax.save(tmp_path, MICRO, jax.tree.map(lambda x: x * np.nan, micro_params))


def test_other_files_are_neither_replaced_nor_loaded(tmp_path, micro_params, run_cli):
    save_weights(path := tmp_path / "model.safetensors", micro_params["base"])
    assert run_cli("export", unpack_run("", tmp_path), "--out", tmp_path) == 2
    with pytest.raises(InputError, match="not a model file"):
        mmft_jax.save(path, MICRO, micro_params)
    with pytest.raises(InputError, match="pass it as `base_weights`"):
        mmft_jax.load(path)


def test_export_base_warns_that_it_omits_fine_tuning(tmp_path, run_cli, caplog):
    assert run_cli("export_base", unpack_run("", tmp_path), "--out", tmp_path) == 0
    assert "omits what the run has trained (band_reduction, fusion)" in caplog.text


def test_model_file_as_base_weights_warns(tmp_path, micro_params, monkeypatch, caplog):
    override_model(monkeypatch, MICRO)
    _, params = mmft_jax.load("micro", base_weights=mmft_jax.save(tmp_path, MICRO, micro_params))
    assert compute_params_digest(params) == compute_params_digest({"base": micro_params["base"]})
    assert "omits what" in caplog.text
