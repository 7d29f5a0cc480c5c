"""DAVIS's region similarity J and boundary accuracy F (Perazzi and others), as in the toolkit of DAVIS 2017."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int
from scipy.spatial import KDTree

from mmft_jax.errors import InputError

Mask = Bool[np.ndarray, "height width"]

_TOLERANCE_FRACTION = 0.008  # of the image diagonal
_RECALL_THRESHOLD = 0.5
_DECAY_BIN_COUNT = 4


class MaskScore(NamedTuple):
    """The statistics of J and F over one object's frames, or their means. The field names are keys of `scores.json`."""

    j_and_f: float
    """The mean of `j_mean` and `f_mean`."""
    j_mean: float
    j_recall: float
    """The fraction of frames with J > 0.5."""
    j_decay: float
    """The mean of J over the first quarter of the frames, minus that over the last."""
    f_mean: float
    f_recall: float
    f_decay: float


def compute_region_similarity(mask: Mask, truth: Mask) -> float:
    """Returns J: the IoU of `mask` and `truth`, or 1 if both are empty."""
    _check_shapes(mask, truth)
    union_area = np.count_nonzero(np.logical_or(mask, truth))
    return float(np.count_nonzero(np.logical_and(mask, truth)) / union_area) if union_area else 1.0


def compute_boundary_accuracy(mask: Mask, truth: Mask) -> float:
    """Returns F: the harmonic mean of the precision and the recall of the boundary pixels of `mask` against `truth`.

    A pixel matches if the other boundary is within 0.8% of the image diagonal, rounded up to whole pixels. F is 1 if
    neither mask has a boundary, and 0 if only one has.
    """
    _check_shapes(mask, truth)
    points = _find_boundary_points(mask)
    true_points = _find_boundary_points(truth)
    if not len(points) or not len(true_points):
        return float(len(points) == len(true_points))
    tolerance = math.ceil(_TOLERANCE_FRACTION * math.hypot(*truth.shape))
    precision = _compute_matched_fraction(points, true_points, tolerance)
    recall = _compute_matched_fraction(true_points, points, tolerance)
    return 2 * precision * recall / (precision + recall) if precision else 0.0


def summarise_mask_metrics(
    region_similarities: Float[np.ndarray, "frames"], boundary_accuracies: Float[np.ndarray, "frames"]
) -> MaskScore:
    """Reduces one object's values of J and F to a score.

    Args:
        region_similarities: J in each scored frame, in order. DAVIS omits the first and the last frame of a video.
        boundary_accuracies: F in the same frames.
    """
    j_statistics = _compute_statistics(region_similarities)
    f_statistics = _compute_statistics(boundary_accuracies)
    return MaskScore((j_statistics[0] + f_statistics[0]) / 2, *j_statistics, *f_statistics)


def average_mask_scores(scores: Sequence[MaskScore]) -> MaskScore:
    """Returns a benchmark's score: the unweighted mean of its objects' `scores`."""
    return MaskScore._make(np.mean(scores, axis=0).tolist())


def _check_shapes(mask: Mask, truth: Mask) -> None:
    if mask.shape != truth.shape or mask.ndim != 2:
        raise InputError(f"`mask` has shape {mask.shape} and `truth` {truth.shape}: both must be [height, width]")


def _find_boundary_points(mask: Mask) -> Int[np.ndarray, "points 2"]:
    """Returns the pixels that differ from their right, lower or lower right neighbour inside the image."""
    padded = np.pad(mask.astype(bool, copy=False), (0, 1), mode="edge")
    centre = padded[:-1, :-1]
    is_boundary = (centre != padded[:-1, 1:]) | (centre != padded[1:, :-1]) | (centre != padded[1:, 1:])
    return np.column_stack(np.divmod(np.flatnonzero(is_boundary), mask.shape[1]))


def _compute_matched_fraction(
    points: Int[np.ndarray, "points 2"], other_points: Int[np.ndarray, "other_points 2"], tolerance: int
) -> float:
    distances, _ = KDTree(other_points).query(points, distance_upper_bound=tolerance + 1)
    return float(np.mean(distances <= tolerance))


def _compute_statistics(values: Float[np.ndarray, "frames"]) -> tuple[float, float, float]:
    """Returns the mean, the recall and the decay. Adjacent bins of the decay overlap by one frame."""
    edges = np.floor(np.linspace(0, len(values) - 1, _DECAY_BIN_COUNT + 1) + 0.5).astype(int)
    decay = values[: edges[1] + 1].mean() - values[edges[-2] :].mean()
    return float(values.mean()), float((values > _RECALL_THRESHOLD).mean()), float(decay)
