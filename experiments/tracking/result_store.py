"""The result files of one sequence: whether they may be replaced, whether they are finished, and writing them.

A record is written before the files that it lists, with the digests of their new and their previous versions.
If the process is killed at any point, a record therefore still identifies every file that `track` wrote.
"""

import glob
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import chain, count
from pathlib import Path

import numpy as np

from data_pipelines.datasets.sequence import MASKS
from data_pipelines.io.annotations import read_boxes, write_boxes
from data_pipelines.io.digests import compute_digest
from data_pipelines.io.live_capture import FrameTime
from data_pipelines.scoring.confidence_files import get_confidence_path
from data_pipelines.scoring.records import Record, decode_path, encode_path
from experiments.common.output_files import compute_file_digest, move_file
from experiments.tracking.job import Job, Outcome
from experiments.tracking.mask_store import compute_directory_digest, find_foreign_entry, replace_directory
from experiments.tracking.prompts import BoxPrompt, Target
from mmft_jax import boxes
from mmft_jax.errors import InputError
from mmft_jax.system.atomic_write import write_atomically

_LIVE_INPUTS = "live"
_ADVICE = "choose another `output_directory`"


def _compute_output_digest(path: Path) -> str | None:
    """Returns the digest of a file or of a mask directory, or None if `path` is neither."""
    return compute_directory_digest(path) if path.is_dir() else compute_file_digest(path)


@dataclass(frozen=True)
class ResultFiles:
    """The files of `job` in `directory`. Their names start with `stem`."""

    directory: Path
    job: Job
    stem: str

    @property
    def box_paths(self) -> list[Path]:
        """The result file of each target."""
        if len(self.job.targets) == 1:
            return [self.directory / f"{self.stem}.txt"]
        return [self.directory / f"{self.stem}-{target.number}.txt" for target in self.job.targets]

    @property
    def _overlay_path(self) -> Path:
        return self.directory / f"{self.stem}.mp4"

    @property
    def _mask_directory(self) -> Path:
        return self.directory / MASKS / self.stem

    @property
    def _common_paths(self) -> tuple[Path, Path]:
        """The outputs that show all targets, and that a later run with other targets may replace."""
        return self._overlay_path, self._mask_directory

    @property
    def _source_frames_path(self) -> Path:
        return self.directory / "source_frames" / f"{self.stem}.csv"

    def _list_outputs(self, box_path: Path) -> list[Path]:
        """The files that the record of `box_path` lists. All targets have the same overlay, masks and source frames."""
        paths = [get_confidence_path(box_path), box_path]
        if self.job.has_overlay:
            paths.append(self._overlay_path)
        if self.job.has_masks:
            paths.append(self._mask_directory)
        if self.job.is_live:
            paths.append(self._source_frames_path)
        return paths

    def _get_key(self, path: Path) -> str:
        return encode_path(path.relative_to(self.directory).as_posix())

    def compute_inputs_digest(self) -> str:
        """Returns a digest of the frames, how they are read and registered, the prompts and the frame limit."""
        job = self.job
        if job.is_live:
            return _LIVE_INPUTS
        sources = [
            (part.aligned_source.fingerprint, part.sensor) for part in (job.sequence, job.sequence.thermal) if part
        ]
        start = [job.start_index] if job.start_index else []
        transform = np.asarray(job.thermal_transform).tolist()
        # `none` is omitted, because records that predate the option were tracked with the plain resize.
        registration = [transform] if job.sequence.thermal and transform != "none" else []
        first_prompts = [target.first_prompt.fingerprint for target in job.targets]
        prompts = [
            (target.number, index, prompt.fingerprint)
            for target in job.targets
            for index, prompt in target.prompts.items()
        ]
        # Likewise, the numbers and the indices are omitted if the first prompts imply them.
        implied_prompts = [(number, job.start_index, prompt) for number, prompt in enumerate(first_prompts, start=1)]
        schedule = [] if prompts == implied_prompts else [prompts]
        return compute_digest(sources, first_prompts, job.max_frame_count, *start, *registration, *schedule)

    def with_unused_stem(self) -> "ResultFiles":
        """Returns these files under the first of the stems NAME, NAME_2, NAME_3, ... that no file has."""
        name = self.job.sequence.name
        candidates = (replace(self, stem=name if number == 1 else f"{name}_{number}") for number in count(1))
        return next(candidate for candidate in candidates if not candidate._has_any_file())

    def _has_any_file(self) -> bool:
        paths = [*self._common_paths, self._source_frames_path]
        for box_path in self.box_paths:
            paths += [*self._list_outputs(box_path), Record.get_path(box_path)]
        return any(map(os.path.lexists, paths))

    def find_conflict(self, again: bool) -> str | None:
        """Returns why writing these files would lose data, or None if it would not.

        Args:
            again: Whether an edited result, or one of another target in the same input, may be replaced.
        """
        for box_path in self.box_paths:
            for parent in {path.parent for path in (Record.get_path(box_path), *self._list_outputs(box_path))}:
                if os.path.lexists(parent) and not parent.is_dir():
                    return f"{parent} is not a directory: {_ADVICE}"
        if self.job.is_live:  # a recording gets an unused stem
            return None
        for box_path, target in zip(self.box_paths, self.job.targets, strict=True):
            record = Record.read(box_path)
            if record is None and os.path.lexists(Record.get_path(box_path)):
                return f"{Record.get_path(box_path)} was not written by this release of track: {_ADVICE}"
            for path in filter(os.path.lexists, reversed(self._list_outputs(box_path))):
                if path in self._common_paths and box_path != self.box_paths[0]:
                    continue  # checked with the first target
                if conflict := self._find_file_conflict(path, box_path, record, again):
                    return conflict
            if record and box_path.exists() and not again and not self._is_same_target(record, box_path, target):
                return f"{box_path} is the result of another target or input: {_ADVICE}, or replace it with `again`"
        return None

    def _find_file_conflict(self, path: Path, box_path: Path, record: Record | None, again: bool) -> str | None:
        digest = _compute_output_digest(path)
        is_common = path in self._common_paths
        if is_common:
            box_path, record = self._find_owner(path, digest) or (box_path, None)
        own_digests = self._list_own_digests(path, box_path, record) if record else []
        has_own_type = path.is_dir() and not path.is_symlink() if path == self._mask_directory else path.is_file()
        if record is None or not own_digests or not has_own_type:
            return f"{path} was not written by track: move it, or {_ADVICE}"
        if (box_path.exists() or is_common) and self._is_of_other_input(record):
            source = decode_path(record.source) if record.source else "a camera"
            return f"{path} is the result of another input, {source}: delete it, or {_ADVICE}"
        if digest not in own_digests:
            if path.is_dir() and (foreign_path := find_foreign_entry(path, len(record.seconds))):
                return f"{foreign_path} was not written by track: move it, or {_ADVICE}"
            if not again:
                return f"{path} was edited after track wrote it: move it, {_ADVICE}, or replace it with `again`"
        if not again and box_path not in self.box_paths:
            content = "holds the masks" if path.is_dir() else "is the overlay"
            return f"{path} {content} of another target: {_ADVICE}, or replace it with `again`"
        return None

    def _find_owner(self, path: Path, digest: str | None) -> tuple[Path, Record] | None:
        """Returns a result whose record lists `path`, and that record. One that lists `digest` has priority."""
        owner = None
        for box_path in chain(self.box_paths, self._iter_other_box_paths()):
            if (record := Record.read(box_path)) and (own_digests := self._list_own_digests(path, box_path, record)):
                if digest in own_digests:
                    return box_path, record
                owner = owner or (box_path, record)
        return owner

    def _iter_other_box_paths(self) -> Iterator[Path]:
        """Yields the result paths that have a record, and that other targets of this sequence would have."""
        pattern = re.compile(rf"{re.escape(self.stem)}(-\d+)?")
        for record_path in sorted(Record.get_path(self.box_paths[0]).parent.glob(f"{glob.escape(self.stem)}*.json")):
            box_path = self.directory / f"{record_path.stem}.txt"
            if pattern.fullmatch(record_path.stem) and box_path not in self.box_paths:
                yield box_path

    def list_stale_paths(self) -> list[Path]:
        """Returns the masks and the other targets' results that an earlier run wrote for this input."""
        stale_paths = []
        for box_path in () if self.job.is_annotated or self.job.is_live else self._iter_other_box_paths():
            if (record := Record.load_for_result(box_path)) and not self._is_of_other_input(record):
                stale_paths.append(box_path)
        if self._mask_directory.exists() and self._find_owner(self._mask_directory, None):
            record = Record.read(self.box_paths[0])
            if record and self._get_key(self._mask_directory) not in record.outputs:
                stale_paths.append(self._mask_directory)
        return stale_paths

    def _list_own_digests(self, path: Path, box_path: Path, record: Record) -> list[str | None]:
        """The digests of the versions of `path` that were written with `record`, or that it was about to replace."""
        if record.outputs:
            key = self._get_key(path)
            return [digests[key] for digests in (record.outputs, record.previous_outputs) if key in digests]
        # Records of release 0.3.0 have only the digest of `box_path`.
        if path == box_path and Record.load_for_result(box_path) is None:
            return [record.result]
        is_listed = record.overlay if path == self._overlay_path else path != self._mask_directory
        return [compute_file_digest(path)] if is_listed else []

    def _is_of_other_input(self, record: Record) -> bool:
        if record.inputs == _LIVE_INPUTS:
            return True
        if record.source is None or record.relative_source is None:
            return False
        source = decode_path(record.source)
        paths = [source, self.directory / decode_path(record.relative_source)]
        if any(path.exists() and path.samefile(self.job.sequence.path) for path in paths):
            return False
        is_moved = not source.exists() and record.inputs == self.compute_inputs_digest()
        return not is_moved

    def _is_same_target(self, record: Record, box_path: Path, target: Target) -> bool:
        if record.is_annotated and self.job.is_annotated:  # a corrected annotation marks the same target
            return True
        prompt = target.first_prompt
        if not isinstance(prompt, BoxPrompt):
            return record.first_prompt == compute_digest(prompt.fingerprint)
        rows = read_boxes(box_path)
        if record.source is None and record.inputs != self.compute_inputs_digest():
            # Release 0.3.0 recorded no source, so only the length and the first box identify it.
            frame_count = self.job.frame_count
            if len(rows) != min(frame_count, self.job.max_frame_count or frame_count):
                return False
        present_rows = rows[boxes.is_present(rows)]
        return len(present_rows) > 0 and np.allclose(present_rows[0], prompt.box, atol=1e-3)

    def read_finished_record(self) -> Record | None:
        """Returns the last target's record if every file exists, with the same model, settings and input."""
        if self.job.is_live:
            return None
        inputs_digest = self.compute_inputs_digest()
        record = None
        for box_path in self.box_paths:
            record = Record.load_for_result(box_path)
            if record is None or record.tracker != self.job.model.digest or record.inputs != inputs_digest:
                return None
            paths = self._list_outputs(box_path)
            if not record.outputs:  # an overlay of release 0.3.0 is not H.264, and may be truncated
                paths = [self._overlay_path] if self.job.has_overlay else []
            if not all(
                path.exists() and _compute_output_digest(path) == record.outputs.get(self._get_key(path))
                for path in paths
            ):
                return None
        return record

    def write(self, outcome: Outcome, staging_directory: Path, again: bool) -> Record:
        """Writes every file, and returns the last target's record.

        Args:
            outcome: The tracks, and the temporary overlay and masks.
            staging_directory: Holds the files until all are complete.
            again: As for `find_conflict`.

        Raises:
            InputError: If a conflicting file has appeared during tracking.
        """
        if conflict := self.find_conflict(again):
            raise InputError(conflict)
        staged_paths = self._stage_files(outcome, staging_directory)
        for box_path, target in zip(self.box_paths, self.job.targets, strict=True):
            record = self._build_record(box_path, target, outcome, staged_paths)
            record.write(box_path)
        for path, staged_path in staged_paths.items():
            (replace_directory if path == self._mask_directory else move_file)(staged_path, path)
        return record

    def _stage_files(self, outcome: Outcome, staging_directory: Path) -> dict[Path, Path]:
        """Returns each file's temporary path by its final path."""
        staged_paths = {self._overlay_path: outcome.overlay_path} if outcome.overlay_path else {}
        if outcome.mask_directory:
            staged_paths[self._mask_directory] = outcome.mask_directory

        def stage_file(path: Path) -> Path:
            staged_paths[path] = staging_directory / path.relative_to(self.directory)
            staged_paths[path].parent.mkdir(exist_ok=True)
            return staged_paths[path]

        if outcome.frame_times:
            table = np.reshape(outcome.frame_times, (len(outcome.frame_times), -1))
            prefixes = ["", "thermal_"] if self.job.sequence.thermal else [""]
            columns = [prefix + name for prefix in prefixes for name in FrameTime._fields]
            _write_table(stage_file(self._source_frames_path), columns, ["%d", "%.3f", "%.3f"] * len(prefixes), table)
        for box_path, track in zip(self.box_paths, outcome.tracks, strict=True):
            table = np.column_stack([track.scores, track.lost])
            _write_table(stage_file(get_confidence_path(box_path)), ["score", "lost"], ["%.4f", "%d"], table)
            write_boxes(stage_file(box_path), track.boxes)
        return staged_paths

    def _build_record(self, box_path: Path, target: Target, outcome: Outcome, staged_paths: dict[Path, Path]) -> Record:
        job = self.job
        previous_outputs = {}
        if previous_record := Record.read(box_path):
            for path in {*self._list_outputs(box_path), *self._common_paths}:
                digest = _compute_output_digest(path)
                if digest and digest in self._list_own_digests(path, box_path, previous_record):
                    previous_outputs[self._get_key(path)] = digest
        source = job.sequence.path.resolve()
        is_on_same_drive = source.drive == self.directory.resolve().drive
        relative_source = os.path.relpath(source, self.directory.resolve()) if is_on_same_drive else source
        return Record(
            model=job.model.name,
            tracker=job.model.digest,
            inputs=self.compute_inputs_digest(),
            bands=job.sequence.bands,
            result=compute_digest(staged_paths[box_path].read_bytes()),
            overlay=job.has_overlay or self._get_key(self._overlay_path) in previous_outputs,
            seconds=[float(f"{seconds:.4g}") for seconds in outcome.seconds],
            start_index=target.start_index,
            is_annotated=job.is_annotated,
            first_prompt=compute_digest(target.first_prompt.fingerprint),
            source=None if job.is_live else encode_path(source),
            relative_source=None if job.is_live else encode_path(relative_source),
            outputs={
                self._get_key(path): _compute_output_digest(staged_paths[path]) or ""
                for path in self._list_outputs(box_path)
            },
            previous_outputs=previous_outputs,
        )


def _write_table(path: Path, columns: list[str], formats: list[str], table: np.ndarray) -> None:
    """Writes a CSV file whose first column, `frame`, is the result's row number."""
    numbered_table = np.column_stack([np.arange(1, len(table) + 1), table])
    with write_atomically(path) as partial_path:
        header = ",".join(["frame", *columns])
        np.savetxt(partial_path, numbered_table, fmt=["%d", *formats], delimiter=",", header=header, comments="")
