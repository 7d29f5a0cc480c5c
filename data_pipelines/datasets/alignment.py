"""Checks that keep boxes on their frames: frame sizes, frame rates and frame numbers."""

import re
from pathlib import Path

import numpy as np
from jaxtyping import Float, Int

from data_pipelines.io.frame_order import find_varying_numbers
from data_pipelines.io.frame_sources import DirectorySource, FrameSource, RandomAccessSource
from data_pipelines.io.numbered_boxes import LabelledFrames
from data_pipelines.io.video_sources import CameraSource
from mmft_jax.errors import InputError

_MAX_DRIFT_FRAMES = 0.5
_MAX_PADDED_ROWS = 2**22


def check_frame_size(
    shape: tuple[int, ...], first_shape: tuple[int, ...], origin: object, index: int, min_height: int | None = None
) -> None:
    """Raises `InputError` if frame `index` has another size than the first.

    Args:
        shape: The frame's height and width, then any other axes.
        first_shape: Those of the first readable frame.
        origin: The frame's name in the message.
        index: The frame's index.
        min_height: If set, the decoder may have omitted the pixel rows from this one on.
    """
    height, width = shape[:2]
    first_height, first_width = first_shape[:2]
    is_partial = min_height is not None and min_height <= height <= first_height
    if width != first_width or (height != first_height and not is_partial):
        raise InputError(
            f"the frame size changes from {first_width}×{first_height} at frame {index + 1} ({origin}, "
            f"{width} wide and {height if min_height is None else f'at least {height}'} high): "
            "resize the frames to one size, or split the sequence there"
        )


def check_rates(visible: FrameSource, thermal: FrameSource) -> None:
    """Raises `InputError` if two video files drift apart when their frames are paired in order."""
    if any(isinstance(source, RandomAccessSource | CameraSource) for source in (visible, thermal)):
        return  # only video files state their rate
    relative_difference = abs(visible.frame_rate - thermal.frame_rate) / max(visible.frame_rate, thermal.frame_rate)
    if relative_difference * max(len(visible), len(thermal), 100) > _MAX_DRIFT_FRAMES:
        raise InputError(
            f"{visible.path} has a frame rate of {visible.frame_rate:g} and {thermal.path} of {thermal.frame_rate:g}: "
            "frames are paired in order, so resample one, for example with "
            f"ffmpeg -i THERMAL -vf fps={visible.frame_rate:g} OUTPUT"
        )


def find_labelled_indices(frames: LabelledFrames, source: FrameSource, annotation: Path) -> Int[np.ndarray, "rows"]:
    """Returns the index in `source` of each of `frames`.

    Frame numbers count the frames of `source`. They are file numbers instead if each is the number of a file, and the
    files are not numbered consecutively from 0 or 1.

    Raises:
        InputError: If `source` has no frame for a row of `annotation`.
    """
    files = source.files if isinstance(source, DirectorySource) else []
    if isinstance(frames.keys[0], str):
        index_by_name = {name.lower(): index for index, name in enumerate(files)}
        if unknown_names := [key for key in frames.keys if str(key).lower() not in index_by_name]:
            raise InputError(f"{annotation} names the frame {unknown_names[0]}, which is not a file in {source.path}")
        return np.array([index_by_name[str(key).lower()] for key in frames.keys])
    index_by_number = {row[0]: index for index, row in enumerate(find_varying_numbers(files)) if len(row) == 1}
    is_consecutive = any(list(index_by_number) == list(range(first, first + len(files))) for first in (0, 1))
    if not is_consecutive and len(index_by_number) == len(files) and index_by_number.keys() >= set(frames.keys):
        return np.array([index_by_number[int(key)] for key in frames.keys])
    indices = np.array(frames.keys) - frames.first_number
    if 0 < len(source) <= indices.max():
        raise InputError(
            f"{annotation} has a row for frame {frames.keys[-1]}, but {source.path} has {len(source)} frames, "
            f"counted from {frames.first_number}"
        )
    return indices


def pad_numbered_rows(rows: Float[np.ndarray, "rows 4"], source: FrameSource) -> Float[np.ndarray, "frames 4"]:
    """Extends a MOT track with NaN rows to the last frame of `source`, counting missing frame files."""
    frame_count = len(source)
    if isinstance(source, DirectorySource) and frame_count not in (0, len(rows)):
        first_match, last_match = (re.search(r"(\d+)\D*\.\w+$", source.files[index]) for index in (0, -1))
        if first_match and last_match:
            first_number = int(first_match[1])
            last_number = int(last_match[1])
            is_dense = last_number - first_number < 1.5 * frame_count
            # Otherwise the files were sampled or cut from a longer video, and the table counts them from 1.
            if first_number <= len(rows) and last_number < _MAX_PADDED_ROWS and (is_dense or len(rows) > frame_count):
                frame_count = max(frame_count, last_number + 1 - min(first_number, 1))
    return np.pad(rows, ((0, max(frame_count - len(rows), 0)), (0, 0)), constant_values=np.nan)
