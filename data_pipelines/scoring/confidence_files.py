"""Reads the confidence files of `track` and of VOT's toolkit."""

import csv
from pathlib import Path

import numpy as np
from jaxtyping import Float

from data_pipelines.io.annotations import read_text
from mmft_jax.errors import InputError


def get_confidence_path(result_path: Path) -> Path:
    """Returns the path at which `track` writes the confidence file of the result file `result_path`."""
    return result_path.parent / "confidence" / f"{result_path.stem}.csv"


def find_confidence_file(result_path: Path) -> Path | None:
    """Returns `confidence/STEM.csv` or `STEM_confidence.value` beside `result_path`, or None if neither exists."""
    candidates = (get_confidence_path(result_path), result_path.with_name(f"{result_path.stem}_confidence.value"))
    return next(filter(Path.is_file, candidates), None)


def read_confidence(path: Path, row_count: int) -> Float[np.ndarray, "rows"]:
    """Reads the confidence of each result row. It is NaN where `lost` is set, or a `.value` file has an empty line.

    Args:
        path: A CSV file with the columns `score` and optionally `lost`, or a `.value` file with one number per line.
        row_count: The number of rows in the result file.

    Raises:
        InputError: If the file is malformed, or has another number of rows.
    """
    lines = read_text(path).splitlines()
    is_table = path.suffix == ".csv"
    try:
        if is_table:
            values = [_parse_row(row) for row in csv.DictReader(lines, skipinitialspace=True)]
        else:
            values = [float(line.strip() or "nan") for line in lines]
    except (KeyError, TypeError, ValueError, csv.Error) as error:
        expected = "the header frame,score,lost and rows of numbers" if is_table else "one number on each line"
        raise InputError(f"{path} must have {expected}: {error}") from error
    if len(values) != row_count:
        raise InputError(f"{path} has {len(values)} confidence values, but its result file has {row_count} boxes")
    return np.array(values)


def _parse_row(row: dict[str, str]) -> float:
    score = float(row["score"])
    is_lost = float(row.get("lost", "0"))
    if is_lost not in (0, 1):
        raise ValueError(f"lost must be 0 or 1, got {row['lost']}")
    return np.nan if is_lost else score
