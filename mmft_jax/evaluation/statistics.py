"""Confidence intervals and significance tests. The samples are sequences, because frames are strongly correlated."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float

MIN_INTERVAL_SEQUENCE_COUNT = 5
"""A percentile interval of fewer sequences is far too narrow: it cannot exceed the range of their scores."""
_RESAMPLE_COUNT = 10_000
_INTERVAL_PERCENTILES = (2.5, 97.5)


class Comparison(NamedTuple):
    """A paired comparison of two trackers. The field names are keys of `scores.json`."""

    difference: float
    """Weighted mean of the first tracker's scores minus the second's."""
    low: float | None
    """Lower bound of the 95% confidence interval of `difference`, or None if there are too few sequences."""
    high: float | None
    """Upper bound of that interval."""
    p_value: float
    """Two-sided p-value of a permutation test that swaps the two scores within each sequence."""
    wins: int
    """Number of sequences on which the first tracker scores higher."""
    losses: int
    """Number of sequences on which the first tracker scores lower."""


class Bootstrap:
    """One set of resamples of a benchmark's sequences, reused for all trackers.

    Args:
        weights: The weight of each sequence in the benchmark's mean.
        seed: Seed of the resamples and the permutations.
    """

    def __init__(self, weights: Float[np.ndarray, "sequences"], seed: int = 0) -> None:
        rng = np.random.default_rng(seed)
        sequence_count = len(weights)
        multiplicities = rng.multinomial(sequence_count, np.full(sequence_count, 1 / sequence_count), _RESAMPLE_COUNT)
        resampled_weights = multiplicities * weights
        self._weights = weights / weights.sum()
        self._resampled_weights = resampled_weights / resampled_weights.sum(axis=1, keepdims=True)
        self._random_signs = rng.choice([-1.0, 1.0], (_RESAMPLE_COUNT, sequence_count))

    def compute_interval(self, values: Float[np.ndarray, "sequences"]) -> tuple[float, float] | None:
        """Returns the 95% percentile interval of the weighted mean of `values`, or None for fewer than five."""
        if len(values) < MIN_INTERVAL_SEQUENCE_COUNT:
            return None
        low, high = np.percentile(self._resampled_weights @ values, _INTERVAL_PERCENTILES)
        return float(low), float(high)

    def compare_scores(
        self, first: Float[np.ndarray, "sequences"], second: Float[np.ndarray, "sequences"]
    ) -> Comparison:
        """Compares the scores `first` and `second`, paired by sequence so that sequence difficulty cancels."""
        differences = first - second
        mean_difference = float(self._weights @ differences)
        permuted_differences = self._random_signs @ (self._weights * differences)
        extreme_count = np.count_nonzero(abs(permuted_differences) >= abs(mean_difference) - 1e-12)
        low, high = self.compute_interval(differences) or (None, None)
        return Comparison(
            difference=mean_difference,
            low=low,
            high=high,
            p_value=float(extreme_count + 1) / (_RESAMPLE_COUNT + 1),
            wins=int(np.count_nonzero(differences > 0)),
            losses=int(np.count_nonzero(differences < 0)),
        )
