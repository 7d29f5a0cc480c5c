"""Random access to a video's frames that is as fast as iteration when they are read in order."""

import threading
from collections.abc import Iterator
from itertools import islice

from data_pipelines.datasets.sequence import Frame, VideoSequence
from data_pipelines.io.raw_frame import DamagedFrameError
from data_pipelines.io.video_sources import VideoSource
from mmft_jax.errors import InputError

_MAX_SKIPPED_FRAME_COUNT = 16  # beyond it, restarting at a keyframe is usually faster


def has_video_file(video: VideoSequence) -> bool:
    """Returns whether reading one frame of `video` may require decoding the frames before it."""
    return any(camera and isinstance(camera.source, VideoSource) for camera in (video, video.thermal))


class FrameCursor:
    """A thread-safe position in `video`. It holds one frame and one decoder for each camera."""

    def __init__(self, video: VideoSequence) -> None:
        self._video = video
        self._max_step = 1 + _MAX_SKIPPED_FRAME_COUNT * has_video_file(video)
        self._lock = threading.Lock()
        self._frames: Iterator[Frame | DamagedFrameError] = iter(())
        self._index = -1
        self._frame: Frame | DamagedFrameError | None = None

    def read_frame(self, index: int) -> Frame:
        """Returns frame `index`, as `track` numbers and decodes it.

        Raises:
            DamagedFrameError: If the frame cannot be decoded.
            InputError: If there is no such frame, or its size differs from the first.
        """
        with self._lock:
            step = index - self._index
            if self._frame is None or not 0 <= step <= self._max_step:
                self._frames = self._video.iter_frames_or_errors(index)
                step = 1
            if step:
                self._frame = None  # an exception ends the iterator
                self._frame = next(islice(self._frames, step - 1, None), None)
                self._index = index
            if self._frame is None:
                raise InputError(f"{self._video.path} has no frame {index + 1}")
            if isinstance(self._frame, DamagedFrameError):
                raise self._frame
            return self._frame
