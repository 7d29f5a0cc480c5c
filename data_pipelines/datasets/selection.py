"""Selects the videos of a data set for training and validation."""

import zlib
from dataclasses import replace
from pathlib import Path

from data_pipelines.datasets.discovery import find_sequences
from data_pipelines.datasets.layout import UnknownOffsetError
from data_pipelines.datasets.sequence import VideoSequence
from data_pipelines.io.raw_frame import DamagedFrameError
from data_pipelines.io.sensor import Sensor
from data_pipelines.io.video_sources import VideoSource
from data_pipelines.io.warn_once import warn_once
from mmft_jax.errors import InputError

_VALIDATION_FRACTION = 0.1
_MAX_VALIDATION_VIDEO_COUNT = 200


def find_annotated_videos(
    path: Path, sensor: Sensor | None = None, *, skip_video_files: bool = False
) -> list[VideoSequence]:
    """Finds the videos of a training split whose target is visible in at least one frame.

    Args:
        path: A data set, a prepared directory or one video. A video file without annotation is skipped with a warning.
        sensor: Overrides what the layout implies.
        skip_video_files: Whether every video file is skipped with a warning.

    Raises:
        InputError: If there is no such video, or a video has fewer boxes than frames.
    """
    videos = []
    skip_reasons = []
    for video in find_sequences(path, sensor, training=True):
        if isinstance(video.source, VideoSource) and (reason := _find_skip_reason(video, skip_video_files)):
            skip_reasons.append(f"{video.path} {reason}")
            continue
        try:
            box_count = len(video.boxes)
        except UnknownOffsetError as error:
            skip_reasons.append(str(error))
            continue
        if box_count < len(video):
            raise InputError(
                f"{video.annotation} has {box_count} boxes for {len(video)} frames: if only some frames are labelled, "
                "write the rows as frame,x,y,w,h"
            )
        if not len(video):
            warn_once(f"skipping {video.path}: it has no frames")
        elif video.visible_indices.size:
            videos.append(video)
    if not videos:
        raise InputError(next(iter(skip_reasons), f"no video in {path} has a frame with a visible target"))
    for reason in skip_reasons:
        warn_once(f"skipping a video: {reason}")
    return videos


def _find_skip_reason(video: VideoSequence, skip_video_files: bool) -> str | None:
    if skip_video_files:
        return "is a video file, which only the training commands read"
    if video.annotation is None:
        return f"has no annotation file, such as {video.path.stem}.txt"
    return None if len(video) else "is damaged, or has no frames"


def find_training_videos(
    path: Path,
    sensor: Sensor | None = None,
    thermal: bool = False,
    ignored_thermal_names: list[str] | None = None,
    *,
    skip_video_files: bool = False,
) -> list[VideoSequence]:
    """Finds the videos of `find_annotated_videos`, with the channels that the model reads.

    Args:
        path: A data set or a prepared directory.
        sensor: Overrides what the layout implies.
        thermal: If True, each video needs thermal frames, or masks to synthesise them from. If False, thermal frames
            are dropped.
        ignored_thermal_names: Receives the name of each video whose thermal frames are dropped.
        skip_video_files: Whether every video file is skipped with a warning.
    """
    videos = find_annotated_videos(path, sensor, skip_video_files=skip_video_files)
    if not thermal:
        if ignored_thermal_names is not None:
            ignored_thermal_names += [video.name for video in videos if video.thermal]
        return [replace(video, thermal=None) if video.thermal else video for video in videos]
    for video in videos:
        if not (video.thermal or video.masks):
            raise InputError(
                f"{video.path} has no thermal frames: expected visible/ and infrared/, as directories or videos"
            )
        video.check_thermal()
    return videos


def count_bands(videos: list[VideoSequence]) -> dict[Path, int]:
    """Returns the band count by video path. Images of one sensor have equal counts, so only one is opened."""
    cached_counts: dict[object, int] = {}
    counts = {}
    for video in videos:
        cache_key = video.sensor if video.source.has_image_files else video.path
        try:
            counts[video.path] = cached_counts[cache_key] = cached_counts.get(cache_key) or video.bands
        except DamagedFrameError as error:
            warn_once(f"skipping a video: {error}")
    return counts


def split_validation_videos(
    videos: list[VideoSequence], fraction: float = _VALIDATION_FRACTION
) -> tuple[list[VideoSequence], list[VideoSequence]]:
    """Returns the training and the validation videos: a `fraction` of all, rounded down, chosen by name alone."""
    count = min(int(fraction * len(videos)), _MAX_VALIDATION_VIDEO_COUNT)
    ranked = sorted(videos, key=lambda video: (zlib.crc32(video.name.encode(errors="replace")), video.name))
    return ranked[count:], ranked[:count]
