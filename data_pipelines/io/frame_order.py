"""Orders frame files by the numbers in their names, and assigns them to annotation rows."""

import math
import re
from collections.abc import Callable
from decimal import Decimal
from itertools import pairwise
from pathlib import Path
from statistics import median_low

from natsort import natsorted, ns

from mmft_jax.errors import InputError

_DOTTED_NUMBER = re.compile(r"(\d+(?:\.\d+)*)")
_INTEGER = re.compile(r"(\d+)")
_DECIMAL_POINT = re.compile(r"\d\.\d")

FrameTrimmer = Callable[[list[str], int, Path], list[str]]
"""Returns the annotated frames' names, from the ordered names, the annotation's row count and the directory."""


def sort_frame_names(names: tuple[str, ...] | list[str]) -> list[str]:
    """Returns `names` in natural order, with decimal timestamps compared by value: 100.04 precedes 100.2."""
    if not _DECIMAL_POINT.search("/".join(names)):
        return natsorted(names, alg=ns.IGNORECASE)
    tokens = {name: _DOTTED_NUMBER.split(name) for name in names}
    for position in range(1, max(map(len, tokens.values())), 2):
        rows = [row for row in tokens.values() if position < len(row)]
        if _are_decimals({row[position] for row in rows}):
            width = max(len(row[position].partition(".")[2]) for row in rows)
            for row in rows:
                integer, _, fraction = row[position].partition(".")
                row[position] = f"{integer}.{fraction.ljust(width, '0')}"
    return natsorted(names, key=lambda name: "".join(tokens[name]), alg=ns.IGNORECASE)


def _are_decimals(numbers: set[str]) -> bool:
    """Returns whether the digits after the dots are fractions, and not counters as in 1.9, 1.10, 1.11."""
    if max(number.count(".") for number in numbers) != 1:
        return False
    values = sorted(set(map(Decimal, numbers)))
    if len(values) < len(numbers):  # 1.1 and 1.10
        return False
    fractions = [number.partition(".")[2] for number in numbers if "." in number]
    if len(set(map(len, fractions))) == 1 or any(len(digits) > 1 and digits[0] == "0" for digits in fractions):
        return True
    if any(len(digits) > 1 and digits[-1] == "0" for digits in fractions):  # the shortest form has no trailing zero
        return False
    if len(numbers) < 3 or int(values[0]) != int(values[-1]):
        return True
    return _measure_irregularity(values) <= _measure_irregularity(sorted(map(Decimal, fractions)))


def _measure_irregularity(values: list[Decimal]) -> Decimal:
    steps = [later - earlier for earlier, later in pairwise(values)]
    return max(steps) / min(steps)


def find_varying_numbers(names: list[str]) -> list[tuple[int, ...]]:
    """Returns, for each of `names`, its integers at the positions where `names` differ."""
    rows = [tuple(map(int, _INTEGER.findall(name))) for name in names]
    if len(set(map(len, rows))) > 1:
        return rows
    positions = [position for position, column in enumerate(zip(*rows, strict=True)) if len(set(column)) > 1]
    return [tuple(row[position] for position in positions) for row in rows]


def align_frame_names(
    names: list[str], row_count: int, directory: Path, trim_frames: FrameTrimmer | None = None
) -> list[str]:
    """Returns the frame names for an annotation, so that row `i` belongs to name `i`.

    Args:
        names: The names of the existing frames, in order.
        row_count: The row count of the annotation.
        directory: The directory of the frames.
        trim_frames: Removes unannotated frames, if the counts differ.

    Returns:
        `names`, with a name for each frame that the numbering shows to be missing before the last one, and without
        the frames that `trim_frames` removes.

    Raises:
        InputError: The counts differ, and the numbering does not determine which row belongs to which frame.
    """
    if row_count <= 1 or len(names) in (0, row_count):
        return names
    aligned_names = _fill_numbering(names, row_count)
    if aligned_names:
        return trim_frames(aligned_names, row_count, directory) if trim_frames else aligned_names
    raise InputError(
        f"{directory} has {len(names)} frames, {names[0]} to {names[-1]}, and its annotation has {row_count} rows. "
        "The numbering does not show which row belongs to which frame: restore the missing files, or keep exactly "
        "one row for each frame"
    )


def _fill_numbering(names: list[str], row_count: int) -> list[str] | None:
    """Returns `names` with the missing ones inserted, or None if their rows are ambiguous."""
    has_surplus_frames = len(names) > row_count
    if not (numbering := _parse_numbering(names)):
        return names if has_surplus_frames else None
    prefix, texts, suffix = numbering
    numbers = list(map(Decimal, texts))
    steps = [later - earlier for earlier, later in pairwise(numbers)] or [Decimal(1)]
    if min(steps) <= 0:
        return names if has_surplus_frames else None
    is_integer = not any("." in text for text in texts)
    step = Decimal(math.gcd(*map(int, steps))) if is_integer else median_low(steps)
    if has_surplus_frames:
        if is_integer and step < numbers[0] <= row_count:  # the rows may start at frame 1, or at the first file
            return None
        is_counter = is_integer and numbers[-1] - numbers[0] < 2 * len(names) * step
        if not is_counter:
            return names
        start = numbers[0]
        indices = [int((number - start) / step) for number in numbers]
    elif is_integer and (counter := _find_counter_start(numbers, step, row_count)):
        start, step = counter
        indices = [int((number - start) / step) for number in numbers]
    else:  # timestamps, which may jitter: their gaps must account for every row
        start = numbers[0]
        step = median_low(steps)
        indices = [0]
        for interval in steps:
            indices.append(indices[-1] + max(round(interval / step), 1))
        if indices[-1] + 1 != row_count:
            return None
    names_by_index = dict(zip(indices, zip(names, numbers, strict=True), strict=True))
    width = len(texts[0]) if is_integer else 1
    aligned_names = []
    number = start - step
    for index in range(indices[-1] + 1):
        name, number = names_by_index.get(index, ("", number + step))
        aligned_names.append(name or f"{prefix}{number:0{width}f}{suffix}")
    return aligned_names


def _find_counter_start(numbers: list[Decimal], stride: Decimal, row_count: int) -> tuple[Decimal, Decimal] | None:
    """Returns the frame number of the first row and the step between rows, for more rows than frames."""
    first = numbers[0]
    last = numbers[-1]
    if (last - first) / stride + 1 == row_count:
        return first, stride
    step = Decimal(1) if last <= row_count else stride  # a row for every number, or for every file that was written
    if (last - first) / step + 1 > row_count:
        return None
    if first <= 1 or first < step:  # nothing precedes the first file, so the surplus rows are at the end
        return first, step
    start = last - (row_count - 1) * step
    return (start, step) if 0 <= start <= step else None


def _parse_numbering(names: list[str]) -> tuple[str, list[str], str] | None:
    """Returns the prefix, the numbers and the suffix of `names`, if they differ in one number and nothing else."""
    for pattern in (_DOTTED_NUMBER, _INTEGER):
        rows = [pattern.split(name) for name in names]
        if len(set(map(len, rows))) > 1 or len(rows[0]) == 1:
            continue
        columns = list(zip(*rows, strict=True))
        positions = [position for position, column in enumerate(columns) if len(set(map(str.lower, column))) > 1]
        position, *other_positions = positions or [len(columns) - 2]
        if other_positions or position % 2 == 0:
            continue
        texts = list(columns[position])
        if all(map(str.isdigit, texts)) or _are_timestamps(texts):
            return "".join(rows[0][:position]), texts, "".join(rows[0][position + 1 :])
    return None


def _are_timestamps(texts: list[str]) -> bool:
    """`cam1.0011` to `cam1.0026` are decimals in form, but count frames."""
    is_counter = len({text.partition(".")[0] for text in texts}) == 1 and len(set(map(len, texts))) == 1
    return not is_counter and _are_decimals(set(texts))
