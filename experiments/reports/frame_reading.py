"""Reads selected frames of a sequence, for illustrations."""

from collections.abc import Collection, Iterator

from data_pipelines.datasets.sequence import Frame, VideoSequence
from data_pipelines.io.frame_sources import RandomAccessSource
from data_pipelines.io.raw_frame import DamagedFrameError


def read_frames(sequence: VideoSequence, indices: Collection[int]) -> Iterator[tuple[int, Frame]]:
    """Yields the readable frames among the ascending `indices`, with their indices."""
    if not isinstance(sequence.aligned_source, RandomAccessSource):
        for index, frame in enumerate(sequence.iter_frames_or_errors()):
            if index in indices and not isinstance(frame, DamagedFrameError):
                yield index, frame
        return
    for index in indices:
        try:
            yield index, sequence.read_frame(index)
        except DamagedFrameError:
            continue
