"""Runs trackers over sequences, and batches the targets of several sequences."""

import time
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import replace
from itertools import islice, takewhile
from pathlib import Path
from typing import TypeVar, cast

import numpy as np

from data_pipelines.datasets.sequence import MASKS, Frame
from data_pipelines.datasets.thermal_registration import register_thermal
from data_pipelines.io.mask_files import LabelMap
from data_pipelines.io.raw_frame import DamagedFrameError
from data_pipelines.io.video_sources import CameraSession, CameraSource, open_cameras
from experiments.reports.video_writer import open_video_writer
from experiments.tracking.job import Job, Outcome, Track
from experiments.tracking.mask_store import MaskWriter
from experiments.tracking.model_loading import compile_update
from experiments.tracking.overlay import OverlayWriter
from mmft_jax.errors import InputError
from mmft_jax.system.signals import defer_signals
from mmft_jax.tracking.live import LiveTracker, Result

T = TypeVar("T")

_RESULT_BEFORE_START = Result(np.full(4, np.nan), score=0.0, lost=True)


def run_jobs(
    jobs: list[Job], batch_size: int, staging_directory: Path, on_frame: Callable[[Job], object]
) -> Generator[tuple[Job, Outcome | InputError], None, None]:
    """Yields each job when it ends, with its outcome or its error. A job with invalid input stops no other.

    Args:
        jobs: The jobs, in the order in which they start.
        batch_size: The maximum number of targets in one network call.
        staging_directory: Receives the overlays and the masks.
        on_frame: Called after each frame.
    """
    batch_size = min(batch_size, sum(len(job.targets) for job in jobs))
    pending_jobs = iter(jobs)
    active_runners: list[SequenceRunner] = []
    try:
        while True:
            while sum(len(runner.job.targets) for runner in active_runners) < batch_size:
                if (job := next(pending_jobs, None)) is None:
                    break
                runner = SequenceRunner(job, staging_directory, on_frame)
                active_runners.append(runner)
                runner.start(batch_size)
                if runner.outcome is not None:
                    active_runners.remove(runner)
                    yield job, runner.outcome
            if not active_runners:
                return
            trackers = [tracker for runner in active_runners for tracker in runner.trackers]
            frames = [runner.frame for runner in active_runners for _ in runner.trackers]
            results = iter(LiveTracker.update_together(trackers, frames, batch_size))
            sequence_count = len(active_runners)
            for runner in active_runners.copy():
                runner.record_results(list(islice(results, len(runner.trackers))), sequence_count)
                if runner.outcome is not None:
                    active_runners.remove(runner)
                    yield runner.job, runner.outcome
    finally:
        for runner in active_runners:
            runner.cancel()


class SequenceRunner:
    """Reads the frames of one job and records its rows. The caller updates `trackers`, so that it can batch them.

    After `start` and after each `record_results`, either `outcome` is set or `trackers` await an update on `frame`.
    They exclude the targets that have not started, and those that have a prompt in that frame.
    """

    frame: Frame

    def __init__(self, job: Job, staging_directory: Path, on_frame: Callable[[Job], object]) -> None:
        self.job = job
        self.trackers: list[LiveTracker] = []
        self.outcome: Outcome | InputError | None = None
        self._on_frame = on_frame
        self._overlay_path = staging_directory / f"{job.sequence.name}.mp4" if job.has_overlay else None
        self._overlay_writer: OverlayWriter | None = None
        self._mask_directory = staging_directory / MASKS / job.sequence.name if job.has_masks else None
        self._mask_writer: MaskWriter | None = None
        self._trackers_by_number: dict[int, LiveTracker] = {}
        self._prompt_results: dict[int, Result] = {}
        self._resources = ExitStack()
        self._session = CameraSession()
        self._frames: Iterator[Frame | DamagedFrameError] = iter(())
        self._rows: list[list[Result]] = []
        self._seconds: list[float] = []
        self._damaged_frames: list[DamagedFrameError] = []
        self._sequence_count = 1
        self._row_start_time = 0.0

    def start(self, batch_size: int) -> None:
        """Opens the input and the outputs, and starts the first targets. A live job compiles for `batch_size` first."""
        job = self.job
        with self._handle_end():
            job.sequence, job.registration = register_thermal(job.sequence, job.thermal_transform)
            if self._overlay_path:
                video_writer = open_video_writer(self._overlay_path, job.sequence.source.frame_rate)
                self._overlay_writer = OverlayWriter(job, self._resources.enter_context(video_writer))
            if self._mask_directory:
                self._mask_writer = MaskWriter(self._mask_directory)
            if job.is_live:  # prefetching would make each frame one update old
                self._compile_trackers(batch_size)
                self._frames = islice(self._open_cameras(), job.max_frame_count)
            else:
                frames = _prefetch(islice(job.iter_frames_or_errors(), job.max_frame_count))
                self._frames = self._resources.enter_context(closing(frames))
            self._row_start_time = time.perf_counter()
            self._read_frame()

    def record_results(self, results: list[Result], sequence_count: int) -> None:
        """Records the update on `frame`, and reads the next frame.

        Args:
            results: The result of each of `trackers`.
            sequence_count: The number of sequences in the batch, among which its time is divided.
        """
        self._sequence_count = sequence_count
        with self._handle_end():
            self._record_row(self.frame, self._merge_results(results))
            self._read_frame()

    def cancel(self) -> None:
        """Closes the input, and discards an incomplete overlay."""
        with suppress(CancelledError), self._resources:
            raise CancelledError

    @contextmanager
    def _handle_end(self) -> Iterator[None]:
        """Closes the resources if the block raises or sets `outcome`. An `InputError` becomes the outcome."""
        try:
            with self._resources:
                yield
                if self.outcome is None:
                    self._resources = self._resources.pop_all()
        except InputError as error:
            self.outcome = error

    def _read_frame(self) -> None:
        """Sets `frame` to the next frame that needs an update, or sets `outcome`. Other frames get their rows here."""
        job = self.job
        for frame in self._frames:
            index = len(self._rows)
            if index < job.start_index:
                self._record_row(frame, [_RESULT_BEFORE_START] * len(job.targets))
                continue
            if isinstance(frame, DamagedFrameError):
                self._record_damaged_frame(frame)
                continue
            if index > job.start_index and frame.shape[-1] != self.frame.shape[-1]:
                raise InputError(
                    f"{job.sequence.path}: frame {index + 1} has {frame.shape[-1]} bands, unlike the first"
                )
            self._apply_prompts(frame, index)
            if self.trackers:
                return
            self._record_row(frame, self._merge_results([]))
        self.outcome = self._build_outcome()

    def _apply_prompts(self, frame: Frame, index: int) -> None:
        """Starts or corrects the targets that have a prompt in row `index`, and sets `trackers` to the other tracks."""
        self.frame = frame
        self.trackers = []
        self._prompt_results = {}
        for target in self.job.targets:
            if index == target.start_index:
                self._trackers_by_number[target.number] = self.job.model.create_tracker()
            if prompt := target.prompts.get(index):
                try:
                    prompt.check_frame_size(width=frame.shape[1], height=frame.shape[0])
                    box = prompt.apply(self._trackers_by_number[target.number], frame)
                except InputError as error:
                    raise InputError(f"{prompt.origin}: {error}") from error
                self._prompt_results[target.number] = Result(np.asarray(box), score=1.0, lost=False)
            elif index > target.start_index:
                self.trackers.append(self._trackers_by_number[target.number])

    def _merge_results(self, update_results: list[Result]) -> list[Result]:
        """Returns the result of every target in `frame`, from the results of `trackers` and of the prompts."""
        updated_numbers = (
            target.number for target in self.job.targets if self._trackers_by_number.get(target.number) in self.trackers
        )
        results = dict(zip(updated_numbers, update_results, strict=True)) | self._prompt_results
        return [results.get(target.number, _RESULT_BEFORE_START) for target in self.job.targets]

    def _record_damaged_frame(self, error: DamagedFrameError) -> None:
        index = len(self._rows)
        if index == self.job.start_index:
            raise error
        if prompts := [target.prompts[index] for target in self.job.targets if index in target.prompts]:
            raise InputError(f"{prompts[0].origin}: move this prompt to a readable frame: {error}")
        self._damaged_frames.append(error)
        self._record_row(error, [Result(previous.box, score=0.0, lost=True) for previous in self._rows[-1]])

    def _record_row(self, frame: Frame | DamagedFrameError, results: list[Result]) -> None:
        index = len(self._rows)
        self._rows.append(results)
        self._seconds.append((time.perf_counter() - self._row_start_time) / self._sequence_count)
        label_map = None
        if self._mask_writer:
            label_map = None if isinstance(frame, DamagedFrameError) else self._build_label_map(frame, results)
            self._mask_writer.write_row(index, label_map)
        if self._overlay_writer:
            seconds = self._session.get_elapsed_seconds(index) if self.job.is_live else None
            self._overlay_writer.write_row(index, frame, results, label_map, seconds)
        self._on_frame(self.job)
        self._row_start_time = time.perf_counter()

    def _build_label_map(self, frame: Frame, results: list[Result]) -> LabelMap:
        """Where masks overlap, the target with the higher score gets the pixel."""
        label_map = np.zeros(frame.shape[:2], np.uint8)
        for target, result in sorted(zip(self.job.targets, results, strict=True), key=lambda pair: pair[1].score):
            if not result.lost:
                label_map[self._trackers_by_number[target.number].mask()] = target.number
        return label_map

    def _build_outcome(self) -> Outcome:
        row_count = len(self._rows)
        last_start_index = max(target.start_index for target in self.job.targets)
        if row_count <= last_start_index:
            raise InputError(
                f"{self.job.sequence.path}: the target first appears in frame {last_start_index + 1}, "
                f"but tracking ends after {row_count} frames"
            )
        results_by_target = zip(*self._rows, strict=True)
        return Outcome(
            tracks=[Track(*map(np.array, zip(*results, strict=True))) for results in results_by_target],
            seconds=self._seconds,
            damaged_frames=self._damaged_frames,
            overlay_path=self._overlay_path,
            mask_directory=self._mask_directory,
            frame_times=self._session.frame_times[:row_count],
            error=self._session.error,
        )

    def _compile_trackers(self, batch_size: int) -> None:
        """Runs the trackers on a sample frame. Otherwise a live target would move while they compile."""
        self._apply_prompts(next(iter(self.job.sequence)), index=0)
        compile_update(list(self._trackers_by_number.values()), self.frame, batch_size)

    def _open_cameras(self) -> Iterator[Frame | DamagedFrameError]:
        """Connects to the job's cameras, and returns their frames up to the first SIGINT or SIGTERM."""
        sequence = self.job.sequence
        sources = [cast(CameraSource, camera.source) for camera in (sequence, sequence.thermal) if camera]
        session = self._resources.enter_context(open_cameras(sources))
        self._session = session
        thermal = sequence.thermal and replace(sequence.thermal, source=session.cameras[1])
        received_signals = self._resources.enter_context(defer_signals())  # Ctrl-C is the normal end of a recording
        frames = replace(sequence, source=session.cameras[0], thermal=thermal).iter_frames_or_errors()
        return takewhile(lambda _: not received_signals or len(session.frame_times) == 1, frames)


def _prefetch(items: Iterator[T]) -> Generator[T, None, None]:
    """Computes the next of `items` in a thread while the caller processes the current one."""
    with ThreadPoolExecutor(max_workers=1) as executor:
        future = executor.submit(next, items, None)
        while (item := future.result()) is not None:
            future = executor.submit(next, items, None)
            yield item
