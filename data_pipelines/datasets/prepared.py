"""Reads a directory that `mmft prepare` wrote, as the sequences that it was made from.

It is a TFDS data set with a record for each frame, and an index of the videos and their boxes.
"""

import io
import threading
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from jaxtyping import Float, Int

from data_pipelines.datasets import layouts
from data_pipelines.datasets.sequence import VideoSequence
from data_pipelines.io.frame_sources import DirectorySource, RandomAccessSource
from data_pipelines.io.image_decoding import decode_image
from data_pipelines.io.raw_frame import DamagedFrameError, RawFrame, wrap_decode_errors
from data_pipelines.io.sensor import Sensor
from mmft_jax.errors import InputError

INDEX = "mmft-videos.msgpack"
FORMAT = 1
SPLIT = "train"
_ZIP_SIGNATURE = b"PK"


class VideoEntry(msgspec.Struct):
    """One video in the index. The field names are stored."""

    name: str
    sensor: Sensor
    boxes: list[tuple[float, float, float, float]]
    visible: list[int]
    streams: list[str]
    """A subset of `frame`, `thermal` and `mask`."""
    pictures: bool
    """Whether the frames are image files."""
    labelled: list[int] | None = None
    """The sequence's `labelled_indices`."""


class Index(msgspec.Struct):
    """The content of `INDEX`. The field names are stored."""

    data_set: str
    """TFDS's directory, relative to that of the index."""
    videos: list[VideoEntry]
    """In the order of their records."""
    format: int = FORMAT


def pack_frame(source: DirectorySource, index: int) -> bytes:
    """Returns the record of frame `index`: the bytes of an image file, or else an `.npz` of the decoded array."""
    if path := source.get_image_path(index):
        with wrap_decode_errors(path):
            return path.read_bytes()
    raw_frame = source.read(index)
    arrays: dict[str, Any] = {"array": raw_frame.array, "bands_last": raw_frame.bands_last}
    arrays["wavelengths"] = np.empty(0) if raw_frame.wavelengths is None else raw_frame.wavelengths
    if raw_frame.valid_bands is not None:
        arrays["valid_bands"] = raw_frame.valid_bands
    buffer = io.BytesIO()
    np.savez(buffer, **arrays)
    return buffer.getvalue()


def unpack_frame(data: bytes, origin: str, min_row_count: int | None) -> RawFrame:
    """Decodes the result of `pack_frame`. `origin` names it in errors; decoding may stop after `min_row_count` rows."""
    if not data.startswith(_ZIP_SIGNATURE):
        return RawFrame(decode_image(data, origin, min_row_count), origin, bands_last=True)
    with np.load(io.BytesIO(data)) as arrays:
        wavelengths = arrays["wavelengths"] if arrays["wavelengths"].size else None
        return RawFrame(arrays["array"], origin, bool(arrays["bands_last"]), wavelengths, arrays.get("valid_bands"))


@dataclass(eq=False)
class _RecordTable:
    """The records, opened on first use."""

    directory: Path
    _lock: threading.Lock = field(default_factory=threading.Lock)

    @cached_property
    def _source(self) -> Any:
        import tensorflow_datasets as tfds

        try:
            return tfds.builder_from_directory(self.directory).as_data_source(SPLIT)
        except Exception as error:  # TFDS reports a missing or damaged file with many types
            raise InputError(f"cannot open the prepared data {self.directory}: {error}") from error

    def __getitem__(self, index: int) -> dict[str, Any]:
        with self._lock:
            source = self._source
        return source[index]


@dataclass(frozen=True)
class RecordSource(RandomAccessSource):
    """One stream of a video's consecutive records."""

    path: Path
    table: _RecordTable
    first_record_index: int
    frame_count: int
    are_images: bool
    stream: str = "frame"

    def __len__(self) -> int:
        return self.frame_count

    @property
    def fingerprint(self) -> object:
        return self.first_record_index, (self.table.directory / "dataset_info.json").stat().st_mtime_ns

    @property
    def has_image_files(self) -> bool:
        return self.are_images

    def read(self, index: int, min_row_count: int | None = None) -> RawFrame:
        origin = f"{self.path}, {self.stream} {index + 1}"
        with wrap_decode_errors(origin):
            if not (data := self.table[self.first_record_index + int(index)][self.stream]):
                raise DamagedFrameError(origin, "it was missing or damaged in the raw directory")
            return unpack_frame(data, origin, min_row_count)


@dataclass(frozen=True, kw_only=True)
class PreparedSequence(VideoSequence):
    """A sequence whose boxes and visibility come from the index."""

    entry: VideoEntry = field(repr=False, compare=False)

    @cached_property
    def labelled_indices(self) -> Int[np.ndarray, "rows"] | None:
        return None if self.entry.labelled is None else np.array(self.entry.labelled)

    @cached_property
    def annotation_boxes(self) -> Float[np.ndarray, "rows 4"]:
        return np.array(self.entry.boxes)[self.entry.labelled or slice(None)]

    @cached_property
    def visible_indices(self) -> Int[np.ndarray, "n"]:
        return np.array(self.entry.visible)

    @cached_property
    def masks(self) -> RandomAccessSource | None:
        assert isinstance(self.source, RecordSource)
        return replace(self.source, stream="mask") if "mask" in self.entry.streams else None


def read_prepared_data(directory: Path) -> list[VideoSequence]:
    """Returns the sequences of a prepared `directory`. It reads only the index.

    Raises:
        InputError: If the index is damaged, or has another format version.
    """
    try:
        content = msgspec.msgpack.decode((directory / INDEX).read_bytes(), type=dict)
        if content.get("format") != FORMAT:
            raise ValueError(f"its format is {content.get('format')}, and this release reads {FORMAT}")
        index = msgspec.convert(content, Index)
    except (msgspec.MsgspecError, ValueError) as error:
        raise InputError(f"cannot read {directory / INDEX}: {error}") from error
    table = _RecordTable(directory / index.data_set)
    first_record_index = 0
    sequences: list[VideoSequence] = []
    for entry in index.videos:
        source = RecordSource(directory / entry.name, table, first_record_index, len(entry.boxes), entry.pictures)
        thermal = VideoSequence(entry.name, replace(source, stream="thermal"), annotation=None)
        sequence = PreparedSequence(
            name=entry.name,
            source=source,
            annotation=directory / INDEX,
            sensor=entry.sensor,
            thermal=thermal if "thermal" in entry.streams else None,
            layout=layouts.PREPARED,
            video=entry.name,
            split="train",
            entry=entry,
        )
        sequences.append(sequence)
        first_record_index += len(source)
    return sequences
