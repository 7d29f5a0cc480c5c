"""TransT's label assignment and loss (MMFT's Eqs. 7 and 8). Boxes are fractions of the search crop."""

import math

import jax
import jax.numpy as jnp
from jax import Array
from jaxtyping import Bool, Float

from mmft_jax import boxes

LOSS_WEIGHTS = {"cross_entropy": 8.334, "l1": 5.0, "giou": 2.0}
"""The coefficient of each loss term."""

_BACKGROUND_WEIGHT = 0.0625


def make_positive_mask(box: Float[Array, "4"], grid_size: int) -> Bool[Array, "grid_size*grid_size"]:
    """Marks the tokens of a `grid_size` × `grid_size` grid inside `box`: at least one, unless `box` is empty."""
    start = jnp.clip(jnp.ceil(grid_size * box[:2]), 0, grid_size - 1)
    stop = jnp.maximum(jnp.ceil(grid_size * (box[:2] + box[2:])), start + 1)
    indices = jnp.arange(grid_size)[:, None]
    column_mask, row_mask = ((indices >= start) & (indices < stop)).T
    return (row_mask[:, None] & column_mask).ravel() & boxes.is_present(box)


def compute_loss_counts(box: Float[Array, "4"], grid_size: int) -> dict[str, Float[Array, ""]]:
    """Returns each loss term's total token weight for the ground-truth `box` on a grid of side `grid_size`."""
    positive_count = make_positive_mask(box, grid_size).sum(dtype=jnp.float32)
    return {
        "cross_entropy": positive_count + _BACKGROUND_WEIGHT * (grid_size**2 - positive_count),
        "l1": positive_count,
        "giou": positive_count,
    }


def compute_loss_sums(
    logits: Float[Array, "tokens 2"], cxcywh: Float[Array, "tokens 4"], box: Float[Array, "4"]
) -> dict[str, Float[Array, ""]]:
    """Returns each weighted loss term, summed over the tokens of one example.

    Args:
        logits: Class logits of each token. Class 0 is the foreground.
        cxcywh: Predicted box of each token, as `cx, cy, w, h`.
        box: The ground-truth box, as `x, y, w, h`.
    """
    is_positive = make_positive_mask(box, math.isqrt(len(logits)))
    log_foreground, log_background = jax.nn.log_softmax(logits).T
    token_losses = {
        "cross_entropy": -jnp.where(is_positive, log_foreground, _BACKGROUND_WEIGHT * log_background),
        "l1": jnp.where(is_positive, jnp.abs(cxcywh - boxes.xywh_to_cxcywh(box)).sum(axis=-1), 0),
        "giou": jnp.where(is_positive, 1 - boxes.compute_giou(boxes.cxcywh_to_xywh(cxcywh), box), 0),
    }
    return {name: LOSS_WEIGHTS[name] * losses.sum() for name, losses in token_losses.items()}
