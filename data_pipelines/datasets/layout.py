"""The `Layout` record: all rules of one data set layout. The table of records is in `layouts`."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from operator import attrgetter
from pathlib import Path
from typing import NamedTuple, Protocol

import numpy as np
from jaxtyping import Float

from data_pipelines.io.directory_listing import DirectoryListing
from data_pipelines.io.frame_order import FrameTrimmer
from data_pipelines.io.sensor import Sensor
from mmft_jax.errors import InputError
from mmft_jax.evaluation import ScoringProtocol

AnnotationReader = Callable[[Path], Float[np.ndarray, "rows 4"]]
"""Reads `x, y, w, h` rows in pixels, with NaN for an absent target. It raises `InputError` for a malformed file."""


class UnknownOffsetError(InputError):
    """A video has more frames than its annotation rows cover, and no file states the first row's frame."""


class VideoIdentity(Protocol):
    """The properties of a `VideoSequence` from which a submission derives its name."""

    @property
    def video(self) -> str: ...

    @property
    def sensor_name(self) -> str: ...

    @property
    def bands(self) -> int: ...


class SubmittedTrack(NamedTuple):
    """One video's result."""

    boxes: Float[np.ndarray, "frames 4"]
    seconds: list[float]
    """The tracking time of each frame."""


@dataclass(frozen=True, kw_only=True)
class SubmissionFormat:
    """The files that a benchmark's server or toolkit accepts."""

    name: str
    write_files: Callable[[Path, dict[str, SubmittedTrack], str], None]
    """Called with the output directory, the tracks by entry name, and the tracker's name."""
    get_entry_name: Callable[[VideoIdentity], str] = attrgetter("video")


@dataclass(frozen=True, kw_only=True)
class SparseAnnotation:
    """Annotation row `k` belongs to frame `stride * k + offset`."""

    stride: int
    find_offset: Callable[[Path, int, int], int] = lambda annotation, row_count, frame_count: 0
    """Returns the frame index of the first row. It may raise `UnknownOffsetError`."""
    describe_rows: Callable[[Path, int], str] | None = None
    """Returns `inspect`'s description, from the annotation's path and the offset."""


@dataclass(frozen=True, kw_only=True, eq=False)
class Layout:
    """How a data set is detected, read, scored and submitted. File and directory names are in lower case.

    Fields marked "global" apply to every directory, whichever layout is detected there. The directory walk needs them
    before detection, or a partial copy of the data set may lack its marker files.
    """

    name: str
    """The label that `inspect` and `evaluate` print."""

    # Detection. Any one of `marker_files`, `detect`, `sensors`, `detect_listed` and `camera_label_endings` suffices.
    marker_files: tuple[str, ...] = ()
    """Files in a sequence directory, any of which identifies the layout."""
    detect: Callable[[DirectoryListing, Path | None], bool] | None = None
    """Called with the sequence directory and its annotation's path."""
    detect_listed: Callable[[Path, Path], bool] | None = None
    """Called with the frame directory and the annotation of an undetected sequence beside a `list.txt`."""
    camera_label_endings: tuple[str, ...] = ()
    """Global. With a camera's name in front, the JSON label of that camera. Each camera is then its own sequence."""

    # Directories and frames
    frame_directories: tuple[str, ...] = ()
    """Global. Subdirectories of a sequence directory that hold its frames, and may hold its annotation."""
    alternative_frame_directories: tuple[str, ...] = ()
    """Global. Other renderings of the video beside a frame directory. They are read only if a path names them."""
    ignored_directory_substrings: tuple[str, ...] = ()
    """Global. The walk skips subdirectories whose name contains one."""
    find_replacements: Callable[[Path], dict[str, Path]] | None = None
    """Global. Returns the directories that replace or extend a directory's subdirectories, by lower-case name."""
    non_frame_files: tuple[str, ...] = ()
    """Global. Metadata files that have a frame file's suffix."""
    sensors: Mapping[str, Sensor] = field(default_factory=dict)
    """By the name of the frame directory or, unless it is in `frame_directories`, of one up to two levels above."""
    sensor_directory_prefix: str = ""
    """Global. The part of a sensor directory's name that precedes the sensor's name."""
    trim_frames: FrameTrimmer | None = None
    """Removes the frames that the benchmark does not annotate."""
    is_video_file: bool = False
    """Whether a sequence is a video file whose annotation is the text file with the same stem."""
    note: str = ""
    """`inspect` lists it among the adjustments of each annotated sequence."""

    # Annotations
    annotation_files: tuple[str, ...] = ()
    """Global. In order of preference, after those of earlier layouts."""
    is_rgb_thermal: bool = False
    """Whether `annotation_files` take precedence in a directory that has thermal frames."""
    modality_annotation_files: tuple[str, ...] = ()
    """The visible and the thermal annotation, if the benchmark has both."""
    annotation_readers: Mapping[str, AnnotationReader] = field(default_factory=dict)
    """By file name, for formats that `read_ground_truth` cannot identify from the content."""
    numbered_annotation: re.Pattern[str] | None = None
    """Global. Matches the annotations of a video with several targets. Its group is the target's number."""
    may_have_identities: bool = True
    """Whether an annotation may be a MOT table. If False, indexing opens no annotation."""
    sparse_annotation: SparseAnnotation | None = None
    visibility_files: Mapping[str, bool] = field(default_factory=dict)
    """Global. Per-frame label files beside the annotation, and whether a positive label means a visible target."""

    # Scoring
    protocol: ScoringProtocol | None = None
    """If None, the modality decides."""
    resolve_protocol: Callable[[set[ScoringProtocol], list[tuple[Path, ...]]], ScoringProtocol] | None = None
    """For benchmarks with the same files. Called with the layouts' protocols and the modality annotation pairs."""
    scored_frames_file: str | None = None
    """Per-frame labels. A protocol with `clip_to_visible` scores only the frames whose label is positive."""
    read_frame_size: Callable[[Path], tuple[float, float] | None] | None = None
    """Returns the width and height from the metadata beside an annotation, if there is any."""
    short_results: Mapping[tuple[str, int], int] = field(default_factory=dict)
    """Global. By video name and annotation row count, a smaller row count that a result may have."""
    read_attributes: Callable[[Path], set[str]] | None = None
    """Returns a sequence's attribute tags, from its frame directory."""
    submission: SubmissionFormat | None = None

    def __str__(self) -> str:
        return self.name

    def find_sensor_directory(self, frame_directory: Path) -> str | None:
        """Returns the key of `sensors` that applies to `frame_directory`, if any. The outermost directory decides."""
        *parent_names, name = (part.lower() for part in frame_directory.parts[-3:])
        candidates = [*(parent for parent in parent_names if parent not in self.frame_directories), name]
        return next(filter(self.sensors.__contains__, candidates), None)

    def matches_directory(self, listing: DirectoryListing, frame_directory: Path, annotation: Path | None) -> bool:
        """Returns whether the sequence directory `listing` has this layout."""
        return bool(
            not listing.files.keys().isdisjoint(self.marker_files)
            or (self.sensors and self.find_sensor_directory(frame_directory))
            or (self.detect and self.detect(listing, annotation))
        )
