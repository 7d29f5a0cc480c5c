"""Writes images to an H.264 video file that browsers and notebooks play."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from fractions import Fraction
from pathlib import Path
from typing import Protocol

import av
import cv2
import numpy as np
from jaxtyping import UInt8

from mmft_jax.system.atomic_write import write_atomically

_TIME_BASE = Fraction(1, 90_000)
_ENCODER_OPTIONS = {"preset": "ultrafast", "crf": "23"}
_BT601 = 6  # FFmpeg's code for the matrix that OpenCV converts with; browsers assume BT.709 if it is untagged


class WriteImage(Protocol):
    def __call__(self, image: UInt8[np.ndarray, "height width 3"], seconds: float | None = None) -> None:
        """Appends the RGB `image`, shown at the time `seconds`, or by default at the constant frame rate."""


@contextmanager
def open_video_writer(path: Path, rate: float) -> Iterator[WriteImage]:
    """Yields a function that appends an image to the MP4 file `path`, at the size of the first image.

    Args:
        path: The file, which appears only if every write succeeds.
        rate: Frames per second.

    Raises:
        OSError: If the file cannot be encoded or written.
    """
    frame_count = 0
    last_timestamp = -1

    def write_image(image: UInt8[np.ndarray, "height width 3"], seconds: float | None = None) -> None:
        nonlocal frame_count, last_timestamp
        if not frame_count:  # yuv420p needs even sides
            encoder.height = max(image.shape[0] // 2 * 2, 2)
            encoder.width = max(image.shape[1] // 2 * 2, 2)
        planes = cv2.cvtColor(cv2.resize(image, (encoder.width, encoder.height)), cv2.COLOR_RGB2YUV_I420)
        frame = av.VideoFrame.from_ndarray(np.asarray(planes, np.uint8), format="yuv420p")
        last_timestamp = max(
            round((frame_count / rate if seconds is None else seconds) / _TIME_BASE), last_timestamp + 1
        )
        frame.pts = last_timestamp
        frame.time_base = _TIME_BASE
        container.mux(stream.encode(frame))
        frame_count += 1

    with write_atomically(path) as partial_path:
        container = av.open(str(partial_path.absolute()), "w", "mp4", container_options={"movflags": "+faststart"})
        try:
            stream = container.add_stream("libx264", Fraction(rate).limit_denominator(1001), _ENCODER_OPTIONS)
            encoder = stream.codec_context
            encoder.pix_fmt = "yuv420p"
            encoder.time_base = _TIME_BASE
            encoder.colorspace = _BT601
            encoder.thread_type = "AUTO"
            yield write_image
            container.mux(stream.encode(None))
            container.close()
        except av.FFmpegError as error:
            raise OSError(error.errno, error.strerror) from error
        finally:
            with suppress(av.FFmpegError):
                container.close()
