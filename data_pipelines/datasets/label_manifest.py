"""The manifest of a label directory: which video `annotate` labelled, and how its frames are read."""

import json
import os
from dataclasses import replace
from pathlib import Path
from typing import Literal, Self

import msgspec
import numpy as np

from data_pipelines.datasets.prepared import RecordSource, read_prepared_data
from data_pipelines.datasets.sequence import VideoSequence
from data_pipelines.io.annotations import read_text
from data_pipelines.io.frame_sources import DirectorySource, FrameSource, open_frame_files
from data_pipelines.io.label_files import write_durably
from data_pipelines.io.sensor import Sensor
from data_pipelines.io.video_sources import VideoSource
from mmft_jax.errors import InputError

MANIFEST = "mmft-annotate.json"
FORMAT = 1
DIRECTORY_SUFFIX = ".labels"
"""Follows the video's name, which could otherwise have a meaning in the directory walk, as `test` has."""

SourceKind = Literal["video", "files", "prepared", "prepared-thermal"]


class CameraEntry(msgspec.Struct, kw_only=True):
    """A reference to one camera's frames. The field names are stored."""

    kind: SourceKind
    path: str
    relative_path: str
    """The same path, relative to the label directory. It takes precedence, so that both can be moved together."""
    sensor: Sensor
    files: tuple[str, ...] = ()
    """The frame files in `path`. Files that are added later do not renumber the frames."""

    @classmethod
    def from_sequence(cls, camera: VideoSequence, directory: Path) -> Self:
        """Returns the entry of `camera` for the label `directory`."""
        source = camera.source
        kind: SourceKind
        if isinstance(source, RecordSource):
            kind = "prepared-thermal" if source.stream == "thermal" else "prepared"
        else:
            kind = "files" if isinstance(source, DirectorySource) else "video"
        return cls(
            kind=kind,
            path=str(source.path),
            relative_path=os.path.relpath(source.path.parent.resolve() / source.path.name, directory.resolve()),
            sensor=camera.sensor,
            files=tuple(sorted(source.names)) if isinstance(source, DirectorySource) else (),
        )

    def find_path(self, directory: Path) -> Path | None:
        """Returns the path of the frames as seen from the label `directory`, or None if they are missing."""
        candidates = (Path(os.path.normpath(directory.resolve() / self.relative_path)), Path(self.path))
        is_record = self.kind.startswith("prepared")  # its path is a name in the prepared directory
        existing = [path for path in candidates if (path.parent if is_record else path).exists()]
        is_same = len(existing) == 2 and existing[0].resolve() == existing[1].resolve()
        return existing[is_same] if existing else None  # the stored spelling is the one that `track` records

    def is_other_file(self, path: Path, directory: Path) -> bool:
        """Returns whether the frames exist as seen from the label `directory`, but not at `path`."""
        own_path = self.find_path(directory)
        return own_path is not None and own_path.resolve() != path.resolve()

    def open_sequence(self, directory: Path) -> VideoSequence:
        """Returns the camera's video, or raises `InputError` if it is missing as seen from the label `directory`."""
        name = directory.name.removesuffix(DIRECTORY_SUFFIX)
        return VideoSequence(name, self._open_source(directory), annotation=None, sensor=self.sensor)

    def _open_source(self, directory: Path) -> FrameSource:
        path = self.find_path(directory)
        if path and self.kind == "video":
            return VideoSource(path)
        if path and self.kind == "files":
            return open_frame_files(path, self.files)
        for sequence in read_prepared_data(path.parent) if path else ():
            if sequence.path == path and (camera := sequence if self.kind == "prepared" else sequence.thermal):
                return camera.source
        raise InputError(
            f"{self.path}, which {directory} labels, does not exist: restore it, or update the reference with "
            f"mmft annotate NEW_PATH --out {directory.parent}"
        )


class Manifest(msgspec.Struct, kw_only=True):
    """The content of `MANIFEST`. The field names are stored."""

    format: int = FORMAT
    frame_count: int
    frame_shape: tuple[int, int, int]
    thumbnail: list[float]
    """Block means of the first readable frame. They identify the video after it is moved or copied."""
    thermal_homography: list[tuple[float, float, float]] | None
    camera: CameraEntry
    thermal_camera: CameraEntry | None

    @classmethod
    def read(cls, directory: Path) -> Self:
        """Reads the manifest in `directory`, or raises `InputError` if it is damaged or has another format version."""
        path = directory / MANIFEST
        try:  # unlike msgspec, `json` preserves file names that are not UTF-8
            content = msgspec.convert(json.loads(read_text(path)), dict)
            if content.get("format") != FORMAT:
                raise ValueError(f"its format is {content.get('format')}, and this release reads {FORMAT}")
            return msgspec.convert(content, cls)
        except (msgspec.MsgspecError, ValueError, RecursionError) as error:
            raise InputError(f"cannot read {path}: {error}") from error

    def write(self, directory: Path) -> None:
        """Writes the manifest into `directory`, which is created if necessary."""
        directory.mkdir(parents=True, exist_ok=True)
        write_durably(directory / MANIFEST, json.dumps(msgspec.to_builtins(self), indent=1).encode())

    def open_sequence(self, directory: Path) -> VideoSequence:
        """Returns the video without its labels. It is named after the label `directory`."""
        thermal = self.thermal_camera.open_sequence(directory) if self.thermal_camera else None
        homography = np.array(self.thermal_homography) if self.thermal_homography else None
        return replace(self.camera.open_sequence(directory), thermal=thermal, thermal_homography=homography)
