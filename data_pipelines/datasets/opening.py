"""`open_sequence`: one video for a user's own code, read as `track` reads it."""

import os
from os import PathLike
from typing import Any

from data_pipelines.datasets.discovery import add_thermal, find_sequences
from data_pipelines.datasets.sequence import VideoSequence
from data_pipelines.datasets.thermal_registration import parse_thermal_transform, register_thermal
from data_pipelines.io.credentials import redact_credentials
from data_pipelines.io.sensor import Sensor
from mmft_jax.errors import InputError

_MAX_LISTED_NAMES = 8


def open_sequence(
    path: str | PathLike[str],
    *,
    name: str | None = None,
    thermal: str | PathLike[str] | None = None,
    thermal_transform: str | PathLike[str] = "auto",
    **sensor_options: Any,
) -> VideoSequence:
    """Opens one video with its annotation, if it has one.

    Args:
        path: A video file, a time stack, a sequence directory or a data set.
        name: Selects the sequence, if `path` has several videos or targets.
        thermal: The corresponding thermal input, if it is separate.
        thermal_transform: The registration of thermal frames: `auto`, `none`, or a file with a 3×3 homography.
        **sensor_options: Fields of `Sensor`: `mosaic`, `mosaic_area`, `band_order` and `band_axis`.

    Returns:
        The sequence. Iteration yields its frames, `read_frame` reads one, and `boxes` has the annotation by frame.

    Raises:
        InputError: If `path` and `name` do not identify exactly one sequence, or its cameras cannot be paired.
    """
    candidates = find_sequences(os.fspath(path), Sensor(**sensor_options))
    sequences = [sequence for sequence in candidates if name in (None, sequence.name)]
    if len(sequences) != 1:
        names = ", ".join(sequence.name for sequence in candidates[:_MAX_LISTED_NAMES])
        raise InputError(
            f"{redact_credentials(os.fspath(path))} has {len(candidates)} sequence(s), such as {names}: "
            f"`name` must select one, got {name!r}"
        )
    if thermal is not None:
        sequences = add_thermal(sequences, os.fspath(thermal))
    sequences[0].check_thermal()
    return register_thermal(sequences[0], parse_thermal_transform(os.fspath(thermal_transform), sequences))[0]
