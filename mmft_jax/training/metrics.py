"""Averages of step metrics, and detection of divergence."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from mmft_jax.errors import DivergenceError

_MAX_CONSECUTIVE_SKIPS = 10


def average_metrics(rows: Sequence[Mapping[str, Any]]) -> dict[str, float]:
    """Returns the mean of each key over `rows`, which all have the same keys. No rows give no keys."""
    return {name: float(np.mean([row[name] for row in rows])) for name in (rows[0] if rows else ())}


class SkippedStepCounter:
    """Counts the steps that were skipped because their loss or gradient was not finite.

    Args:
        skipped_count: the count before the step that the run resumes from.
    """

    def __init__(self, skipped_count: int) -> None:
        self._skipped_count = skipped_count
        self._consecutive_count = 0
        self._updated_since_checkpoint = False

    def add_steps(self, step: int, step_metrics: Sequence[Mapping[str, Any]]) -> dict[str, float]:
        """Counts the steps since the last call.

        Args:
            step: the number of the last of them.
            step_metrics: each one's metrics from `train_step`.

        Returns:
            The mean metrics of the steps that were not skipped, and the run's total as `skipped_steps`.

        Raises:
            DivergenceError: after `_MAX_CONSECUTIVE_SKIPS` consecutive skipped steps.
        """
        applied_metrics = []
        for metrics in step_metrics:
            if metrics["skipped"]:
                self._skipped_count += 1
                self._consecutive_count += 1
            else:
                self._consecutive_count = 0
                self._updated_since_checkpoint = True
                applied_metrics.append({name: value for name, value in metrics.items() if name != "skipped"})
            if self._consecutive_count >= _MAX_CONSECUTIVE_SKIPS:
                cause = f"the loss or its gradient was not finite in {self._consecutive_count} consecutive steps"
                raise _make_divergence_error(cause, step)
        return average_metrics(applied_metrics) | {"skipped_steps": self._skipped_count}

    def check_divergence(self, step: int, validation_metrics: Mapping[str, float]) -> None:
        """Checks the state at `step` before it is saved, and starts the next checkpoint interval.

        Raises:
            DivergenceError: if one of `validation_metrics` is not finite, or every step of the interval was skipped.
        """
        if not all(map(math.isfinite, validation_metrics.values())):
            raise _make_divergence_error("the validation loss is not finite", step)
        if not self._updated_since_checkpoint and self._consecutive_count > 1:
            cause = "the loss or its gradient was not finite in any step since the last checkpoint"
            raise _make_divergence_error(cause, step)
        self._updated_since_checkpoint = False


def _make_divergence_error(cause: str, step: int) -> DivergenceError:
    return DivergenceError(
        f"stopped at step {step}, because {cause}. Earlier checkpoints are intact. "
        "Start a new run with a lower learning_rate"
    )
