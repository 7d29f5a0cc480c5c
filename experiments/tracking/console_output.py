"""Prints the progress and the results of `track_sequences`."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from data_pipelines.datasets.sequence import MASKS
from experiments.common import cli
from experiments.common.output_files import shorten_messages
from experiments.tracking.job import Job
from experiments.tracking.results import SequenceResult, TrackingListener, TrackingReport
from mmft_jax.errors import InputError
from mmft_jax.evaluation import Score, ScoringProtocol, mean_score


class ProgressListener(TrackingListener):
    """Shows a progress bar on stderr."""

    @contextmanager
    def open_progress(self, frame_count: int) -> Iterator[Callable[[Job], object]]:
        with cli.create_progress_bar() as progress:
            task = progress.add_task("tracking", total=frame_count or None, note="")
            yield lambda job: progress.update(task, advance=1, note=job.sequence.name)


class PrintingListener(ProgressListener):
    """Also prints a line for each sequence. `options` is the running command's, as for `cli.format_message`."""

    def __init__(self, options: object) -> None:
        self._options = options

    def on_warning(self, message: str) -> None:
        print(cli.format_message(message, self._options), file=sys.stderr)

    def on_skip(self, error: InputError) -> None:
        print(cli.format_message(f"skipping a sequence: {error}", self._options), file=sys.stderr)

    def on_result(self, result: SequenceResult) -> None:
        notes = [cli.format_message(note, self._options) for note in _list_notes(result)]
        cli.console.print(f"{result.stem}: {_describe_result(result)}", *notes, sep="\n  ")


def print_summary(report: TrackingReport) -> None:
    """Prints the mean score and the output directories."""
    if len(report.scores) > 1:
        description = _describe_score(mean_score(report.scores), report.protocol)
        cli.console.print(f"Mean of {len(report.scores)} sequences: {description}")
    if report.results:
        cli.console.print(f"The boxes are in {report.output_directory}")
    if any(result.job.has_masks for result in report.results):
        cli.console.print(f"The masks are in {report.output_directory / MASKS}")
    if report.submission_directory:
        cli.console.print(f"The benchmark's own files are in {report.submission_directory}")


def _describe_result(result: SequenceResult) -> str:
    job = result.job
    sequence = job.sequence
    record = result.record
    channels = "RGB and thermal" if sequence.thermal else f"{sequence.bands} bands"
    parts = [f"{len(result.boxes)} frames of {channels}"]
    if len(job.targets) > 1:
        parts.append(f"{len(job.targets)} targets")
    if job.start_index:
        parts.append(f"starting at frame {job.start_index + 1}")
    if job.starts_from_mask:
        parts.append("from a mask")
    if correction_count := sum(
        index < len(result.boxes) for target in job.targets for index in sorted(target.prompts)[1:]
    ):
        parts.append(f"{correction_count} correction(s)")
    if result.outcome:
        tracks = zip(job.targets, result.outcome.tracks, strict=True)
        parts.append(f"{sum(track.lost[target.start_index :].sum() for target, track in tracks)} lost")
    else:
        parts.append("finished before")
    if record.frames_per_second:
        parts.append(f"{record.frames_per_second:.1f} frames/s")
    if result.score is not None:
        parts.append(_describe_score(result.score, result.protocol))
    return ", ".join(parts)


def _list_notes(result: SequenceResult) -> list[str]:
    sequence = result.job.sequence
    notes = []
    if (registration := result.job.registration) and not registration.is_default:
        notes.append(f"thermal transform: {registration.format_description()}")
    if result.job.has_row is not None:
        notes.append(f"{len(sequence) - result.job.frame_count} annotated frame(s) have no file, and no result row")
    if result.outcome:
        notes += shorten_messages([f"skipped: {error}" for error in result.outcome.damaged_frames])
    if result.outcome and result.outcome.frame_times:
        source_frame_count = result.outcome.frame_times[-1][0].source_frame
        notes.append(f"source_frames/{result.stem}.csv lists which of {source_frame_count} source frames were used")
    if result.stem != sequence.name:
        notes.append(f"the name {sequence.name} is in use, so this recording is named {result.stem}")
    notes += shorten_messages([f"{path} is from an earlier run, and was not updated" for path in result.stale_paths])
    return notes + result.scoring_notes


def _describe_score(score: Score, protocol: ScoringProtocol) -> str:
    return f"AUC {score.auc:.3f}, precision {score.precision:.3f} ({protocol.name} protocol)"
