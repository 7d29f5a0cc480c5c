"""Subcommand dispatch, error reporting, and the imports that commands avoid."""

import os
import platform
import signal
import sys

import pytest

from experiments import __main__ as entry_points
from experiments import generate, track
from experiments.common import cli
from experiments.common.commands import COMMANDS
from mmft_jax import InputError
from mmft_jax.system.signals import Interrupted

PRINT_IMPORTS = "import runpy, sys, atexit; atexit.register(lambda: print('jax' in sys.modules, 'cv2' in sys.modules))"
needs_glibc = pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="huge pages are a glibc setting")


@pytest.fixture
def restart_environments(monkeypatch):
    """Stubs `generate` and `os.execve`, and collects the environment of each restart."""
    environments = []
    monkeypatch.setattr(os, "execve", lambda _path, _arguments, environment: environments.append(environment))
    monkeypatch.delenv("GLIBC_TUNABLES", raising=False)
    monkeypatch.setattr(generate, "main", lambda _options: None)
    monkeypatch.setattr(sys, "argv", ["mmft", "generate", "--out", "unused"])
    return environments


@pytest.mark.parametrize("module", ["experiments", *(f"experiments.{name}" for name in COMMANDS)])
def test_help_imports_neither_jax_nor_opencv(run_python, module):
    script = f"{PRINT_IMPORTS}; runpy.run_module('{module}', run_name='__main__', alter_sys=True)"
    output = run_python("-c", script, "--help")
    assert {"experiments": "export_base", "experiments.trax": "--model"}.get(module, "--out") in output
    assert output.endswith("False False\n")


def test_generate_does_not_import_jax(run_python, tmp_path):
    script = f"{PRINT_IMPORTS}; from experiments.__main__ import main; main()"
    output = run_python("-c", script, "generate", "--out", tmp_path, "--clips", 1, "--frames", 2)
    assert output.endswith("False True\n")


def test_data_readers_do_not_import_jax(run_python):
    script = "import data_pipelines.datasets.discovery, data_pipelines.sampling.pairs, sys; print('jax' in sys.modules)"
    assert run_python("-c", script) == "False\n"


def test_library_does_not_import_data_or_cli_packages(run_python):
    script = "from mmft_jax import *; import mmft_jax.training.loop, sys; print(*sys.modules)"
    assert not {"grain", "cv2", "tyro", "data_pipelines", "experiments"} & set(run_python("-c", script).split())


@pytest.mark.parametrize("arguments", [[], ["unknown"], ["track"]])
def test_incomplete_command_line_exits_with_status_2(run_cli, arguments):
    assert run_cli(*arguments) == 2


def test_command_name_may_have_a_hyphen(run_cli, capsys):
    assert run_cli("pretrain-rgb", "--help") == 0
    assert "--bands" in capsys.readouterr().out


def test_main_does_not_restart_the_process(restart_environments):
    entry_points.main()
    assert restart_environments == []


@needs_glibc
def test_script_restarts_with_huge_pages(restart_environments):
    entry_points.run_script()
    assert [environment["GLIBC_TUNABLES"] for environment in restart_environments] == ["glibc.malloc.hugetlb=1"]


def test_script_keeps_the_users_tunables(restart_environments, monkeypatch):
    monkeypatch.setenv("GLIBC_TUNABLES", "")
    entry_points.run_script()
    assert restart_environments == []


@pytest.mark.parametrize(
    "command",
    [
        "demo",
        "track clip.mp4",
        "evaluate --truth data --results results",
        "inspect data",
        "ablate mmft-1 --data data",
        "benchmark",
        "prepare data",
        "generate",
    ],
)
def test_url_is_refused_as_local_output_directory(run_cli, tmp_path, monkeypatch, capsys, command):
    monkeypatch.chdir(tmp_path)
    assert run_cli(*command.split(), "--out", "gs://bucket/results") == 2
    assert "--out must be a local path" in capsys.readouterr().err
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        ("set `mosaic=4`, or `mosaic=1`", "set --mosaic 4, or --mosaic 1"),
        ("omit `base_weights`", "omit --base-weights"),
        ("`fusion='my_fusion:Gated'`", "--fusion my_fusion:Gated"),
        ("`false_colour=True`", "--false-colour"),
        ("`false_colour=False`", "`false_colour=False`"),
        ("another `output_directory`", "another --out"),
        ("`protocol` is not an option of track", "`protocol` is not an option of track"),
    ],
)
def test_parameter_is_formatted_as_flag(message, expected):
    assert cli.format_message(message, track.Options) == expected


@pytest.mark.parametrize(
    ("error", "expected_status", "expected_output"),
    [
        (InputError("`clips=0` is invalid"), 2, "error: --clips 0 is invalid\n"),
        (Interrupted(signal.SIGTERM, "saved step 3"), 143, "saved step 3\n"),
        (KeyboardInterrupt(), 130, "interrupted\n"),
    ],
    ids=["input-error", "sigterm", "sigint"],
)
def test_error_sets_exit_status(run_cli, monkeypatch, capsys, error, expected_status, expected_output):
    def raise_error(_options):
        raise error

    monkeypatch.setattr(generate, "main", raise_error)
    assert run_cli("generate", "--out", "unused") == expected_status
    assert capsys.readouterr().err == expected_output
