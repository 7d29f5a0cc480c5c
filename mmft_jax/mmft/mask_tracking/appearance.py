"""A model of the target's appearance that is independent of SAM 2.1's decoder and memory.

It has two parts, both on the encoder's features: a descriptor of the whole target, and a ridge regression that
classifies each cell as target (+1) or background (-1). Both are updated online, and anchored to the first frame.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jax.scipy.sparse.linalg import cg
from jaxtyping import ArrayLike, Float

from mmft_jax.bases.protocol import Features

_BACKGROUND_WEIGHT = 3.0  # total weight of the background cells, relative to the target's
_RIDGE_PENALTY = 0.01
_FIRST_FRAME_WEIGHT = 0.2
_INITIAL_ITERATIONS = 30
_UPDATE_ITERATIONS = 5
_EPSILON = 1e-8


class CellFeatures(NamedTuple):
    """Feature maps with zero mean and unit mean squared norm over the crop."""

    semantic: Float[Array, "side/2 side/2 width"]
    """The encoder's main map, at stride 16."""
    combined: Float[Array, "side side channels"]
    """`semantic`, upsampled and concatenated with the detail map of stride 8."""


class Statistics(NamedTuple):
    """What the model retains of a frame, or of a moving average of frames."""

    descriptor: Float[Array, "width"]
    gram: Float[Array, "channels+1 channels+1"]
    correlation: Float[Array, "channels+1"]


class Appearance(NamedTuple):
    first: Statistics
    recent: Statistics
    classifier: Float[Array, "channels+1"]
    """The weights, followed by the bias."""


def normalise_vector(x: Float[Array, "*n length"]) -> Float[Array, "*n length"]:
    """Scales `x` to unit length. A zero vector is unchanged."""
    return x * jax.lax.rsqrt((x * x).sum(axis=-1, keepdims=True) + _EPSILON)


def compute_cell_features(features: Features) -> CellFeatures:
    """Standardises and combines the encoder's `features` of one crop."""

    def standardise(x: Array) -> Array:
        x = x.astype(jnp.float32)
        x -= x.mean(axis=(0, 1))
        return x * jax.lax.rsqrt((x * x).sum(axis=-1).mean() + _EPSILON)

    semantic = standardise(features.main)
    detail = standardise(features.detail[-1])
    upsampled = jax.image.resize(semantic, (*detail.shape[:2], semantic.shape[-1]), "linear")
    return CellFeatures(semantic, jnp.concatenate([upsampled, detail], axis=-1))


def _pool_mask(mask: Array, side: int) -> Array:
    factor = len(mask) // side
    return mask.astype(jnp.float32).reshape(side, factor, side, factor).mean(axis=(1, 3))


def _compute_descriptor(cells: CellFeatures, mask: Array) -> Array:
    return normalise_vector(jnp.tensordot(_pool_mask(mask, len(cells.semantic)), cells.semantic, axes=2))


def _compute_statistics(cells: CellFeatures, mask: Array) -> Statistics:
    coverage = _pool_mask(mask, len(cells.combined)).ravel()
    inputs = jnp.pad(cells.combined.reshape(len(coverage), -1), ((0, 0), (0, 1)), constant_values=1)
    target_weights = coverage / jnp.maximum(coverage.sum(), 1e-3)
    background_weights = _BACKGROUND_WEIGHT * (1 - coverage) / jnp.maximum((1 - coverage).sum(), 1e-3)
    return Statistics(
        descriptor=_compute_descriptor(cells, mask),
        gram=jnp.matmul(inputs.T * (target_weights + background_weights), inputs, precision="highest"),
        correlation=(target_weights - background_weights) @ inputs,
    )


def _interpolate(a: Statistics, b: Statistics, weight: ArrayLike) -> Statistics:
    return jax.tree.map(lambda x, y: x + weight * (y - x), a, b)


def _solve_classifier(statistics: Statistics, initial: Array, iteration_count: int) -> Array:
    def apply_system(weights: Array) -> Array:
        return jnp.matmul(statistics.gram, weights, precision="highest") + _RIDGE_PENALTY * weights

    return cg(apply_system, statistics.correlation, initial, maxiter=iteration_count)[0]


def fit_appearance(cells: CellFeatures, mask: Float[Array, "size size"]) -> Appearance:
    """Fits the model to the first frame's `cells` and the target's `mask`."""
    statistics = _compute_statistics(cells, mask)
    classifier = _solve_classifier(statistics, jnp.zeros_like(statistics.correlation), _INITIAL_ITERATIONS)
    return Appearance(first=statistics, recent=statistics, classifier=classifier)


def update_appearance(
    appearance: Appearance, cells: CellFeatures, mask: Float[Array, "size size"], rate: Float[ArrayLike, ""]
) -> Appearance:
    """Moves the recent statistics towards those of `cells` and `mask` by the fraction `rate`, and refits."""
    recent = _interpolate(appearance.recent, _compute_statistics(cells, mask), rate)
    recent = recent._replace(descriptor=normalise_vector(recent.descriptor))
    anchored = _interpolate(recent, appearance.first, _FIRST_FRAME_WEIGHT)
    return Appearance(appearance.first, recent, _solve_classifier(anchored, appearance.classifier, _UPDATE_ITERATIONS))


def classify_cells(appearance: Appearance, cells: CellFeatures) -> Float[Array, "side side"]:
    """Returns the classifier's score of each cell: about +1 on the target, and -1 on the background."""
    return cells.combined @ appearance.classifier[:-1] + appearance.classifier[-1]


def compute_similarities(appearance: Appearance, cells: CellFeatures, mask: Float[Array, "h w"]) -> Float[Array, "2"]:
    """Returns the cosines between the descriptor of `mask` and the target's first and recent descriptors."""
    return jnp.stack([appearance.first.descriptor, appearance.recent.descriptor]) @ _compute_descriptor(cells, mask)
