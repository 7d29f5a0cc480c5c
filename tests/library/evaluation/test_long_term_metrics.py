"""Long-term precision, recall and F-score, against manual counts and a loop over thresholds and frames."""

from statistics import mean

import numpy as np
import pytest

from mmft_jax.errors import InputError
from mmft_jax.evaluation.long_term import LongTermTrack, score_long_term

BOX = [0, 0, 10, 10]
ABSENT = [np.nan] * 4


def build_track(overlaps, confidences, is_present):
    """A box of width `10 * overlap` inside `BOX` has that IoU."""
    predictions = np.array([[0, 0, 10 * overlap, 10] for overlap in overlaps], float)
    truth = np.array([BOX if flag else ABSENT for flag in is_present], float)
    return LongTermTrack(predictions, np.array(confidences, float), truth)


def test_threshold_maximises_f_score():
    # At 0.9, 0.6 and 0.2, precision is 1, 1.5 / 2 and 1.5 / 3, and recall is 1 / 3, 1.5 / 3 and 1.5 / 3.
    score = score_long_term([build_track([1, 0.5, 1, 1, 1], [0.9, 0.6, 0.2, np.nan, np.nan], [1, 1, 0, 0, 1])])
    assert score[:5] == pytest.approx((0.6, 0.75, 0.5, 0.6, 0.5))


def test_no_prediction_scores_zero():
    assert score_long_term([build_track([np.nan], [1], [1])])[:5] == (0, 1, 0, None, None)


def test_truth_without_target_raises_input_error():
    with pytest.raises(InputError, match="no frame with a target"):
        score_long_term([build_track([1], [1], [0])])


@pytest.mark.parametrize("seed", range(5))
def test_score_equals_loop_over_thresholds(seed):
    rng = np.random.default_rng(seed)
    sequences = []
    for frame_count in (3, 20, 50):
        overlaps = rng.uniform(0.1, 1, frame_count)
        is_present = np.append(True, rng.random(frame_count - 1) < 0.7)
        confidences = (overlaps * is_present + rng.normal(0, 0.3, frame_count)).round(1)
        sequences.append((overlaps, np.where(rng.random(frame_count) < 0.2, np.nan, confidences), is_present))
    candidates = []
    for threshold in np.arange(-20, 30) / 10:
        precisions = []
        recalls = []
        for sequence in sequences:
            frames = list(zip(*sequence, strict=True))
            predicted = [iou * present for iou, confidence, present in frames if confidence >= threshold]
            precisions.append(mean(predicted) if predicted else 1.0)
            recalls.append(mean(iou * (confidence >= threshold) for iou, confidence, present in frames if present))
        precision = np.mean(precisions)
        recall = np.mean(recalls)
        candidates.append((2 * precision * recall / (precision + recall), precision, recall))
    assert score_long_term([build_track(*sequence) for sequence in sequences])[:3] == pytest.approx(max(candidates))
