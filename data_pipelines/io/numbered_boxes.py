"""Annotations of only some frames: each row has a frame number or a file name, and a box."""

import re
from collections import Counter
from itertools import dropwhile
from pathlib import Path, PureWindowsPath
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from data_pipelines.io import annotations
from data_pipelines.io.limits import MAX_FRAME_NUMBER
from mmft_jax.errors import InputError

_COLUMN_COUNT = 5
_MAX_TITLE_LINES = 20
_FRAME_COLUMN = re.compile(r"(?!.*(width|height|time|rate|size))(.*frame|image|img|file).*|f|n|no|nr|number|index|idx")
_IDENTITY_COLUMN = re.compile(r".*(id|track|object|target).*")
_X_COLUMN = re.compile(r"(.*_)?(c?xc?\d?|x_?min|x_?cent.*|left|xtl)")
_FILE_NAME = re.compile(r".*\.[a-z]\w{1,4}", re.IGNORECASE)
_EXPECTED_FORMAT = "frame,x,y,w,h"


class LabelledFrames(NamedTuple):
    """Identifies the frame of each row. Every other frame is unlabelled."""

    keys: list[int] | list[str]
    """Frame numbers or file names, as the file states them."""
    first_number: int = 1
    """The number of the video's first frame: 0 if the file has a frame 0."""


class _Columns(NamedTuple):
    column_count: int
    frame_index: int = 0
    x_index: int = 1
    is_named: bool = False


def read_numbered_boxes(path: Path) -> tuple[Float[np.ndarray, "rows 4"], LabelledFrames] | None:
    """Reads rows of `frame, x, y, w, h`. A header may name more columns. A row with empty box cells is omitted.

    Returns:
        The boxes and their frames, or None if `path` has another format.

    Raises:
        InputError: If a row is malformed, a frame has two rows, or the first column may not be a frame number.
    """
    lines = annotations.read_text(path).splitlines()
    start, header = _find_header(lines)
    rows = ((number, annotations.split_fields(line)) for number, line in enumerate(lines[start:], start + 1))
    first_row = next(dropwhile(lambda row: len(row[1]) < 3, rows), None)
    if (columns := _find_columns(path, header, first_row[1] if first_row else [])) is None:
        return None
    keys: list = []
    box_by_key = {}
    for number, line in enumerate(lines[start:], start + 1):
        if not (fields := annotations.split_fields(line)):
            continue
        try:
            keys.append(_parse_frame(fields[columns.frame_index], keys))
            if any(map(str.strip, fields[columns.x_index : columns.x_index + 4])):
                box_by_key[keys[-1]] = _parse_box(fields, columns)
        except (ValueError, IndexError, OverflowError):
            expected = ",".join(header) if columns.is_named else _EXPECTED_FORMAT
            raise InputError(
                f"{path}, line {number}: expected {expected}, with a frame number from 0 to {MAX_FRAME_NUMBER:,} or a "
                f"file name as the frame: {line[:80]!r}"
            ) from None
    if not box_by_key:
        raise InputError(f"{path} holds no boxes")
    key, row_count = Counter(keys).most_common(1)[0]
    if row_count > 1:
        raise InputError(
            f"{path} has {row_count} rows for frame {key}: expected {_EXPECTED_FORMAT} with one row for a frame, or "
            "frame,target,x,y,w,h for several targets"
        )
    if not columns.is_named and isinstance(key, int):
        _check_unnamed_columns(path, np.array(list(box_by_key)), np.array(list(box_by_key.values())))
    labelled_keys = sorted(box_by_key)
    return np.array([box_by_key[key] for key in labelled_keys]), LabelledFrames(labelled_keys, int(0 not in keys))


def _find_header(lines: list[str]) -> tuple[int, list[str]]:
    """Returns the index of the first line below any titles, and the fields of the last title in lower case."""
    header: list[str] = []
    for index, line in enumerate(lines[:_MAX_TITLE_LINES]):
        fields = annotations.split_fields(line.lstrip("#% "))
        if fields and (not annotations.is_title(fields) or _FILE_NAME.fullmatch(fields[0])):
            return index, header
        header = [field.strip().lower().replace(" ", "_") for field in fields] or header
    return len(lines), header


def _find_columns(path: Path, header: list[str], first_row: list[str]) -> _Columns | None:
    if len(first_row) < _COLUMN_COUNT or re.fullmatch(r"m\d+", first_row[0], re.IGNORECASE):  # a VOT mask
        return None
    names = ["", *header] if len(header) == len(first_row) - 1 else header  # pandas does not name its index column
    x_index = next((index for index, name in enumerate(names) if _X_COLUMN.fullmatch(name)), None)
    if x_index is None or len(names) != len(first_row):
        return _Columns(_COLUMN_COUNT) if len(first_row) == _COLUMN_COUNT else None
    frame_indices = [index for index, name in enumerate(names) if _FRAME_COLUMN.fullmatch(name)]
    frame_indices.sort(key=lambda index: "frame" not in names[index])
    if not frame_indices and (names[0] or len(names) > _COLUMN_COUNT):
        return None
    if frame_indices[:1] == [0] and x_index == 2 and _IDENTITY_COLUMN.fullmatch(names[1]):  # a MOT table
        return None
    annotations.check_box_columns(path, names[x_index : x_index + 4])
    return _Columns(len(names), frame_indices[0] if frame_indices else 0, x_index, is_named=bool(frame_indices))


def _parse_frame(field: str, earlier_keys: list[int] | list[str]) -> int | str:
    if _FILE_NAME.fullmatch(field := field.strip()) and not any(isinstance(key, int) for key in earlier_keys[:1]):
        return PureWindowsPath(field).name  # it splits at both kinds of slash
    number = float(field)
    if number % 1 or not 0 <= number <= MAX_FRAME_NUMBER or any(isinstance(key, str) for key in earlier_keys[:1]):
        raise ValueError(field)
    return int(number)


def _parse_box(fields: list[str], columns: _Columns) -> list[float]:
    if len(fields) > columns.column_count:
        raise ValueError(fields)
    return [float(fields[columns.x_index + offset]) for offset in range(4)]


def _check_unnamed_columns(path: Path, numbers: np.ndarray, rows: Float[np.ndarray, "rows 4"]) -> None:
    """Refuses five columns that may be x,y,w,h and then a score or a frame number."""
    if [numbers[0], *rows[0]] == list(range(_COLUMN_COUNT)):
        raise InputError(f"{path}: 0,1,2,3,4 may be column numbers: replace the row with {_EXPECTED_FORMAT}")
    last_column = rows[:, 3]
    ends_with_score = not (last_column > 1).any() and (rows[:, 2] > 1).any()
    ends_with_frame = len(rows) > 2 and (np.diff(last_column) > 0).all() and (np.diff(numbers) < 0).any()
    if ends_with_score or ends_with_frame:
        raise InputError(f"{path} has 5 columns that cannot be identified: add a header, such as {_EXPECTED_FORMAT}")
