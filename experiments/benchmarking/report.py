"""Converts timings to the rows of `benchmark.json`, and those to a table."""

from typing import Any

import numpy as np

from experiments.benchmarking.harness import Timing
from experiments.reports.table import Cell, Table

OURS = "ours"
MATMUL_PEAK = "matrix-peak"

Row = dict[str, Any]

_HEADER = ["Case", "Baseline", "Speed-up", "Ours, ms", "Baseline, ms", "Ours per s", "Of peak", "Compiling, s", "MB"]


def build_rows(case_name: str, unit: str, timings: dict[str, Timing]) -> list[Row]:
    """Builds one row for each baseline. A case without one is compared with its operation count at the peak rate.

    Args:
        case_name: Name of the case.
        unit: The item that the times refer to, `frame` or `pair`.
        timings: Measurements of `OURS`, of the baselines, and of `MATMUL_PEAK`, whose median rate is the peak.
    """
    our_timing = timings[OURS]
    peak_flops_per_second = 1 / timings[MATMUL_PEAK].median_seconds
    seconds_at_peak = our_timing.flops / peak_flops_per_second

    def summarise_timing(timing: Timing) -> dict[str, Any]:
        return {
            "milliseconds": 1e3 * timing.median_seconds,
            "quartiles": (1e3 * np.quantile(timing.item_seconds, [0.25, 0.75])).tolist(),
            "per_second": 1 / timing.median_seconds,
            "compile_seconds": timing.compile_seconds,
            "memory_megabytes": timing.memory_bytes / 1e6,
            "share_of_peak": seconds_at_peak / timing.median_seconds or None,
        }

    def build_row(baseline_name: str, baseline_seconds: float, baseline_summary: dict[str, Any]) -> Row:
        return {
            "case": case_name,
            "unit": unit,
            "gflop": our_timing.flops / 1e9,
            "peak_gflops": peak_flops_per_second / 1e9,
            OURS: summarise_timing(our_timing),
            "baseline": baseline_name,
            "speedup": baseline_seconds / our_timing.median_seconds,
            "theirs": baseline_summary,
        }

    rows = [
        build_row(name, timing.median_seconds, summarise_timing(timing))
        for name, timing in timings.items()
        if name not in (OURS, MATMUL_PEAK)
    ]
    return rows or [build_row(MATMUL_PEAK, seconds_at_peak, {"milliseconds": 1e3 * seconds_at_peak})]


def build_table(rows: list[Row], machine: dict[str, Any]) -> Table:
    """Formats `rows` as a table whose title describes `machine`."""
    title = (
        f"{machine['device']}, {machine['cores']} cores, {machine['precision']}, JAX {machine['jax']}: "
        "medians and quartiles for one frame or pair; the last columns are ours / the baseline's"
    )
    return Table(title, _HEADER, [_format_row(row) for row in rows], decimals={"Speed-up": 2, "Ours per s": 1})


def _format_row(row: Row) -> list[Cell]:
    def format_both(key: str, format_spec: str) -> str:
        return " / ".join(
            format(summary[key], format_spec) for summary in (row[OURS], row["theirs"]) if summary.get(key)
        )

    return [
        row["case"],
        row["baseline"],
        row["speedup"],
        _format_time(row[OURS]),
        _format_time(row["theirs"]),
        row[OURS]["per_second"],
        format_both("share_of_peak", ".0%"),
        format_both("compile_seconds", ".0f"),
        format_both("memory_megabytes", ".0f"),
    ]


def _format_time(summary: dict[str, Any]) -> str:
    quartiles = " ({:.4g} to {:.4g})".format(*summary["quartiles"]) if "quartiles" in summary else ""
    return f"{summary['milliseconds']:.4g}{quartiles}"
