"""The spatial channel adaptive adjustment fusion module (Section 3.3, Eqs. 11 to 14).

Eq. 15, which adds its output to the streams, is in `RgbtFeatureNetwork.fuse_features`.
"""

from functools import partial

import flax.linen as nn
import jax.numpy as jnp
from jax import Array
from jax.typing import DTypeLike
from jaxtyping import Float

from mmft_jax.layers.convolution import Conv, correlate_depthwise, interleave_zeros
from mmft_jax.layers.dense import MLP
from mmft_jax.rgbt.fusion import RgbtFusion

_REDUCTION_RATIO = 8


def _standardise_array(x: Array) -> Array:
    """Scales `x` to zero mean and unit variance over all its axes, computing in float32."""
    return nn.standardize(x.astype(jnp.float32), axis=tuple(range(x.ndim))).astype(x.dtype)


class ChannelWeights(nn.Module):
    """W_C of Eq. 11, scaled to a mean of 1: an unscaled softmax would attenuate the branch to almost zero."""

    dtype: DTypeLike = jnp.float32

    @nn.compact
    def __call__(self, enhanced: Float[Array, "h w channels"]) -> Float[Array, "channels"]:
        """Returns a weight for each channel of `enhanced` (F2)."""
        channel_count = enhanced.shape[-1]
        pooled = _standardise_array(enhanced.mean(axis=(0, 1)))
        logits = MLP((channel_count // _REDUCTION_RATIO, channel_count), dtype=self.dtype, name="mlp")(pooled)
        return channel_count * nn.softmax(logits)


class SpatialWeights(nn.Module):
    """W_s of Eqs. 12 to 14.

    The template enters Eq. 13 as its correlation with the search feature map, which has the size of that map. The
    softmax of Eq. 14 is over the two weight maps at each position, and gives their proportions before the sigmoid.
    """

    dtype: DTypeLike = jnp.float32

    @nn.compact
    def __call__(
        self, search: Float[Array, "h w channels"], template: Float[Array, "k k channels"]
    ) -> Float[Array, "h w 1"]:
        """Returns a weight for each position of `search` (F1), from its correlation with `template` (F3)."""
        conv = partial(Conv, kernel_size=3, dtype=self.dtype)
        width = search.shape[-1] // _REDUCTION_RATIO
        correlation = _standardise_array(correlate_depthwise(search, template))
        # The gradient of `max` is NaN if XLA computes the correlation twice with different rounding.
        max_correlation = jnp.take_along_axis(correlation, correlation.argmax(axis=-1, keepdims=True), axis=-1)
        correlation_weights = _standardise_array(max_correlation)  # Eq. 12

        inputs = jnp.concatenate([_standardise_array(search), correlation], axis=-1)[None]
        stride_2 = nn.relu(conv(width, stride=2, name="conv3")(inputs))
        stride_4 = nn.relu(conv(width, stride=2, name="conv4")(stride_2))
        upsampled = nn.relu(conv(width, name="deconv1")(interleave_zeros(stride_4, stride_2.shape[1:3])))
        decoded_weights = conv(1, name="deconv2")(interleave_zeros(upsampled, inputs.shape[1:3]))[0]  # Eq. 13

        weight_maps = jnp.concatenate([correlation_weights, decoded_weights], axis=-1)
        return nn.sigmoid((nn.softmax(weight_maps) * weight_maps).sum(axis=-1, keepdims=True))  # Eq. 14


class SCAAFM(RgbtFusion):
    """Applies the channel weights and the spatial weights to the enhanced features."""

    @nn.compact
    def __call__(
        self,
        search: Float[Array, "h w channels"],
        enhanced: Float[Array, "h w channels"],
        template: Float[Array, "k k channels"],
    ) -> Float[Array, "h w channels"]:
        """Returns (W_C ⊙ F2) ⊙ W_s, from `search` (F1), `enhanced` (F2) and `template` (F3)."""
        channel_weights = ChannelWeights(self.dtype, name="channel")(enhanced)
        return channel_weights * enhanced * SpatialWeights(self.dtype, name="spatial")(search, template)
