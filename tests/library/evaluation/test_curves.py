"""Scores under each protocol, compared with values derived from the protocol's definition."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mmft_jax import InputError
from mmft_jax.evaluation import PROTOCOLS, GroundTruth, mean_score, score

BOX = [10.0, 10, 40, 10]
NAN_BOX = [np.nan] * 4
# The IoUs are 1, 0.5 and 0, and the target is absent in the last frame.
GROUND_TRUTH = np.array([[0.0, 0, 40, 10]] * 3 + [[-1, -1, -1, -1]])
PREDICTIONS = np.array([[0.0, 0, 40, 10], [0, 0, 20, 10], [0, 20, 40, 10], [0, 0, 5, 5]])

for_random_tracks = given(st.integers(0, 2**32 - 1), st.sampled_from(list(PROTOCOLS)))


def score_random_tracks(seed, protocol):
    """Returns the scores of a perfect track and of a noisy track against random ground truth."""
    rng = np.random.default_rng(seed)
    ground_truth = rng.uniform(1, 50, (20, 4))
    if PROTOCOLS[protocol].round_predictions:
        ground_truth = ground_truth.round()
    noisy_track = ground_truth + rng.normal(0, 9, ground_truth.shape)
    return score(ground_truth, ground_truth, protocol), score(noisy_track, ground_truth, protocol)


@pytest.mark.parametrize(
    ("protocol", "auc", "precision"), [("hot", (50 + 25) / 150, 2 / 3), ("otb", (20 + 10) / 63, 1)]
)
def test_score_counts_passed_thresholds(protocol, auc, precision):
    result = score(PREDICTIONS, GROUND_TRUTH, protocol)
    assert (result.auc, result.precision) == pytest.approx((auc, precision))


def test_unpooled_mean_weights_sequences_equally():
    scores = [score(PREDICTIONS, GROUND_TRUTH, "hot"), score(PREDICTIONS[:1], GROUND_TRUTH[:1], "hot")]
    assert mean_score(scores).auc == pytest.approx(0.75)


def test_pooled_mean_weights_frames_equally():
    scores = [score([BOX] * 3, [BOX] * 3, "gtot"), score([NAN_BOX], [BOX], "gtot")]
    assert mean_score(scores).precision == 0.75


@pytest.mark.parametrize(("protocol", "hit_rate"), [("hot", 1 / 4), ("otb", 2 / 4), ("rgbt234", 1 / 4), ("lasher", 1)])
def test_invalid_predictions_are_scored_by_protocol(protocol, hit_rate):
    result = score([[200, 200, 5, 5], NAN_BOX, BOX, [0, 0, 0, 0]], [BOX] * 4, protocol)
    assert (result.precision, result.success_50) == pytest.approx((hit_rate, hit_rate))


@pytest.mark.parametrize(
    ("protocol", "success", "precision"), [("hot", 1, 1), ("otb", 2 / 3, 2 / 3), ("lasher", 1 / 4, 1)]
)
def test_degenerate_ground_truth_is_scored_by_protocol(protocol, success, precision):
    border_box = [0.0, 10, 40, 10]
    result = score([BOX, BOX, BOX, BOX, border_box], [BOX, NAN_BOX, [-1] * 4, [0] * 4, border_box], protocol)
    assert (result.success_50, result.precision) == pytest.approx((success, precision))


def test_gtot_scores_rounded_box_against_better_annotation():
    annotations = [[[-3, 3, 10, 10], [90, 90, 9, 9]], [[50, 50, 9, 9], BOX]]
    assert score([[-2.5, 2.5, 10.4, 9.5], BOX], annotations, "gtot").auc == pytest.approx(0.99)


def test_frame_count_mismatch_raises_input_error():
    with pytest.raises(InputError, match="shape"):
        score([BOX], [BOX] * 2, "hot")


def test_sequence_without_scored_frames_raises_input_error():
    with pytest.raises(InputError, match="no frame counts"):
        score([BOX] * 2, GroundTruth(np.array([[BOX] * 2]), np.array([True, False])), "got10k")


@for_random_tracks
def test_perfect_track_has_maximum_auc(seed, protocol):
    perfect, _ = score_random_tracks(seed, protocol)
    assert perfect.auc == pytest.approx({"hot": 1, "gtot": 0.99, "got10k": 1}.get(protocol, 20 / 21))


@for_random_tracks
def test_noisy_track_scores_below_perfect_track(seed, protocol):
    perfect, noisy = score_random_tracks(seed, protocol)
    assert 0 <= noisy.auc < perfect.auc


@for_random_tracks
def test_curves_are_monotonic(seed, protocol):
    _, noisy = score_random_tracks(seed, protocol)
    assert (np.diff(noisy.success_curve) <= 0).all()
    assert (np.diff(noisy.precision_curve) >= 0).all()
