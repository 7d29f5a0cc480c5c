"""VTUAV's sparse annotations: row k belongs to frame `STRIDE * k + offset`."""

import pickle
from pathlib import Path
from typing import Any

import numpy as np

from data_pipelines.datasets.layout import UnknownOffsetError
from mmft_jax.errors import InputError

STRIDE = 10
OFFSETS_FILE = "init_frame.npy"
_SEARCH_DEPTH = 4  # VTUAV/train/train_ST_001/bus_001


class _PickledObject:
    """Replaces NumPy's array and dtype constructors, and only stores their state."""

    state: Any

    def __init__(self, *_: object) -> None: ...

    def __setstate__(self, state: object) -> None:
        self.state = state


class _OffsetsUnpickler(pickle.Unpickler):
    """Loads a dictionary of integers. It imports and calls nothing that the file names."""

    def find_class(self, module: str, name: str) -> Any:
        is_numpy = module.partition(".")[0] == "numpy"
        if is_numpy and name in ("_reconstruct", "ndarray", "dtype"):
            return _PickledObject
        if is_numpy and name == "scalar":
            return _decode_integer
        raise pickle.UnpicklingError(f"it refers to {module}.{name}")


def _decode_integer(_: object, data: bytes) -> int:
    return int.from_bytes(data, "little", signed=True)


def read_offsets(path: Path) -> dict[str, int]:
    """Reads the frame index of each video's first row, by the video's name in lower case."""
    try:
        with path.open("rb") as file:
            np.lib.format.read_magic(file)
            np.lib.format.read_array_header_1_0(file)
            (offsets,) = _OffsetsUnpickler(file).load().state[-1]
        if not all(0 <= int(offset) < 2**24 for offset in offsets.values()):
            raise ValueError("an offset is not a frame index")
        return {Path(name).name.lower(): int(offset) for name, offset in offsets.items()}
    except Exception as error:  # a malformed pickle raises errors of many types
        raise InputError(f"{path} is not a dictionary of VTUAV's start offsets: {error}") from error


def find_offsets_file(video_directory: Path) -> Path | None:
    """Returns the nearest `OFFSETS_FILE` above `video_directory`."""
    candidates = (directory / OFFSETS_FILE for directory in video_directory.parents[:_SEARCH_DEPTH])
    return next(filter(Path.is_file, candidates), None)


def find_offset(annotation: Path, row_count: int, frame_count: int) -> int:
    """Returns the frame index of the first row of `annotation`.

    Raises:
        UnknownOffsetError: If the frame count shows that there is an offset, and there is no `OFFSETS_FILE`.
        InputError: If the rows do not fit the frames at that offset.
    """
    description = f"{annotation} has {row_count} boxes for {frame_count} frames"
    if (offsets_file := find_offsets_file(annotation.parent)) is None:
        if frame_count > STRIDE * row_count + 1:
            raise UnknownOffsetError(
                f"{description}, so its start offset is unknown: "
                f"copy {OFFSETS_FILE} from github.com/zhang-pengyu/HMFT into the data set's directory"
            )
        offset = 0
    else:
        offset = read_offsets(offsets_file).get(annotation.parent.name.lower(), 0)
    if frame_count and offset + STRIDE * (row_count - 1) >= frame_count:
        raise InputError(f"{description}: expected one for each frame, or for every tenth from index {offset}")
    return offset


def describe_rows(annotation: Path, offset: int) -> str:
    """Returns which frames the rows of `annotation` belong to, and whether `offset` is only assumed."""
    description = f"its rows belong to every tenth frame from frame {offset + 1}"
    if find_offsets_file(annotation.parent) is None:
        return f"{description}, assuming no start offset, since there is no {OFFSETS_FILE}"
    return description
