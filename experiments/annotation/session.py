"""The operations of the page on one open video."""

from functools import partial
from itertools import count
from pathlib import Path
from typing import Any, Literal

import numpy as np

from data_pipelines.datasets.sequence import VideoSequence
from data_pipelines.io.label_files import Box, Label
from experiments.annotation import views
from experiments.annotation.frame_cursor import FrameCursor
from experiments.annotation.frame_images import FrameImages
from experiments.annotation.label_store import Changes, LabelStore
from experiments.annotation.model_worker import ModelWorker
from experiments.annotation.tracking_run import TrackerPosition, TrackingRun, find_first_prompt, round_box
from experiments.annotation.videos import build_manifest
from mmft_jax.errors import InputError
from mmft_jax.spectra import RGB_CHANNEL_COUNT
from mmft_jax.tracking.live import check_box

RangeAction = Literal["accept", "absent", "clear"]

_session_ids = count(1)


class Session:
    """Its methods are thread-safe, and raise `InputError` for an invalid argument. An edit returns after it is saved.

    Args:
        video: The frames, with a registered thermal camera if there is one.
        directory: The video's label directory.
        worker: Loads the model and tracks.
    """

    def __init__(self, video: VideoSequence, directory: Path, worker: ModelWorker) -> None:
        manifest = build_manifest(video, directory)
        self.id = next(_session_ids)
        self._video = video
        self._frame_count = manifest.frame_count
        self._height, self._width, self._band_count = manifest.frame_shape
        self._band_names = views.list_band_names(video, self._band_count)
        self._worker = worker
        self._store = LabelStore(directory, manifest)
        try:
            self._model = worker.prepare_model(video)
            self.images = FrameImages(video)
        except BaseException:
            self._store.close()
            raise
        self._spectrum_cursor = FrameCursor(video)
        self._positions: dict[int, TrackerPosition] = {}
        self._run: TrackingRun | None = None
        self._serials = count()

    def close(self) -> None:
        """Ends tracking, and unlocks the label directory."""
        with self._store.lock:
            self._cancel_run()
            self._store.close()
        self.images.close()

    def describe_video(self) -> dict[str, Any]:
        """Returns what the page needs to know once."""
        description = "RGB" if self._band_count == RGB_CHANNEL_COUNT else f"{self._band_count} bands"
        if self._video.thermal:
            description += " and thermal" if self._model.video.thermal else " and thermal, which this model ignores"
        return {
            "id": self.id,
            "name": self._video.name,
            "description": description,
            "directory": str(self._store.directory),
            "frame_count": self._frame_count,
            "frame_rate": self._video.source.frame_rate,
            "width": self._width,
            "height": self._height,
            "band_names": self._band_names,
            "is_false_colour": self._band_count != RGB_CHANNEL_COUNT,
            "views": views.list_views(bool(self._video.thermal)),
        }

    def get_snapshot(self, revision: int) -> dict[str, Any]:
        """Returns the label changes after `revision`, and the progress. `serial` orders the snapshots."""
        with self._store.lock:
            return {
                "serial": next(self._serials),
                "revision": self._store.revision,
                "changes": self._store.list_changes(revision),
                "can_undo": self._store.can_undo,
                "can_redo": self._store.can_redo,
                "run": self._run and self._run.get_status(),
                "model": self._model.get_status(),
                "random_access_views": self.images.list_random_access_views(),
            }

    def check_index(self, index: int) -> int:
        """Returns `index` if the video has that frame."""
        if not 0 <= index < self._frame_count:
            raise InputError(f"{self._video.path} has {self._frame_count} frames, and no frame {index + 1}")
        return index

    def read_spectrum(self, index: int, x: int, y: int, box: Box | None) -> dict[str, Any]:
        """Returns the values of pixel `x, y` in frame `index`, and the mean values in the centre of `box`."""
        if not (0 <= x < self._width and 0 <= y < self._height):
            raise InputError(f"the pixel {x}, {y} is outside the {self._width}×{self._height} frame")
        frame = self._spectrum_cursor.read_frame(self.check_index(index))
        box_mean = views.compute_box_spectrum(frame, box) if box else None
        return {"values": frame[y, x].tolist(), "box_mean": None if box_mean is None else box_mean.tolist()}

    def set_box(self, target: int, index: int, box: Box) -> None:
        """Sets a person's `box` for `target` in frame `index`."""
        box = round_box(np.array(box))
        check_box(box, self._width, self._height)
        self._edit_target(target, {(target, self.check_index(index)): Label(box, "person")})

    def segment_point(self, target: int, index: int, point: tuple[float, float]) -> None:
        """Sets the box of `target` in frame `index` to that of the object at `point`, which is `x, y` in pixels."""
        tracker = self._model.create_tracker()
        frame = FrameCursor(self._model.video).read_frame(self.check_index(index))
        label = Label(round_box(tracker.init_from_point(frame, point)), "accepted")
        with self._store.lock:
            self._edit_target(target, {(target, index): label})
            if (first_prompt := find_first_prompt(self._store.get_labels(target))) == (index, label):
                self._positions[target] = TrackerPosition(tracker, index, label, first_prompt)  # it has the mask

    def edit_range(self, target: int, first: int, last: int, action: RangeAction) -> None:
        """Accepts the model's labels, marks `target` absent, or removes its labels, from frame `first` to `last`."""
        indices = range(self.check_index(first), self.check_index(last) + 1)
        with self._store.lock:
            changes: Changes = {}
            if action == "accept":
                for index, label in self._store.get_labels(target).items():
                    if index in indices and not label.is_reviewed:
                        changes[target, index] = Label(label.box, "accepted", label.confidence)
            else:
                new_label = Label(None, "person") if action == "absent" else None
                changes = {(target, index): new_label for index in indices}
            self._edit_target(target, changes)

    def undo_edit(self) -> tuple[int, int] | None:
        """Reverts the last edit or tracking run, and returns its first target and frame index if there is one."""
        with self._store.lock:
            self._cancel_run()
            self._run = None
            return self._store.undo_step()

    def redo_edit(self) -> tuple[int, int] | None:
        """Reverts the last `undo_edit`, and returns the same."""
        with self._store.lock:
            if self._store.can_redo:
                self._cancel_run()
            return self._store.redo_step()

    def start_tracking(self, targets: list[int], index: int) -> None:
        """Starts a `TrackingRun` of `targets` from frame `index`, instead of any run in progress."""
        with self._store.lock:
            run = TrackingRun(self._store, targets, self.check_index(index), self._frame_count, self._positions)
            self._cancel_run()
            self._run = run
            self._worker.submit_task(
                partial(run.track_frames, self._model.create_tracker, FrameCursor(self._model.video))
            )

    def stop_tracking(self) -> None:
        """Ends the run in progress after its current frame."""
        if self._run:
            self._run.stop()

    def _edit_target(self, target: int, changes: Changes) -> None:
        with self._store.lock:
            if self._run and target in self._run.targets:
                self._cancel_run()
            self._store.apply_changes(changes)

    def _cancel_run(self) -> None:
        if self._run:
            self._run.cancel()
