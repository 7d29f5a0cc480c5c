"""Reads the CSV file of `track --prompts`, as spreadsheets, pandas and text editors save it."""

import codecs
import csv
import math
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from data_pipelines.io.limits import MAX_TEXT_BYTES
from data_pipelines.io.mask_files import MAX_TARGET_NUMBER
from experiments.tracking.prompts import BoxPrompt, PointPrompt, Prompt
from mmft_jax.errors import InputError

_COLUMNS = ("frame", "target", "x", "y", "w", "h")
_ALIASES = {"width": "w", "height": "h"}
_SEPARATORS = ",;\t| "
_EXPECTED_HEADER = f"expected the header {','.join(_COLUMNS)}"
_IGNORED_LINE = re.compile(r"[\s,;|\"]*|\"?sep=.\"?\s*")  # an empty row, or Excel's declaration of the separator


class PromptRow(NamedTuple):
    frame_index: int
    target_number: int
    prompt: Prompt


def read_prompts(path: Path) -> list[PromptRow]:
    """Reads the rows of the prompts file `path`. A row whose `w` and `h` are empty is a point.

    Raises:
        InputError: If the file is missing, has no prompt, or has an invalid header or row.
    """
    rows = _iter_rows(path)
    if (header := next(rows, None)) is None:
        raise InputError(f"{path} is empty: {_EXPECTED_HEADER}")
    names = _parse_header(*header)
    prompt_rows = [_parse_row(origin, fields, names) for origin, fields in rows]
    if not prompt_rows:
        raise InputError(f"{path} has a header but no prompt")
    return prompt_rows


def _read_text(path: Path) -> str:
    if not path.is_file():
        raise InputError(f"`prompts` must be a CSV file, but {path} is not a file")
    if path.stat().st_size > MAX_TEXT_BYTES:
        raise InputError(f"{path} is too large for `prompts`: the limit is {MAX_TEXT_BYTES // 2**20} MiB")
    data = path.read_bytes()
    encoding = "utf-16" if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) else "utf-8-sig"
    text = data.decode(encoding, errors="replace")  # a legacy code page affects only the columns that are ignored
    if "\0" in text:
        raise InputError(f"{path} is not a text file: export it as CSV")
    return text


def _iter_rows(path: Path) -> Iterator[tuple[str, list[str]]]:
    """Yields the origin and the fields of each non-empty row. The header determines the separator."""
    lines = re.split(r"\r\n|\r|\n", _read_text(path))
    header_index = next((index for index, line in enumerate(lines) if not _IGNORED_LINE.fullmatch(line)), None)
    if header_index is None:
        return

    def count_known_columns(separator: str) -> int:
        return len({_normalise_name(field) for field in lines[header_index].split(separator)}.intersection(_COLUMNS))

    separator = max(_SEPARATORS, key=count_known_columns)
    stripped_lines = (f"{line.strip(' ')}\n" for line in lines[header_index:])
    reader = csv.reader(stripped_lines, delimiter=separator, skipinitialspace=True, strict=True)
    try:
        for fields in reader:
            origin = f"{path}, line {header_index + reader.line_num}"
            if any(map(str.strip, fields)):
                yield origin, [field.strip() for field in fields]
    except csv.Error as error:
        raise InputError(f"{path}, line {header_index + reader.line_num}: {error}") from error


def _normalise_name(field: str) -> str:
    name = field.strip(' \t\n"#').lower()  # NumPy writes the header as a comment
    return _ALIASES.get(name, name)


def _parse_header(origin: str, fields: list[str]) -> list[str]:
    names = [_normalise_name(field) for field in fields]
    if missing := [name for name in _COLUMNS if name not in names and name != "target"]:
        raise InputError(
            f"{origin}: {_EXPECTED_HEADER}, but {','.join(fields)[:80]!r} has no column {', '.join(missing)}"
        )
    if repeated := [name for name in _COLUMNS if names.count(name) > 1]:
        raise InputError(f"{origin}: the header has more than one column {repeated[0]}")
    if "target" not in names and (unknown := [name for name in names if name and name not in _COLUMNS]):
        raise InputError(f"{origin}: the header has no column target: rename {unknown[0]!r}, or add that column")
    while not names[-1]:
        names.pop()
    return names


def _parse_row(origin: str, fields: list[str], names: list[str]) -> PromptRow:
    values = dict(zip(names, fields, strict=False))
    if any(fields[len(names) :]) or any(name not in values for name in names if name in _COLUMNS):
        raise InputError(f"{origin}: the row has {len(fields)} fields, but the header has {len(names)}")

    def parse_number(name: str) -> float:
        try:
            number = float(values[name].replace(",", "."))
        except ValueError:
            number = math.nan
        if not math.isfinite(number):
            raise InputError(f"{origin}: {name} must be a finite number, got {values[name][:40]!r}")
        return number

    def parse_ordinal(name: str, maximum: float) -> int:
        if re.fullmatch(r"[1-9]\d{0,2}[.,]\d{3}", values[name]) and name == "frame":  # 2.000 may be 2 or 2000
            raise InputError(f"{origin}: {name} must have no decimals or thousands separator, got {values[name]!r}")
        number = parse_number(name)
        if not (number.is_integer() and 1 <= number <= maximum):
            bounds = "counted from 1" if math.isinf(maximum) else f"from 1 to {maximum}"
            raise InputError(f"{origin}: {name} must be an integer {bounds}, got {values[name]!r}")
        return int(number)

    frame_number = parse_ordinal("frame", math.inf)
    target_number = parse_ordinal("target", MAX_TARGET_NUMBER) if "target" in values else 1
    prompt: Prompt
    if values["w"] or values["h"]:
        prompt = BoxPrompt(origin=origin, box=np.array([parse_number(name) for name in "xywh"]))
    else:
        prompt = PointPrompt(origin=origin, x=parse_number("x"), y=parse_number("y"))
    return PromptRow(frame_number - 1, target_number, prompt)
