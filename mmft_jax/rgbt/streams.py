"""The two-stream backbones. Each outputs the visible channels followed by the thermal channels, at stride 8."""

from typing import ClassVar

import flax.linen as nn
import jax.numpy as jnp
from jax import Array
from jax.typing import DTypeLike
from jaxtyping import Float

from mmft_jax.backbones.resnet import ResNet
from mmft_jax.backbones.vgg_m import RECEPTIVE_FIELD, VggM
from mmft_jax.layers.dense import Dense, LayerNorm
from mmft_jax.rgbt.config import RESNET_18

STRIDE = 8

_MODALITIES = ("visible", "thermal")
# Approximately the pixel statistics of ImageNet.
_TARGET_MEAN = 0.45
_TARGET_STD = 0.25
_MIN_INPUT_STD = 0.1  # limits the amplification of noise in a dark or uniform view


def _split_modalities(pixels: Float[Array, "n size size 4"]) -> Float[Array, "2 n size size 3"]:
    """Returns the visible images, and the thermal images repeated to three channels."""
    return jnp.stack([pixels[..., :3], pixels[..., 3:].repeat(3, axis=-1)])


class VggStreams(nn.Module):
    """The paper's streams: a separate VGG-M for each modality."""

    channels: int
    """Number of output channels of each stream."""
    dtype: DTypeLike = jnp.float32
    first_cell_centre: ClassVar[float] = RECEPTIVE_FIELD / 2
    """Position of the centre of feature cell 0, in view pixels."""
    roi_inset: ClassVar[float] = RECEPTIVE_FIELD / 2
    """Margin between a box and its RoI, in view pixels. As in RT-MDNet, the RoI contains only the cells whose
    receptive field is inside the box."""

    @nn.compact
    def __call__(self, pixels: Float[Array, "n size size 4"]) -> Float[Array, "n h w 2*channels"]:
        images = zip(_MODALITIES, _split_modalities(pixels.clip(-0.5, 1.5)), strict=True)
        return jnp.concatenate([VggM(self.channels, self.dtype, name=modality)(x) for modality, x in images], axis=-1)


class ResNetStreams(nn.Module):
    """The streams of `rgbt-lite`: one frozen ResNet-18, with per-modality projections of its stages 2 and 3."""

    backbone: ResNet
    """The result of `make_backbone`. The parent module owns its parameters."""
    channels: int
    """Number of output channels of each stream."""
    dtype: DTypeLike = jnp.float32
    first_cell_centre: ClassVar[float] = 0.5
    roi_inset: ClassVar[float] = 0.0

    @staticmethod
    def make_backbone(dtype: DTypeLike) -> ResNet:
        """Creates the ResNet-18, computing in `dtype`."""
        return ResNet(RESNET_18, dtype, dilated=False)

    @nn.compact
    def __call__(self, pixels: Float[Array, "n size size 4"]) -> Float[Array, "n h w 2*channels"]:
        images = _split_modalities(pixels)
        mean = images.mean(axis=(2, 3, 4), keepdims=True)
        variance = images.var(axis=(2, 3, 4), keepdims=True)
        images = (_TARGET_MEAN + _TARGET_STD * (images - mean) / jnp.sqrt(variance + _MIN_INPUT_STD**2)).clip(-0.5, 1.5)
        _, stage_2, stage_3 = self.backbone(jnp.concatenate(images))
        outputs = []
        for modality, fine, coarse in zip(_MODALITIES, jnp.split(stage_2, 2), jnp.split(stage_3, 2), strict=True):
            fine = Dense(self.channels, dtype=self.dtype, name=f"{modality}_fine")(fine)
            coarse = Dense(self.channels, dtype=self.dtype, name=f"{modality}_coarse")(coarse)
            merged = fine + _upsample_2x(coarse, fine.shape[1])
            outputs.append(LayerNorm(dtype=self.dtype, name=f"{modality}_norm")(merged))
        return jnp.concatenate(outputs, axis=-1)


def _upsample_2x(x: Float[Array, "n h h c"], output_size: int) -> Float[Array, "n output_size output_size c"]:
    """Interpolates linearly with input cell j at output cell 2j, the alignment of a stride-2 convolution."""
    positions = jnp.minimum(jnp.arange(output_size) / 2, x.shape[1] - 1)
    weights = nn.relu(1 - abs(positions[:, None] - jnp.arange(x.shape[1]))).astype(x.dtype)
    return jnp.einsum("ih,jw,nhwc->nijc", weights, weights, x)
