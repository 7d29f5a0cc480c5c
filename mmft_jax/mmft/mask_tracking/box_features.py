"""The input of the box head, which fine-tuning trains on a user's annotations."""

import jax.numpy as jnp
from jax import Array
from jaxtyping import Float

from mmft_jax import boxes
from mmft_jax.mmft.mask_tracking.box_model import BoxEstimate, BoxModel
from mmft_jax.mmft.mask_tracking.leak_guard import MaskSummary

_REFERENCE_SIDE = 32.0  # in pixels


def compute_box_features(
    model: BoxModel,
    estimate: BoxEstimate,
    mask: MaskSummary,
    mask_box: Float[Array, "4"],
    recent_size: Float[Array, "2"],
) -> Float[Array, "features"]:
    """Describes a frame's evidence relative to `estimate.box`. Stored runs depend on the order and the scale.

    Args:
        model: The box model, for the first frame's sizes.
        estimate: The frame's estimate.
        mask: The frame's mask.
        mask_box: Its bounding box, in pixels.
        recent_size: The moving average of the earlier frames' box sizes.
    """
    size = estimate.box[2:]
    first_size = model.first_mask_size + model.margin
    return jnp.concatenate(
        [
            boxes.encode_offsets(estimate.box, mask_box),
            boxes.encode_offsets(estimate.box, estimate.match.box),
            jnp.log(first_size / size),
            jnp.log(recent_size / size),
            jnp.log(size / _REFERENCE_SIDE),
            model.margin / first_size,
            jnp.stack([estimate.match.correlation, mask.predicted_iou, mask.area / mask_box[2:].prod()]) - 0.7,
        ]
    )
