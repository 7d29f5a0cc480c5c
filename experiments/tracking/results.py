"""What `track_sequences` returns, and the events that it reports while it runs."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from jaxtyping import Float

from data_pipelines.scoring.records import Record
from experiments.tracking.job import Job, Outcome
from mmft_jax.errors import InputError
from mmft_jax.evaluation import Score, ScoringProtocol


@dataclass(frozen=True, kw_only=True)
class SequenceResult:
    job: Job
    stem: str
    """The start of the names of its files."""
    boxes: Float[np.ndarray, "frames 4"]
    """The rows of the first target's result file."""
    record: Record
    outcome: Outcome | None
    """None if an earlier call finished the sequence."""
    protocol: ScoringProtocol
    score: Score | None
    """None unless every row is annotated and could be scored."""
    scoring_notes: list[str]
    stale_paths: list[Path]
    """The masks and the other targets' results that an earlier call wrote, and that this result did not replace."""


@dataclass(frozen=True, kw_only=True)
class TrackingReport:
    output_directory: Path
    sequence_count: int
    results: list[SequenceResult]
    """In order of completion."""
    failures: list[InputError]
    """One for each sequence that has no result, or whose recording ended early."""
    protocol: ScoringProtocol
    submission_directory: Path | None
    """None if no submission was written."""

    @property
    def scores(self) -> list[Score]:
        """The scores of the results that have one."""
        return [result.score for result in self.results if result.score is not None]

    def raise_failures(self) -> None:
        """Raises one `InputError` that lists `failures`, if there are any."""
        if not self.failures:
            return
        if self.sequence_count == 1:
            raise self.failures[0]
        heading = (
            f"{len(self.failures)} of {self.sequence_count} sequences were not tracked; the same command retries them"
        )
        raise InputError("\n  ".join([heading, *map(str, self.failures)]))


class TrackingListener:
    """Receives the events of `track_sequences`. This base class ignores them."""

    def on_warning(self, message: str) -> None:
        """Called before tracking if the model ignores a modality of the input."""

    def on_skip(self, error: InputError) -> None:
        """Called before tracking for each sequence that cannot be started, unless none can."""

    def on_result(self, result: SequenceResult) -> None:
        """Called when the files of a sequence are complete."""

    @contextmanager
    def open_progress(self, frame_count: int) -> Iterator[Callable[[Job], object]]:
        """Yields the function that is called after each of the `frame_count` frames. The count is 0 for a camera."""
        yield lambda _job: None
