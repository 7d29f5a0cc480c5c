"""Video files and cameras."""

import re
from bisect import bisect_right
from collections.abc import Container, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain, islice, tee
from operator import attrgetter, itemgetter
from pathlib import Path

import numpy as np
from av import VideoFrame
from av.video.reformatter import VideoReformatter

from data_pipelines.io.frame_cache import get_frame_cache
from data_pipelines.io.frame_sources import DEFAULT_FRAME_RATE, FrameSource
from data_pipelines.io.live_capture import DEFAULT_TIMEOUT_SECONDS, FrameTime, LiveCapture, read_newest_frames
from data_pipelines.io.raw_frame import DamagedFrameError, RawFrame
from data_pipelines.io.video_decoding import (
    FILE_START,
    Keyframe,
    Timeline,
    convert_frame,
    decode_frames,
    open_video,
    read_timeline,
)
from mmft_jax.errors import InputError

VIDEO_SUFFIXES = (
    *(".mp4", ".m4v", ".mov", ".3gp", ".3g2", ".avi", ".mkv", ".webm", ".wmv", ".asf", ".flv", ".ogv", ".mxf", ".gif"),
    *(".mpg", ".mpeg", ".vob", ".ts", ".mts", ".m2ts", ".m2t", ".y4m", ".mjpeg", ".mjpg", ".h264", ".h265", ".hevc"),
)
_STREAM_URL = re.compile(r"(?!(file|gs|s3)://)[a-z][a-z0-9+.-]+://", re.IGNORECASE)


@dataclass(frozen=True)
class VideoSource(FrameSource):
    """A video file. A frame that damage has destroyed keeps its index."""

    path: Path

    @cached_property
    def _timeline(self) -> Timeline:
        return read_timeline(self.path)

    def __len__(self) -> int:
        """The number of frames, including damaged ones. It is 0 for an unreadable file, which fails when iterated."""
        try:
            return len(self._timeline.timestamps)
        except InputError:
            return 0

    @cached_property
    def frame_rate(self) -> float:  # type: ignore[override]
        with open_video(self.path) as (_, stream):
            return float(stream.average_rate or stream.guessed_rate or DEFAULT_FRAME_RATE)

    def __iter__(self) -> Iterator[RawFrame | DamagedFrameError]:
        return self._convert_frames(decode_frames(self.path, self._timeline), start_index=0)

    def iter_from(self, start_index: int) -> Iterator[RawFrame | DamagedFrameError]:
        if not start_index:
            return iter(self)
        for start in self._list_decoding_starts(start_index):
            frames = islice(decode_frames(self.path, self._timeline, start), start_index - start.frame_index, None)
            if (first_frame := next(frames, None)) is not None:
                break
        return self._convert_frames(chain([first_frame] if start_index < len(self) else [], frames), start_index)

    def _list_decoding_starts(self, index: int) -> list[Keyframe]:
        """Returns the keyframes to try for frame `index`. Some are only recovery points, and frames follow late."""
        keyframes = (FILE_START, *self._timeline.keyframes)
        position = bisect_right(keyframes, index, key=attrgetter("frame_index"))
        return list(dict.fromkeys((keyframes[position - 1], keyframes[max(position - 2, 0)], FILE_START)))

    def _convert_frames(
        self, frames: Iterator[VideoFrame | None], start_index: int
    ) -> Iterator[RawFrame | DamagedFrameError]:
        reformatter = VideoReformatter()
        for number, frame in enumerate(frames, start_index + 1):
            if frame is None:
                yield DamagedFrameError(f"{number} of {self.path}", "it is damaged")
            else:
                yield RawFrame(convert_frame(frame, reformatter, self.path), self.path, bands_last=True)
        if not len(self):
            raise InputError(f"cannot read the video {self.path}: it is damaged, or has no frames")

    @cached_property
    def _cache_key(self) -> tuple[Path, object]:
        return self.path, self.fingerprint

    @cached_property
    def _damaged_indices(self) -> set[int]:
        return set()

    def read(self, index: int, cached_indices: Container[int] = ()) -> RawFrame:
        """Decodes one frame from the preceding keyframe. Its pixels equal those that iteration yields.

        Args:
            index: The frame's index.
            cached_indices: The frames that will be read repeatedly. Those between the same keyframes as `index` are
                stored in the frame cache, so that they are decoded once.

        Raises:
            DamagedFrameError: If the frame cannot be decoded.
        """
        if not 0 <= index < len(self):
            raise IndexError(f"index={index} is outside the {len(self)} frames of {self.path}")
        array = get_frame_cache().read_array((self._cache_key, index))
        if array is None and index not in self._damaged_indices:
            keyframes = self._timeline.keyframes
            position = bisect_right(keyframes, index, key=attrgetter("frame_index"))
            stop_index = min(keyframes[position].frame_index if position < len(keyframes) else len(self), len(self))
            for start in self._list_decoding_starts(index):
                if (array := self._decode_range(start, stop_index, index, cached_indices)) is not None:
                    break
        if array is None:
            self._damaged_indices.add(index)
            raise DamagedFrameError(f"{index + 1} of {self.path}", "it is damaged")
        return RawFrame(array, self.path, bands_last=True)

    def _decode_range(
        self, start: Keyframe, stop_index: int, index: int, cached_indices: Container[int]
    ) -> np.ndarray | None:
        """Returns frame `index`, and caches the frames of `cached_indices` from `start` up to `stop_index`."""
        cache = get_frame_cache()
        reformatter = VideoReformatter()
        last_cached_index = next(
            (other for other in range(stop_index - 1, index, -1) if other in cached_indices), index
        )
        result = None
        with closing(decode_frames(self.path, self._timeline, start)) as frames:
            for frame_index, frame in enumerate(frames, start.frame_index):
                is_cached = frame_index in cached_indices and not cache.is_full
                if frame is not None and (is_cached or frame_index == index):
                    array = convert_frame(frame, reformatter, self.path)
                    result = array if frame_index == index else result
                    if is_cached:
                        cache.add_array((self._cache_key, frame_index), array)
                if frame_index >= (index if cache.is_full else last_cached_index):
                    break
        return result


@dataclass(frozen=True)
class CameraSource(VideoSource):
    """A device or a network stream. Iteration yields its newest frame, and skips those that arrived in between."""

    address: str = field(repr=False)
    """It may contain a password, so messages use `path`, which is only a label."""
    timeout: float = DEFAULT_TIMEOUT_SECONDS
    """The maximum time in seconds to wait for the connection, and for each frame."""
    frames: Iterator[RawFrame] | None = field(default=None, repr=False, compare=False)
    """Set by `open_cameras`. Without it, each iteration opens its own connection."""

    @classmethod
    def from_address(cls, address: str) -> "CameraSource | None":
        """Returns the camera for a device number, a device path or a stream URL, and None for any other `address`."""
        if address.isdecimal() or re.fullmatch(r"/dev/video\d+", address):
            return cls(Path(f"camera-{address.removeprefix('/dev/video')}"), address)
        if scheme := _STREAM_URL.match(address):  # FFmpeg's protocol names are case-sensitive
            return cls(Path("camera"), scheme[0].lower() + address[scheme.end() :])
        return None

    def __len__(self) -> int:
        return 0

    @property
    def frame_rate(self) -> float:  # type: ignore[override]
        return DEFAULT_FRAME_RATE

    def __iter__(self) -> Iterator[RawFrame]:
        if self.frames is not None:
            yield from self.frames
            return
        with open_cameras([self]) as session:
            yield from session.cameras[0]
        if session.error:
            raise session.error


@dataclass
class CameraSession:
    """Open cameras that yield equally many frames."""

    cameras: list[CameraSource] = field(default_factory=list)
    frame_times: list[list[FrameTime]] = field(default_factory=list)
    """For each frame that was yielded, its identity in each camera."""
    error: InputError | None = None
    """The timeout or read error that ended the frames, if any."""

    def get_elapsed_seconds(self, index: int) -> float:
        """Returns the time from the reception of the first yielded frame to that of frame `index`."""
        return self.frame_times[index][0].unix_time - self.frame_times[0][0].unix_time


@contextmanager
def open_cameras(cameras: list[CameraSource]) -> Iterator[CameraSession]:
    """Connects to `cameras` concurrently. Iterating them raises `InputError` if any yields no frame at all."""
    session = CameraSession()

    def read_frames(captures: list[LiveCapture]) -> Iterator[list[RawFrame]]:
        frame_groups = read_newest_frames(captures)
        if len(captures) > 1:
            next(frame_groups, None)  # the first frames are not simultaneous, because connection times differ
        for group in frame_groups:
            arrays, frame_times = zip(*group, strict=True)
            session.frame_times.append(list(frame_times))
            yield [RawFrame(array, camera.path, bands_last=True) for array, camera in zip(arrays, cameras, strict=True)]
        session.error = next((capture.error for capture in captures if capture.error), None)
        if not session.frame_times:
            labels = " or ".join(str(camera.path) for camera in cameras)
            raise session.error or InputError(
                f"{labels} gives no frames: it is not connected, or another program is using it"
            )

    with ExitStack() as stack:
        captures = [
            stack.enter_context(closing(LiveCapture(camera.address, str(camera.path), camera.timeout)))
            for camera in cameras
        ]
        for index, frame_groups in enumerate(tee(read_frames(captures), len(cameras))):
            session.cameras.append(replace(cameras[index], frames=map(itemgetter(index), frame_groups)))
        yield session
