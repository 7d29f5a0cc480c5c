"""`benchmark` compares equivalent implementations and reports its measurements. No test here asserts a speed."""

import json
from dataclasses import replace

import jax
import numpy as np
import pytest
from helpers import MICRO

from experiments.benchmarking import runner
from experiments.benchmarking.harness import OutputMismatchError, Timing, Worker, WorkerError, check_outputs_match
from experiments.benchmarking.rgbt_flop_count import count_frame_multiply_adds
from mmft_jax import InputError
from mmft_jax.config import MODELS, ResNetConfig
from mmft_jax.flop_count import count_multiply_adds
from mmft_jax.initialisation import compute_param_shapes
from mmft_jax.rgbt.config import RGBT_MODELS
from mmft_jax.rgbt.network import RgbtNetwork
from mmft_jax.rgbt.tracker import RgbtTracker

REFERENCE_BOXES = np.array([1.0, -1.0])


def read_rows(output_directory):
    return json.loads((output_directory / "benchmark.json").read_text())


@pytest.fixture(scope="module")
def output_directory(run_cli, clips, tmp_path_factory):
    """The output of a run with a small MMFT, which succeeds only if the JAX and PyTorch outputs match."""
    pytest.importorskip("torch", reason="needs the oracle extra")
    directory = tmp_path_factory.mktemp("benchmark")
    backbone = ResNetConfig(stem=4, widths=(2, 4, 8), depths=(1, 1, 1))
    options = ["--only", "mmft-track", "pairs-hsi", "--data", clips / "hsi", "--eager-only", "--seconds", 0]
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setitem(MODELS, "mmft", replace(MICRO, base=replace(MICRO.base, backbone=backbone)))
        assert run_cli("benchmark", *options, "--out", directory) == 0
    return directory


def test_json_has_one_row_per_baseline(output_directory):
    assert [(row["case"], row["baseline"]) for row in read_rows(output_directory)] == [
        ("mmft-track", "pytorch-eager"),
        ("pairs-hsi", "plain-opencv"),
    ]


def test_speedup_is_ratio_of_median_times(output_directory):
    for row in read_rows(output_directory):
        assert row["speedup"] == pytest.approx(row["theirs"]["milliseconds"] / row["ours"]["milliseconds"])


def test_csv_has_one_line_per_baseline_after_header(output_directory):
    assert len((output_directory / "benchmark.csv").read_text().splitlines()) == 3


def test_unknown_case_error_lists_valid_cases(run_cli, tmp_path, capsys):
    assert run_cli("benchmark", "--only", "pairs", "--out", tmp_path) == 2
    assert "pairs-rgb" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("error_class", "expected_status"), [(OutputMismatchError, 1), (WorkerError, 1), (InputError, 2)]
)
def test_failed_case_preserves_other_rows(run_cli, tmp_path, monkeypatch, capsys, error_class, expected_status):
    def time_or_fail(factories, **options):
        if "plain-opencv" in factories:
            raise error_class("injected failure")
        return {name: Timing(compile_seconds=1, item_seconds=[1], flops=1) for name in factories}

    machine = {"backend": "cpu", "device": "cpu", "precision": "float32", "cores": 1, "jax": "0"}
    monkeypatch.setattr(runner, "_describe_machine", lambda *arguments: machine)
    monkeypatch.setattr(runner, "time_implementations", time_or_fail)
    case_names = ["rgbt-track", "pairs-hsi", "rgbt-lite-track"]
    assert run_cli("benchmark", "--only", *case_names, "--out", tmp_path) == expected_status
    assert [row["case"] for row in read_rows(tmp_path)] == ["rgbt-track", "rgbt-lite-track"]
    assert f"case pairs-hsi: {error_class.__name__}: injected failure" in capsys.readouterr().err


def test_worker_exception_includes_traceback(tmp_path):
    with Worker(tmp_path) as worker, pytest.raises(WorkerError, match=r"(?s)Traceback.*ValueError: invalid literal"):
        worker.call(int, "text")


def test_outputs_within_tolerance_match():
    check_outputs_match({"ours": {"boxes": REFERENCE_BOXES}, "theirs": {"boxes": REFERENCE_BOXES + 0.01}}, 0.03)


@pytest.mark.parametrize("error", [0.1, np.nan])
def test_outputs_beyond_tolerance_raise_mismatch_error(error):
    with pytest.raises(OutputMismatchError, match="output 'boxes' of theirs differs from that of ours"):
        check_outputs_match({"ours": {"boxes": REFERENCE_BOXES}, "theirs": {"boxes": REFERENCE_BOXES + error}}, 0.03)


def test_rgbt_closed_form_count_matches_traced_count():
    """The traced program also implements RoI pooling with matrix products, which the closed form excludes."""
    config = RGBT_MODELS["rgbt"]
    frame = np.zeros((64, 64, 4), np.uint8)
    network = RgbtNetwork(config)
    params = compute_param_shapes(network)
    tracker = RgbtTracker(network)
    state = jax.eval_shape(tracker.init, params, frame, np.array([16.0, 16, 32, 32]), jax.random.key(0))
    assert 0.8 < count_frame_multiply_adds(config) / count_multiply_adds(tracker.step, params, state, frame) <= 1
