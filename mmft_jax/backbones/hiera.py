"""Hiera (Ryali et al., 2023) as used by SAM 2: four stages of windowed attention, at strides 4 to 32."""

from functools import partial

import flax.linen as nn
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import DTypeLike
from jaxtyping import Float

from mmft_jax.backbones.imagenet import normalise_images
from mmft_jax.config import HieraConfig
from mmft_jax.layers.attention import compute_attention
from mmft_jax.layers.convolution import Conv
from mmft_jax.layers.dense import MLP, Dense, gelu

_LayerNorm = partial(nn.LayerNorm, epsilon=1e-6)


def _make_bicubic_matrix(input_size: int, output_size: int) -> Float[np.ndarray, "output_size input_size"]:
    """Returns PyTorch's bicubic resizing as a matrix: a = -0.75 (JAX uses -0.5), with edge replication."""
    positions = (np.arange(output_size) + 0.5) * input_size / output_size - 0.5
    taps = np.arange(-2, input_size + 2)
    distance = abs(positions[:, None] - taps)
    inner_weights = (1.25 * distance - 2.25) * distance * distance + 1
    outer_weights = -0.75 * (((distance - 5) * distance + 8) * distance - 4)
    weights = np.select([distance <= 1, distance < 2], [inner_weights, outer_weights])
    return (weights @ np.eye(input_size)[taps.clip(0, input_size - 1)]).astype(np.float32)


def _max_pool_2x2(x: Float[Array, "n side side c"]) -> Float[Array, "n side/2 side/2 c"]:
    rows = jnp.maximum(x[:, ::2], x[:, 1::2])
    return jnp.maximum(rows[:, :, ::2], rows[:, :, 1::2])


def _compute_window_attention(query: Array, key: Array, value: Array, window_count: int, head_count: int) -> Array:
    """Attends within the windows of square feature maps, which have `window_count` windows along each axis."""

    def partition_windows(x: Array) -> Array:
        size = x.shape[1] // window_count
        x = x.reshape(len(x), window_count, size, window_count, size, head_count, -1).transpose(0, 1, 3, 5, 2, 4, 6)
        return x.reshape(-1, size * size, x.shape[-1])

    window_size = query.shape[1] // window_count
    attended = compute_attention(partition_windows(query), partition_windows(key), partition_windows(value))
    attended = attended.reshape(len(query), window_count, window_count, head_count, window_size, window_size, -1)
    return attended.transpose(0, 1, 4, 2, 5, 3, 6).reshape(query.shape)


class HieraBlock(nn.Module):
    """A transformer block. If it changes the channel count, it also halves the resolution by pooling its queries."""

    width: int
    """Number of output channels."""
    head_count: int
    window_size: int | None
    """Side of an attention window in tokens, or None for global attention."""
    dtype: DTypeLike

    @nn.compact
    def __call__(self, x: Float[Array, "n side side c"]) -> Float[Array, "n side_out side_out width"]:
        dense = partial(Dense, self.width, dtype=self.dtype)
        grid_size = x.shape[1]
        window_size = self.window_size or grid_size
        window_count = -(-grid_size // window_size)
        padding = window_count * window_size - grid_size
        normalised = _LayerNorm(dtype=self.dtype, name="layer_norm1")(x)

        def project_and_pad(name: str) -> Array:
            # The reference implementation zero-pads before projecting. Padding tokens can outnumber the real
            # ones and project to the bias, so this pads with the bias afterwards.
            layer = dense(name=name)
            projected = layer(normalised)
            bias = layer(jnp.zeros(normalised.shape[-1], normalised.dtype))
            if padding == 0:
                return projected
            return jnp.pad(projected - bias, ((0, 0), (0, padding), (0, padding), (0, 0))) + bias

        query, key, value = map(project_and_pad, ("query", "key", "value"))
        if x.shape[-1] != self.width:
            x = _max_pool_2x2(dense(name="proj")(normalised))
            query = _max_pool_2x2(query)
        attended = _compute_window_attention(query, key, value, window_count, self.head_count)
        x = x + dense(name="out")(attended[:, : x.shape[1], : x.shape[1]])
        mlp = MLP((4 * self.width, self.width), dtype=self.dtype, activation=gelu, name="mlp")
        return x + mlp(_LayerNorm(dtype=self.dtype, name="layer_norm2")(x))


class Hiera(nn.Module):
    """The image encoder of SAM 2."""

    config: HieraConfig
    dtype: DTypeLike = jnp.float32

    @nn.compact
    def __call__(self, images: Float[Array, "n size size 3"]) -> list[Float[Array, "n _ _ _"]]:
        """Returns the feature map of each stage for RGB `images` in the range [0, 1]."""
        config = self.config
        x = Conv(config.widths[0], kernel_size=7, stride=4, dtype=self.dtype, name="stem")(normalise_images(images))
        x += self._make_position_embedding(grid_size=x.shape[1], width=x.shape[-1]).astype(x.dtype)
        stage_features = []
        for stage_index, depth in enumerate(config.depths):
            for index_in_stage in range(depth):
                block_index = sum(config.depths[:stage_index]) + index_in_stage
                # A stage's first block attends before it downsamples, so it uses the previous stage's window size.
                window_size = config.windows[stage_index if index_in_stage > 0 else max(stage_index - 1, 0)]
                x = HieraBlock(
                    width=config.widths[stage_index],
                    head_count=config.heads[stage_index],
                    window_size=None if block_index in config.global_blocks else window_size,
                    dtype=self.dtype,
                    name=f"blocks_{block_index}",
                )(x)
            stage_features.append(x)
        return stage_features

    def _make_position_embedding(self, grid_size: int, width: int) -> Float[Array, "grid_size grid_size width"]:
        """Returns the sum of a resized global embedding and a tiled window embedding."""
        global_size = self.config.position_side
        window_size = self.config.windows[0]
        global_embedding = self.param("pos_embed", nn.initializers.zeros, (global_size, global_size, width))
        window_embedding = self.param("pos_embed_window", nn.initializers.zeros, (window_size, window_size, width))
        resize_matrix = _make_bicubic_matrix(global_size, grid_size)
        window_count = grid_size // window_size
        resized = jnp.einsum("ih,jw,hwc->ijc", resize_matrix, resize_matrix, global_embedding)
        return resized + jnp.tile(window_embedding, (window_count, window_count, 1))
