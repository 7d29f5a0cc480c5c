"""TransT's feature fusion network, which matches search tokens against template tokens."""

import math
from typing import NamedTuple

import flax.linen as nn
import jax.numpy as jnp
from jax import Array
from jax.typing import DTypeLike
from jaxtyping import Float, Int

from mmft_jax.config import TransTConfig
from mmft_jax.layers.attention import Attention
from mmft_jax.layers.dense import MLP, LayerNorm
from mmft_jax.layers.position_encoding import make_sine_encoding


class EncoderOutput(NamedTuple):
    """The tokens after the last operation that mixes search tokens, so that any subset can be decoded."""

    search: Float[Array, "n width"]
    """Search tokens before the last cross-attention."""
    template: Float[Array, "m width"]
    """Template tokens before the last cross-attention."""
    final_template: Float[Array, "m width"]
    """Template tokens after the last cross-attention."""


def _make_position_encoding(tokens: Array) -> Array:
    """Returns the encoding of a square grid of `tokens`. It is added to queries and keys, but not to values."""
    grid_size = math.isqrt(len(tokens))
    return jnp.asarray(make_sine_encoding(grid_size, grid_size, tokens.shape[-1]), tokens.dtype)


class AttentionBlock(nn.Module):
    """Post-norm attention: TransT's ECA module, or its CFA module if `has_ffn`."""

    config: TransTConfig
    dtype: DTypeLike
    has_ffn: bool

    @nn.compact
    def __call__(
        self,
        tokens: Float[Array, "n width"],
        source: Float[Array, "m width"],
        train: bool,
        position_encoding: Float[Array, "n width"] | None = None,
    ) -> Float[Array, "n width"]:
        """Attends from `tokens` to `source`.

        Args:
            tokens: The queries.
            source: The keys and values, a complete square grid.
            train: Whether to enable dropout.
            position_encoding: The encoding of `tokens`. Required if they are a subset of their grid.
        """
        config = self.config
        if position_encoding is None:
            position_encoding = _make_position_encoding(tokens)
        dropout = nn.Dropout(config.dropout, deterministic=not train)
        attention = Attention(config.heads, config.dropout, self.dtype, name="attention")
        attended = attention(tokens + position_encoding, source + _make_position_encoding(source), source, train)
        tokens = LayerNorm(dtype=self.dtype, name="attention_norm")(tokens + dropout(attended))
        if not self.has_ffn:
            return tokens
        ffn = MLP((config.ffn_width, config.width), config.dropout, self.dtype, name="ffn")
        return LayerNorm(dtype=self.dtype, name="ffn_norm")(tokens + dropout(ffn(tokens, train)))


class MatchingNetwork(nn.Module):
    """The fusion layers and the decoder, split into three stages so that tracking can cache or skip work."""

    config: TransTConfig
    dtype: DTypeLike

    def setup(self) -> None:
        def make_blocks(has_ffn: bool) -> list[AttentionBlock]:
            return [AttentionBlock(self.config, self.dtype, has_ffn) for _ in range(self.config.layers)]

        self.template_self = make_blocks(has_ffn=False)
        self.search_self = make_blocks(has_ffn=False)
        self.template_cross = make_blocks(has_ffn=True)
        self.search_cross = make_blocks(has_ffn=True)
        self.decoder = AttentionBlock(self.config, self.dtype, has_ffn=True)
        self.decoder_norm = LayerNorm(dtype=self.dtype)

    def encode_template(self, template: Float[Array, "m width"], train: bool) -> Float[Array, "m width"]:
        """Applies the first self-attention to `template`: the only block that is independent of the search crop."""
        return self.template_self[0](template, template, train)

    def encode_pair(
        self, template: Float[Array, "m width"], search: Float[Array, "n width"], train: bool
    ) -> EncoderOutput:
        """Applies the fusion layers, except the last cross-attention from the search tokens to the template.

        Args:
            template: The result of `encode_template`.
            search: The search tokens.
            train: Whether to enable dropout.
        """
        search = self.search_self[0](search, search, train)
        for index in range(1, self.config.layers):
            attended_template = self.template_cross[index - 1](template, search, train)
            attended_search = self.search_cross[index - 1](search, template, train)
            template = self.template_self[index](attended_template, attended_template, train)
            search = self.search_self[index](attended_search, attended_search, train)
        return EncoderOutput(search, template, final_template=self.template_cross[-1](template, search, train))

    def decode_tokens(
        self, encoded: EncoderOutput, indices: Int[Array, "k"] | slice, train: bool
    ) -> Float[Array, "k width"]:
        """Applies the last cross-attention and the decoder to a subset of the search tokens.

        Args:
            encoded: The result of `encode_pair`.
            indices: The search tokens to decode.
            train: Whether to enable dropout.
        """
        position_encoding = _make_position_encoding(encoded.search)[indices]
        search = self.search_cross[-1](encoded.search[indices], encoded.template, train, position_encoding)
        return self.decoder_norm(self.decoder(search, encoded.final_template, train, position_encoding))
