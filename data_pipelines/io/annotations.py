"""Text files of boxes and of per-frame labels."""

import re
from collections import Counter
from pathlib import Path
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from data_pipelines.io.limits import MAX_TEXT_BYTES
from mmft_jax import boxes
from mmft_jax.errors import InputError
from mmft_jax.system.atomic_write import write_atomically

MOT_COLUMN_COUNTS = range(6, 11)
_NUMBER = re.compile(r"[-+]?([\d.]+(e[-+]?\d+)?|nan|inf)", re.IGNORECASE)
_VOT_CODES = (0, 1, 2)  # rows without a region: unknown, initialisation and failure
_XYWH_HEADER = re.compile(r"(.*x.*|.*left.*) (.*y.*|.*top.*) (.*w|.*width.*) (.*h|.*height.*)")


def read_text(path: Path) -> str:
    """Reads UTF-8 text, and raises `InputError` for another encoding or more than `MAX_TEXT_BYTES`."""
    if path.stat().st_size > MAX_TEXT_BYTES:
        raise InputError(f"{path} is too large for an annotation: the limit is {MAX_TEXT_BYTES // 2**20} MiB")
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text: save it as UTF-8") from error


def split_fields(line: str) -> list[str]:
    """Splits `line`. Between semicolons or tabs, a comma is a decimal mark. Quotes and outer separators are dropped."""
    line = line.replace('"', "").strip(" \t,;")
    for separator in ";\t":
        if separator in line:
            return [field.strip(" ,").replace(",", ".") for field in re.split(r"\s*;|\t+", line)]
    return line.split(",") if "," in line else line.split()


def is_title(fields: list[str]) -> bool:
    """Returns whether a line has a word, and too few numbers to be a damaged box row."""
    words = [field for field in fields if not _NUMBER.fullmatch(field.strip())]
    return any(map(str.isalpha, "".join(words))) and len(fields) - len(words) < 3


class AnnotationTable(NamedTuple):
    """The numbers of a text file, with 4 columns or one of `MOT_COLUMN_COUNTS`."""

    values: Float[np.ndarray, "rows columns"]
    header: list[str]


def read_table(path: Path) -> AnnotationTable:
    """Reads rows of numbers, and skips empty rows and a title above them.

    A file that mixes kinds of rows (boxes, polygons, VOT's masks and codes) is converted to 4 columns.
    """
    lines = read_text(path).splitlines()
    try:  # nearly every file is a plain table, which NumPy reads five times faster
        first = next(filter(str.strip, lines))
        values = np.loadtxt(lines, delimiter="," if "," in first else None, comments=None, ndmin=2)
    except (ValueError, StopIteration):
        return _parse_lines(path, lines)
    column_count = values.shape[1]
    is_plain = column_count in (4, *MOT_COLUMN_COUNTS) and values[0].tolist() != list(range(column_count))
    return AnnotationTable(values, []) if is_plain else _parse_lines(path, lines)


def read_boxes(path: Path) -> Float[np.ndarray, "frames 4"]:
    """Reads one `x, y, w, h` box per row. A polygon or a mask becomes its enclosing box.

    Rows that mark an absent target are returned unchanged: see `boxes.is_present`. Annotations have more
    formats than results, and are read by `annotation_formats.read_ground_truth`.
    """
    return convert_to_boxes(path, read_table(path))


def convert_to_boxes(path: Path, table: AnnotationTable) -> Float[np.ndarray, "rows 4"]:
    """Returns the boxes of a table of boxes or polygons, and raises `InputError` for any other table."""
    column_count = table.values.shape[1]
    if column_count == 4:
        check_box_columns(path, table.header)
        return table.values
    if not is_polygon_table(table.values):
        raise InputError(
            f"{path} has {column_count} columns that are no polygon (x1,y1,...,x4,y4) and cannot be identified: "
            "expected x,y,w,h, or in an annotation also frame,x,y,w,h or MOT's frame,id,x,y,w,h,..."
        )
    with np.errstate(all="ignore"):
        return boxes.points_to_xywh(table.values.reshape(-1, 4, 2))


def is_polygon_table(values: Float[np.ndarray, "rows columns"]) -> bool:
    """Returns whether most rows are quadrilaterals whose diagonals have similar midpoints and lengths."""
    if values.shape[1] != 8:
        return False
    corners = values[np.isfinite(values).all(axis=1)].reshape(-1, 4, 2)
    with np.errstate(all="ignore"):
        diagonals = np.linalg.norm(corners[:, :2] - corners[:, 2:], axis=-1)
        midpoints = (corners[:, :2] + corners[:, 2:]) / 2
        midpoint_distance = np.linalg.norm(midpoints[:, 0] - midpoints[:, 1], axis=-1)
    max_diagonal = diagonals.max(axis=1)
    is_quadrilateral = (midpoint_distance <= max_diagonal / 3) & (diagonals.min(axis=1) >= max_diagonal / 2)
    return bool(2 * is_quadrilateral.sum() >= len(corners))


def _parse_lines(path: Path, lines: list[str]) -> AnnotationTable:
    rows: dict[int, list[float]] = {}  # by line number
    header: list[str] = []
    marks: set[str] = set()
    has_masks = False
    for number, line in enumerate(lines, start=1):
        fields = split_fields(line)
        if not fields:
            continue
        if not rows and is_title(fields):
            header = fields
            continue
        if not rows and len(fields) > 3 and fields == list(map(str, range(len(fields)))):
            raise InputError(f"{path}, line {number}: 0,1,2,3 may be column numbers: remove the row, or write 0.0")
        is_mask = fields[0].startswith(("m", "M"))
        has_masks |= is_mask
        try:
            rows[number] = _parse_mask_extent(fields) if is_mask else [float(field) for field in fields]
        except (ValueError, OverflowError):
            raise _build_row_error(path, lines, number) from None
        marks.update(re.findall(r"\d([.,])\d", line) if re.search(r"\d\W*[;\t]\W*\d", line) else ())
        if len(marks) > 1:
            raise InputError(
                f"{path}, line {number}: numbers have both points and commas: save without thousands marks"
            )
    if not rows:
        raise InputError(f"{path} holds no boxes")
    column_count = Counter(map(len, rows.values())).most_common(1)[0][0]
    if column_count in MOT_COLUMN_COUNTS and all(len(row) == column_count for row in rows.values()):
        return AnnotationTable(np.array(list(rows.values())), header)
    polygons = [row for row in rows.values() if len(row) == 8]
    codes = _VOT_CODES if has_masks or polygons else (0,)  # among plain boxes, 1 or 2 may be a truncated row
    is_mot = column_count in MOT_COLUMN_COUNTS and column_count != 8
    for number, row in rows.items():
        is_initialisation = number == 1 and row == [1] and len(rows) > 1  # the first line of every VOT result
        if len(row) == 1 and not is_mot and (row[0] in codes or np.isnan(row[0]) or is_initialisation):
            rows[number] = [np.nan] * 4
        elif len(row) not in ((column_count,) if is_mot else (4, 8)):
            raise _build_row_error(path, lines, number)
    enclosing_boxes = iter(convert_to_boxes(path, AnnotationTable(np.reshape(polygons, (-1, 8)), header)))
    return AnnotationTable(np.array([row if len(row) == 4 else next(enclosing_boxes) for row in rows.values()]), header)


def _build_row_error(path: Path, lines: list[str], number: int) -> InputError:
    expected = "x,y,w,h, a polygon's 8 numbers, a VOT mask or a MOT row as long as the others"
    return InputError(f"{path}, line {number}: expected {expected}: {lines[number - 1][:80]!r}")


def _parse_mask_extent(fields: list[str]) -> list[float]:
    """Returns the foreground's box in a VOT row: `m`, the mask's x, y, w, h, then run lengths from background."""
    x, y, width, height, *run_lengths = map(int, [fields[0][1:], *fields[1:]])
    if min(width, height, *run_lengths) < 0 or sum(run_lengths) > width * height:
        raise ValueError("the run lengths do not fit the mask")
    run_ends = np.cumsum(np.array(run_lengths, np.int64))
    last_pixels = run_ends[1::2] - 1
    first_pixels = run_ends[::2][: len(last_pixels)]
    is_foreground = last_pixels >= first_pixels
    if not is_foreground.any():
        return [np.nan] * 4
    first_rows, first_columns = np.divmod(first_pixels[is_foreground], width)
    last_rows, last_columns = np.divmod(last_pixels[is_foreground], width)
    wraps = (last_rows > first_rows).any()
    left = 0 if wraps else first_columns.min()
    right = width if wraps else last_columns.max() + 1
    return [float(value) for value in (x + left, y + first_rows[0], right - left, last_rows[-1] + 1 - first_rows[0])]


def check_box_columns(path: Path, header: list[str]) -> None:
    """Raises `InputError` for four column names that mean corners, centres or another order than x, y, w, h."""
    names = " ".join(name.strip().lower().replace(" ", "_") for name in header)
    names_columns = len(header) == 4 and re.search(r"(\b|_)(c?[xy]c?\d?|[xy]_?m(in|ax)|left)(\b|_)", names)
    if names_columns and (not _XYWH_HEADER.fullmatch(names) or re.search(r"cx|xc|cent", names)):
        raise InputError(f"{path}: its columns are {', '.join(header)}, but a box is x, y, w, h from its corner")


def read_labels(path: Path) -> Float[np.ndarray, "frames"]:
    """Reads one number for each frame, from one line or several."""
    try:
        return np.array(re.findall(r"[^\s,;]+", read_text(path)), dtype=float)
    except ValueError as error:
        raise InputError(f"{path} should hold one number per frame: {error}") from error


def write_boxes(path: Path, rows: Float[np.ndarray, "frames columns"], separator: str = ",") -> None:
    """Writes `rows` atomically, with three decimals and `separator` between columns."""
    with write_atomically(path) as partial_path:
        np.savetxt(partial_path, rows, fmt="%.3f", delimiter=separator)
