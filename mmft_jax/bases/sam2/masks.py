"""Conversions between masks and boxes. Boxes are fractions of the crop."""

import jax
import jax.numpy as jnp
from jax import Array
from jaxtyping import Bool, Float

_MIN_RUN_AREA_FRACTION = 0.15  # relative to the area of the largest run


def upsample_logits(logits: Float[Array, "*n side side"]) -> Float[Array, "*n 4*side 4*side"]:
    """Upsamples the decoder's mask `logits` bilinearly to the crop's resolution."""
    crop_size = 4 * logits.shape[-1]
    return jax.image.resize(logits, (*logits.shape[:-2], crop_size, crop_size), "linear")


def _compute_axis_coverage(box: Float[Array, "4"], size: int) -> Float[Array, "2 size"]:
    """Returns the fraction of each column (index 0) and of each row (index 1) that `box` covers."""
    edges = jnp.arange(size + 1) / size
    return size * jnp.diff(jnp.clip(edges, box[:2, None], (box[:2] + box[2:])[:, None]), axis=-1)


def rasterise_box(box: Float[Array, "4"], size: int) -> Float[Array, "size size"]:
    """Returns the fraction of each pixel of a `size` × `size` mask that `box` covers."""
    column_coverage, row_coverage = _compute_axis_coverage(box, size)
    return jnp.outer(row_coverage, column_coverage)


def _select_large_runs(areas: Float[Array, "side"]) -> Bool[Array, "side"]:
    """Marks the rows or columns that belong to a large run. A run is a maximal sequence of nonzero `areas`."""
    run_indices = jnp.cumsum(areas == 0)
    run_areas = jnp.zeros(len(areas) + 1).at[run_indices].add(areas)
    return (areas > 0) & (run_areas[run_indices] >= _MIN_RUN_AREA_FRACTION * run_areas.max())


def compute_bounding_box(logits: Float[Array, "side side"]) -> Float[Array, "4"]:
    """Returns the bounding box of the mask `logits > 0`, ignoring small isolated regions.

    An empty mask gives an empty box.
    """
    mask = (logits > 0).astype(jnp.float32)
    size = len(logits)
    selected_rows = _select_large_runs(mask @ _select_large_runs(mask.sum(axis=0)))
    selected_columns = _select_large_runs(selected_rows @ mask)
    selected = jnp.stack([selected_columns, selected_rows])
    start = selected.argmax(axis=-1)
    stop = size - selected[:, ::-1].argmax(axis=-1)
    pixel_box = jnp.concatenate([start, stop - start])
    return jnp.where(selected_rows.any(), pixel_box, 0) / size


def compute_projection_loss(logits: Float[Array, "side side"], box: Float[Array, "4"]) -> Float[Array, ""]:
    """Computes BoxInst's projection loss.

    It is the Dice loss between the maximum of the mask `logits` along each axis and the projection of `box`.
    """
    predicted = jax.nn.sigmoid(jnp.stack([logits.max(axis=0), logits.max(axis=1)]))
    expected = _compute_axis_coverage(box, len(logits))
    dice = 2 * (predicted * expected).sum(axis=-1) / ((predicted**2 + expected**2).sum(axis=-1) + 1e-6)
    return (1 - dice).sum()
