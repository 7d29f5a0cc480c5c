"""The record that `track` writes beside each result: its model, inputs and frame times."""

import os
from pathlib import Path
from urllib.parse import quote, unquote_to_bytes

import msgspec

from data_pipelines.io.digests import compute_digest
from mmft_jax.system.atomic_write import write_atomically

FORMAT = 1
_WARM_UP_FRAME_COUNT = 2  # their times include compilation


def encode_path(path: Path | str) -> str:
    """Percent-encodes `path` for a record, because JSON cannot hold the file names that are not valid UTF-8."""
    return quote(os.fsencode(path))


def decode_path(text: str) -> Path:
    """Returns the path that `encode_path` encoded as `text`."""
    return Path(os.fsdecode(unquote_to_bytes(text)))


class Record(msgspec.Struct):
    """Fields after `format` are optional additions to format 1, which earlier releases ignore."""

    model: str
    """The model name or path that the user passed."""
    tracker: str
    """A digest of the release, the weights and the settings."""
    bands: int
    inputs: str
    """A digest of the frames, of how they were read, and of the prompts."""
    result: str
    """A digest of the result file."""
    overlay: bool
    seconds: list[float]
    """The time of each frame, including decoding."""
    frames_per_second: float | None = None
    format: int = FORMAT
    start_index: int = 0
    """The index of the first tracked frame. Earlier rows of the result are NaN."""
    is_annotated: bool = False
    """Whether the first prompt came from the sequence's annotation."""
    source: str | None = None
    """The input's absolute path, percent-encoded like all paths here. None for a camera, and in release 0.3.0."""
    relative_source: str | None = None
    """The same path, relative to the result's directory."""
    outputs: dict[str, str] = msgspec.field(default_factory=dict)
    """The digest of each file that was written with the result, by its path relative to the result's directory."""
    previous_outputs: dict[str, str] = msgspec.field(default_factory=dict)
    """The same for the earlier result's files, which remain if the process is killed before it replaces them."""
    first_prompt: str | None = None
    """A digest of the box, the point or the mask that started the track."""

    def __post_init__(self) -> None:
        self.frames_per_second = compute_mean_speed([self]) or self.frames_per_second

    @staticmethod
    def get_path(result: Path) -> Path:
        """Returns the path of the record for the result file `result`."""
        return result.parent / "records" / f"{result.stem}.json"

    @classmethod
    def read(cls, result: Path) -> "Record | None":
        """Returns the record for the path `result`, even if that file has changed, or None if there is no valid one."""
        try:
            record = msgspec.json.decode(cls.get_path(result).read_bytes(), type=cls)
        except (OSError, UnicodeError, msgspec.MsgspecError):
            return None
        return record if record.format == FORMAT else None

    @classmethod
    def load_for_result(cls, result: Path) -> "Record | None":
        """Returns the record of the file `result`, or None unless `track` wrote exactly its content."""
        record = cls.read(result)
        return record if record and result.is_file() and record.result == compute_digest(result.read_bytes()) else None

    def write(self, result: Path) -> None:
        """Writes the record for the result file `result`, atomically."""
        self.get_path(result).parent.mkdir(exist_ok=True)
        with write_atomically(self.get_path(result)) as partial_path:
            partial_path.write_bytes(msgspec.json.encode(self))


def compute_mean_speed(records: list[Record]) -> float | None:
    """Returns the frames per second over all `records`, without warm-up frames, or None if no frame remains."""
    frame_times = [
        seconds for record in records for seconds in record.seconds[record.start_index + _WARM_UP_FRAME_COUNT :]
    ]
    return len(frame_times) / sum(frame_times) if frame_times else None
