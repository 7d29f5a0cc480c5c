"""Selects the first mask for a prompt. A point says nothing of the object's size, so it is tried at several scales."""

import jax
import jax.numpy as jnp
from jax import Array, lax
from jaxtyping import Float

from mmft_jax import boxes, crop
from mmft_jax.bases.sam2 import masks
from mmft_jax.mmft.crop_tracker import Template
from mmft_jax.mmft.mask_tracking.selection import measure_information

_WINDOW_FRACTIONS = (1.2, 0.5, 0.2)  # of the frame's longer side
_MIN_WINDOW_SIDE = 48.0
# The weights in a mask's score, relative to its predicted IoU.
_AREA_WEIGHT = 0.15  # per unit of log area, because a user selects an object, not its part
_STABILITY_WEIGHT = 1.0
_CONSENSUS_WEIGHT = 0.5
_CUT_OFF_PENALTY = 1.0
_BORDER = 0.01  # of the crop


def select_first_mask(
    proposed_masks: Float[Array, "modalities size size"],
    views: Float[Array, "modalities size size channels"],
    template: Template,
) -> Float[Array, "size size"]:
    """Returns the user's mask, or else the proposal that best fills the box, in a modality that is informative."""
    fits = boxes.compute_iou(jax.vmap(masks.compute_bounding_box)(proposed_masks), template.box_in_crop)
    box_mask = masks.rasterise_box(template.box_in_crop, proposed_masks.shape[-1]) > 0
    is_segmented = (proposed_masks != box_mask).any(axis=(1, 2))
    mask = proposed_masks[jnp.argmax((0.1 + is_segmented * fits) * measure_information(views))]
    return mask if template.mask is None else jnp.where(template.mask.any(), template.mask, mask)


def erode_mask(mask: Float[Array, "size size"]) -> Float[Array, "size size"]:
    """Removes the boundary of `mask`, whose pixels are mixed with the background. A thin mask is unchanged."""
    kernel_size = len(mask) // 24 | 1
    eroded = lax.reduce_window(mask, jnp.inf, lax.min, (kernel_size, kernel_size), (1, 1), "SAME")
    return jnp.where(eroded.sum() > 0.2 * mask.sum(), eroded, mask)


def compute_prompt_windows(point: Float[Array, "2"], frame_size: Float[Array, "2"]) -> Float[Array, "scales 4"]:
    """Returns square windows of several sizes around `point`, in pixels."""
    sides = jnp.ceil(jnp.maximum(jnp.array(_WINDOW_FRACTIONS) * frame_size.max(), _MIN_WINDOW_SIDE))[:, None]
    return jnp.concatenate([jnp.floor(point - sides / 2), sides, sides], axis=-1)


def score_point_masks(
    logits: Float[Array, "scales masks side side"],
    predicted_ious: Float[Array, "scales masks"],
    windows: Float[Array, "scales 4"],
) -> Float[Array, "scales masks"]:
    """Scores the masks of all `windows`. An object's mask has sharp edges, and recurs at another scale."""
    crop_boxes = jax.vmap(jax.vmap(masks.compute_bounding_box))(logits)
    is_cut_off = ((crop_boxes[..., :2] < _BORDER) | (crop_boxes[..., :2] + crop_boxes[..., 2:] > 1 - _BORDER)).any(-1)
    areas = (logits > 0).mean(axis=(2, 3)) * windows[:, 2:3] ** 2
    stabilities = (logits > 1).sum(axis=(2, 3)) / ((logits > -1).sum(axis=(2, 3)) + 1)
    frame_boxes = jax.vmap(jax.vmap(crop.window_to_frame, in_axes=(0, None)))(crop_boxes, windows)
    ious = boxes.compute_iou(frame_boxes[:, :, None, None], frame_boxes[None, None])
    consensus = (ious * (1 - jnp.eye(len(windows)))[:, None, :, None]).max(axis=(2, 3))
    scores = predicted_ious + _AREA_WEIGHT * jnp.log1p(areas) + _STABILITY_WEIGHT * stabilities
    scores += _CONSENSUS_WEIGHT * consensus - _CUT_OFF_PENALTY * is_cut_off
    return jnp.where(boxes.is_present(crop_boxes), scores, -jnp.inf)
