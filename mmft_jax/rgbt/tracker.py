"""The online RGB-thermal tracker (Section 4.1) as pure functions."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jaxtyping import ArrayLike, Bool, Float, Int, PRNGKeyArray, Real

from mmft_jax import boxes
from mmft_jax.rgbt.box_regression import BoxRegressor, ReferenceGrids, RefinerRegressor, RidgeRegressor
from mmft_jax.rgbt.box_sampling import sample_boxes
from mmft_jax.rgbt.classifier import SharedLayers, solve_fc6
from mmft_jax.rgbt.config import BoxSamplerConfig, LoopConfig
from mmft_jax.rgbt.features import Box, ViewFeatures
from mmft_jax.rgbt.motion_model import TrackStatistics
from mmft_jax.rgbt.network import RgbtNetwork
from mmft_jax.rgbt.online_learning import (
    ClassifierParams,
    ClassifierState,
    OnlineClassifier,
    RingBuffer,
    cast_to_float16,
    make_array_sampler,
)
from mmft_jax.rgbt.ridge import LinearModel
from mmft_jax.rgbt.views import View
from mmft_jax.rgbt_normalisation import RGBT_CHANNEL_COUNT, RgbtNormalisation
from mmft_jax.tracking.interface import AbstractTracker, Estimate, as_box, check_frame
from mmft_jax.types import AnyArray, Params

# The first frame is cropped to several views. Each row is the offsets from the target's box to the box of one view.
_FIRST_FRAME_VIEW_OFFSETS = np.array(
    [[0, 0, 0, 0], [0.3, 0.3, 0.15, 0.15], [-0.3, -0.3, -0.15, -0.15], [0.3, -0.3, 0.1, -0.1], [-0.3, 0.3, -0.1, 0.1]],
    np.float32,
)


class RgbtState(NamedTuple):
    """The tracker's state between frames. All shapes are fixed."""

    box: Float[Array, "4"]
    """The last tracked box, in pixels."""
    is_confident: Bool[Array, ""]
    """Whether the last frame passed the confidence thresholds, so that its samples were stored."""
    statistics: TrackStatistics
    key: PRNGKeyArray
    normalisation: RgbtNormalisation
    template: Float[Array, "5 5 channels"]
    """F3: the target's features in the first frame."""
    classifier: ClassifierState
    frames_since_update: Int[Array, ""]
    """Number of frames since the last online update."""
    positives: RingBuffer
    negatives: RingBuffer
    regressor_state: LinearModel | ReferenceGrids
    """The state of `RidgeRegressor` or of `RefinerRegressor`."""


class RgbtTemplate(NamedTuple):
    """The input of `start`, cropped from the first frame."""

    views: View
    box: Float[Array, "4"]
    normalisation: RgbtNormalisation


class RgbtSearch(NamedTuple):
    """The input of `advance`, cropped from a later frame."""

    view: View
    frame_size: Float[Array, "2"]
    normalisation: RgbtNormalisation


class _Candidates(NamedTuple):
    """One frame's candidate boxes, with their fc4 inputs and their target logits."""

    regions: Float[Array, "n 4"]
    samples: Float[Array, "n features"]
    scores: Float[Array, "n"]


@dataclass(frozen=True)
class RgbtTracker(AbstractTracker[RgbtState, RgbtTemplate, RgbtSearch, Estimate]):
    """Tracks one target in frames with three visible channels followed by one thermal channel.

    All sampling is determined by the PRNG key in the state.
    """

    network: RgbtNetwork

    @property
    def bands(self) -> int:
        """Number of channels of a frame."""
        return RGBT_CHANNEL_COUNT

    def crop_template(self, frame: Real[AnyArray, "height width 4"], box: Float[ArrayLike, "4"]) -> RgbtTemplate:
        """Crops several normalised views of the first `frame` around `box`, which is `x, y, w, h` in pixels."""
        check_frame(frame, RGBT_CHANNEL_COUNT)
        frame = jnp.asarray(frame)
        box = as_box(box)
        normalisation = RgbtNormalisation.estimate(frame, box)
        view_boxes = boxes.apply_offsets(box, _FIRST_FRAME_VIEW_OFFSETS)
        views = jax.vmap(self.network.config.canvas.crop_view, in_axes=(None, 0, None))(
            frame, view_boxes, normalisation
        )
        return RgbtTemplate(views, box, normalisation)

    def crop_search(self, state: RgbtState, frame: Real[AnyArray, "height width 4"]) -> RgbtSearch:
        """Crops one normalised view of `frame` around `state.box`."""
        check_frame(frame, RGBT_CHANNEL_COUNT)
        frame = jnp.asarray(frame)
        normalisation = state.normalisation.update(frame, state.box)
        view = self.network.config.canvas.crop_view(frame, state.box, normalisation)
        return RgbtSearch(view, jnp.array([frame.shape[1], frame.shape[0]], jnp.float32), normalisation)

    def start(self, params: Params, template: RgbtTemplate, key: PRNGKeyArray | None = None) -> RgbtState:
        """Trains fc4 to fc6 on the first frame, and initialises the sample buffers and the box regressor.

        Args:
            params: The network's parameters.
            template: The result of `crop_template`.
            key: PRNG key for all sampling of this track. None uses seed 0.
        """
        network = self.network.bind({"params": params})
        config = self._loop_config
        views, box, normalisation = template
        keys = jax.random.split(jax.random.key(0) if key is None else key, 8)
        first_positive_key, first_negative_key, fc6_key, sgd_key = keys[:4]
        positive_key, negative_key, regressor_key, next_key = keys[4:]

        primary = network.encode_views(views.pixels)
        template_features = network.pool_template(ViewFeatures(primary[0], views.window[0]), box)
        fused_views = ViewFeatures(
            lax.map(lambda x: network.fuse_features(x, template_features), primary), views.window
        )
        fused = ViewFeatures(fused_views.features[0], fused_views.window[0])

        first_positives = _sample_all_views(network, fused_views, first_positive_key, box, config.first_positives)
        first_negatives = _sample_all_views(network, fused_views, first_negative_key, box, config.first_negatives)
        fc6 = self._init_fc6(params["shared"], fc6_key, first_positives, first_negatives)
        classifier = self._classifier.run_sgd(
            ClassifierState.from_params(ClassifierParams(params["shared"], fc6)),
            sgd_key,
            make_array_sampler(first_positives),
            make_array_sampler(first_negatives),
            config.first_lesson,
        )
        mean_score = self._classifier.score_samples(classifier.params, first_positives).mean()
        positives = _sample_features(network, fused, positive_key, box, config.positives)
        negatives = _sample_features(network, fused, negative_key, box, config.negatives)
        return RgbtState(
            box=box,
            is_confident=jnp.array(True),
            statistics=TrackStatistics.from_score(mean_score),
            key=next_key,
            normalisation=normalisation,
            template=template_features,
            classifier=classifier,
            frames_since_update=jnp.zeros((), jnp.int32),
            positives=RingBuffer.from_samples(positives, capacity=config.long_term),
            negatives=RingBuffer.from_samples(negatives, capacity=config.short_term),
            regressor_state=_make_box_regressor(network).init_state(regressor_key, fused, box),
        )

    def advance(self, params: Params, state: RgbtState, search: RgbtSearch) -> tuple[RgbtState, Estimate]:
        """Locates the target, stores new samples, and updates the classifier if an update is due.

        The candidates and the new samples are pooled from one forward pass of the network.

        Args:
            params: The network's parameters.
            state: The result of `start`, or of the previous call.
            search: The result of `crop_search` for `state`.

        Returns:
            The state for the next frame, and this frame's estimate.
        """
        network = self.network.bind({"params": params})
        config = self._loop_config
        candidate_key, negative_key, next_key, positive_key, sgd_key = jax.random.split(state.key, 5)
        primary = network.encode_views(search.view.pixels[None])[0]
        fused = ViewFeatures(network.fuse_features(primary, state.template), search.view.window)

        candidates = self._score_candidates(network, state, fused, candidate_key)
        top_candidates, score = self._select_top_candidates(state, candidates)
        is_found = score > config.found_above
        is_confident = is_found & (score > config.sure_share * state.statistics.score)
        regressor_state, refined = _make_box_regressor(network).refine_box(
            state.regressor_state, fused, state.box, top_candidates, is_confident
        )
        box, reported_box = (self._constrain_box(x, state.box, score, search.frame_size) for x in refined)

        positives = _sample_features(network, fused, positive_key, box, config.positives)
        negatives = _sample_features(network, fused, negative_key, box, config.negatives)
        negatives = self._insert_hard_negatives(negatives, candidates, box)
        state = state._replace(
            box=box,
            is_confident=is_confident,
            statistics=state.statistics.update_statistics(state.box, box, score, is_confident, config.score_rate),
            key=next_key,
            normalisation=search.normalisation,
            positives=state.positives.add_samples(positives, should_store=is_confident),
            negatives=state.negatives.add_samples(negatives, should_store=is_confident),
            regressor_state=regressor_state,
        )
        estimate = Estimate(reported_box, score=jax.nn.sigmoid(score - config.found_above), lost=~is_found)
        return self._update_classifier(state, sgd_key), estimate

    def _score_candidates(
        self, network: RgbtNetwork, state: RgbtState, fused: ViewFeatures, key: PRNGKeyArray
    ) -> _Candidates:
        """Samples and scores boxes around the previous box, over a larger area if that frame was not confident."""
        config = self._loop_config
        translation = jnp.where(state.is_confident, config.candidates.translation, config.lost_translation)
        regions = sample_boxes(key, state.box, config.candidates, fused.window, translation)
        samples = network.pool_samples(fused, regions)
        return _Candidates(regions, samples, self._classifier.score_samples(state.classifier.params, samples))

    def _select_top_candidates(
        self, state: RgbtState, candidates: _Candidates
    ) -> tuple[Float[Array, "best 4"], Float[Array, ""]]:
        """Returns the boxes that rank highest after subtracting the motion cost, and their mean logit."""
        config = self._loop_config
        motion_costs = state.statistics.compute_motion_cost(state.box, candidates.regions)
        _, top_indices = lax.top_k(candidates.scores - config.surprise_cost * motion_costs, config.best)
        return candidates.regions[top_indices], candidates.scores[top_indices].mean()

    def _constrain_box(self, box: Box, previous_box: Box, score: Array, frame_size: Array) -> Box:
        """Replaces `box` by `previous_box` if `score` is below `hold_below`, and clips the result to the frame."""
        config = self._loop_config
        if config.hold_below is not None:
            box = jnp.where(score < config.hold_below, previous_box, box)
        return boxes.clip_to_frame(box, frame_size, config.min_side)

    def _insert_hard_negatives(self, negatives: Array, candidates: _Candidates, box: Box) -> Array:
        """Replaces the first `rivals` of `negatives` by the highest-scoring candidates with a low IoU with `box`."""
        config = self._loop_config
        if config.rivals == 0:
            return negatives
        is_background = boxes.compute_iou(candidates.regions, box) <= config.negatives.overlap[1]
        _, indices = lax.top_k(jnp.where(is_background, candidates.scores, -jnp.inf), config.rivals)
        hard_samples = cast_to_float16(candidates.samples[indices])
        replacements = jnp.where(is_background[indices, None], hard_samples, negatives[: config.rivals])
        return negatives.at[: config.rivals].set(replacements)

    def _update_classifier(self, state: RgbtState, key: PRNGKeyArray) -> RgbtState:
        """Runs an online update if one is due: long-term after a confident frame, and short-term otherwise."""
        config = self._loop_config
        elapsed_frames = state.frames_since_update + 1
        is_due = elapsed_frames >= jnp.where(state.is_confident, config.interval, config.lost_interval)
        sample_positives = state.positives.make_sampler(
            jnp.where(state.is_confident, config.long_term, config.short_term)
        )
        sample_negatives = state.negatives.make_sampler(config.short_term)

        def run_update(_index: Array, classifier: ClassifierState) -> ClassifierState:
            return self._classifier.run_sgd(classifier, key, sample_positives, sample_negatives, config.lesson)

        # Under `vmap`, a `cond` would run the update in every frame. A loop with zero or one iteration runs it only
        # when it is due for some target.
        classifier = lax.fori_loop(0, is_due.astype(jnp.int32), run_update, state.classifier)
        return state._replace(classifier=classifier, frames_since_update=jnp.where(is_due, 0, elapsed_frames))

    def _init_fc6(self, shared_params: Params, key: PRNGKeyArray, positives: Array, negatives: Array) -> LinearModel:
        config = self.network.config
        if config.fc6 == "solved":
            positive_embeddings = self._classifier.embed_samples(shared_params, positives)
            return solve_fc6(positive_embeddings, self._classifier.embed_samples(shared_params, negatives))
        return LinearModel(kernel=0.01 * jax.random.normal(key, (config.hidden, 2)), bias=jnp.zeros(2))

    @property
    def _loop_config(self) -> LoopConfig:
        return self.network.config.loop

    @property
    def _classifier(self) -> OnlineClassifier:
        config = self.network.config
        return OnlineClassifier(SharedLayers(config.hidden, config.dropout, self.network.dtype))


def _make_box_regressor(network: RgbtNetwork) -> BoxRegressor:
    refiner_config = network.config.refiner
    return RefinerRegressor(network, refiner_config) if refiner_config else RidgeRegressor(network)


def _sample_features(
    network: RgbtNetwork, fused: ViewFeatures, key: PRNGKeyArray, box: Box, sampler: BoxSamplerConfig
) -> Float[Array, "count features"]:
    """Samples boxes around `box`, and returns their fc4 inputs in float16."""
    return cast_to_float16(network.pool_samples(fused, sample_boxes(key, box, sampler, fused.window)))


def _sample_all_views(
    network: RgbtNetwork, fused_views: ViewFeatures, key: PRNGKeyArray, box: Box, sampler: BoxSamplerConfig
) -> Float[Array, "count features"]:
    """Applies `_sample_features` along axis 0 of `fused_views`, dividing `sampler.count` equally among the views."""
    view_count = len(fused_views.features)
    view_sampler = replace(sampler, count=sampler.count // view_count)

    def sample_view(inputs: tuple[ViewFeatures, PRNGKeyArray]) -> Array:
        fused, view_key = inputs
        return _sample_features(network, fused, view_key, box, view_sampler)

    return jnp.concatenate(lax.map(sample_view, (fused_views, jax.random.split(key, view_count))))
