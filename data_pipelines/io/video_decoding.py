"""Decodes video with PyAV, and assigns each frame the index that it has in an undamaged file."""

import heapq
from bisect import bisect_left
from collections import deque
from collections.abc import Generator, Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import av
import numpy as np
from av.container import InputContainer
from av.video.reformatter import VideoReformatter
from av.video.stream import VideoStream
from jaxtyping import Real

from data_pipelines.io.limits import check_frame_shape
from mmft_jax.errors import InputError

_MAX_CONSECUTIVE_READ_ERRORS = 100
_MAX_REORDER_DISTANCE = 16
_MAX_LOST_FRAME_COUNT = 100_000  # a larger gap is a corrupt timestamp
_INDEXED_FORMATS = ("mov", "avi")  # their sample tables list every packet, also the damaged ones
_MAX_OVERHEAD_BYTES = {"matroska": 64, "flv": 64, "mpegts": 1024}  # between consecutive packets of an intact file
_DEFAULT_MAX_OVERHEAD_BYTES = 8192
_VP8_SHOW_FRAME_BIT = 0x10


class Keyframe(NamedTuple):
    """A packet at which decoding can start."""

    packet_index: int
    """Among all non-empty packets of the video stream."""
    frame_index: int
    """The first frame that is then decoded exactly as it is from the start of the file."""


FILE_START = Keyframe(0, 0)


class Timeline(NamedTuple):
    """The frames of a video file, including those that damage has destroyed."""

    timestamps: list[int]
    """One for each frame, in increasing order."""
    uses_packet_numbers: bool
    """Whether packet numbers replace presentation timestamps, which the container lacks or repeats."""
    keyframes: tuple[Keyframe, ...] = ()
    """In increasing order."""


@contextmanager
def open_video(path: Path) -> Iterator[tuple[InputContainer, VideoStream]]:
    """Opens a video file, and yields its container and main video stream.

    Raises:
        InputError: If the file has no decodable video stream, or its frames exceed the size limits.
    """
    try:  # with `sortdts`, AVI packets are located by the file's index, so damage does not renumber them
        options = {"fflags": "+sortdts"} if path.suffix.lower() == ".avi" else {}
        container = av.open(str(path.absolute()), container_options=options)
    except av.FFmpegError as error:
        raise InputError(
            f"cannot read the video {path}: it is damaged, or its codec is unknown ({error.strerror})"
        ) from error
    with container:
        yield container, select_video_stream(container, path)


def select_video_stream(container: InputContainer, origin: object) -> VideoStream:
    """Returns the main video stream of `container`. Errors name it as `origin`."""
    stream = container.streams.best("video")
    if not isinstance(stream, VideoStream) or stream.codec_context is None:
        raise InputError(f"cannot read the video {origin}: it has no video stream with a known codec")
    check_frame_shape((stream.codec_context.height, stream.codec_context.width), origin)
    return stream


def convert_frame(
    frame: av.VideoFrame, reformatter: VideoReformatter, origin: object
) -> Real[np.ndarray, "height width *channels"]:
    """Returns `frame` upright, as grey or RGB. More than 8 bits per sample give 16-bit values, or floats if grey."""
    check_frame_shape((frame.height, frame.width), origin)
    if frame.format.name.startswith("gray"):
        array = frame.to_ndarray()
    else:
        is_high_depth = max(component.bits for component in frame.format.components) > 8
        array = reformatter.reformat(frame, format="rgb48le" if is_high_depth else "rgb24").to_ndarray()
    return np.ascontiguousarray(np.rot90(array, round(frame.rotation / 90)))


def read_timeline(path: Path) -> Timeline:
    """Lists the frames of a video file from its packets, without decoding them where each packet is one frame."""
    with open_video(path) as (container, stream):
        format_name = container.format.name.partition(",")[0]
        max_overhead = _MAX_OVERHEAD_BYTES.get(format_name, _DEFAULT_MAX_OVERHEAD_BYTES)
        timestamps: list[int | None] = []
        damage_indices = []  # into `timestamps`
        expected_position = None
        is_truncated = False
        packet_count = 0
        keyframes = []  # with indices into `timestamps`, which are in decoding order
        for packet in _read_packets(container):
            if packet.pos is not None:
                if expected_position is not None and packet.pos - expected_position > max_overhead:
                    damage_indices.append(len(timestamps))  # the demuxer skipped bytes to resynchronise
                expected_position = packet.pos + packet.size + (packet.size // 10 if format_name == "mpegts" else 0)
            is_truncated = packet.is_corrupt
            if packet.is_corrupt:
                damage_indices.append(len(timestamps))
            packet_count += packet.stream_index == stream.index
            if packet.stream_index != stream.index or not _is_displayed(packet, stream):
                continue
            if packet.is_keyframe:
                keyframes.append(Keyframe(packet_count - 1, len(timestamps)))
            # A recording that starts between keyframes has leading packets that no player shows.
            if timestamps or packet.is_keyframe or format_name != "mpegts":
                timestamps.append(packet.pts)
        truncated_count = stream.frames - len(timestamps) if is_truncated and format_name == "mov" else 0
        may_have_field_packets = stream.codec_context.name == "h264" and stream.codec_context.field_order > 1
        is_reordered = stream.codec_context.has_b_frames
        damage_radius = 6 if is_reordered else 2
        # Program streams report no damage, but MPEG-1 and MPEG-2 have a constant rate, so any gap is damage.
        is_constant_rate = format_name == "mpeg" and stream.codec_context.name in ("mpeg1video", "mpeg2video")
    if may_have_field_packets:  # interlaced H.264 may store each field in its own packet
        with open_video(path) as (container, stream):
            frame_timestamps = [frame.pts for frame in _decode_packets(container, stream, number_packets=False)]
        damage_indices = [index * len(frame_timestamps) // max(len(timestamps), 1) for index in damage_indices]
        timestamps = frame_timestamps
        keyframes = []
    known_timestamps = [timestamp for timestamp in timestamps if timestamp is not None]
    if format_name == "avi" or len(set(known_timestamps)) < len(timestamps) or _has_restart(known_timestamps):
        # The decoder drops the leading frames of an open group of pictures, which misnumbers the next few.
        delay = _MAX_REORDER_DISTANCE if is_reordered else 0
        keyframes = [Keyframe(packet_index, index + delay) for packet_index, index in keyframes]
        return Timeline(list(range(len(timestamps))), uses_packet_numbers=True, keyframes=tuple(keyframes))
    damaged_ranges = [
        (min(nearby), max(nearby))
        for index in damage_indices
        if format_name not in _INDEXED_FORMATS
        and (nearby := known_timestamps[max(index - damage_radius, 0) : index + damage_radius])
    ]
    if is_constant_rate and known_timestamps:
        damaged_ranges = [(min(known_timestamps), max(known_timestamps))]
    complete = _fill_damaged_gaps(sorted(known_timestamps), damaged_ranges)
    if complete:
        complete += [complete[-1] + 1 + number for number in range(min(truncated_count, _MAX_LOST_FRAME_COUNT))]
    keyframes = [
        Keyframe(packet_index, bisect_left(complete, known_timestamps[index])) for packet_index, index in keyframes
    ]
    return Timeline(complete, uses_packet_numbers=False, keyframes=tuple(keyframes))


def _has_restart(timestamps: list[int]) -> bool:
    """Whether timestamps fall further than frame reordering explains, as they do in concatenated recordings."""
    later_timestamps = timestamps[2 * _MAX_REORDER_DISTANCE :]
    return any(later < earlier for earlier, later in zip(timestamps, later_timestamps, strict=False))


def _fill_damaged_gaps(timestamps: list[int], damaged_ranges: list[tuple[int, int]]) -> list[int]:
    """Inserts timestamps at the usual interval into gaps within `damaged_ranges`. Other gaps are a variable rate."""
    if not damaged_ranges or len(timestamps) < 3:
        return timestamps
    intervals = np.diff(timestamps)
    median_interval = np.quantile(intervals, 0.5, method="lower")
    usual_interval = intervals[abs(intervals - median_interval) < median_interval / 2].mean()  # undoes rounding
    complete = set(timestamps)
    for first, last in damaged_ranges:
        for before, after in pairwise(timestamps[bisect_left(timestamps, first) : bisect_left(timestamps, last) + 1]):
            step_count = int((after - before) / usual_interval + 0.25)  # a repeated field gives 1.5 intervals
            if step_count <= _MAX_LOST_FRAME_COUNT:
                complete.update(before + (after - before) * step // step_count for step in range(1, step_count))
    return sorted(complete)


def decode_frames(
    path: Path, timeline: Timeline, start: Keyframe = FILE_START
) -> Generator[av.VideoFrame | None, None, None]:
    """Yields one item for each of `timeline.timestamps` from `start` on: the frame, or None if it cannot be decoded.

    The packets before `start` are read and discarded, because a container's own seeking is inexact in several formats.
    """
    next_index = start.frame_index
    for use_threads in (True, False):
        # An error while the decoder's threads are drained discards intact frames too. A second pass recovers them.
        with open_video(path) as (container, stream), suppress(_DrainError):
            frames = _decode_packets(container, stream, timeline.uses_packet_numbers, use_threads, start.packet_index)
            is_reordered = timeline.uses_packet_numbers and stream.codec_context.has_b_frames
            for timestamp, frame in _sort_timestamps(frames, _MAX_REORDER_DISTANCE if is_reordered else 0):
                index = bisect_left(timeline.timestamps, timestamp)
                if index >= next_index and timeline.timestamps[index : index + 1] == [timestamp]:
                    yield from [None] * (index - next_index)
                    yield frame
                    next_index = index + 1
            break
    yield from [None] * (len(timeline.timestamps) - next_index)


class _DrainError(Exception):
    """A multithreaded decoder failed after the last packet."""


def _sort_timestamps(frames: Iterable[av.VideoFrame], window: int) -> Iterator[tuple[int, av.VideoFrame]]:
    """Pairs frames in display order with their timestamps in sorted order, looking `window` frames ahead."""
    pending: deque[av.VideoFrame] = deque()
    timestamps: list[int] = []
    for frame in frames:
        if frame.pts is not None:
            pending.append(frame)
            heapq.heappush(timestamps, frame.pts)
        if len(pending) > window:
            yield heapq.heappop(timestamps), pending.popleft()
    yield from zip(sorted(timestamps), pending, strict=True)


def _decode_packets(
    container: InputContainer,
    stream: VideoStream,
    number_packets: bool,
    use_threads: bool = False,
    first_packet_index: int = 0,
) -> Iterator[av.VideoFrame]:
    stream.codec_context.thread_type = "AUTO" if use_threads else "SLICE"
    packet_count = 0
    for packet_index, packet in enumerate(_read_packets(container, stream)):
        if number_packets and _is_displayed(packet, stream):
            packet.pts = packet_count
            packet_count += 1
        if packet_index < first_packet_index:
            continue
        with suppress(av.FFmpegError):
            yield from stream.codec_context.decode(packet)
    try:
        yield from stream.codec_context.decode(None)
    except av.FFmpegError as error:
        if use_threads:
            raise _DrainError from error


def _read_packets(container: InputContainer, *streams: VideoStream) -> Iterator[av.Packet]:
    """Yields the non-empty packets of `streams`, or of all streams, and continues after read errors."""
    error_count = 0
    while error_count < _MAX_CONSECUTIVE_READ_ERRORS:
        try:
            for packet in container.demux(*streams):
                if packet.size:
                    error_count = 0
                    yield packet
            return
        except (av.FFmpegError, IndexError):  # PyAV raises IndexError for a stream that damage has added
            error_count += 1


def _is_displayed(packet: av.Packet, stream: VideoStream) -> bool:
    """False for packets that an edit list excludes, and for VP8's hidden reference frames."""
    is_hidden = stream.codec_context.name == "vp8" and not memoryview(packet)[0] & _VP8_SHOW_FRAME_BIT
    return not packet.is_discard and not is_hidden
