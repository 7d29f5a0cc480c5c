"""Real training processes that are killed, terminated, out of disk space, or distributed over hosts."""

import os
import resource
import shutil
import signal
import socket
import subprocess
import sys
import time
from dataclasses import replace

import jax
import numpy as np
import pytest
from conftest import ROOT
from helpers import MICRO, assert_trees_close, override_model
from hypothesis import given, settings
from hypothesis import strategies as st

from mmft_jax import InputError
from mmft_jax.mmft.network import build, fresh_params
from mmft_jax.models.mmft import load_run
from mmft_jax.training.recipes import RECIPES
from mmft_jax.training.run_directory import Run
from mmft_jax.weights.serialisation import compute_params_digest, save_weights

STEPS = 40


@pytest.fixture(scope="module")
def start_training(clips, tmp_path_factory):
    """Starts `finetune_hsi` in a subprocess, on a model that compiles in seconds."""
    base = tmp_path_factory.mktemp("base") / "micro.safetensors"
    save_weights(base, fresh_params(build(MICRO), jax.random.key(0), ["base"])["base"])

    python_path = os.pathsep.join([str(ROOT / "tests"), str(ROOT)])

    def start_training(out, *options, devices=1):
        model = ["--model", "micro", "--base-weights", base, "--fusion", "weighted", "--data", clips / "hsi"]
        schedule = "--steps", STEPS, "--batch-size", 4, "--accumulation", 1, "--checkpoint-every", 8
        command = sys.executable, __file__, "finetune_hsi", *model, *schedule, "--out", out, *options
        environment = {"JAX_NUM_CPU_DEVICES": str(devices), "JAX_PLATFORMS": "cpu", "PYTHONPATH": python_path}
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        return subprocess.Popen(list(map(str, command)), env=os.environ | environment, **pipes)

    return start_training


def wait_for_exit(process, status=0):
    text = process.communicate(timeout=200)[0]
    assert process.returncode == status and "Traceback" not in text, text
    return text


def send_signal_when(process, signal_number, condition):
    while not condition():
        assert process.poll() is None, process.communicate()[0]
        time.sleep(0.001)
    process.send_signal(signal_number)
    return process


def get_last_step(path):
    return max((int(saved.name) for saved in path.glob("checkpoints/*") if saved.name.isdigit()), default=0)


def count_metric_rows(path):
    return len((path / "metrics.jsonl").read_bytes().splitlines()) if (path / "metrics.jsonl").exists() else 0


@pytest.fixture(scope="module")
def killed_run(start_training, tmp_path_factory):
    """A run whose process received SIGKILL while it was saving its second checkpoint or a later one."""
    run = tmp_path_factory.mktemp("killed") / "run"

    def is_saving():
        return get_last_step(run) >= 8 and any(run.glob("checkpoints/*tmp*"))

    wait_for_exit(send_signal_when(start_training(run, "--workers", 0), signal.SIGKILL, is_saving), -signal.SIGKILL)
    return run


@pytest.fixture(scope="module")
def terminated_run(start_training, killed_run, tmp_path_factory):
    """A copy of `killed_run` that was resumed and then received SIGTERM, and that process's output."""
    run = shutil.copytree(killed_run, tmp_path_factory.mktemp("terminated") / "run")
    saved_step = get_last_step(run)
    process = send_signal_when(
        start_training(run, "--workers", 3), signal.SIGTERM, lambda: get_last_step(run) > saved_step
    )
    return run, wait_for_exit(process, 143)


def test_full_disk_preserves_last_checkpoint(start_training, killed_run, tmp_path):
    run = shutil.copytree(killed_run, tmp_path / "run")
    (run / "metrics.jsonl").unlink()  # so that the logs fit within the limit, and only the checkpoint exceeds it
    process = start_training(run)
    resource.prlimit(process.pid, resource.RLIMIT_FSIZE, (3000, 3000))
    assert "whose earlier checkpoints are intact" in wait_for_exit(process, 2)
    assert get_last_step(run) == get_last_step(killed_run)
    assert compute_params_digest(load_run(run)[1]) == compute_params_digest(load_run(killed_run)[1])


def test_sigterm_saves_checkpoint(terminated_run):
    run, output = terminated_run
    assert f"saved step {get_last_step(run)}" in output


def test_resume_after_signals_is_bit_exact(start_training, terminated_run, tmp_path):
    run = shutil.copytree(terminated_run[0], tmp_path / "run")
    wait_for_exit(start_training(run, "--workers", 2))
    wait_for_exit(start_training(tmp_path / "uninterrupted"))
    assert get_last_step(run) == STEPS
    assert_trees_close(load_run(run)[1], load_run(tmp_path / "uninterrupted")[1])


def test_interrupted_two_host_run_matches_two_device_run(start_training, tmp_path):
    def start_hosts():
        with socket.create_server(("127.0.0.1", 0)) as server:
            address = f"127.0.0.1:{server.getsockname()[1]}"
        return [
            start_training(tmp_path / "two", "--coordinator", address, "--processes", 2, "--process-id", n)
            for n in (0, 1)
        ]

    leader, other = start_hosts()
    send_signal_when(other, signal.SIGINT, lambda: count_metric_rows(tmp_path / "two") > 0)
    assert "saved step" in wait_for_exit(leader, 130) and wait_for_exit(other, 130)
    assert 0 < get_last_step(tmp_path / "two") < STEPS
    for process in start_hosts():
        wait_for_exit(process)
    wait_for_exit(start_training(tmp_path / "one", devices=2))
    assert_trees_close(load_run(tmp_path / "two")[1], load_run(tmp_path / "one")[1], atol=1e-6)


@pytest.fixture(scope="module")
def stored_run(tmp_path_factory):
    directory = tmp_path_factory.mktemp("stored")
    shutil.unpack_archive(ROOT / "tests/stored/run-format-1.zip", directory)
    return directory, sorted(path for path in directory.rglob("*") if path.is_file() and path.stat().st_size)


@settings(max_examples=60)
@given(st.integers(0, 2**32 - 1))
def test_corrupt_run_loads_or_raises_input_error(stored_run, seed):
    rng = np.random.default_rng(seed)
    directory, files = stored_run
    path = files[rng.integers(len(files))]
    content = path.read_bytes()
    offset = rng.integers(len(content))
    corrupted_tail = rng.bytes(4) + content[offset + 4 :]
    is_truncated = rng.integers(2) == 0
    path.write_bytes(content[:offset] if is_truncated else content[:offset] + corrupted_tail)
    try:
        assert set(Run(directory).load_best_params()) == {"base", "band_reduction", "fusion"}
    except InputError as error:
        assert str(directory) in str(error)
    finally:
        path.write_bytes(content)


if __name__ == "__main__":
    from experiments.__main__ import main

    recipe = replace(RECIPES["mmft-tiny", "finetune_hsi"], validation_batches=1)
    override_model(pytest.MonkeyPatch(), MICRO, recipes={"finetune_hsi": recipe})
    main()
