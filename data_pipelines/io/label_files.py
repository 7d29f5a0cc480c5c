"""The CSV file in which `annotate` stores one target's labels. A frame without a row is unlabelled."""

import math
import os
from pathlib import Path
from typing import Literal

import msgspec

from data_pipelines.io.annotations import read_text
from mmft_jax.errors import InputError
from mmft_jax.system.atomic_write import write_atomically

HEADER = "frame,x,y,w,h,origin,confidence"

Box = tuple[float, float, float, float]
Origin = Literal["person", "accepted", "model"]


class Label(msgspec.Struct, frozen=True, array_like=True):
    """One target in one frame."""

    box: Box | None
    """`x, y, w, h` in pixels, or None if the target is absent."""
    origin: Origin
    """Who set it. `accepted` is a model's estimate that a person has accepted, or has prompted with a click."""
    confidence: float | None = None
    """The model's score, from 0 to 1."""

    def __post_init__(self) -> None:
        if self.box and not (all(map(math.isfinite, self.box)) and min(self.box[2:]) > 0):
            raise InputError(f"the box {list(self.box)} is not x, y, w, h with w and h above 0")

    @property
    def is_reviewed(self) -> bool:
        return self.origin != "model"

    @property
    def is_ground_truth(self) -> bool:
        """False where the model has lost the target, which does not show that the target is absent."""
        return self.box is not None or self.is_reviewed


Labels = dict[int, Label]
"""One target's labels, by frame index."""


def read_label_file(path: Path, frame_count: int) -> Labels:
    """Reads the labels of a video with `frame_count` frames, or raises `InputError` naming the first invalid line."""
    lines = read_text(path).splitlines()
    if lines[:1] != [HEADER]:
        raise InputError(f"{path} is not a label file of annotate: its first line must be {HEADER}")
    labels: Labels = {}
    for line_number, line in enumerate(lines[1:], start=2):
        if not line.strip():
            continue
        try:
            index, label = _parse_row(line)
            if not 0 <= index < frame_count or index in labels:
                raise ValueError(f"frame numbers must be unique, and from 1 to {frame_count}")
        except (ValueError, InputError, msgspec.ValidationError) as error:
            raise InputError(f"{path}, line {line_number}: {error}: {line[:80]!r}") from None
        labels[index] = label
    return dict(sorted(labels.items()))


def _parse_row(line: str) -> tuple[int, Label]:
    fields = line.split(",")
    if len(fields) != len(HEADER.split(",")):
        raise ValueError(f"expected {HEADER}")
    frame_number, *box, origin, confidence = fields
    has_box = any(field.strip().lower() not in ("", "nan") for field in box)
    row = [list(map(float, box)) if has_box else None, origin, float(confidence) if confidence else None]
    return int(frame_number) - 1, msgspec.convert(row, Label)


def write_label_file(path: Path, labels: Labels) -> None:
    """Replaces `path` with `labels`, atomically and durably."""
    lines = [HEADER]
    for index, label in sorted(labels.items()):
        x, y, width, height = label.box or ("nan" if label.is_ground_truth else "",) * 4  # as in other annotations
        confidence = "" if label.confidence is None else label.confidence
        lines.append(f"{index + 1},{x},{y},{width},{height},{label.origin},{confidence}")
    write_durably(path, "\n".join([*lines, ""]).encode())


def write_durably(path: Path, content: bytes) -> None:
    """Replaces `path` atomically. `content` reaches the disk first, so that a power failure leaves no empty file."""
    with write_atomically(path) as partial_path, partial_path.open("wb") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())
