"""Writes `submission/` without replacing any file that `track` did not write."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from data_pipelines.scoring import submissions
from data_pipelines.scoring.records import Record
from experiments.common.output_files import Manifest, list_files
from experiments.tracking.config import TrackingConfig
from experiments.tracking.job import Job
from experiments.tracking.result_store import ResultFiles
from experiments.tracking.results import SequenceResult


def check_submission(result_files: list[ResultFiles], output_directory: Path, config: TrackingConfig) -> None:
    """Raises `InputError` if the submission of `result_files` would replace a file that must be kept."""
    manifest = _get_manifest(output_directory)
    if not manifest.directory.exists() or not _is_submittable([files.job for files in result_files], config):
        return
    placeholders = [submissions.SubmissionEntry(files.job.sequence, np.ones((1, 4)), [0.0]) for files in result_files]
    # The real submission logs the same warnings.
    with _disable_logger(submissions.__name__), _stage_submission(placeholders, output_directory, config) as directory:
        if directory is None:
            return
        records = (Record.read(files.box_paths[0]) for files in result_files)
        if not manifest.path.exists() and any(record and not record.outputs for record in records):
            manifest.adopt_files(list_files(directory))  # release 0.3.0 wrote these results, and no manifest
        manifest.check_files(directory)


def write_submission(results: list[SequenceResult], output_directory: Path, config: TrackingConfig) -> Path | None:
    """Writes the submission of `results`, and returns its directory, or None if they have no submission format."""
    if not _is_submittable([result.job for result in results], config):
        return None
    with _stage_submission(list(map(_create_entry, results)), output_directory, config) as directory:
        if directory is None:
            return None
        manifest = _get_manifest(output_directory)
        manifest.directory.mkdir(exist_ok=True)
        manifest.publish_files(directory)
    return manifest.directory


def _is_submittable(jobs: list[Job], config: TrackingConfig) -> bool:
    """Returns whether there are jobs, and all follow a benchmark's protocol: every frame, from the annotated box."""
    return bool(jobs) and not config.frames and all(job.is_annotated and not job.starts_from_mask for job in jobs)


def _create_entry(result: SequenceResult) -> submissions.SubmissionEntry:
    job = result.job
    if job.has_row is None or len(result.boxes) != job.frame_count:
        return submissions.SubmissionEntry(job.sequence, result.boxes, result.record.seconds)
    boxes = np.full((len(job.has_row), 4), np.nan)  # a benchmark expects a row for each annotated frame
    boxes[job.has_row] = result.boxes
    seconds = np.zeros(len(job.has_row))
    seconds[job.has_row] = result.record.seconds
    return submissions.SubmissionEntry(job.sequence, boxes, seconds.tolist())


def _get_manifest(output_directory: Path) -> Manifest:
    return Manifest(output_directory / "submission", "track")


@contextmanager
def _stage_submission(
    entries: list[submissions.SubmissionEntry], output_directory: Path, config: TrackingConfig
) -> Iterator[Path | None]:
    """Yields a temporary directory with the submission's files, or None if there is no submission."""
    with TemporaryDirectory() as temporary_directory:
        staging_directory = Path(temporary_directory) / output_directory.resolve().name  # it names the tracker
        staging_directory.mkdir(exist_ok=True)
        sorted_entries = sorted(entries, key=lambda entry: entry.sequence.name)
        yield submissions.write_submission(staging_directory, sorted_entries, config.submission)


@contextmanager
def _disable_logger(name: str) -> Iterator[None]:
    logger = logging.getLogger(name)
    logger.disabled = True
    try:
        yield
    finally:
        logger.disabled = False
