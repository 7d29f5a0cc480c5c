"""`pretrain_rgb`, `finetune_hsi`, `train_base` and `export_base`, and `track` with their runs."""

import json
import shutil
import sys

import cv2
import jax
import numpy as np
import pytest
from conftest import ROOT
from helpers import assert_trees_close

import mmft_jax
from data_pipelines.datasets.discovery import find_sequences
from data_pipelines.io.annotations import read_boxes
from mmft_jax import boxes

SHORT_RUN = ("--steps", 2, "--batch-size", 2)
TINY_MODEL = ("--model", "mmft-tiny")
CUSTOM_FUSION = "my_fusion:Gated"


@pytest.fixture(scope="module")
def runs(run_cli, clips, tmp_path_factory):
    """Step 1 with 16 bands in `1`, and step 2 on a 7-band sensor in `2`."""
    root = tmp_path_factory.mktemp("runs")
    assert run_cli("pretrain_rgb", *TINY_MODEL, "--data", clips / "rgb", "--out", root / "1", *SHORT_RUN) == 0
    assert (
        run_cli("finetune_hsi", "--init", root / "1", "--data", clips / "seven", "--out", root / "2", *SHORT_RUN) == 0
    )
    return root


@pytest.fixture(scope="module")
def two_sensor_run(run_cli, runs, clips):
    options = ["--data", clips / "hsi", "--data", clips / "seven", "--steps", 4, "--batch-size", 2]
    assert run_cli("finetune_hsi", "--init", runs / "1", *options, "--out", runs / "two-sensors") == 0
    return runs / "two-sensors"


@pytest.fixture(scope="module")
def custom_fusion_run(run_cli, clips, tmp_path_factory):
    """A run with the manual's example fusion, whose module stays importable."""
    root = tmp_path_factory.mktemp("fusion")
    example = (ROOT / "docs/python.md").read_text().partition("# my_fusion.py")[2].partition("```")[0]
    (root / "my_fusion.py").write_text(example)
    options = [*TINY_MODEL, "--fusion", CUSTOM_FUSION, "--channels", 6, "--data", clips / "seven"]
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(root)
        assert run_cli("finetune_hsi", *options, "--out", root / "run", *SHORT_RUN) == 0
        yield root / "run"


def test_two_steps_leave_the_base_bit_identical(runs):
    assert_trees_close(mmft_jax.load(runs / "2")[1]["base"], mmft_jax.load("mmft-tiny")[1]["base"])


def test_step_2_starts_from_the_band_reduction_of_step_1(runs):
    tracker, params = mmft_jax.load(runs / "2")
    initial = mmft_jax.load(runs / "1", bands=7)[1]["band_reduction"]["linear"]
    assert tracker.bands == 7
    assert 0 < abs(params["band_reduction"]["linear"] - initial).max() < 0.05


@pytest.mark.parametrize(("name", "has_validation"), [("1", True), ("2", False)], ids=["ten-videos", "two-videos"])
def test_validation_depends_on_the_video_count(runs, name, has_validation):
    last_row = json.loads((runs / name / "metrics.jsonl").read_text().splitlines()[-1])
    assert last_row["step"] == 2
    assert ("val_loss" in last_row) == has_validation


@pytest.mark.parametrize(("band_count", "key"), [(16, "linear"), (7, "linear_7")])
def test_one_run_trains_each_sensor(two_sensor_run, runs, band_count, key):
    trained = mmft_jax.load(two_sensor_run)[1]["band_reduction"][key]
    initial = mmft_jax.load(runs / "1", band_count)[1]["band_reduction"]["linear"]
    assert mmft_jax.load(two_sensor_run, band_count)[0].bands == band_count
    assert 1e-3 < abs(trained - initial).max() < 0.05


def test_untrained_band_count_is_refused(two_sensor_run):
    with pytest.raises(mmft_jax.InputError, match=r"7 or 16 bands.*25"):
        mmft_jax.load(two_sensor_run, 25)


def test_moved_run_tracks(run_cli, runs, clips, tmp_path):
    shutil.copytree(runs / "1", tmp_path / "moved run")
    assert run_cli("track", clips / "hsi/test", "--model", tmp_path / "moved run", "--out", tmp_path, "--overlay") == 0
    for sequence in find_sequences(clips / "hsi/test"):
        actual = read_boxes(tmp_path / f"{sequence.name}.txt")
        np.testing.assert_array_equal(actual[0], sequence.boxes[0])
        assert boxes.compute_iou(actual, sequence.boxes).mean() > 0.5
        assert cv2.VideoCapture(str(tmp_path / f"{sequence.name}.mp4")).get(cv2.CAP_PROP_FRAME_COUNT) == 8
        assert len((tmp_path / "confidence" / f"{sequence.name}.csv").read_text().splitlines()) == 9


def test_training_logs_a_damaged_frame(run_cli, clips, tmp_path, caplog):
    shutil.copytree(clips / "rgb", tmp_path / "data")
    for path in (tmp_path / "data").glob("train/*/00000002.jpg"):
        path.write_bytes(b"damaged")
    assert run_cli("pretrain_rgb", *TINY_MODEL, "--data", tmp_path / "data", "--out", tmp_path / "run", *SHORT_RUN) == 0
    assert "00000002.jpg: it is damaged" in caplog.text


def test_exported_base_equals_the_trained_base(run_cli, clips, tmp_path):
    assert run_cli("train_base", *TINY_MODEL, "--data", clips / "rgb", "--out", tmp_path / "run", *SHORT_RUN) == 0
    assert run_cli("export_base", tmp_path / "run", "--out", tmp_path) == 0
    exported = mmft_jax.load("mmft-tiny", base_weights=tmp_path / "mmft-tiny-base.safetensors")[1]
    assert_trees_close(exported, mmft_jax.load(tmp_path / "run")[1], atol=1e-3)
    assert all(np.asarray(leaf).any() for leaf in jax.tree.leaves(exported["base"]["backbone"]))  # biases start at 0


def test_custom_fusion_is_trained(custom_fusion_run):
    assert mmft_jax.load(custom_fusion_run, fusion=CUSTOM_FUSION)[1]["fusion"]["gate"]["kernel"].any()


def test_track_does_not_import_an_unnamed_fusion(run_cli, custom_fusion_run, clips, tmp_path, monkeypatch, capsys):
    monkeypatch.delitem(sys.modules, "my_fusion")
    assert run_cli("track", clips / "seven", "--model", custom_fusion_run, "--out", tmp_path) == 2
    assert "--fusion" in capsys.readouterr().err
    assert "my_fusion" not in sys.modules


def test_track_loads_a_named_fusion(run_cli, custom_fusion_run, clips, tmp_path):
    options = ["--model", custom_fusion_run, "--fusion", CUSTOM_FUSION]
    assert run_cli("track", clips / "seven", *options, "--out", tmp_path) == 0


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("track {clips}/hsi/test --model {runs}/2", "trained for 7 bands"),
        ("track {clips}/hsi/test --model {clips}", "not a run directory"),
        ("pretrain_rgb --data {clips}/rgb", "transt.pth"),
        ("pretrain_rgb --model mmft-tiny --data {clips}/hsi", "step 1 takes RGB"),
        ("pretrain_rgb --model mmft-tiny --data {clips}/rgb --steps 0", "steps must be above 0"),
        ("pretrain_rgb --model mmft-tiny --data {clips}/rgb --head-split 2,2", "head split"),
        ("pretrain_rgb --model mmft-tiny --data {clips}/rgb --accumulation 5", "does not split evenly"),
        ("finetune_hsi --init {runs}/1 --data {clips}/hsi --fusion add", "another --fusion"),
        ("generate --photos {clips}/rgb", "photos have no spectra"),
    ],
)
def test_invalid_input_exits_with_status_2(run_cli, clips, runs, tmp_path, capsys, command, message):
    assert run_cli(*(word.format(clips=clips, runs=runs) for word in command.split()), "--out", tmp_path / "out") == 2
    assert message in capsys.readouterr().err
    assert not any(path.is_file() for path in tmp_path.rglob("*"))
