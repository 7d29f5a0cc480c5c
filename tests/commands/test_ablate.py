"""`ablate`, and the rows of its tables."""

import csv
import json
from dataclasses import fields
from pathlib import Path

import pytest

from experiments import finetune_hsi, pretrain_rgb
from experiments.ablation.variants import ABLATIONS
from experiments.training.options import ScheduleOptions
from mmft_jax.mmft.fusions import FUSIONS


@pytest.fixture(scope="module")
def output_directory(tmp_path_factory):
    return tmp_path_factory.mktemp("ablation")


@pytest.fixture(scope="module")
def finished_command(run_cli, clips, output_directory):
    command = ["ablate", "mmft-3", "--model", "mmft-tiny", "--data", clips / "rgb", "--data", clips / "hsi"]
    command += ["--steps", 2, "--batch-size", 2, "--out", output_directory]
    assert run_cli(*command) == 0
    return command


def test_channel_table_has_the_papers_counts():
    assert [variant.settings["channels"] for variant in ABLATIONS["mmft-1"].list_variants([])] == [6, 9, 12, 15]


def test_fusion_table_has_every_fusion():
    assert {variant.settings["fusion"] for variant in ABLATIONS["mmft-2"].list_variants([])} == set(FUSIONS)


def test_module_table_removes_each_module():
    removed_modules = [variant.settings.get("without") for variant in ABLATIONS["rgbt-3"].list_variants([])]
    assert removed_modules == [("fsem",), ("scaafm",), None]


def test_training_table_combines_the_data_sets():
    got = Path("GOT")
    lasot = Path("LaSOT")
    variants = ABLATIONS["mmft-3"].list_variants([got, lasot])
    actual = [(variant.pretraining_data, variant.has_main_training) for variant in variants]
    assert actual == [([got], False), ([lasot], False), ([got, lasot], False), ([], True), ([got], True)]


def test_table_has_a_row_for_each_variant(finished_command, output_directory):
    rows = csv.DictReader((output_directory / "table.csv").read_text().splitlines())
    assert [row["Row"] for row in rows] == ["rgb-rgb", "spectral-only", "two-step"]


def test_scores_include_costs(finished_command, output_directory):
    scores = json.loads((output_directory / "scores.json").read_text())
    assert all(row["auc"] > 0.4 and row["parameters"] > 4e5 and row["multiply_adds"] > 1e8 for row in scores.values())


def test_step_1_is_trained_once(finished_command, output_directory):
    stages = [json.loads(path.read_text())["stage"] for path in sorted(output_directory.glob("runs/*/*/config.json"))]
    assert stages == ["pretrain_rgb", "finetune_hsi", "finetune_hsi"]


def test_finished_ablation_is_not_tracked_again(run_cli, finished_command, output_directory):
    expected = (output_directory / "table.csv").read_text()
    assert run_cli(*finished_command) == 0
    assert (output_directory / "table.csv").read_text() == expected  # tracking again would change the speeds


def test_data_without_test_split_is_refused(run_cli, clips, tmp_path, capsys):
    assert run_cli("ablate", "mmft-1", "--data", clips / "seven", "--out", tmp_path) == 2
    assert "--test" in capsys.readouterr().err


def test_every_schedule_option_reaches_training(run_cli, clips, tmp_path, monkeypatch):
    expected = {"mosaic": 4, "mosaic_area": "0,0", "band_order": "0,1,2,3", "band_axis": "last", "steps": 3}
    expected |= {"batch_size": 4, "learning_rate": 0.5, "checkpoint_every": 2, "accumulation": 2}
    expected |= {"precision": "float32", "workers": 1, "seed": 5}
    received_options = []

    def record_and_exit(options):
        received_options.append(options)
        raise SystemExit(0)

    monkeypatch.setattr(pretrain_rgb, "main", record_and_exit)
    monkeypatch.setattr(finetune_hsi, "main", record_and_exit)
    flags = [f"--{name.replace('_', '-')}={value}" for name, value in expected.items()]
    assert run_cli("ablate", "mmft-1", "--data", clips / "hsi", "--out", tmp_path, *flags) == 0
    assert {field.name: getattr(received_options[0], field.name) for field in fields(ScheduleOptions)} == expected
