"""ResNet, truncated after its third stage."""

from functools import partial

import flax.linen as nn
import jax.numpy as jnp
from jax import Array, lax
from jax.typing import DTypeLike
from jaxtyping import Float

from mmft_jax.backbones.imagenet import normalise_images
from mmft_jax.config import ResNetConfig
from mmft_jax.layers.convolution import ConvNorm, max_pool

STRIDE = 8
"""Output stride of the dilated network."""

# Residual branches are initialised small because no batch statistics limit the growth of the activations.
_INITIAL_RESIDUAL_SCALE = 0.25


class ResidualBlock(nn.Module):
    """A basic or bottleneck residual block."""

    width: int
    """Channels of the 3×3 convolutions. A bottleneck block outputs four times as many."""
    bottleneck: bool
    stride: int
    dilation: int
    dtype: DTypeLike

    @nn.compact
    def __call__(self, x: Float[Array, "n h w c"]) -> Float[Array, "n h_out w_out c_out"]:
        conv_1x1 = partial(ConvNorm, kernel_size=1, dtype=self.dtype)
        conv_3x3 = partial(ConvNorm, kernel_size=3, dtype=self.dtype)
        if self.bottleneck:
            residual = nn.relu(conv_1x1(self.width, name="conv1")(x))
            residual = nn.relu(conv_3x3(self.width, stride=self.stride, dilation=self.dilation, name="conv2")(residual))
            residual = conv_1x1(4 * self.width, initial_scale=_INITIAL_RESIDUAL_SCALE, name="conv3")(residual)
        else:
            residual = nn.relu(conv_3x3(self.width, stride=self.stride, dilation=self.dilation, name="conv1")(x))
            residual = conv_3x3(self.width, initial_scale=_INITIAL_RESIDUAL_SCALE, name="conv2")(residual)
        if x.shape != residual.shape:
            x = conv_1x1(residual.shape[-1], stride=self.stride, name="shortcut")(x)
        # The barrier prevents XLA from recomputing the sum in later blocks.
        return lax.optimization_barrier(nn.relu(x + residual))


class ResNet(nn.Module):
    """The stem and the first three stages of a ResNet."""

    config: ResNetConfig
    dtype: DTypeLike = jnp.float32
    dilated: bool = True
    """Whether the third stage uses dilation instead of a stride, as in TransT, so that its output stride is 8."""

    @nn.compact
    def __call__(self, images: Float[Array, "n h w 3"]) -> list[Float[Array, "n _ _ _"]]:
        """Returns the feature map of each stage for RGB `images` in the range [0, 1]."""
        config = self.config
        x = ConvNorm(config.stem, kernel_size=7, stride=2, dtype=self.dtype, name="stem")(normalise_images(images))
        # ReLU commutes with max pooling, and processes a quarter of the elements after it.
        x = nn.relu(max_pool(x))
        # These apply to the first block of each stage.
        strides = (1, 2, 1) if self.dilated else (1, 2, 2)
        dilations = (1, 1, 2) if self.dilated else (1, 1, 1)
        stages = zip(config.widths, config.depths, strides, dilations, strict=True)
        stage_features = []
        for stage_number, (width, depth, stride, dilation) in enumerate(stages, start=1):
            for block_index in range(depth):
                x = ResidualBlock(
                    width=width,
                    bottleneck=config.bottleneck,
                    stride=stride if block_index == 0 else 1,
                    dilation=dilation if block_index == 0 else 1,
                    dtype=self.dtype,
                    name=f"layer{stage_number}_{block_index}",
                )(x)
            stage_features.append(x)
        return stage_features
