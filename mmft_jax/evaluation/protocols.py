"""The scoring rules of each benchmark.

Toolkits differ by several percentage points on the same results, so every score is reported with its protocol.
"""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from mmft_jax.errors import InputError


@dataclass(frozen=True)
class ScoringProtocol:
    """The rules by which one benchmark's toolkit computes success and precision."""

    name: str
    iou_thresholds: tuple[float, ...] = tuple(np.arange(21) / 20)
    """IoU thresholds of the success curve."""
    iou_comparison: np.ufunc = np.greater
    """The comparison `(iou, threshold)` that defines a success."""
    auc_method: Literal["mean", "trapezoid", "exact"] = "mean"
    """How the AUC is computed from the success curve. The exact area is the mean IoU."""
    precision_threshold: int = 20
    """Centre error threshold of the reported precision, in pixels."""
    error_comparison: np.ufunc = np.less_equal
    """The comparison `(centre_error, threshold)` that defines a precision hit."""
    pool_frames: bool = False
    """Whether the benchmark's mean weights all frames equally, instead of all sequences."""
    use_both_annotations: bool = False
    """Whether each frame is scored against the better of the visible and the thermal annotation, chosen separately
    for IoU and for centre error."""
    round_predictions: bool = False
    """Whether predicted boxes are rounded to integers, with halves away from zero."""
    first_frame: Literal["predicted", "truth", "left out"] = "predicted"
    """Whether the first frame's prediction is scored unchanged, replaced by the ground truth, or excluded."""
    forward_fill_predictions: bool = False
    """Whether a NaN or empty prediction is replaced by the previous box. Otherwise it is a miss."""
    empty_ground_truth: Literal["left out", "scored", "precision hit"] = "scored"
    """Treatment of ground truth with zero area. With "precision hit", a frame whose ground truth has any value <= 0
    is a precision hit and a success miss."""
    clip_to_visible: bool = False
    """Whether frames in which the target is not visible are excluded, and boxes are clipped to the frame."""
    invisible_is_miss: bool = False
    """Whether a frame that is flagged as fully occluded or out of view is a miss in every measure, for any box."""
    videos_with_long_results: tuple[str, ...] = ()
    """The videos whose results may have more rows than the annotation. The extra rows are not scored."""
    extra_metrics: tuple[str, ...] = ()
    """The fields of `Score` that the benchmark reports in addition to AUC and precision."""
    is_long_term: bool = False
    """Whether the tracking precision, recall and F-score of `long_term` are also reported, and rank the trackers."""


_HOT = ScoringProtocol(
    name="hot",
    iou_thresholds=tuple(np.arange(1, 51) / 50),
    iou_comparison=np.greater_equal,
    error_comparison=np.less,
    empty_ground_truth="left out",
)
_RGBT234 = ScoringProtocol(name="rgbt234", use_both_annotations=True, round_predictions=True)
_GTOT = replace(
    _RGBT234,
    name="gtot",
    iou_thresholds=tuple(np.arange(51) / 50),
    auc_method="trapezoid",
    precision_threshold=5,
    error_comparison=np.less,
    pool_frames=True,
)
_OTB = ScoringProtocol(name="otb", first_frame="truth")
_LASHER = replace(
    _OTB,
    name="lasher",
    forward_fill_predictions=True,
    empty_ground_truth="precision hit",
    extra_metrics=("normalised_precision",),
)
_LASOT = replace(
    _LASHER,
    name="lasot",
    invisible_is_miss=True,
    videos_with_long_results=("monkey-17",),  # the benchmark shortened it after results were published
    extra_metrics=("normalised_precision", "normalised_precision_auc"),
)
_GOT10K = ScoringProtocol(
    name="got10k",
    iou_thresholds=tuple(np.arange(101) / 100),
    auc_method="exact",
    pool_frames=True,
    first_frame="left out",
    clip_to_visible=True,
    extra_metrics=("success_50", "success_75"),
)
_LONG_TERM = ScoringProtocol(name="long-term", first_frame="left out", empty_ground_truth="left out", is_long_term=True)

PROTOCOLS = {
    protocol.name: protocol for protocol in (_HOT, _GTOT, _RGBT234, _LASHER, _OTB, _GOT10K, _LASOT, _LONG_TERM)
}


def get_protocol(name: str) -> ScoringProtocol:
    """Looks up `name` in `PROTOCOLS`, ignoring case.

    Raises:
        InputError: If no protocol has that name.
    """
    if name.lower() not in PROTOCOLS:
        raise InputError(f"protocol must be one of {', '.join(PROTOCOLS)}, got {name!r}")
    return PROTOCOLS[name.lower()]
