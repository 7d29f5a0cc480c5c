"""Runs the selected cases and writes their results."""

import json
import os
import platform
import sys
import tempfile
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from experiments.benchmarking import report
from experiments.benchmarking.cases import CASES, Context
from experiments.benchmarking.entry_points import JaxEntryPoints
from experiments.benchmarking.harness import Worker, time_implementations
from experiments.benchmarking.options import Options
from experiments.common import cli
from mmft_jax.errors import InputError
from mmft_jax.system.atomic_write import write_text

# The outputs differ even in float32, because OpenCV rounds a resized crop to integers and our crop does not.
_TOLERANCES = {"float32": 0.03, "bfloat16": 0.25}


def run_benchmark(options: Options) -> dict[str, Exception]:
    """Runs the cases, writes `benchmark.json`, `.csv` and `.tex` to `options.out`, and prints the table.

    A case that fails is reported on stderr and has no rows; the remaining cases still run.

    Returns:
        The exception of each failed case, by case name.
    """
    case_names = _select_cases(options.only)
    rows: list[report.Row] = []
    errors: dict[str, Exception] = {}
    with tempfile.TemporaryDirectory() as temporary_directory:
        machine = _describe_machine(options, Path(temporary_directory))
        context = Context(options=options, backend=machine["backend"], temporary_directory=Path(temporary_directory))
        options.out.mkdir(parents=True, exist_ok=True)
        for case_name in case_names:
            cli.console.print(f"Timing {case_name}")
            try:
                rows += _run_case(case_name, context, machine)
            except Exception as error:
                print(f"error: case {case_name}: {type(error).__name__}: {error}", file=sys.stderr)
                errors[case_name] = error
                continue
            write_text(options.out / "benchmark.json", json.dumps(rows, indent=2) + "\n")
            report.build_table(rows, machine).write(options.out / "benchmark")
    if rows:
        report.build_table(rows, machine).print()
    return errors


def _select_cases(arguments: list[str]) -> list[str]:
    case_names = [name for argument in arguments for name in argument.split(",")] or list(CASES)
    if unknown := [name for name in case_names if name not in CASES]:
        raise InputError(f"unknown case {unknown[0]!r}; the cases are {', '.join(CASES)}")
    unavailable = [name for name in case_names if (package := CASES[name].required_package) and not find_spec(package)]
    if unavailable:
        raise InputError(
            f"the baselines of {', '.join(unavailable)} need PyTorch and transformers: install them with "
            "pip install '.[oracle]', or select other cases with --only"
        )
    return case_names


def _describe_machine(options: Options, temporary_directory: Path) -> dict[str, Any]:
    with Worker(temporary_directory) as worker:
        device = worker.call(JaxEntryPoints(precision=options.precision).describe_device)
    return {**device, "cores": os.cpu_count(), "system": platform.platform(), "jax": version("jax")}


def _run_case(case_name: str, context: Context, machine: dict[str, Any]) -> list[report.Row]:
    case = CASES[case_name]
    implementations = case.prepare(context)
    timings = time_implementations(
        {
            report.OURS: implementations.ours,
            **implementations.baselines,
            report.MATMUL_PEAK: context.jax.create_matmul_workload,
        },
        seconds=context.options.seconds,
        tolerance=_TOLERANCES[machine["precision"]],
        temporary_directory=context.temporary_directory,
    )
    return [row | {"machine": machine} for row in report.build_rows(case_name, case.unit, timings)]
