"""Tracks annotated videos once, and records what the box head is trained and validated on."""

import math
from collections.abc import Callable, Iterator
from contextlib import closing
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Int

from data_pipelines.datasets.sequence import VideoSequence
from data_pipelines.io.raw_frame import DamagedFrameError
from mmft_jax import boxes
from mmft_jax.mmft.box_head import BOX_FEATURE_COUNT, BoxExample
from mmft_jax.tracking.live import LiveTracker

_MAX_STRIDE = 2  # beyond it, motion and the tracker's moving averages differ too much from ordinary tracking
_MIN_CLIP_LENGTH = 50


class Clip(NamedTuple):
    """The frames of `video` to track. The first and the last have a visible target."""

    video: VideoSequence
    indices: Int[np.ndarray, "frames"]


class RecordedTrack(NamedTuple):
    """The frames of a clip, after its first, in which the annotated target is visible."""

    examples: BoxExample
    is_lost: Bool[np.ndarray, "frames"]

    def select_rows(self, rows: slice | np.ndarray) -> "RecordedTrack":
        """Returns the part of the track that `rows` indexes."""
        return RecordedTrack(BoxExample(*(array[rows] for array in self.examples)), self.is_lost[rows])


def plan_clips(videos: list[VideoSequence], max_frame_count: int) -> list[Clip]:
    """Selects about `max_frame_count` frames of `videos`: by a stride, then fewer videos, then the start of each.

    A video without two frames that have a visible target is omitted.
    """
    videos = [video for video in videos if len(video.visible_indices) > 1]
    total_count = sum(video.visible_indices[-1] - video.visible_indices[0] + 1 for video in videos)
    stride = min(math.ceil(total_count / max_frame_count), _MAX_STRIDE)
    if total_count > stride * max_frame_count:
        videos = videos[:: math.ceil(len(videos) * _MIN_CLIP_LENGTH / max_frame_count)]
    clips = []
    remaining_count = max_frame_count
    videos = sorted(videos, key=lambda video: np.ptp(video.visible_indices))  # long videos get what short ones leave
    for video_index, video in enumerate(videos):
        visible_indices = video.visible_indices
        indices = np.arange(visible_indices[0], visible_indices[-1] + 1, stride)
        is_sparse = len(visible_indices) < len(indices)
        indices = np.union1d(indices, visible_indices if is_sparse else visible_indices[-1:])
        labelled_positions = np.flatnonzero(np.isin(indices, visible_indices))
        quota = remaining_count // (len(videos) - video_index)
        last_position = labelled_positions[max(int(np.searchsorted(labelled_positions, quota)) - 1, 1)]
        clips.append(Clip(video, indices[: last_position + 1]))
        remaining_count -= last_position + 1
    return clips


def _iter_clip_frames(clip: Clip) -> Iterator[tuple[int, np.ndarray]]:
    selected_indices = set(clip.indices.tolist())
    with closing(clip.video.iter_frames_or_errors(clip.indices[0])) as frames:
        for index, frame in zip(range(clip.indices[0], clip.indices[-1] + 1), frames, strict=False):
            if index in selected_indices and not isinstance(frame, DamagedFrameError):
                yield index, frame


def record_track(live: LiveTracker, clip: Clip, report_frame: Callable[[], None]) -> RecordedTrack:
    """Tracks `clip` from its first readable annotated frame, and calls `report_frame` after each frame."""
    visible_indices = set(clip.video.visible_indices.tolist())
    live.state = None
    rows: list[list[float]] = []
    for index, frame in _iter_clip_frames(clip):
        expected_box = clip.video.boxes[index]
        if live.state is not None:
            result = live.update(frame)
            if index in visible_indices:
                rows.append([*result.box, *np.asarray(live.state.memory.box_features), *expected_box, result.lost])
        elif index in visible_indices:
            live.init(frame, expected_box)
        report_frame()
    table = np.array(rows, np.float32).reshape(len(rows), BOX_FEATURE_COUNT + 9)
    return RecordedTrack(BoxExample(table[:, :4], table[:, 4:-5], table[:, -5:-1]), is_lost=table[:, -1] > 0)


def select_learnable_rows(track: RecordedTrack, min_iou: float) -> BoxExample:
    """Returns the examples in which the tracker was on the target. A box head cannot correct the others."""
    is_on_target = boxes.compute_iou(track.examples.box, track.examples.expected_box) > min_iou
    return track.select_rows(is_on_target & ~track.is_lost).examples
