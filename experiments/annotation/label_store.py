"""One video's labels in memory and on disk, with their undo history."""

import os
import threading
from collections import deque
from contextlib import ExitStack
from itertools import takewhile
from pathlib import Path

from filelock import FileLock, Timeout

from data_pipelines.datasets.label_manifest import MANIFEST, Manifest
from data_pipelines.datasets.labelled import get_target_path, list_targets
from data_pipelines.io.label_files import Label, Labels, read_label_file, write_label_file
from experiments.annotation.videos import check_same_video
from experiments.common.output_files import compute_file_digest
from mmft_jax.errors import InputError

_MAX_UNDO_STEP_COUNT = 200

Changes = dict[tuple[int, int], Label | None]
"""The new label by target number and frame index. None removes a label."""


class LabelStore:
    """A change is visible only after its file is written. The directory is created by the first change.

    Args:
        directory: The video's label directory. It is locked against other processes until `close`.
        manifest: The description of the video.

    Raises:
        InputError: If `directory` is locked, is damaged, or holds the labels of another video or other files.
    """

    def __init__(self, directory: Path, manifest: Manifest) -> None:
        self.directory = directory
        self.lock = threading.RLock()
        """Every method acquires it. A caller holds it to read and change labels atomically."""
        self.revision = 0
        self._manifest = manifest
        self._labels: dict[int, Labels] = {}
        self._digests: dict[int, str | None] = {}
        self._revisions: dict[tuple[int, int], int] = {}  # in order of the last change
        self._undo_steps: deque[Changes] = deque(maxlen=_MAX_UNDO_STEP_COUNT)
        self._redo_steps: deque[Changes] = deque()
        self._file_lock = FileLock(directory.with_name(f".{directory.name}.annotate-lock"), thread_local=False)
        directory.parent.mkdir(parents=True, exist_ok=True)
        with ExitStack() as stack:
            try:
                stack.enter_context(self._file_lock.acquire(blocking=False))
            except Timeout:
                raise InputError(f"another annotate process is editing {directory}: use its page, or stop it") from None
            self._load_labels()
            stack.pop_all()

    def _load_labels(self) -> None:
        if not (self.directory / MANIFEST).exists():
            self._check_directory_is_unused()
            return
        stored_manifest = Manifest.read(self.directory)
        check_same_video(stored_manifest, self._manifest, self.directory)
        for target in list_targets(self.directory):
            path = get_target_path(self.directory, target)
            self._digests[target] = compute_file_digest(path)
            self._publish_labels(target, read_label_file(path, self._manifest.frame_count))
        if stored_manifest != self._manifest:  # the video has moved, or has a new thermal camera or transform
            self._manifest.write(self.directory)

    def _check_directory_is_unused(self) -> None:
        if os.path.lexists(self.directory) and (not self.directory.is_dir() or any(self.directory.glob("[!.]*"))):
            raise InputError(f"{self.directory} was not written by annotate: choose another `output_directory`")

    def close(self) -> None:
        """Unlocks the directory. Later changes raise `InputError`."""
        with self.lock:
            self._file_lock.release()

    def get_labels(self, target: int) -> Labels:
        """Returns the labels of `target`. Later changes do not modify the result."""
        return self._labels.get(target, {})

    def list_changes(self, revision: int) -> list[tuple[int, int, Label | None]]:
        """Returns the target, the frame index and the current label of each change after `revision`."""
        with self.lock:
            keys = takewhile(lambda key: self._revisions[key] > revision, reversed(self._revisions))
            return [(target, index, self.get_labels(target).get(index)) for target, index in keys]

    @property
    def can_undo(self) -> bool:
        return bool(self._undo_steps)

    @property
    def can_redo(self) -> bool:
        return bool(self._redo_steps)

    def apply_changes(self, changes: Changes, undo_step: Changes | None = None) -> None:
        """Saves `changes`, and records how to undo them.

        Args:
            changes: The new labels.
            undo_step: A dictionary that is initially empty. All calls with the same one are undone together.

        Raises:
            InputError: If another program has changed a label file.
            OSError: If a file cannot be written.
        """
        step = {} if undo_step is None else undo_step
        with self.lock:
            is_new_step = not step
            try:
                self._save_changes(changes, step)
            finally:  # the files of some targets may have been written
                if is_new_step and step:
                    self._undo_steps.append(step)
                    self._redo_steps.clear()

    def undo_step(self) -> tuple[int, int] | None:
        """Reverts the last step. Returns its first target and frame index, or None if there is no step."""
        return self._move_step(self._undo_steps, self._redo_steps)

    def redo_step(self) -> tuple[int, int] | None:
        """Reverts the last `undo_step`, and returns the same."""
        return self._move_step(self._redo_steps, self._undo_steps)

    def _move_step(self, source: deque[Changes], destination: deque[Changes]) -> tuple[int, int] | None:
        with self.lock:
            if not source:
                return None
            inverse: Changes = {}
            self._save_changes(source[-1], inverse)
            destination.append(inverse)
            return min(source.pop(), default=None)

    def _save_changes(self, changes: Changes, inverse: Changes) -> None:
        """Writes `changes`, and adds each replaced label to `inverse` unless it has that key already."""
        for target in sorted({target for target, _ in changes}):
            previous = self.get_labels(target)
            updates = {
                index: label
                for (number, index), label in changes.items()
                if number == target and label != previous.get(index)
            }
            if updates:
                self._write_labels(target, _merge_labels(previous, updates))
                self._publish_labels(target, updates)
            for index in updates:
                inverse.setdefault((target, index), previous.get(index))

    def _write_labels(self, target: int, labels: Labels) -> None:
        path = get_target_path(self.directory, target)
        if not self._file_lock.is_locked:
            raise InputError(f"{self.directory} is closed: reload the page")
        if compute_file_digest(path) != self._digests.get(target):
            raise InputError(f"another program has changed {path}: restart annotate to load it")
        if not (self.directory / MANIFEST).exists():
            self._check_directory_is_unused()
            self._manifest.write(self.directory)
        if labels:
            write_label_file(path, labels)
        else:
            path.unlink()
        self._digests[target] = compute_file_digest(path)

    def _publish_labels(self, target: int, updates: Labels | dict[int, Label | None]) -> None:
        self.revision += 1
        self._labels[target] = _merge_labels(self.get_labels(target), updates)
        for index in updates:
            self._revisions.pop((target, index), None)
            self._revisions[target, index] = self.revision


def _merge_labels(labels: Labels, updates: Labels | dict[int, Label | None]) -> Labels:
    return {index: label for index, label in {**labels, **updates}.items() if label}
