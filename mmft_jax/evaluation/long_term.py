"""VOT's long-term tracking precision, recall and F-score (Lukežič and others)."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float

from mmft_jax import boxes
from mmft_jax.errors import InputError


class LongTermTrack(NamedTuple):
    """The scored frames of one run on one sequence. The caller omits the initialisation frame."""

    boxes: Float[np.ndarray, "frames 4"]
    """A NaN or empty box is no prediction."""
    confidence: Float[np.ndarray, "frames"]
    """A value that is not finite is no prediction."""
    truth: Float[np.ndarray, "frames 4"]
    """A NaN or empty box marks an absent target."""

    @property
    def has_prediction(self) -> Bool[np.ndarray, "frames"]:
        return boxes.is_present(self.boxes) & np.isfinite(self.confidence)


class LongTermScore(NamedTuple):
    """The scores at the confidence threshold that maximises the F-score. The field names are keys of `scores.json`."""

    f_score: float
    tracking_precision: float
    tracking_recall: float
    confidence_threshold: float | None
    """None if there is no prediction."""
    absent_flagged: float | None
    """The fraction of all frames with an absent target that have no prediction, or None if there is no such frame."""
    precision_curve: Float[np.ndarray, "thresholds"]
    """The tracking precision at each distinct confidence in ascending order, and at infinity."""
    recall_curve: Float[np.ndarray, "thresholds"]

    def get_measures(self) -> dict[str, float | None]:
        """Returns the fields other than the curves."""
        return {name: value for name, value in self._asdict().items() if not isinstance(value, np.ndarray)}


def compute_curves(
    track: LongTermTrack, thresholds: Float[np.ndarray, "thresholds"]
) -> Float[np.ndarray, "2 thresholds"]:
    """Returns the tracking precision and the tracking recall of `track` at each of `thresholds`.

    Both sum the IoU of the predictions whose confidence is at least the threshold. Precision divides the sum by their
    number, and is 1 if there is none, as in VOT's toolkit. Recall divides it by the number of frames with a target.

    Raises:
        InputError: If the target is absent from every frame.
    """
    is_present = boxes.is_present(track.truth)
    if not is_present.any():
        raise InputError("tracking recall is undefined: `truth` has no frame with a target")
    with np.errstate(all="ignore"):
        overlap = np.nan_to_num(boxes.compute_iou(track.boxes, track.truth), posinf=0, neginf=0) * is_present
    negated_confidence = -track.confidence[track.has_prediction]
    order = np.argsort(negated_confidence)
    prediction_counts = np.searchsorted(negated_confidence[order], -thresholds, side="right")
    overlap_sums = np.append(0, overlap[track.has_prediction][order].cumsum())[prediction_counts]
    precision = np.where(prediction_counts > 0, overlap_sums / np.maximum(prediction_counts, 1), 1)
    return np.stack([precision, overlap_sums / is_present.sum()])


def score_long_term(tracks: Sequence[LongTermTrack]) -> LongTermScore:
    """Averages the precision and recall curves of `tracks`, and selects one threshold for all of them.

    Every distinct confidence is a candidate. Among equal F-scores, the lowest threshold is selected.
    """
    confidences = np.concatenate([track.confidence[track.has_prediction] for track in tracks])
    thresholds = np.append(np.unique(confidences), np.inf)
    precision, recall = np.divide(sum(compute_curves(track, thresholds) for track in tracks), len(tracks))
    f_scores = 2 * precision * recall / np.maximum(precision + recall, np.finfo(float).tiny)
    best_index = f_scores.argmax()
    is_flagged = np.concatenate([~track.has_prediction[~boxes.is_present(track.truth)] for track in tracks])
    return LongTermScore(
        f_score=float(f_scores[best_index]),
        tracking_precision=float(precision[best_index]),
        tracking_recall=float(recall[best_index]),
        confidence_threshold=float(thresholds[best_index]) if confidences.size else None,
        absent_flagged=float(is_flagged.mean()) if is_flagged.size else None,
        precision_curve=precision,
        recall_curve=recall,
    )
