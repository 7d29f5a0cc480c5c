"""A stored `config.json` imports no module unless the user names it."""

import json
import shutil
import sys
from dataclasses import replace

import pytest
from conftest import ROOT
from helpers import MICRO, override_model

import mmft_jax
from mmft_jax.errors import InputError, UntrustedFusionError
from mmft_jax.mmft.fusions import FUSIONS, resolve_fusion
from mmft_jax.training.run_directory import Run

MODULE = "downloaded_fusion"
FUSION = f"{MODULE}:Custom"


@pytest.fixture
def run_directory(tmp_path, monkeypatch):
    """The stored run, whose config names an importable subclass of the fusion that it was trained with."""
    directory = tmp_path / "run"
    shutil.unpack_archive(ROOT / "tests/stored/run-format-1.zip", directory)
    config = json.loads((directory / "config.json").read_text())
    adapter = config["model"]["adapter"]
    parent = FUSIONS[adapter["fusion"]].__name__
    source = f"from mmft_jax.mmft.fusions import {parent}\nclass Custom({parent}): pass\n"
    (tmp_path / f"{MODULE}.py").write_text(source)
    adapter["fusion"] = FUSION
    (directory / "config.json").write_text(json.dumps(config))
    monkeypatch.syspath_prepend(tmp_path)
    yield directory
    sys.modules.pop(MODULE, None)


def test_unnamed_custom_fusion_is_refused_without_import(run_directory):
    with pytest.raises(UntrustedFusionError, match=f"fusion='{FUSION}'"):
        mmft_jax.load(run_directory)
    assert MODULE not in sys.modules


@pytest.mark.parametrize("fusion", ["mmff", f"{MODULE}:Other", FUSIONS["mmff"]])
def test_different_fusion_is_refused_without_import(run_directory, fusion):
    with pytest.raises(InputError, match="trained with another `fusion`"):
        mmft_jax.load(run_directory, fusion=fusion)
    assert MODULE not in sys.modules


def test_named_custom_fusion_is_imported(run_directory):
    tracker, _ = mmft_jax.load(run_directory, fusion=FUSION)
    assert resolve_fusion(tracker.network.adapter.fusion) is sys.modules[MODULE].Custom


def test_fusion_class_is_used_without_importing_stored_name(run_directory):
    class Custom(FUSIONS["mmff"]):
        pass

    tracker, _ = mmft_jax.load(run_directory, fusion=Custom)
    assert resolve_fusion(tracker.network.adapter.fusion) is Custom
    assert MODULE not in sys.modules


@pytest.mark.parametrize("model", ["mmft-tiny", "rgbt-lite"])
def test_fusion_with_model_name_raises_input_error(model):
    with pytest.raises(InputError, match="no trained fusion"):
        mmft_jax.load(model, fusion=FUSION)


def test_base_weights_import_no_fusion(run_directory, monkeypatch):
    override_model(monkeypatch, MICRO)
    assert set(mmft_jax.load("micro", base_weights=run_directory)[1]) == {"base"}
    assert MODULE not in sys.modules


def test_export_base_imports_no_fusion(run_directory, run_cli, tmp_path):
    assert run_cli("export_base", run_directory, "--out", tmp_path / "weights") == 0
    assert MODULE not in sys.modules


def test_init_with_unnamed_fusion_is_refused_without_import(run_directory, run_cli, clips, tmp_path, capsys):
    assert run_cli("finetune_hsi", "--init", run_directory, "--data", clips / "seven", "--out", tmp_path / "out") == 2
    assert "--fusion" in capsys.readouterr().err
    assert MODULE not in sys.modules


def test_resuming_imports_no_stored_fusion(run_directory):
    requested = replace(Run(run_directory).read_config(), model=MICRO)
    with pytest.raises(InputError, match=f'fusion was "{FUSION}"'), Run(run_directory).open(requested):
        pass
    assert MODULE not in sys.modules


def test_export_base_refuses_model_name_with_path_separator(run_directory, run_cli, tmp_path):
    config_file = run_directory / "config.json"
    config_file.write_text(config_file.read_text().replace('"micro"', '"../escaped"'))
    assert run_cli("export_base", run_directory, "--out", tmp_path / "weights") == 2
    assert not list(tmp_path.glob("escaped*"))
