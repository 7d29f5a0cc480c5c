"""Converts a mask's bounding box to a box as the user drew the first one.

A mask is the visible part of an object, whereas people draw the whole object, with a margin. Two estimates with
different errors are combined: the mask's box plus the first frame's margin, and a template match.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jaxtyping import Bool, Float

from mmft_jax import boxes, crop
from mmft_jax.layers.roi_pool import roi_pool
from mmft_jax.mmft.mask_tracking.appearance import normalise_vector
from mmft_jax.mmft.mask_tracking.rules import MaskRules

Box = Float[Array, "4"]
Cells = Float[Array, "modalities side side channels"]

_BIN_COUNT = 7
_TEMPLATE_SCALE = 1.4  # of the box's sides, so that the template includes the target's outline
_STEP_SIZES = (0.08, 0.06, 0.04, 0.03, 0.02, 0.01)  # in the units of `boxes.apply_offsets`
_TEMPLATE_RATE = 0.07
_MATCHED_SIZE_RATE = 0.25
_MASK_SIZE_RATE = 0.04
_REFERENCE_CORRELATION = 0.6


class BoxModel(NamedTuple):
    margin: Float[Array, "2"]
    """The first box's width and height minus those of its mask, in pixels."""
    first_mask_size: Float[Array, "2"]
    first_template: Float[Array, "modalities length"]
    recent_template: Float[Array, "modalities length"]
    size: Float[Array, "2"]
    """The size from which the next match starts, in pixels."""


class Match(NamedTuple):
    box: Box
    correlation: Float[Array, ""]
    """Between the template and the features in `box`."""


class BoxEstimate(NamedTuple):
    """Boxes are in pixels of the frame."""

    box: Box
    padded_mask_box: Box
    match: Match


def _pool_template(cells: Cells, box: Box, window: Box) -> Float[Array, "modalities length"]:
    region = cells.shape[1] * crop.frame_to_window(boxes.resize_box(box, _TEMPLATE_SCALE * box[2:]), window)
    roi = region.at[:2].add(-0.5)
    bins = jax.vmap(lambda x: roi_pool(x, roi[None], _BIN_COUNT)[0])(cells)
    return normalise_vector((bins - bins.mean(axis=(1, 2), keepdims=True)).reshape(len(cells), -1))


def fit_box_model(cells: Cells, window: Box, box: Box, mask_box: Box) -> BoxModel:
    """Fits the model to the first frame's `cells`, which cover `window`, and to the user's `box` and its mask's."""
    template = _pool_template(cells, box, window)
    return BoxModel(box[2:] - mask_box[2:], mask_box[2:], template, template, size=box[2:])


def match_template(
    model: BoxModel, cells: Cells, window: Box, initial_box: Box, modality_weights: Float[Array, "modalities"]
) -> Match:
    """Maximises the correlation with the template by gradient ascent, from the centre of `initial_box`."""
    initial_box = boxes.resize_box(initial_box, model.size)
    template = normalise_vector(model.first_template + model.recent_template)

    def correlate(offsets: Array) -> Array:
        features = _pool_template(cells, boxes.apply_offsets(initial_box, offsets), window)
        return modality_weights @ (features * template).sum(axis=-1)

    def ascend(offsets: Array, step_size: Array) -> tuple[Array, Array]:
        correlation, gradient = jax.value_and_grad(correlate)(offsets)
        return offsets + step_size * jnp.sign(gradient), correlation

    offsets, correlations = jax.lax.scan(ascend, jnp.zeros(4), jnp.array(_STEP_SIZES))
    return Match(boxes.apply_offsets(initial_box, offsets), correlations[-1])


def estimate_box(model: BoxModel, mask_box: Box, match: Match, rules: MaskRules) -> BoxEstimate:
    """Pads `mask_box`, and averages it with `match`, whose weight rises with its correlation."""
    # A margin in pixels suits a small target, whose outline is blurred, but must shrink with a receding large one.
    shrinkage = jnp.minimum(jnp.sqrt(mask_box[2:].prod() / model.first_mask_size.prod()), 1)
    padded_mask_box = boxes.resize_box(mask_box, jnp.maximum(mask_box[2:] + jnp.sqrt(shrinkage) * model.margin, 1))
    weight = rules.match_weight + rules.match_weight_slope * (match.correlation - _REFERENCE_CORRELATION)
    offsets = jnp.clip(weight, 0, 1) * boxes.encode_offsets(padded_mask_box, match.box)
    return BoxEstimate(boxes.apply_offsets(padded_mask_box, offsets), padded_mask_box, match)


def update_box_model(
    model: BoxModel,
    cells: Cells,
    window: Box,
    estimate: BoxEstimate,
    *,
    is_present: Bool[Array, ""],
    is_reliable: Bool[Array, "modalities"],
) -> BoxModel:
    """Updates the size if the target `is_present`, and the recent template of each modality that `is_reliable`."""
    size_change = (estimate.match.box[2:] / model.size) ** _MATCHED_SIZE_RATE
    size_change *= (estimate.padded_mask_box[2:] / model.size) ** _MASK_SIZE_RATE
    size = jnp.where(is_present, model.size * size_change, model.size)
    template = _pool_template(cells, boxes.resize_box(estimate.match.box, size), window)
    recent_template = model.recent_template + _TEMPLATE_RATE * is_reliable[:, None] * (template - model.recent_template)
    return model._replace(recent_template=normalise_vector(recent_template), size=size)
