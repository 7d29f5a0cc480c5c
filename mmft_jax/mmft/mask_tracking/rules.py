"""The thresholds and weights of `MaskTracker` that are not stored with a run."""

from dataclasses import dataclass


@dataclass(frozen=True)
class MaskRules:
    """A similarity is a cosine between pooled encoder features. A confidence is P(present) × predicted IoU."""

    min_target_side: float = 16.0
    """A smaller target is cropped as if it had this side in pixels, since SAM 2.1 segments blur poorly."""
    similarity_weight: float = 0.5
    """In mask selection, the weight of the similarity to the target, relative to the predicted IoU."""
    classifier_weight: float = 0.5
    """In mask selection, the weight of the pixel classifier's mean score."""
    trim_gain: float = 10.0
    """The mask logit that is subtracted for each unit by which the pixel classifier's score indicates background."""
    appearance_rate: float = 0.05
    """Rate at which the pixel classifier and the descriptor learn from each reliable frame."""
    trusted_iou: float = 0.82
    """The predicted IoU above which a mask is never treated as a leak."""
    trusted_similarity: float = 0.82
    """The similarity to the first frame above which it is not either."""
    rigid_correlation: float = 0.52
    """The average correlation with the template above which the leak guard and the motion model apply."""
    max_growth: float = 1.2
    """The maximum side of any other mask, relative to the moving average."""
    max_area_ratio: float = 1.5
    """A larger area, relative to the moving average, is a sign of a leak."""
    min_iou_ratio: float = 0.7
    """So is a lower predicted IoU, relative to the moving average."""
    freeze_frame_count: float = 10
    """Number of frames after such a sign in which only trusted masks are stored."""
    max_offset: float = 1.0
    """The maximum distance from a doubtful mask to the motion model's position, in units of the mask's mean side."""
    min_confidence: float = 0.15
    """The confidence below which the target is lost."""
    recognition_similarity: float = 0.85
    recognition_classifier_score: float = 0.3
    """A mask that exceeds this mean score of the pixel classifier, and that similarity, needs no confidence."""
    nearby_tolerance: float = 0.35
    """How far a candidate's evidence may be below the target's usual one, after a jump or a brief absence."""
    redetection_tolerance: float = 0.15
    """The same, for a candidate far from or long after the target's last position."""
    tile_scale: float = 2.5
    """The side of a tile in the search of the whole frame, relative to the usual window."""
    match_weight: float = 0.3
    """The weight of the matched box in the reported box, at a correlation of 0.6 with the template."""
    match_weight_slope: float = 1.25
    """The increase of that weight with the correlation."""
