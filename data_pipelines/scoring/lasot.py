"""Reads LaSOT's absence flags and attributes, from the data set or from the `annos` directory of its toolkit."""

from pathlib import Path

import numpy as np
from jaxtyping import Bool

from data_pipelines.datasets.layout import Layout
from data_pipelines.datasets.layouts import get_layout_table
from data_pipelines.datasets.sequence import VideoSequence
from data_pipelines.io.annotations import read_labels
from data_pipelines.io.directory_listing import DirectoryListing
from data_pipelines.io.frame_sources import DirectorySource
from mmft_jax.errors import InputError
from mmft_jax.evaluation import PROTOCOLS

_ABSENCE_DIRECTORY = "absent"
_ATTRIBUTE_DIRECTORY = "att"
_ATTRIBUTES = ("IV", "POC", "DEF", "MB", "CM", "ROT", "BC", "VC", "SV", "FOC", "FM", "OV", "LR", "ARC")


def find_toolkit_sequences(directory: Path) -> list[VideoSequence]:
    """Returns a sequence without frames for each `SEQUENCE.txt` in `directory`, if any has `absent/SEQUENCE.txt`."""
    if not (directory / _ABSENCE_DIRECTORY).is_dir():
        return []
    paths = sorted(path for name, path in DirectoryListing.read(directory).files.items() if name.endswith(".txt"))
    if not any(_get_absence_path(path).is_file() for path in paths):
        return []
    # The source's path is not opened. It identifies the sequence's attribute file.
    return [
        VideoSequence(path.stem, DirectorySource(path, ()), path, video=path.stem, layout=_TOOLKIT_LAYOUT)
        for path in paths
    ]


def read_visibility(sequence: VideoSequence) -> Bool[np.ndarray, "rows"] | None:
    """Returns False for each row that a label file flags as absent, or None if `sequence` has no such file.

    Raises:
        InputError: If a label file has fewer labels than there are boxes.
    """
    if sequence.layout is _TOOLKIT_LAYOUT:
        path = _get_absence_path(sequence.path)
        if len(labels := read_labels(path)) < len(sequence.boxes):
            raise InputError(f"{path} has {len(labels)} labels for {len(sequence.boxes)} boxes")
        return labels[: len(sequence.boxes)] != 1
    flags = [
        (file_labels > 0) == positive_means_visible
        for name, positive_means_visible in get_layout_table().visibility_files.items()
        if (file_labels := sequence.read_labels(name)) is not None
    ]
    return np.logical_and.reduce(flags) if flags else None


def _get_absence_path(annotation_path: Path) -> Path:
    return annotation_path.parent / _ABSENCE_DIRECTORY / annotation_path.name


def _read_attributes(annotation_path: Path) -> set[str]:
    path = annotation_path.parent / _ATTRIBUTE_DIRECTORY / annotation_path.name
    if not path.parent.is_dir():
        return set()
    if len(flags := read_labels(path)) != len(_ATTRIBUTES):
        raise InputError(f"{path} has {len(flags)} values: expected a 0 or 1 for each of {', '.join(_ATTRIBUTES)}")
    return {attribute for attribute, flag in zip(_ATTRIBUTES, flags, strict=True) if flag > 0}


_TOOLKIT_LAYOUT = Layout(name="LaSOT toolkit", protocol=PROTOCOLS["lasot"], read_attributes=_read_attributes)
