"""Samples a fixed number of random boxes around a target."""

import jax
import jax.numpy as jnp
from jax import Array
from jaxtyping import Float, PRNGKeyArray

from mmft_jax import boxes
from mmft_jax.rgbt.config import BoxSamplerConfig

_OVERSAMPLING_FACTOR = 4  # of rejection sampling, when the IoU is constrained


def sample_boxes(
    key: PRNGKeyArray,
    box: Float[Array, "4"],
    config: BoxSamplerConfig,
    window: Float[Array, "4"],
    translation: Float[Array, ""] | None = None,
) -> Float[Array, "count 4"]:
    """Samples boxes as RT-MDNet does. If too few satisfy `config.overlap`, the accepted ones are repeated.

    Args:
        key: PRNG key.
        box: The reference box.
        config: The number and the distribution of the boxes.
        window: The region that the view covers. Boxes are shifted into it, because it bounds the feature map.
        translation: A traced value that overrides `config.translation`.
    """
    is_iou_constrained = config.overlap != (0.0, 1.0)
    proposal_count = config.count * _OVERSAMPLING_FACTOR if is_iou_constrained else config.count
    if config.shape == "gaussian":
        noise = jnp.clip(0.5 * jax.random.normal(key, (proposal_count, 4)), -1, 1)
    else:
        noise = jax.random.uniform(key, (proposal_count, 4), minval=-1)
    max_shift = (config.translation if translation is None else translation) * box[2:].mean()
    sizes = box[2:] * config.scale ** noise[:, 2:3] * config.aspect ** (noise[:, 3:] * jnp.array([1, -1]))
    corners = boxes.compute_centre(box) + max_shift * noise[:, :2] - sizes / 2
    proposals = jnp.concatenate([jnp.clip(corners, window[:2], window[:2] + window[2:] - sizes), sizes], axis=-1)
    if not is_iou_constrained:
        return proposals

    min_iou, max_iou = config.overlap
    ious = boxes.compute_iou(proposals, box)
    is_accepted = (min_iou <= ious) & (ious <= max_iou)
    accepted_indices = jnp.flatnonzero(is_accepted, size=config.count)
    return proposals[accepted_indices[jnp.arange(config.count) % jnp.maximum(is_accepted.sum(), 1)]]
