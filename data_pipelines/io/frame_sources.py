"""The interface of frame sources, and the sources that read a directory of frame files."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice
from pathlib import Path

from data_pipelines.io.band_directories import group_directory_files
from data_pipelines.io.band_files import BandGroups, group_band_files, may_be_band_files
from data_pipelines.io.envi import find_data_files
from data_pipelines.io.frame_formats import IMAGE_SUFFIXES, decode_frame
from data_pipelines.io.frame_order import FrameTrimmer, align_frame_names, sort_frame_names
from data_pipelines.io.raw_frame import DamagedFrameError, RawFrame
from data_pipelines.io.tiff import TIFF_SUFFIXES, TiffLayout, read_tiff_layout

DEFAULT_FRAME_RATE = 25.0


class FrameSource(ABC):
    """The frames of a directory, a video file or a camera, as they are stored."""

    path: Path

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def __iter__(self) -> Iterator[RawFrame | DamagedFrameError]:
        """Yields each frame, or the error of a damaged one."""

    def iter_from(self, start_index: int) -> Iterator[RawFrame | DamagedFrameError]:
        """As iteration, without the frames before `start_index`."""
        return islice(self, start_index, None)

    @property
    def frame_rate(self) -> float:
        """Frames per second, or `DEFAULT_FRAME_RATE` if the source states none."""
        return DEFAULT_FRAME_RATE

    @property
    def has_image_files(self) -> bool:
        """Whether the frames are images, so that the sensor alone determines their band count."""
        return True

    @property
    def fingerprint(self) -> object:
        """A value that changes whenever the frames change."""
        return self.path.stat().st_size, self.path.stat().st_mtime_ns


class RandomAccessSource(FrameSource):
    """Frames that can be read in any order, and whose number is known."""

    @abstractmethod
    def read(self, index: int, min_row_count: int | None = None) -> RawFrame:
        """Decodes frame `index`. If `min_row_count` is set, decoding may stop after that many pixel rows."""

    def __iter__(self) -> Iterator[RawFrame | DamagedFrameError]:
        return self.iter_from(0)

    def iter_from(self, start_index: int) -> Iterator[RawFrame | DamagedFrameError]:
        for index in range(start_index, len(self)):
            try:
                yield self.read(index)
            except DamagedFrameError as error:
                yield error


@dataclass(frozen=True)
class DirectorySource(RandomAccessSource):
    """A directory with one file for each frame."""

    path: Path
    names: tuple[str, ...]
    """The frame files' names, in any order. Empty for a directory that holds only annotations."""

    def __len__(self) -> int:
        return len(self.names)

    @cached_property
    def files(self) -> list[str]:
        """One file name for each frame, in frame order."""
        return sort_frame_names(self.names)

    @property
    def has_image_files(self) -> bool:
        return all(name.lower().endswith(IMAGE_SUFFIXES) for name in self.names[:1])

    @property
    def fingerprint(self) -> object:
        paths = [self.path / name for name in sort_frame_names(self.names)]
        paths += [data for header in paths if header.suffix.lower() == ".hdr" for data in find_data_files(header)]
        stats = {path.relative_to(self.path).as_posix(): path.stat() for path in paths if path.exists()}
        return len(self), [(name, stat.st_size, stat.st_mtime_ns) for name, stat in stats.items()]

    def read(self, index: int, min_row_count: int | None = None) -> RawFrame:
        return decode_frame(self.path / self.files[index], min_row_count)

    def get_image_path(self, index: int) -> Path | None:
        """Returns the path of frame `index` if it is one image file, such as a JPEG or a PNG; else None."""
        return self.path / self.files[index] if self.files[index].lower().endswith(IMAGE_SUFFIXES) else None

    def align_to_annotations(self, row_count: int, trim_frames: FrameTrimmer | None = None) -> "DirectorySource":
        """Returns the frames so that frame `i` belongs to row `i` of an annotation with `row_count` rows.

        A file that is missing from the numbering keeps its index, as a damaged frame. If the counts differ,
        `trim_frames` may remove unannotated frames.

        Raises:
            InputError: The names do not determine which row belongs to which frame.
        """
        if row_count <= 1 or len(self.names) == row_count:  # the usual case needs no sorting
            return self
        return _OrderedDirectorySource(
            self.path, tuple(align_frame_names(self.files, row_count, self.path, trim_frames))
        )


class _OrderedDirectorySource(DirectorySource):
    """Its `names` are in frame order already."""

    @cached_property
    def files(self) -> list[str]:
        return list(self.names)


@dataclass(frozen=True)
class _GroupedDirectorySource(DirectorySource):
    """A directory whose frames may each span several files, or be stacked in one. The first use decides which."""

    row_count: int | None = None
    trim_frames: FrameTrimmer | None = None

    @cached_property
    def _band_groups(self) -> BandGroups | None:
        if "/" in self.names[0]:
            return group_directory_files(self.path, self.names, self.row_count)
        return group_band_files(self.path, self.names, self.row_count) if may_be_band_files(self.names) else None

    @cached_property
    def _stack_frames(self) -> list[tuple[TiffLayout, int]]:
        """The layout and the time index of each frame, if the files are TIFF time stacks."""
        if not self.names[0].lower().endswith(TIFF_SUFFIXES) or self._band_groups:
            return []
        first_name, *other_names = sort_frame_names(self.names)
        try:
            first_layout = read_tiff_layout(self.path / first_name)
        except DamagedFrameError:  # reading the frame reports it
            return []
        if not other_names:
            first_layout = first_layout.resolve_time_axis(self.row_count)
        if first_layout.frame_count == 1:
            return []
        layouts = [first_layout, *(read_tiff_layout(self.path / name) for name in other_names)]
        return [(layout, index) for layout in layouts for index in range(layout.frame_count)]

    @cached_property
    def _frame_names(self) -> list[str]:
        if self._stack_frames:
            return [layout.path.name for layout, _ in self._stack_frames]
        names = list(self._band_groups.frames) if self._band_groups else sort_frame_names(self.names)
        return (
            names if self.row_count is None else align_frame_names(names, self.row_count, self.path, self.trim_frames)
        )

    def __len__(self) -> int:
        return len(self._frame_names)

    @cached_property
    def files(self) -> list[str]:
        """One file name for each frame: that of its first band, or of its stack."""
        if not self._band_groups:
            return self._frame_names
        return [self._band_groups.get_first_file(name) for name in self._frame_names]

    @property
    def has_image_files(self) -> bool:
        """False, since the band count is unknown until a frame is read."""
        return False

    def read(self, index: int, min_row_count: int | None = None) -> RawFrame:
        if self._band_groups:
            return self._band_groups.read_frame(self.path, self._frame_names[index])
        if self._stack_frames:
            layout, time_index = self._stack_frames[index]
            return layout.read_frame(time_index)
        return super().read(index, min_row_count)

    def get_image_path(self, index: int) -> Path | None:
        return None if self._band_groups else super().get_image_path(index)

    def align_to_annotations(self, row_count: int, trim_frames: FrameTrimmer | None = None) -> DirectorySource:
        return replace(self, row_count=row_count, trim_frames=trim_frames)


def open_frame_files(directory: Path, names: tuple[str, ...]) -> DirectorySource:
    """Returns the source for frame files. It groups band files and expands time stacks on first use.

    Args:
        directory: The directory that `names` are relative to.
        names: File names in any order, or the result of `find_band_directory_files`.
    """
    if names and ("/" in names[0] or names[0].lower().endswith(TIFF_SUFFIXES) or may_be_band_files(names)):
        return _GroupedDirectorySource(directory, names)
    return DirectorySource(directory, names)
