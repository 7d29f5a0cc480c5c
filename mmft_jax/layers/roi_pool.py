"""Precise RoI pooling (Jiang et al., 2018): exact, and differentiable with respect to the RoI."""

import jax.numpy as jnp
from jax import Array
from jaxtyping import Float


def _integrate_triangle_kernel(x: Array) -> Array:
    """Returns the integral of max(0, 1 - |t|) from 0 to `x`."""
    x = jnp.clip(x, -1, 1)
    return x - x * jnp.abs(x) / 2


def _compute_bin_weights(
    start: Float[Array, "rois"], length: Float[Array, "rois"], bin_count: int, cell_count: int
) -> Float[Array, "rois bins cells"]:
    """Returns the weight of each feature cell in the mean of each bin, along one axis."""
    edges = start[:, None] + length[:, None] * jnp.arange(bin_count + 1) / bin_count
    integrals = _integrate_triangle_kernel(edges[..., None] - jnp.arange(cell_count))
    return jnp.diff(integrals, axis=1) * (bin_count / length)[:, None, None]


def roi_pool(
    features: Float[Array, "h w channels"], rois: Float[Array, "rois 4"], bin_count: int
) -> Float[Array, "rois bins bins channels"]:
    """Averages the bilinear interpolant of `features` over each bin of each RoI.

    The interpolant is separable, so a cell's weight in a bin is a product of two integrals. One matrix product
    with those weights is faster than one along each axis.

    Args:
        features: The feature map, treated as zero outside its bounds.
        rois: `x, y, w, h` in cells, with `features[i, j]` at x = j and y = i.
        bin_count: Number of bins along each axis.
    """
    height, width, _ = features.shape
    row_weights = _compute_bin_weights(rois[:, 1], rois[:, 3], bin_count, height).astype(features.dtype)
    column_weights = _compute_bin_weights(rois[:, 0], rois[:, 2], bin_count, width).astype(features.dtype)
    weights = row_weights[:, :, None, :, None] * column_weights[:, None, :, None, :]
    return jnp.tensordot(weights, features, axes=2)
