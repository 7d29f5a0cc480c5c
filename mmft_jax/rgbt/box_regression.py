"""Computes a frame's box from the classifier's top candidates, by ridge regression or with the refiner network."""

from dataclasses import dataclass
from typing import NamedTuple, Protocol, TypeVar

import jax.numpy as jnp
from jax import Array
from jaxtyping import Bool, Float, PRNGKeyArray

from mmft_jax import boxes
from mmft_jax.rgbt.box_sampling import sample_boxes
from mmft_jax.rgbt.config import RefinerConfig
from mmft_jax.rgbt.features import Box, RgbtFeatureNetwork, ViewFeatures
from mmft_jax.rgbt.ridge import LinearModel, fit_ridge

ReferenceGrids = Float[Array, "2 bins bins depth"]
"""The refiner's grid of the target in the first frame, and the moving average of its grids in confident frames."""

_StateT = TypeVar("_StateT")

_RIDGE_ALPHA = 1000.0
_MIN_SAME_OBJECT_IOU = 0.4


class RefinedBoxes(NamedTuple):
    """The two boxes that a frame produces."""

    tracked: Box
    """The box around which training samples are taken and the next frame is searched."""
    reported: Box
    """The tracker's output."""


class BoxRegressor(Protocol[_StateT]):
    """The interface of the two methods."""

    def init_state(self, key: PRNGKeyArray, fused: ViewFeatures, box: Box) -> _StateT:
        """Initialises the regressor on the first frame.

        Args:
            key: PRNG key for sampling boxes.
            fused: F4 of the first frame.
            box: The target's box.
        """

    def refine_box(
        self,
        state: _StateT,
        fused: ViewFeatures,
        previous_box: Box,
        top_candidates: Float[Array, "n 4"],
        is_confident: Bool[Array, ""],
    ) -> tuple[_StateT, RefinedBoxes]:
        """Returns the state for the next frame, and this frame's boxes.

        Args:
            state: The result of `init_state`, or of the previous call.
            fused: F4 of this frame.
            previous_box: The previous frame's tracked box.
            top_candidates: The classifier's top candidates, in descending order of rank.
            is_confident: Whether this frame's score passed the confidence thresholds.
        """


@dataclass(frozen=True)
class RidgeRegressor:
    """The paper's `BoxRegressor`. It refines only the reported box, and only in confident frames."""

    network: RgbtFeatureNetwork
    """The network, bound to its parameters."""

    def init_state(self, key: PRNGKeyArray, fused: ViewFeatures, box: Box) -> LinearModel:
        """Fits a linear map from the features of boxes sampled around `box` to their offsets."""
        regions = sample_boxes(key, box, self.network.config.loop.regression, fused.window)
        samples = self.network.pool_samples(fused, regions)
        return fit_ridge(samples, boxes.encode_offsets(regions, box), jnp.ones(len(regions)), _RIDGE_ALPHA)

    def refine_box(
        self,
        state: LinearModel,
        fused: ViewFeatures,
        previous_box: Box,
        top_candidates: Float[Array, "n 4"],
        is_confident: Bool[Array, ""],
    ) -> tuple[LinearModel, RefinedBoxes]:
        """Averages `top_candidates`. If `is_confident`, the reported box averages them after regression."""
        offsets = state(self.network.pool_samples(fused, top_candidates)).clip(-1, 1)
        regressed = boxes.apply_offsets(top_candidates, offsets)
        return state, RefinedBoxes(
            tracked=top_candidates.mean(axis=0),
            reported=jnp.where(is_confident, regressed, top_candidates).mean(axis=0),
        )


@dataclass(frozen=True)
class RefinerRegressor:
    """The `BoxRegressor` of `rgbt-lite`. The refiner network corrects both the tracked and the reported box."""

    network: RgbtFeatureNetwork
    """The network, bound to its parameters."""
    config: RefinerConfig

    def init_state(self, key: PRNGKeyArray, fused: ViewFeatures, box: Box) -> ReferenceGrids:
        """Initialises both reference grids to the grid of `box`."""
        return self.network.pool_grids(fused, box[None]).repeat(2, axis=0).astype(jnp.float32)

    def refine_box(
        self,
        state: ReferenceGrids,
        fused: ViewFeatures,
        previous_box: Box,
        top_candidates: Float[Array, "n 4"],
        is_confident: Bool[Array, ""],
    ) -> tuple[ReferenceGrids, RefinedBoxes]:
        """Applies the refiner twice to the mean of `top_candidates`, and filters the resulting correction."""
        # Only candidates that overlap the best one are averaged: the mean of boxes on two objects lies on neither.
        is_same_object = boxes.compute_iou(top_candidates, top_candidates[0]) > _MIN_SAME_OBJECT_IOU
        weights = is_same_object.astype(top_candidates.dtype)
        coarse_box = boxes.resize_box(weights @ top_candidates / is_same_object.sum(), previous_box[2:])
        refined_box, _ = self._apply_refiner(state, fused, coarse_box)
        refined_box, variance = self._apply_refiner(state, fused, refined_box)
        gain = self._compute_gain(variance, is_confident)
        box = boxes.apply_offsets(coarse_box, gain * boxes.encode_offsets(coarse_box, refined_box))

        update_rate = jnp.where(is_confident, self.config.memory_rate, 0.0)
        average_grid = state[1] + update_rate * (self.network.pool_grids(fused, box[None])[0] - state[1])
        return state.at[1].set(average_grid), RefinedBoxes(tracked=box, reported=box)

    def _compute_gain(self, variance: Float[Array, "4"], is_confident: Bool[Array, ""]) -> Float[Array, "4"]:
        """Returns the Kalman gain of each offset: a high `variance`, as under occlusion, reduces the correction."""
        config = self.config
        prior_variance = jnp.array([config.centre_error] * 2 + [config.size_drift] * 2) ** 2
        kalman_gain = prior_variance / (prior_variance + variance)
        return kalman_gain * jnp.where(is_confident, 1, jnp.array([0, 0, 1, 1]) * config.doubtful_gain)

    def _apply_refiner(
        self, references: ReferenceGrids, fused: ViewFeatures, box: Box
    ) -> tuple[Box, Float[Array, "4"]]:
        """Returns `box` moved by the precision-weighted mean offsets over `references`, and their variance."""
        grid = self.network.pool_grids(fused, box[None])
        predictions = [self.network.refiner(grid, reference) for reference in references]
        offsets, log_scales = map(jnp.concatenate, zip(*predictions, strict=True))
        precisions = jnp.exp(-2 * log_scales)
        mean_offsets = (precisions * offsets).sum(axis=0) / precisions.sum(axis=0)
        return boxes.apply_offsets(box, mean_offsets), 1 / precisions.mean(axis=0)
