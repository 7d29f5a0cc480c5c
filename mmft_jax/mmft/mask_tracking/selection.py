"""Selects one of SAM 2.1's proposals in each modality, and fuses the modalities' masks."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jaxtyping import Bool, Float

from mmft_jax import boxes
from mmft_jax.bases.sam2 import masks
from mmft_jax.bases.sam2.decoder import MaskProposals
from mmft_jax.config import Sam2Config
from mmft_jax.mmft.mask_tracking.appearance import Appearance, CellFeatures, classify_cells, compute_similarities
from mmft_jax.mmft.mask_tracking.rules import MaskRules

_TRIM_THRESHOLD = -0.2  # the classifier's score below which a cell counts as background
_MAX_FUSED_LOGIT = 12.0
_CONTRAST_SCALE = 0.03  # the standard deviation of normalised pixels at which a modality is half informative


class Candidate(NamedTuple):
    """A mask, and the evidence that it is the target."""

    logits: Float[Array, "side side"]
    """At a quarter of the crop's resolution."""
    predicted_iou: Float[Array, ""]
    object_score_logit: Float[Array, ""]
    similarities: Float[Array, "2"]
    """To the target's first and recent descriptors."""
    classifier_score: Float[Array, ""]
    agreement: Float[Array, ""]
    """IoU with the previous mask's box."""

    @property
    def confidence(self) -> Float[Array, ""]:
        return jax.nn.sigmoid(self.object_score_logit) * self.predicted_iou


def select_candidate(
    proposals: MaskProposals,
    cells: CellFeatures,
    appearance: Appearance,
    *,
    previous_box: Float[Array, "4"],
    should_trim: Bool[Array, ""],
    config: Sam2Config,
    rules: MaskRules,
) -> tuple[Candidate, Float[Array, "width"]]:
    """Returns the best of one modality's `proposals`, and its decoder token.

    Args:
        proposals: The decoder's output.
        cells: The features of the same crop.
        appearance: The model of the target in this modality.
        previous_box: The previous mask's box, in fractions of the crop.
        should_trim: Whether to remove the parts of a mask that the pixel classifier rejects.
        config: The base's config.
        rules: The tracker's rules.
    """
    logits = proposals.masks[1:].astype(jnp.float32)
    predicted_ious = proposals.predicted_ious[1:].astype(jnp.float32)
    cell_scores = jax.image.resize(classify_cells(appearance, cells), logits.shape[1:], "linear")
    logits += should_trim * rules.trim_gain * jnp.minimum(cell_scores - _TRIM_THRESHOLD, 0)
    binary_masks = (logits > config.edge).astype(jnp.float32)
    mask_boxes = jax.vmap(masks.compute_bounding_box)(logits - config.edge)

    similarities = jax.vmap(lambda mask: compute_similarities(appearance, cells, mask))(binary_masks)
    classifier_scores = (binary_masks * cell_scores).sum(axis=(1, 2)) / jnp.maximum(binary_masks.sum(axis=(1, 2)), 1)
    # Agreement is measured by position and, since targets and cameras jump, by size alone.
    size_ious = boxes.compute_iou(mask_boxes, boxes.resize_box(mask_boxes, previous_box[2:]))
    agreements = (boxes.compute_iou(mask_boxes, previous_box) + size_ious) / 2
    scores = predicted_ious + config.agreement * agreements
    scores += rules.similarity_weight * similarities.mean(axis=-1) + rules.classifier_weight * classifier_scores
    index = jnp.argmax(jnp.where(boxes.is_present(mask_boxes), scores, -jnp.inf))
    candidate = Candidate(
        logits=logits[index],
        predicted_iou=predicted_ious[index],
        object_score_logit=proposals.object_score_logit.astype(jnp.float32),
        similarities=similarities[index],
        classifier_score=classifier_scores[index],
        agreement=agreements[index],
    )
    return candidate, proposals.tokens[1:][index]


def measure_information(views: Float[Array, "modalities size size channels"]) -> Float[Array, "modalities"]:
    """Rates the contrast at the centre of each of `views` from 0 to 1, relative to the highest.

    SAM 2.1 can be confident on a dark or blank crop, where it repeats the masks in its memory.
    """
    border = views.shape[1] // 4
    variances = views[:, border:-border, border:-border].var(axis=(1, 2)).mean(axis=-1) + 1e-12
    information = variances / (variances + _CONTRAST_SCALE**2)
    return information / information.max()


def fuse_candidates(
    candidates: Candidate, information: Float[Array, "modalities"]
) -> tuple[Candidate, Float[Array, "modalities"]]:
    """Averages `candidates`, whose fields have a leading axis of modalities, and returns the weights too."""
    similarity = jnp.clip(candidates.similarities.max(axis=-1), 0.05, 1)
    weights = ((candidates.confidence * similarity * (0.5 + candidates.agreement) + 1e-3) * information) ** 2
    weights /= weights.sum()
    if len(weights) > 1:
        candidates = candidates._replace(logits=candidates.logits.clip(-_MAX_FUSED_LOGIT, _MAX_FUSED_LOGIT))
    return jax.tree.map(lambda x: jnp.tensordot(weights, x, axes=1, precision="highest"), candidates), weights
