"""Reads cameras and network streams in background threads, so that a slow consumer gets the newest frame."""

import threading
import time
from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from functools import partial
from typing import NamedTuple

import av
import cv2
import numpy as np
from av.video.reformatter import VideoReformatter

from data_pipelines.io.video_decoding import convert_frame, select_video_stream
from mmft_jax.errors import InputError

DEFAULT_TIMEOUT_SECONDS = 10.0
_JOIN_TIMEOUT_SECONDS = 1.0
# By default FFmpeg buffers up to 5 s of a stream to estimate its frame rate.
_STREAM_OPTIONS = {"fpsprobesize": "0", "analyzeduration": "500000"}


class FrameTime(NamedTuple):
    """Identifies a frame of a live source."""

    source_frame: int
    """Counted from 1 since the connection was opened, including skipped frames."""
    source_time: float
    """The stream's timestamp in seconds, or NaN if it has none."""
    unix_time: float
    """When the frame was received."""


class _DecodedFrame(NamedTuple):
    convert: Callable[[], np.ndarray] | None
    """Returns the pixels, so that skipped frames need no colour conversion. None for a damaged frame."""
    source_time: float
    is_live: bool
    """False for a recording that a server delivers, of which no frame may be skipped."""


class LiveCapture:
    """One open connection to a device or a network stream.

    Args:
        address: A device number, a device path or a URL.
        label: The name of the source in error messages, which never include `address`.
        timeout: The maximum time in seconds to wait for the connection, and for each frame.
    """

    def __init__(self, address: str, label: str, timeout: float) -> None:
        self.error: InputError | None = None
        """Why the frames ended, unless the source ended normally."""
        self._label = label
        self._timeout = timeout
        self._condition = threading.Condition()
        self._newest: tuple[Callable[[], np.ndarray], FrameTime] | None = None
        self._has_ended = False
        frames = _decode_stream(address, label, timeout) if "://" in address else _decode_device(address)
        self._thread = threading.Thread(target=self._receive_frames, args=(frames,), daemon=True)
        self._thread.start()

    def wait_for_frame(self) -> bool:
        """Blocks until an unread frame is available. Returns False if the source has ended or timed out."""
        with self._condition:
            if not self._condition.wait_for(lambda: self._newest or self._has_ended, self._timeout):
                self.error = InputError(f"{self._label} sent no frame within the timeout of {self._timeout:g} s")
            return self._newest is not None

    def take_frame(self) -> tuple[np.ndarray, FrameTime]:
        """Returns the newest frame. `wait_for_frame` must have returned True."""
        with self._condition:
            assert self._newest is not None
            convert, frame_time = self._newest
            self._newest = None
            self._condition.notify_all()
        return convert(), frame_time

    def close(self) -> None:
        """Stops the background thread, which closes the connection."""
        self._mark_ended()
        self._thread.join(_JOIN_TIMEOUT_SECONDS)

    def _mark_ended(self) -> None:
        with self._condition:
            self._has_ended = True
            self._condition.notify_all()

    def _receive_frames(self, frames: Generator[_DecodedFrame, None, None]) -> None:
        is_first = True
        try:
            with closing(frames):
                for number, frame in enumerate(frames, start=1):
                    with self._condition:
                        if frame.convert:
                            self._newest = frame.convert, FrameTime(number, frame.source_time, time.time())
                            self._condition.notify_all()
                            if is_first or not frame.is_live:  # the initial box refers to the first frame
                                self._condition.wait_for(lambda: not self._newest or self._has_ended)
                            is_first = False
                        if self._has_ended:
                            return
        except av.ExitError:
            self.error = InputError(f"{self._label} sent no frame within the timeout of {self._timeout:g} s")
        except av.FFmpegError as error:  # `str(error)` includes the URL
            self.error = InputError(f"cannot read {self._label}: {error.strerror}")
        except InputError as error:
            self.error = error
        finally:
            self._mark_ended()


def read_newest_frames(captures: list[LiveCapture]) -> Iterator[list[tuple[np.ndarray, FrameTime]]]:
    """Yields the newest frame of every capture whenever all have a new one, until any of them ends."""
    while all(capture.wait_for_frame() for capture in captures):
        yield [capture.take_frame() for capture in captures]


def _decode_stream(url: str, label: str, timeout: float) -> Generator[_DecodedFrame, None, None]:
    with av.open(url, container_options=_STREAM_OPTIONS, timeout=timeout) as container:
        stream = select_video_stream(container, label)
        is_recording = container.duration or (container.size or 0) > 0
        is_live = container.format.name == "mpjpeg" or not is_recording  # some cameras declare a huge Content-Length
        reformatter = VideoReformatter()
        for packet in container.demux(stream):
            try:
                frames = stream.decode(packet)
            except av.FFmpegError:
                yield _DecodedFrame(None, np.nan, is_live)
                continue
            for frame in frames:
                source_time = np.nan if frame.time is None else frame.time
                yield _DecodedFrame(partial(convert_frame, frame, reformatter, label), source_time, is_live)


def _decode_device(address: str) -> Generator[_DecodedFrame, None, None]:
    """OpenCV numbers devices on every platform, whereas FFmpeg needs a platform's own device names."""
    capture = cv2.VideoCapture(int(address.removeprefix("/dev/video")))
    try:
        if capture.get(cv2.CAP_PROP_FOURCC) == cv2.VideoWriter.fourcc(*"Y16 "):  # conversion would keep only 8 bits
            capture.set(cv2.CAP_PROP_CONVERT_RGB, 0)
        while True:
            has_frame, image = capture.read()
            if not has_frame:
                return
            convert = partial(cv2.cvtColor, image, cv2.COLOR_BGR2RGB) if image.ndim == 3 else image.copy
            yield _DecodedFrame(convert, np.nan, is_live=True)
    finally:
        capture.release()
