"""The feature selection enhancement module (Section 3.2, Eqs. 1 to 10)."""

from functools import partial

import flax.linen as nn
import jax.numpy as jnp
from jax import Array
from jax.typing import DTypeLike
from jaxtyping import Float

from mmft_jax.layers.attention import Attention
from mmft_jax.layers.convolution import Conv
from mmft_jax.layers.dense import MLP, Dense, LayerNorm

FeatureMap = Float[Array, "h w channels"]

_REDUCTION_RATIO = 4
_INITIAL_OUTPUT_SCALE = 0.1


class FeatureSelection(nn.Module):
    """Eqs. 1 to 4. As in SK-Net, each channel has a softmax over the four branches."""

    dtype: DTypeLike = jnp.float32

    @nn.compact
    def __call__(self, visible: FeatureMap, thermal: FeatureMap) -> tuple[FeatureMap, FeatureMap]:
        """Returns Z of the 1×1 branches and Z of the 3×3 branches, from the `visible` and `thermal` features."""
        channel_count = visible.shape[-1]
        branches = jnp.concatenate(
            [
                Conv(channel_count, kernel_size=size, dtype=self.dtype, name=f"{modality}_{size}x{size}")(x[None])
                for size in (1, 3)
                for modality, x in (("visible", visible), ("thermal", thermal))
            ]
        )
        pooled = branches.sum(axis=0).mean(axis=(0, 1))
        logits = MLP((channel_count // _REDUCTION_RATIO, 4 * channel_count), dtype=self.dtype, name="weights")(pooled)
        weighted = branches * nn.softmax(logits.reshape(4, 1, 1, channel_count), axis=0)
        return weighted[0] + weighted[1], weighted[2] + weighted[3]


class Gate(nn.Module):
    """Eqs. 5 to 7: multiplies a feature map by the sigmoid of its 1×1 convolution."""

    dtype: DTypeLike = jnp.float32

    @nn.compact
    def __call__(self, x: FeatureMap) -> FeatureMap:
        return x * nn.sigmoid(Dense(x.shape[-1], dtype=self.dtype, name="conv")(x))


class TransformerLayer(nn.Module):
    """A single-head transformer layer (Eqs. 8 and 9).

    It is pre-norm, because VGG-M's features are large enough to saturate the softmax.
    """

    dtype: DTypeLike = jnp.float32

    @nn.compact
    def __call__(self, x: FeatureMap, memory: FeatureMap | None = None) -> FeatureMap:
        """Attends from `x` to `memory` as a decoder layer, or to `x` itself as an encoder layer if `memory` is None."""
        norm = partial(LayerNorm, dtype=self.dtype)
        channel_count = x.shape[-1]
        query = norm(name="query_norm")(x).reshape(-1, channel_count)
        source = query if memory is None else norm(name="memory_norm")(memory).reshape(-1, channel_count)
        x = x + Attention(head_count=1, dtype=self.dtype, name="attention")(query, source, source).reshape(x.shape)
        return x + MLP((channel_count, channel_count), dtype=self.dtype, name="mlp")(norm(name="mlp_norm")(x))


class FSEM(nn.Module):
    """The complete module. Its output norm has a small initial scale, so it initially adds little to the streams."""

    dtype: DTypeLike = jnp.float32

    @nn.compact
    def __call__(self, visible: FeatureMap, thermal: FeatureMap) -> FeatureMap:
        """Returns F of Eq. 10, from the `visible` and `thermal` features. Variables are named as in the paper."""
        gate = partial(Gate, self.dtype)
        layer = partial(TransformerLayer, self.dtype)
        z1, z3 = FeatureSelection(self.dtype, name="selection")(visible, thermal)
        m1 = gate(name="gate_1x1")(z1)
        m3 = gate(name="gate_3x3")(z3)
        m = gate(name="gate")(visible + thermal)
        encoded = layer(name="encoder_1x1")(m1) + layer(name="encoder_3x3")(m3)
        decoded = layer(name="decoder_1x1")(m, m1) + layer(name="decoder_3x3")(m, m3)
        norm = LayerNorm(scale_init=nn.initializers.constant(_INITIAL_OUTPUT_SCALE), dtype=self.dtype, name="norm")
        return norm(layer(name="encoder")(encoded + decoded))
