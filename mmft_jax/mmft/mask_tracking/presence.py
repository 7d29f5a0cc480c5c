"""Decides whether a candidate mask is the target.

How well a target matches its own memory differs between videos. So a candidate's evidence is compared with the
target's usual evidence, and the tolerance depends on how much its position supports it.
"""

import jax.numpy as jnp
from jax import Array
from jaxtyping import Bool, Float, Int

from mmft_jax import boxes
from mmft_jax.mmft.mask_tracking.rules import MaskRules
from mmft_jax.mmft.mask_tracking.selection import Candidate

INITIAL_EVIDENCE = 1.3
"""A target's typical evidence just after the first frame, from which the moving average starts."""

_EVIDENCE_RATE = 0.15
_OBJECT_SCORE_WEIGHT = 0.02
_CLASSIFIER_WEIGHT = 0.2
_MAX_NEARBY_LOST_COUNT = 8
_MIN_NEARBY_IOU = 0.1
# The target's appearance changes while it is out of sight.
_TOLERANCE_PER_LOST_FRAME = 0.001
_MAX_ADDED_TOLERANCE = 0.1


def is_overlapping(a: Float[Array, "4"], b: Float[Array, "4"]) -> Bool[Array, ""]:
    """Returns whether the boxes `a` and `b` overlap enough to be the same object in nearby frames."""
    return boxes.compute_iou(a, b) >= _MIN_NEARBY_IOU


def _compute_evidence(candidate: Candidate) -> Float[Array, ""]:
    object_evidence = _OBJECT_SCORE_WEIGHT * candidate.object_score_logit
    classifier_evidence = _CLASSIFIER_WEIGHT * jnp.minimum(candidate.classifier_score, 1)
    return candidate.similarities.max() + object_evidence + classifier_evidence


def update_usual_evidence(
    usual_evidence: Float[Array, ""], candidate: Candidate, is_reliable: Bool[Array, ""]
) -> Float[Array, ""]:
    """Moves the moving average `usual_evidence` towards the evidence of `candidate`, if that `is_reliable`."""
    return usual_evidence + is_reliable * _EVIDENCE_RATE * (_compute_evidence(candidate) - usual_evidence)


def is_detection(candidate: Candidate, mask_box: Float[Array, "4"], rules: MaskRules) -> Bool[Array, ""]:
    """Returns whether `candidate`, whose bounding box is `mask_box`, is an object.

    SAM 2.1's object score drops on a sudden change of background, so the appearance model may overrule it.
    """
    is_confident = (candidate.object_score_logit > 0) & (candidate.confidence > rules.min_confidence)
    is_recognised = candidate.similarities.max() > rules.recognition_similarity
    is_recognised &= candidate.classifier_score > rules.recognition_classifier_score
    return (is_confident | is_recognised) & boxes.is_present(mask_box)


def is_target(
    candidate: Candidate,
    usual_evidence: Float[Array, ""],
    *,
    lost_count: Int[Array, ""],
    is_nearby: Bool[Array, ""],
    rules: MaskRules,
) -> Bool[Array, ""]:
    """Returns whether the detection `candidate` is the target.

    Args:
        candidate: The frame's best mask.
        usual_evidence: The target's moving average.
        lost_count: Number of consecutive earlier frames without the target.
        is_nearby: Whether the candidate overlaps the target's last or expected position.
        rules: The tracker's rules.
    """
    is_plausible = (lost_count == 0) | (is_nearby & (lost_count <= _MAX_NEARBY_LOST_COUNT))
    added_tolerance = jnp.minimum(_TOLERANCE_PER_LOST_FRAME * lost_count, _MAX_ADDED_TOLERANCE)
    tolerance = jnp.where(is_plausible, rules.nearby_tolerance, rules.redetection_tolerance + added_tolerance)
    return ((lost_count == 0) & is_nearby) | (_compute_evidence(candidate) > usual_evidence - tolerance)
