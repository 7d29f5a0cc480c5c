"""Tracks targets forwards from a frame, and saves the model's labels around those of a person."""

import logging
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
from jaxtyping import Float

from data_pipelines.datasets.sequence import Frame
from data_pipelines.io.label_files import Box, Label, Labels
from data_pipelines.io.raw_frame import DamagedFrameError
from experiments.annotation.frame_cursor import FrameCursor
from experiments.annotation.label_store import Changes, LabelStore
from mmft_jax import boxes
from mmft_jax.errors import InputError
from mmft_jax.tracking.live import LiveTracker, Result

_SAVE_INTERVAL_SECONDS = 0.2  # each save rewrites the target's file
_MAX_SAVE_TIME_FRACTION = 0.1
_SPEED_WINDOW_FRAME_COUNT = 20


def round_box(box: Float[np.ndarray, "4"]) -> Box:
    """Returns `box` with the two decimals that are stored."""
    x, y, width, height = (round(float(value), 2) for value in box)
    return x, y, width, height


@dataclass
class TrackerPosition:
    """A tracker between two runs."""

    tracker: LiveTracker
    index: int
    """The last frame that it has processed."""
    label: Label
    """Its label in that frame."""
    first_prompt: tuple[int, Label] | None
    """The target's first reviewed box when the tracker started. If that changes, it may be another object."""


def find_first_prompt(labels: Labels) -> tuple[int, Label] | None:
    """Returns the frame index and the label of the first box that a person has set or accepted."""
    index = min((index for index, label in labels.items() if label.box and label.is_reviewed), default=None)
    return None if index is None else (index, labels[index])


class TrackingRun:
    """A reviewed box corrects the tracker, a reviewed absence is skipped, and every other label is replaced.

    Args:
        store: The labels. The caller must call `cancel` before it edits one of `targets`.
        targets: The target numbers. Each starts at its last box up to frame `index`, or else at its first box.
        index: The current frame.
        frame_count: The length of the video.
        positions: The trackers by target number. The run continues those that fit, and leaves its own there.

    Raises:
        InputError: If none of `targets` has a box.
    """

    def __init__(
        self, store: LabelStore, targets: list[int], index: int, frame_count: int, positions: dict[int, TrackerPosition]
    ) -> None:
        self._store = store
        self._labels = {target: store.get_labels(target) for target in targets}
        self._first_prompts = {target: find_first_prompt(labels) for target, labels in self._labels.items()}
        self._positions = positions
        self._resumed_positions = {
            target: positions.pop(target) for target in self._labels if self._can_resume(target, index)
        }
        self._start_indices = {
            target: start for target in targets if (start := self._find_start_index(target, index)) is not None
        }
        if not self._start_indices:
            raise InputError("the target has no box to start from: drag one")
        self.targets = set(self._start_indices)
        self.is_active = True
        self._indices = range(min(self._start_indices.values()), frame_count)
        self._saved_index = self._indices.start
        self._frame_times: deque[float] = deque(maxlen=_SPEED_WINDOW_FRAME_COUNT)
        self._undo_step: Changes = {}
        self._is_stopped = False
        self._error: str | None = None

    def _can_resume(self, target: int, index: int) -> bool:
        """Returns whether the earlier tracker stopped at frame `index`, whose label is its own or a correction."""
        position = self._positions.get(target)
        label = self._labels[target].get(index)
        if not (position and label and position.index == index):
            return False
        return (label == position.label or label.is_reviewed) and position.first_prompt == self._first_prompts[target]

    def _find_start_index(self, target: int, index: int) -> int | None:
        if target in self._resumed_positions:
            return index
        box_indices = [other for other, label in self._labels[target].items() if label.box]
        return max((other for other in box_indices if other <= index), default=min(box_indices, default=None))

    def stop(self) -> None:
        """Ends the run after the frame in progress, whose labels are saved."""
        self._is_stopped = True
        if not self._frame_times:  # it may wait for the model to compile
            self.cancel()

    def cancel(self) -> None:
        """Ends the run. It saves nothing more."""
        with self._store.lock:
            self.is_active = False

    def get_status(self) -> dict[str, Any]:
        """Returns the progress for the page."""
        times = tuple(self._frame_times)
        return {
            "is_active": self.is_active,
            "is_stopping": self._is_stopped,
            "index": self._saved_index,
            "done_count": self._saved_index - self._indices.start,
            "total_count": len(self._indices) - 1,
            "frames_per_second": (len(times) - 1) / (times[-1] - times[0]) if len(set(times)) > 1 else None,
            "error": self._error,
        }

    def track_frames(self, create_tracker: Callable[[], LiveTracker], cursor: FrameCursor) -> None:
        """Runs until the last frame of `cursor`, `stop`, `cancel` or an error, which `get_status` then reports."""
        try:
            self._track_frames(create_tracker, cursor)
        except (InputError, OSError) as error:
            self._error = str(error)
        except Exception as error:  # such as a device that is out of memory: the page must not wait forever
            logging.getLogger(__name__).exception("tracking failed")
            self._error = f"tracking failed: {error}"
        finally:
            self.cancel()

    def _track_frames(self, create_tracker: Callable[[], LiveTracker], cursor: FrameCursor) -> None:
        positions: dict[int, TrackerPosition] = {}
        changes: Changes = {}
        last_index = self._indices.start
        save_time = 0.0
        try:
            for index in self._indices:
                if self._is_stopped or not self.is_active:
                    break
                starting_targets = [target for target, start in self._start_indices.items() if start == index]
                running_positions = positions.copy()
                for target in starting_targets:
                    positions[target] = self._start_tracker(target, index, create_tracker, cursor)
                with suppress(DamagedFrameError):  # the frame remains unlabelled
                    changes |= self._advance_trackers(running_positions, index, cursor.read_frame(index))
                last_index = index
                self._frame_times.append(start_time := time.monotonic())
                if start_time >= save_time:
                    self._save_changes(changes, index)
                    duration = time.monotonic() - start_time
                    save_time = start_time + max(_SAVE_INTERVAL_SECONDS, duration / _MAX_SAVE_TIME_FRACTION)
        finally:
            self._save_changes(changes, last_index)
        self._positions.update(positions)

    def _start_tracker(
        self, target: int, index: int, create_tracker: Callable[[], LiveTracker], cursor: FrameCursor
    ) -> TrackerPosition:
        label = self._labels[target][index]
        position = self._resumed_positions.get(target)
        if position is None:  # an earlier tracker has seen later frames, in which it may have followed a distractor
            tracker = create_tracker()
            first_prompt = self._first_prompts[target]
            if first_prompt and first_prompt[0] < index:
                tracker.init(cursor.read_frame(first_prompt[0]), np.array(first_prompt[1].box))
            position = TrackerPosition(tracker, index, label, first_prompt)
        elif label.box in (None, position.label.box):
            return position
        position.tracker.correct(cursor.read_frame(index), np.array(label.box))
        position.label = label
        return position

    def _advance_trackers(self, positions: dict[int, TrackerPosition], index: int, frame: Frame) -> Changes:
        changes: Changes = {}
        for target, position in positions.items():
            label = self._labels[target].get(index)
            if label is None or not label.is_reviewed:
                label = _convert_result(position.tracker.update(frame))
                changes[target, index] = label
            elif label.box:
                position.tracker.correct(frame, np.array(label.box))
            position.index = index
            position.label = label
        return changes

    def _save_changes(self, changes: Changes, index: int) -> None:
        with self._store.lock:
            if self.is_active:
                self._store.apply_changes(changes, self._undo_step)
                self._saved_index = index
        changes.clear()


def _convert_result(result: Result) -> Label:
    box = round_box(result.box)
    has_box = not result.lost and boxes.is_present(np.array(box))
    return Label(box if has_box else None, "model", round(float(np.nan_to_num(result.score)), 3))
