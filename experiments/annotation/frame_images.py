"""The encoded images of a video's frames. Those of a video file are prepared in the background."""

import threading
from contextlib import closing, suppress

from data_pipelines.datasets.sequence import VideoSequence
from data_pipelines.io.frame_cache import create_frame_cache
from data_pipelines.io.raw_frame import DamagedFrameError
from experiments.annotation.frame_cursor import FrameCursor, has_video_file
from experiments.annotation.views import encode_view, list_views
from mmft_jax.errors import InputError


class FrameImages:
    """Seeking in a video file decodes up to hundreds of frames, so one pass stores every image in a temporary file.

    Args:
        video: The frames.
    """

    def __init__(self, video: VideoSequence) -> None:
        self._video = video
        self._has_thermal = bool(video.thermal)
        self._cursor = FrameCursor(video)
        self._cache = create_frame_cache()
        self._cached_views = ["colour", "thermal"] if video.thermal else ["colour"]
        self._is_cache_complete = False
        self._is_closed = threading.Event()
        self._seek_lock = threading.Lock()
        self._thread = threading.Thread(target=self._fill_cache, name="frame-images")
        self._thread.start()

    def list_random_access_views(self) -> list[str]:
        """Returns the views whose frames load equally fast in any order."""
        if not has_video_file(self._video):
            return list_views(self._has_thermal)
        return self._cached_views if self._is_cache_complete else []

    def read_image(self, index: int, view: str) -> bytes:
        """Returns `encode_view` of frame `index`, or raises `InputError` if it is unreadable or has no such `view`."""
        if (image := self._cache.read_array((index, view))) is None:
            with self._seek_lock:
                image = encode_view(self._cursor.read_frame(index), view, self._has_thermal)
        return image.tobytes()

    def close(self) -> None:
        """Ends the background pass, and deletes its file."""
        self._is_closed.set()
        self._thread.join()
        self._cache.close()

    def _fill_cache(self) -> None:
        if not has_video_file(self._video):
            return
        # `read_image` reports an error when the page requests that frame.
        with suppress(InputError, OSError), closing(self._video.iter_frames_or_errors()) as frames:
            for index, frame in enumerate(frames):
                with self._seek_lock:  # a frame that the user waits for takes precedence
                    if self._is_closed.is_set() or self._cache.is_full:
                        return
                if not isinstance(frame, DamagedFrameError):
                    for view in self._cached_views:
                        self._cache.add_array((index, view), encode_view(frame, view, self._has_thermal))
            self._is_cache_complete = not self._cache.is_full
