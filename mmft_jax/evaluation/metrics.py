"""Success and precision of a track under any protocol."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float

from mmft_jax import boxes
from mmft_jax.errors import InputError
from mmft_jax.evaluation.protocols import ScoringProtocol, get_protocol

ERROR_THRESHOLDS = np.arange(51)
"""The precision curve's thresholds, in pixels."""
NORMALISED_ERROR_THRESHOLDS = np.arange(51) / 100
"""The normalised precision curve's thresholds. Each axis of the error is divided by the true box's side."""
NORMALISED_PRECISION_THRESHOLD = 0.2


class GroundTruth(NamedTuple):
    """A sequence's annotations, with the metadata that some protocols use."""

    boxes: Float[np.ndarray, "annotations frames 4"]
    covered: Bool[np.ndarray, "frames"] | None = None
    """The frames in which the target is at least partly visible, from GOT-10k's or LaSOT's labels."""
    frame_size: tuple[float, float] | None = None
    """The width and height to which GOT-10k clips boxes."""


class FrameMetrics(NamedTuple):
    """Each frame's metrics. They are NaN in a frame that is not scored."""

    overlap: Float[np.ndarray, "frames"]
    error: Float[np.ndarray, "frames"]
    normalised_error: Float[np.ndarray, "frames"]


class Score(NamedTuple):
    """Every field but the last is a mean over frames, so a benchmark's is a weighted mean of its sequences'."""

    auc: float
    precision: float
    normalised_precision: float
    success_50: float
    success_75: float
    success_curve: Float[np.ndarray, "thresholds"]
    precision_curve: Float[np.ndarray, "51"]
    normalised_precision_auc: float
    """The mean of `normalised_precision_curve`."""
    normalised_precision_curve: Float[np.ndarray, "51"]
    weight: float
    """The number of scored frames if the protocol pools them, and otherwise the number of sequences."""


def compute_frame_metrics(
    track: Float[np.ndarray, "frames 4"], truth: GroundTruth, protocol: ScoringProtocol
) -> FrameMetrics:
    """Computes the IoU and the centre errors of each frame. With several annotations, the best value counts.

    Args:
        track: The predicted boxes.
        truth: The ground truth. NaN or a negative side marks an absent target, which by default is not scored.
        protocol: The scoring rules.

    Raises:
        InputError: If the shapes of `track` and `truth` differ.
    """
    true_boxes = np.asarray(truth.boxes, float)
    track = np.array(track, float)
    if track.shape != true_boxes.shape[1:] or track.shape[-1] != 4:
        raise InputError(
            f"the track has shape {track.shape} and the truth {true_boxes.shape[1:]}: both must be [frames, 4]"
        )
    with np.errstate(all="ignore"):
        track = _preprocess_track(track, true_boxes[0], protocol)
        is_scored = np.isfinite(true_boxes).all(axis=-1) & (true_boxes[..., 2:] >= 0).all(axis=-1)
        is_scored &= boxes.is_present(true_boxes) | (protocol.empty_ground_truth != "left out")
        if protocol.clip_to_visible and truth.covered is not None:
            is_scored &= truth.covered
        if protocol.clip_to_visible and truth.frame_size:
            track = _clip_boxes(track, truth.frame_size)
            true_boxes = _clip_boxes(true_boxes, truth.frame_size)
        overlap = np.nan_to_num(boxes.compute_iou(track, true_boxes), nan=0, posinf=0, neginf=0)
        overlap[overlap > 1 - 1e-12] = 1  # or rounding would decide whether a perfect box passes the last threshold
        displacement = boxes.compute_centre(track) - boxes.compute_centre(true_boxes)
        errors = np.hypot(*np.stack([displacement, displacement / true_boxes[..., 2:]]).transpose(3, 0, 1, 2))
    errors[np.isnan(errors)] = np.inf
    if protocol.empty_ground_truth == "precision hit":
        is_empty = (true_boxes <= 0).any(axis=-1)
        overlap[is_empty] = 0
        errors[:, is_empty] = 0
        is_scored |= is_empty
    if protocol.invisible_is_miss and truth.covered is not None:
        is_invisible = np.logical_not(truth.covered)
        overlap[:, is_invisible] = 0
        errors[..., is_invisible] = np.inf
        is_scored |= is_invisible
    is_scored[:, 0] &= protocol.first_frame != "left out"
    overlap[~is_scored] = np.nan
    errors[:, ~is_scored] = np.nan
    return FrameMetrics(np.fmax.reduce(overlap), *np.fmin.reduce(errors, axis=1))


def _preprocess_track(track: np.ndarray, true_boxes: np.ndarray, protocol: ScoringProtocol) -> np.ndarray:
    if protocol.first_frame == "truth":
        track[0] = true_boxes[0]
    if protocol.forward_fill_predictions:
        track = track[np.maximum.accumulate(np.where(boxes.is_present(track), np.arange(len(track)), 0))]
    return np.copysign(np.floor(abs(track) + 0.5), track) if protocol.round_predictions else track


def _clip_boxes(box: np.ndarray, frame_size: tuple[float, float]) -> np.ndarray:
    """As in GOT-10k's toolkit: a box across the left or top edge is shifted, and one across the others is cropped."""
    corner = box[..., :2].clip(0, frame_size)
    return np.concatenate([corner, box[..., 2:].clip(0, frame_size - corner)], axis=-1)


def summarise_metrics(frames: FrameMetrics, protocol: ScoringProtocol) -> Score:
    """Reduces the metrics of `frames` to a score under `protocol`, or raises `InputError` if no frame is scored."""
    overlap, error, normalised = (values[~np.isnan(frames.overlap)] for values in frames)
    if not overlap.size:
        raise InputError(f"no frame counts under the {protocol.name} protocol")
    success = protocol.iou_comparison(overlap, np.array(protocol.iou_thresholds)[:, None]).mean(axis=1)
    precision = protocol.error_comparison(error, ERROR_THRESHOLDS[:, None]).mean(axis=1)
    normalised_precision = (normalised <= NORMALISED_ERROR_THRESHOLDS[:, None]).mean(axis=1)
    areas = {
        "mean": success.mean(),
        "trapezoid": np.trapezoid(success, protocol.iou_thresholds),
        "exact": overlap.mean(),
    }
    return Score(
        auc=float(areas[protocol.auc_method]),
        precision=float(precision[protocol.precision_threshold]),
        normalised_precision=float((normalised <= NORMALISED_PRECISION_THRESHOLD).mean()),
        success_50=float((overlap > 0.5).mean()),
        success_75=float((overlap > 0.75).mean()),
        success_curve=success,
        precision_curve=precision,
        normalised_precision_auc=float(normalised_precision.mean()),
        normalised_precision_curve=normalised_precision,
        weight=overlap.size if protocol.pool_frames else 1,
    )


def score(
    track: Float[np.ndarray, "frames 4"],
    truth: Float[np.ndarray, "*annotations frames 4"] | GroundTruth,
    protocol: ScoringProtocol | str,
) -> Score:
    """Scores one sequence.

    Args:
        track: The predicted boxes.
        truth: The annotated boxes. For `gtot` and `rgbt234`, the visible and the thermal annotation, stacked.
        protocol: The scoring rules, or their name.
    """
    protocol = get_protocol(protocol) if isinstance(protocol, str) else protocol
    ground_truth = truth if isinstance(truth, GroundTruth) else GroundTruth(np.array(truth, ndmin=3))
    return summarise_metrics(compute_frame_metrics(track, ground_truth, protocol), protocol)


def mean_score(scores: Sequence[Score]) -> Score:
    """Returns a benchmark's score: the mean of its sequences' `scores`, weighted by their `weight`."""
    *fields, weights = zip(*scores, strict=True)
    return Score._make([*(np.average(field, axis=0, weights=weights) for field in fields), sum(weights)])
