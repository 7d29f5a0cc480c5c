"""SAM 2's prompt encoder and mask decoder."""

from functools import partial
from typing import NamedTuple

import flax.linen as nn
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import DTypeLike
from jaxtyping import Float

from mmft_jax.bases.protocol import Features
from mmft_jax.config import Sam2Sizes
from mmft_jax.layers.attention import Attention
from mmft_jax.layers.dense import MLP, Dense, LayerNorm, gelu

MASK_COUNT = 4
"""Mask 0 is the output for an unambiguous prompt. Masks 1 to 3 are the candidates during tracking."""

_FOREGROUND_POINT_LABEL = slice(1, 2)
_BOX_CORNER_LABELS = slice(2, 4)


class MaskProposals(NamedTuple):
    """The decoder's output for one crop."""

    masks: Float[Array, "masks side side"]
    """Mask logits, at a quarter of the crop's resolution."""
    predicted_ious: Float[Array, "masks"]
    """The predicted IoU of each mask."""
    tokens: Float[Array, "masks width"]
    """The output token of each mask, from which its object pointer is computed."""
    object_score_logit: Float[Array, ""]
    """The object score: the logit that the target is visible."""


class TwoWayLayer(nn.Module):
    """Token self-attention, token-to-image attention, an MLP, and image-to-token attention."""

    sizes: Sam2Sizes
    is_first: bool
    """The first layer's self-attention has neither a position encoding nor a residual connection."""
    dtype: DTypeLike

    @nn.compact
    def __call__(
        self,
        tokens: Float[Array, "tokens width"],
        image: Float[Array, "cells width"],
        token_encoding: Float[Array, "tokens width"],
        image_encoding: Float[Array, "cells width"],
    ) -> tuple[Float[Array, "tokens width"], Float[Array, "cells width"]]:
        """Returns the updated `tokens` and `image`. The two position encodings are added to queries and keys."""
        attention = partial(Attention, self.sizes.decoder_heads, dtype=self.dtype)
        cross_attention = partial(attention, downsample_rate=2)
        norm = partial(LayerNorm, dtype=self.dtype)
        queries = tokens if self.is_first else tokens + token_encoding
        attended = attention(name="self_attn")(queries, queries, tokens)
        tokens = norm(name="layer_norm1")(attended if self.is_first else tokens + attended)
        encoded_image = image + image_encoding
        tokens += cross_attention(name="cross_attn_token_to_image")(tokens + token_encoding, encoded_image, image)
        tokens = norm(name="layer_norm2")(tokens)
        tokens += MLP((self.sizes.decoder_ffn_width, self.sizes.width), dtype=self.dtype, name="mlp")(tokens)
        tokens = norm(name="layer_norm3")(tokens)
        image += cross_attention(name="cross_attn_image_to_token")(encoded_image, tokens + token_encoding, tokens)
        return tokens, norm(name="layer_norm4")(image)


class MaskDecoder(nn.Module):
    """Predicts `MASK_COUNT` masks, their IoUs and the object score."""

    sizes: Sam2Sizes
    dtype: DTypeLike = jnp.float32

    @nn.compact
    def __call__(self, features: Features, prompt: Float[Array, "4"] | Float[Array, "2"] | None) -> MaskProposals:
        """Decodes the masks of one crop.

        Args:
            features: Features of the crop. If `prompt` is None, they must be conditioned on the memory bank.
            prompt: The target's box, or a point on it, in fractions of the crop.
        """
        grid_size = len(features.main)
        width = self.sizes.width
        frequencies = self._create_embedding("frequencies", 2, width // 2)

        def encode_points(points: Array | np.ndarray) -> Array:
            angles = 2 * np.pi * jnp.matmul(2 * points - 1, frequencies, precision="highest")
            return jnp.concatenate([jnp.sin(angles), jnp.cos(angles)], axis=-1)

        padding_token = self._create_embedding("not_a_point_embed", 1, width)
        label_embeddings = self._create_embedding("point_embed", 4, width)
        prompt_tokens = padding_token
        if prompt is not None:
            is_box = len(prompt) == 4
            points = jnp.stack([prompt[:2], prompt[:2] + prompt[2:]]) if is_box else prompt[None]
            points += 0.5 / (16 * grid_size)  # SAM's coordinate origin is the centre of the first pixel
            labels = _BOX_CORNER_LABELS if is_box else _FOREGROUND_POINT_LABEL
            prompt_tokens = encode_points(points) + label_embeddings[labels]
        output_tokens = [
            self._create_embedding("obj_score_token", 1, width),
            self._create_embedding("iou_token", 1, width),
            self._create_embedding("mask_tokens", MASK_COUNT, width),
        ]
        tokens = jnp.concatenate([*output_tokens, prompt_tokens, padding_token])
        image = features.main.reshape(-1, width) + self._create_embedding("no_mask_embed", 1, width)
        cell_centres = (np.indices((grid_size, grid_size), np.float32)[::-1].reshape(2, -1).T + 0.5) / grid_size
        tokens, image = self._apply_transformer(tokens, image, encode_points(cell_centres))

        pixel_features = self._upscale_image(image.reshape(grid_size, grid_size, width), features.detail)
        mask_tokens = tokens[2 : 2 + MASK_COUNT]
        filters = [MLP((width, width, width // 8), name=f"filters_{i}")(token) for i, token in enumerate(mask_tokens)]
        return MaskProposals(
            masks=jnp.einsum("mc,hwc->mhw", jnp.stack(filters), pixel_features),
            predicted_ious=nn.sigmoid(MLP((width, width, MASK_COUNT), name="iou_prediction_head")(tokens[1])),
            tokens=mask_tokens,
            object_score_logit=MLP((width, width, 1), name="pred_obj_score_head")(tokens[0])[0],
        )

    def _create_embedding(self, name: str, row_count: int, width: int) -> Float[Array, "row_count width"]:
        return self.param(name, nn.initializers.normal(1.0), (row_count, width))

    def _apply_transformer(self, tokens: Array, image: Array, image_encoding: Array) -> tuple[Array, Array]:
        """Applies the two-way transformer. The input `tokens` also serve as their own position encoding."""
        token_encoding = tokens
        for index in range(2):
            layer = TwoWayLayer(self.sizes, is_first=index == 0, dtype=self.dtype, name=f"layers_{index}")
            tokens, image = layer(tokens, image, token_encoding, image_encoding)
        attention = Attention(
            self.sizes.decoder_heads, dtype=self.dtype, downsample_rate=2, name="final_attn_token_to_image"
        )
        attended = attention(tokens + token_encoding, image + image_encoding, image)
        return LayerNorm(name="layer_norm_final_attn")(tokens + attended), image

    def _upscale_image(self, image: Float[Array, "side side width"], skip_features: tuple[Array, ...]) -> Array:
        """Upsamples `image` from stride 16 to stride 4, adding the encoder's `skip_features` at each stride."""
        stride_4_features, stride_8_features = skip_features
        x = self._apply_transposed_conv(image, self.sizes.width // 4, "upscale_conv1") + stride_8_features
        x = gelu(nn.LayerNorm(epsilon=1e-6, dtype=self.dtype, name="upscale_layer_norm")(x))
        return gelu(self._apply_transposed_conv(x, self.sizes.width // 8, "upscale_conv2") + stride_4_features)

    def _apply_transposed_conv(self, x: Float[Array, "side side c"], channel_count: int, name: str) -> Array:
        """Applies a 2×2 transposed convolution at stride 2, as a dense layer followed by depth-to-space."""
        side = len(x)
        blocks = Dense(4 * channel_count, dtype=self.dtype, name=name)(x).reshape(side, side, 2, 2, channel_count)
        return blocks.swapaxes(1, 2).reshape(2 * side, 2 * side, channel_count)
