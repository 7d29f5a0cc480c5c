"""Annotation files: a box for each frame or for some, a MOT table of several identities, or Anti-UAV's JSON."""

import json
import re
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import msgspec
import numpy as np
from jaxtyping import Float, Int

from data_pipelines.io import annotations
from data_pipelines.io.annotations import MOT_COLUMN_COUNTS, AnnotationTable
from data_pipelines.io.limits import MAX_FRAME_NUMBER
from data_pipelines.io.numbered_boxes import LabelledFrames, read_numbered_boxes
from mmft_jax import boxes
from mmft_jax.errors import InputError

_MAX_NORMALISED_VALUE = 1.5  # a normalised box may extend past the frame
_PREFIX_BYTE_COUNT = 2048
_TARGET_LABELS_HEADER = ["frame", "target", "x", "y", "w", "h"]  # unlike in MOT, a frame without a row is unlabelled
_SIX_NUMBERS = re.compile(rb"\d(?:[ \t,;\"]+[-+]?\d[-+.\deE]*){5}")


class Annotation(NamedTuple):
    """One target's ground truth."""

    rows: Float[np.ndarray, "rows 4"]
    is_mot_track: bool = False
    """If True, the target is absent from every frame past the last row."""
    labelled_frames: LabelledFrames | None = None
    """The frame of each row, if only some frames are labelled."""


class _AntiUavLabel(msgspec.Struct):
    gt_rect: list[list[float] | None]
    exist: list[bool | float] | None = None


def read_ground_truth(path: Path, identity: int | None = None) -> Annotation:
    """Reads one target's boxes, in pixels.

    Args:
        path: The annotation file. Its suffix and content identify the format.
        identity: The target in a MOT table. It may be None if the table has only one.

    Raises:
        InputError: If the file is malformed or ambiguous, or its boxes are normalised.
    """
    annotation = Annotation(_read_anti_uav(path)) if path.suffix.lower() == ".json" else _read_text(path, identity)
    present = annotation.rows[boxes.is_present(annotation.rows)]
    if (present % 1).any() and abs(present).max() < _MAX_NORMALISED_VALUE:
        raise InputError(f"{path} has boxes normalised to the range 0 to 1: expected x, y, w, h in pixels")
    return annotation


def find_identities(path: Path) -> list[int]:
    """Returns the identities in a MOT table, and none for any other file, including a malformed one."""
    with suppress(InputError, OSError):
        with path.open("rb") as file:
            is_candidate = path.suffix.lower() != ".json" and _SIX_NUMBERS.search(file.read(_PREFIX_BYTE_COUNT))
        if is_candidate and (mot_rows := _read_table(path)[1]) is not None:
            return [int(identity) for identity in np.unique(mot_rows[:, 1])]
    return []


def is_anti_uav_label(path: Path) -> bool:
    """Distinguishes a label file from other JSON beside a video, such as a camera's metadata."""
    with suppress(InputError, OSError):
        return '"gt_rect"' in annotations.read_text(path)
    return False


def _read_anti_uav(path: Path) -> Float[np.ndarray, "rows 4"]:
    text = annotations.read_text(path)
    try:
        label = msgspec.convert(json.loads(text), _AntiUavLabel)  # `json` also reads the NaN that it writes
    except (msgspec.MsgspecError, ValueError, RecursionError) as error:
        raise InputError(f"{path} is not an Anti-UAV label with the lists exist and gt_rect: {error}") from error
    if not label.gt_rect:
        raise InputError(f"{path} holds no boxes")
    if label.exist is not None and len(label.exist) != len(label.gt_rect):
        raise InputError(f"{path} has {len(label.exist)} entries in exist, but {len(label.gt_rect)} in gt_rect")
    rows = np.full((len(label.gt_rect), 4), np.nan)
    for index, box in enumerate(label.gt_rect):
        if box and any(box) and (label.exist is None or label.exist[index]):
            if len(box) != 4:
                raise InputError(f"{path}: gt_rect[{index}] is {box[:8]}, but a box is x, y, w, h")
            rows[index] = box
    return rows


def _read_text(path: Path, identity: int | None) -> Annotation:
    if identity is None and (numbered := read_numbered_boxes(path)):
        return Annotation(numbered[0], labelled_frames=numbered[1])
    table, mot_rows = _read_table(path)
    if mot_rows is None:
        return Annotation(annotations.convert_to_boxes(path, table).copy())
    frame_indices, rows = _select_identity(path, mot_rows, identity)
    if [name.strip().lower() for name in table.header] == _TARGET_LABELS_HEADER:
        first_number = int(min(table.values[:, 0].min(), 1))
        return Annotation(rows, labelled_frames=LabelledFrames((frame_indices + first_number).tolist(), first_number))
    track = np.full((int(mot_rows[:, 0].max()) + 1, 4), np.nan)
    track[frame_indices] = rows
    return Annotation(track, is_mot_track=True)


def _read_table(path: Path) -> tuple[AnnotationTable, Float[np.ndarray, "rows 6"] | None]:
    """Returns the table and, if it is MOT's, its rows of frame index, identity and box."""
    if path.stat().st_size < 2**20:
        return _parse_table(path)
    return _parse_large_table(path, path.stat().st_mtime_ns)


@lru_cache(maxsize=2)
def _parse_large_table(
    path: Path, modification_time: int
) -> tuple[AnnotationTable, Float[np.ndarray, "rows 6"] | None]:
    """Hundreds of identities can be in one file. `modification_time` is part of the cache key."""
    return _parse_table(path)


def _parse_table(path: Path) -> tuple[AnnotationTable, Float[np.ndarray, "rows 6"] | None]:
    table = annotations.read_table(path)
    if not _is_mot_table(path, table):
        return table, None
    if len(table.header) == table.values.shape[1]:
        annotations.check_box_columns(path, table.header[2:6])
    values = table.values
    if values[:, 0].max() > MAX_FRAME_NUMBER:
        raise InputError(f"{path} has frame number {values[:, 0].max():g}: the limit is {MAX_FRAME_NUMBER:,}")
    first_frame_number = min(values[:, 0].min(), 1)  # MOT counts from 1, and some exporters from 0
    if values.shape[1] > 6 and values[:, 6].any():
        values = values[values[:, 6] != 0]  # MOT's flag for an entry to ignore
    return table, values[:, :6] - [first_frame_number, 0, 0, 0, 0, 0]


def _is_mot_table(path: Path, table: AnnotationTable) -> bool:
    values = table.values
    keys = values[:, :2]
    if values.shape[1] not in MOT_COLUMN_COUNTS or not np.isfinite(keys).all() or (keys % 1).any():
        return False
    if keys[:, 0].min() < 0:
        return False
    if len(table.header) == values.shape[1]:
        first_name, second_name = (name.lower() for name in table.header[:2])
        return "frame" in first_name and bool(re.search("id|track|object|target", second_name))
    # A MOT row can resemble a quadrilateral, but then its seventh column is a confidence.
    has_confidence = values.shape[1] > 6 and (abs(values[:, 6]) <= 1).all() and keys[:, 0].max() > 1
    if annotations.is_polygon_table(values) and not has_confidence:
        return False
    if path.parent.name.lower() == "gt":
        return True
    # Columns such as frame,x,y,w,h,score have many values in the second column, or a score as their last side.
    has_few_identities = len(np.unique(keys[:, 1])) <= max(len(keys) / 2, 1)
    has_unique_keys = len(np.unique(keys, axis=0)) == len(keys)
    return bool(has_few_identities and has_unique_keys and (values[:, 4:6] > 1).all(axis=1).any())


def _select_identity(
    path: Path, mot_rows: Float[np.ndarray, "rows 6"], identity: int | None
) -> tuple[Int[np.ndarray, "labels"], Float[np.ndarray, "labels 4"]]:
    """Returns the increasing frame indices of `identity`, and its boxes."""
    selected = mot_rows if identity is None else mot_rows[mot_rows[:, 1] == identity]
    if len(np.unique(selected[:, 1])) != 1:
        raise InputError(f"{path} has {len(np.unique(mot_rows[:, 1]))} identities: expected one")
    frame_indices = selected[:, 0].astype(int)
    if (box_counts := np.bincount(frame_indices)).max() > 1:
        raise InputError(
            f"{path} has {box_counts.max()} boxes for identity {selected[0, 1]:g} in frame {box_counts.argmax() + 1}"
        )
    return np.sort(frame_indices), selected[np.argsort(frame_indices), 2:]
