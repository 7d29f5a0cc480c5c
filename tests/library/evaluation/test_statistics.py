"""The bootstrap and the permutation test, compared with closed-form results."""

import numpy as np
import pytest

from mmft_jax.evaluation.statistics import Bootstrap

SCORES = np.random.default_rng(0).normal(0.6, 0.1, 200)


@pytest.mark.parametrize(("sequence_count", "has_interval"), [(4, False), (5, True)])
def test_interval_requires_five_sequences(sequence_count, has_interval):
    bootstrap = Bootstrap(np.ones(sequence_count))
    values = SCORES[:sequence_count]
    assert (bootstrap.compute_interval(values) is not None) == has_interval
    assert (bootstrap.compare_scores(values, values / 2).low is not None) == has_interval


def test_interval_matches_normal_approximation():
    expected = SCORES.mean() + np.array([-1.96, 1.96]) * SCORES.std() / 200**0.5
    assert Bootstrap(np.ones(200)).compute_interval(SCORES) == pytest.approx(expected, abs=1e-3)


def test_constant_difference_gives_sign_test_p_value():
    comparison = Bootstrap(np.ones(5)).compare_scores(SCORES[:5] + 0.01, SCORES[:5])
    p_value = 2 / 2**5  # two of the 32 sign patterns are as extreme
    assert comparison == pytest.approx((0.01, 0.01, 0.01, p_value, 5, 0), abs=0.005)


def test_difference_uses_sequence_weights():
    assert Bootstrap(np.array([3.0, 1])).compare_scores(np.array([1.0, 0]), np.zeros(2)).difference == 0.75
