"""The losses of offline training for one pair of views. Each video has its own fc6."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array
from jaxtyping import Bool, Float, PRNGKeyArray

from mmft_jax import boxes
from mmft_jax.rgbt.box_sampling import sample_boxes
from mmft_jax.rgbt.classifier import compute_cross_entropy, solve_fc6
from mmft_jax.rgbt.config import BoxSamplerConfig, RgbtConfig
from mmft_jax.rgbt.features import Box, RgbtFeatureNetwork, ViewFeatures
from mmft_jax.rgbt.ridge import LinearModel
from mmft_jax.rgbt.views import RgbtPair

LossTerms = dict[str, Float[Array, ""]]

_FRAMES_PER_MINIBATCH = 8  # the sample counts in `RgbtConfig` are totals over this many frames
_BOX_LOSS_WEIGHT = 2.0
_JITTERED_BOX_COUNT = 14
_JITTER_STD_RANGE = (0.03, 0.26)  # of the offsets of the jittered boxes


class _ViewSamples(NamedTuple):
    """The pooled samples of one view."""

    embeddings: Float[Array, "samples hidden"]
    """Outputs of fc5 for the positives, followed by those for the negatives."""
    grids: Float[Array, "boxes bins bins depth"] | None
    """The refiner's inputs for the jittered boxes, of which box 0 is the ground truth. None without a refiner."""
    target_offsets: Float[Array, "boxes 4"]
    """Offsets from each jittered box to the ground truth."""


def compute_multi_domain_loss(network: RgbtFeatureNetwork, pair: RgbtPair) -> LossTerms:
    """Computes the paper's loss: the cross-entropy of the search view's samples under the video's row of fc6.

    Args:
        network: The network, bound to its parameters.
        pair: One training example.
    """
    config = network.config
    windows = pair.views.window
    template_primary, search_primary = network.encode_views(pair.views.pixels)
    template = network.pool_template(ViewFeatures(template_primary, windows[0]), pair.boxes[0])
    fused = ViewFeatures(network.fuse_features(search_primary, template, train=True), windows[1])
    regions = _sample_training_boxes(config, jax.random.key(pair.seed), pair.boxes[1], fused.window)
    fc6 = LinearModel(kernel=network.fc6[pair.domain, :-1], bias=network.fc6[pair.domain, -1])
    logits = fc6(network.shared(network.pool_samples(fused, regions), train=True))

    positive_count = _count_per_frame(config.positives)
    losses = compute_cross_entropy(logits[:positive_count], logits[positive_count:])
    sample_mask = jnp.concatenate(
        [_make_sample_mask(x, pair.batch_index) for x in (config.positives, config.negatives)]
    )
    mean_sample_count = (config.positives.count + config.negatives.count) / _FRAMES_PER_MINIBATCH
    return {"classification": jnp.where(sample_mask, losses, 0).sum() / mean_sample_count}


def compute_ridge_loss(network: RgbtFeatureNetwork, pair: RgbtPair, train: bool) -> LossTerms:
    """Solves fc6 on the samples of each view (the support set), and evaluates it on the other's (the query set).

    This optimises the features for the way tracking uses them, and gives a useful gradient for a video that is
    sampled only once.

    Args:
        network: The network, bound to its parameters.
        pair: One training example.
        train: Whether to enable dropout.
    """
    config = network.config
    primary = ViewFeatures(network.encode_views(pair.views.pixels), pair.views.window)
    positive_count = _count_per_frame(config.positives)

    def sample_view(
        network: RgbtFeatureNetwork, primary: ViewFeatures, template: Array, box: Box, key: PRNGKeyArray
    ) -> _ViewSamples:
        fused = ViewFeatures(network.fuse_features(primary.features, template, train), primary.window)
        region_key, jitter_key = jax.random.split(key)
        regions = _sample_training_boxes(config, region_key, box, fused.window)
        embeddings = network.shared(network.pool_samples(fused, regions), train)
        jitter_stds = jnp.linspace(*_JITTER_STD_RANGE, _JITTERED_BOX_COUNT).at[0].set(0)[:, None]
        jittered_boxes = boxes.apply_offsets(box, jitter_stds * jax.random.normal(jitter_key, (_JITTERED_BOX_COUNT, 4)))
        grids = network.pool_grids(fused, jittered_boxes) if config.refiner else None
        return _ViewSamples(embeddings, grids, target_offsets=boxes.encode_offsets(jittered_boxes, box))

    def evaluate_query(network: RgbtFeatureNetwork, support: _ViewSamples, query: _ViewSamples) -> LossTerms:
        fc6 = solve_fc6(support.embeddings[:positive_count], support.embeddings[positive_count:])
        logits = fc6(query.embeddings)
        terms = _compute_classification_terms(logits[:positive_count], logits[positive_count:])
        if support.grids is not None and query.grids is not None:
            offsets, log_scales = network.refiner(query.grids, support.grids[0])
            laplace_losses = abs(offsets - query.target_offsets) * jnp.exp(-log_scales) + log_scales
            terms["box"] = _BOX_LOSS_WEIGHT * laplace_losses.mean()
        return terms

    templates = _map_over_views(network, type(network).pool_template, primary, pair.boxes)
    keys = jax.random.split(jax.random.key(pair.seed))
    samples = _map_over_views(network, sample_view, primary, templates[::-1], pair.boxes, keys)
    swapped_samples = jax.tree.map(lambda x: x[::-1], samples)
    return jax.tree.map(jnp.mean, _map_over_views(network, evaluate_query, samples, swapped_samples))


def _count_per_frame(sampler: BoxSamplerConfig) -> int:
    """Returns the number of boxes that each frame of a minibatch samples, rounded up."""
    return -(-sampler.count // _FRAMES_PER_MINIBATCH)


def _sample_training_boxes(config: RgbtConfig, key: PRNGKeyArray, box: Box, window: Box) -> Float[Array, "n 4"]:
    """Returns one frame's positive boxes, followed by its negative boxes."""
    samplers = (config.positives, config.negatives)
    sampled = [
        sample_boxes(sampler_key, box, replace(sampler, count=_count_per_frame(sampler)), window)
        for sampler_key, sampler in zip(jax.random.split(key), samplers, strict=True)
    ]
    return jnp.concatenate(sampled)


def _make_sample_mask(sampler: BoxSamplerConfig, batch_index: Array) -> Bool[Array, "n"]:
    """Excludes the last sample of some frames, because a count such as 196 is not divisible by eight frames."""
    sample_indices = jnp.arange(_count_per_frame(sampler)) * _FRAMES_PER_MINIBATCH + batch_index % _FRAMES_PER_MINIBATCH
    return sample_indices < sampler.count


def _map_over_views(network: RgbtFeatureNetwork, method: Callable[..., Any], *args: Any) -> Any:
    """Maps `method(network, *args)` over axis 0 of `args`, with shared parameters and independent dropout."""
    mapped = nn.vmap(method, variable_axes={"params": None}, split_rngs={"params": False, "dropout": True})
    return mapped(network, *args)


def _compute_classification_terms(
    positive_logits: Float[Array, "p 2"], negative_logits: Float[Array, "n 2"]
) -> LossTerms:
    """Returns the class-balanced cross-entropy, and the softmax loss of each positive against all negatives."""
    losses = compute_cross_entropy(positive_logits, negative_logits)
    positive_losses, negative_losses = jnp.split(losses, [len(positive_logits)])
    positive_log_odds = positive_logits[:, 1] - positive_logits[:, 0]
    negative_log_odds = negative_logits[:, 1] - negative_logits[:, 0]
    return {
        "classification": (positive_losses.mean() + negative_losses.mean()) / 2,
        "ranking": jax.nn.softplus(jax.nn.logsumexp(negative_log_odds) - positive_log_odds).mean(),
    }
