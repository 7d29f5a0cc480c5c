"""The callable core of `track`: it checks the outputs, skips finished sequences, and tracks and scores the others."""

from collections.abc import Generator
from contextlib import closing
from functools import cache
from pathlib import Path

import jax

from data_pipelines.datasets.sequence import VideoSequence
from data_pipelines.io.annotations import read_boxes
from data_pipelines.io.video_sources import CameraSource
from data_pipelines.scoring.evaluation import choose_protocol, score_sequence
from data_pipelines.scoring.records import Record
from experiments.common.ignored_thermal import format_ignored_thermal
from experiments.common.output_files import create_staging_directory, shorten_messages
from experiments.tracking import inputs
from experiments.tracking.config import TrackingConfig
from experiments.tracking.job import Job, Outcome
from experiments.tracking.model_loading import LoadedModel, load_model
from experiments.tracking.prompts import PointPrompt
from experiments.tracking.result_store import ResultFiles
from experiments.tracking.results import SequenceResult, TrackingListener, TrackingReport
from experiments.tracking.runner import run_jobs
from experiments.tracking.submission_store import check_submission, write_submission
from experiments.tracking.targets import build_specified_targets
from mmft_jax.errors import InputError
from mmft_jax.evaluation import ScoringProtocol
from mmft_jax.modality import Modality
from mmft_jax.models.registry import get_modalities, get_named_models

_ACCELERATOR_BATCH_SIZE = 8


def track_sequences(
    sequences: list[VideoSequence],
    output_directory: Path,
    config: TrackingConfig,
    listener: TrackingListener | None = None,
) -> TrackingReport:
    """Tracks every sequence that is not finished, writes its files, and scores it if it is fully annotated.

    Args:
        sequences: The input.
        output_directory: Receives the result files, and the submission if no sequence fails.
        config: The model and the settings.
        listener: Receives progress events. Without one, nothing is printed.

    Returns:
        The results, and the errors of the sequences that failed. `raise_failures` raises those.

    Raises:
        InputError: If an output would replace a file that must be kept, or the model loads for no sequence.
    """
    listener = listener or TrackingListener()
    if config.target_parameters and len(sequences) > 1:
        name = config.target_parameters[0]
        raise InputError(f"the input holds {len(sequences)} sequences, but `{name}` specifies the target of one")
    if config.prompts and isinstance(sequences[0].source, CameraSource):
        raise InputError("`prompts` refers to frame numbers, which a camera does not have: use `box` or `point`")
    inputs.check_inputs_preserved(sequences, output_directory, config)
    jobs, failures = _create_jobs(sequences, config)
    _check_outputs(jobs, output_directory, config)
    jobs, load_failures = _load_models(jobs, config)
    failures += load_failures
    if jobs:  # a long run should not report these only at its end
        _report_ignored_thermal(sequences, config.model, listener)
        for failure in failures:
            listener.on_skip(failure)
    protocol = choose_protocol([job.sequence for job in jobs])
    results = []
    with closing(_complete_jobs(jobs, output_directory, config, protocol, listener)) as events:
        for event in events:
            if isinstance(event, InputError):
                failures.append(event)
            else:
                results.append(event)
                listener.on_result(event)
    return TrackingReport(
        output_directory=output_directory,
        sequence_count=len(sequences),
        results=results,
        failures=failures,
        protocol=protocol,
        submission_directory=None if failures else write_submission(results, output_directory, config),
    )


def _create_jobs(sequences: list[VideoSequence], config: TrackingConfig) -> tuple[list[Job], list[InputError]]:
    """Returns a job for each sequence that can be started, and the errors of the others."""
    modalities = get_modalities(config.model) if config.model else frozenset(Modality)
    targets = build_specified_targets(config)
    jobs = []
    failures = []
    for sequence in sequences:
        try:
            jobs.append(inputs.create_job(sequence, targets, config, modalities))
        except (InputError, OSError) as error:
            failures.append(InputError(error))
    return jobs, failures


def _report_ignored_thermal(sequences: list[VideoSequence], model: str | None, listener: TrackingListener) -> None:
    sequence_names = [sequence.name for sequence in sequences if sequence.thermal]
    if sequence_names and model and Modality.RGB_THERMAL not in get_modalities(model):
        alternatives = [name for name in get_named_models() if Modality.RGB_THERMAL in get_modalities(name)]
        listener.on_warning(format_ignored_thermal(model, sequence_names, alternatives))


def _check_outputs(jobs: list[Job], output_directory: Path, config: TrackingConfig) -> None:
    """Raises `InputError` if any result or submission file would replace a file that must be kept."""
    result_files = [ResultFiles(output_directory, job, job.sequence.name) for job in jobs]
    if conflicts := [conflict for files in result_files if (conflict := files.find_conflict(config.again))]:
        raise InputError("\n  ".join(shorten_messages(conflicts)))
    check_submission(result_files, output_directory, config)


def _load_models(jobs: list[Job], config: TrackingConfig) -> tuple[list[Job], list[InputError]]:
    """Returns the jobs whose model loads, and the errors of the others. If none loads, it raises the first error."""

    @cache
    def load_model_or_error(modality: Modality, band_count: int) -> LoadedModel | InputError:
        try:
            return load_model(config, modality, band_count)
        except InputError as error:
            return error

    errors = {}
    for job in jobs:
        if isinstance(model := load_model_or_error(job.modality, job.sequence.bands), InputError):
            errors[job] = model
        elif not model.predicts_masks and (feature := _find_segmentation_feature(job)):
            errors[job] = InputError(f"{feature} needs a model that segments, such as mmft-sam2, not {model.name}")
        else:
            job.model = model
    if errors and len(errors) == len(jobs):
        raise errors[jobs[0]]
    failures = [InputError(f"{job.sequence.name}: {error}") for job, error in errors.items()]
    return [job for job in jobs if job not in errors], failures


def _find_segmentation_feature(job: Job) -> str | None:
    """Returns the name of a feature of `job` that only a model with masks supports, if it uses one."""
    if job.has_masks:
        return "`masks`"
    points = (target.first_prompt for target in job.targets if isinstance(target.first_prompt, PointPrompt))
    return next((f"{point.origin}: a point" for point in points), None)


def _complete_jobs(
    jobs: list[Job],
    output_directory: Path,
    config: TrackingConfig,
    protocol: ScoringProtocol,
    listener: TrackingListener,
) -> Generator[SequenceResult | InputError, None, None]:
    """Yields the results of the finished jobs, then tracks the others and yields their results and errors."""
    pending_jobs = []
    for job in jobs:
        files = ResultFiles(output_directory, job, job.sequence.name)
        if not config.again and (record := files.read_finished_record()):
            yield _build_result(files, record, protocol, outcome=None)
        else:
            pending_jobs.append(job)
    if not pending_jobs:
        return
    batch_size = config.batch or (1 if jax.default_backend() == "cpu" else _ACCELERATOR_BATCH_SIZE)
    frame_count = sum(min(job.frame_count, job.max_frame_count or job.frame_count) for job in pending_jobs)
    with (
        create_staging_directory(output_directory) as staging_directory,
        listener.open_progress(frame_count) as on_frame,
        closing(run_jobs(pending_jobs, batch_size, staging_directory, on_frame)) as outcomes,
    ):
        for job, outcome in outcomes:
            if isinstance(outcome, InputError):
                yield outcome
                continue
            files = ResultFiles(output_directory, job, job.sequence.name)
            if job.is_live:  # a recording cannot be repeated, so it replaces no other
                files = files.with_unused_stem()
            yield _build_result(files, files.write(outcome, staging_directory, config.again), protocol, outcome)
            if outcome.error:
                yield InputError(f"{outcome.error}; the rows up to then are in {files.box_paths[0]}")


def _build_result(
    files: ResultFiles, record: Record, protocol: ScoringProtocol, outcome: Outcome | None
) -> SequenceResult:
    """Reads and scores the first target's file, so that the score has the rounding that `evaluate` sees."""
    job = files.job
    boxes = read_boxes(files.box_paths[0])
    score = None
    notes: list[str] = []
    if len(job.ground_truth_boxes) == len(boxes) > 1:
        try:
            score = score_sequence(boxes, job.sequence, protocol, notes).score
        except InputError as error:
            notes.append(f"not scored: {error}")
    return SequenceResult(
        job=job,
        stem=files.stem,
        boxes=boxes,
        record=record,
        outcome=outcome,
        protocol=protocol,
        score=score,
        scoring_notes=notes,
        stale_paths=files.list_stale_paths(),
    )
