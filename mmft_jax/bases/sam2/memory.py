"""SAM 2's memory bank, memory encoder and memory attention."""

from functools import partial
from typing import NamedTuple

import flax.linen as nn
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import DTypeLike
from jaxtyping import Bool, Float, Int

from mmft_jax.config import Sam2Sizes
from mmft_jax.layers.attention import compute_attention
from mmft_jax.layers.convolution import Conv, correlate_depthwise
from mmft_jax.layers.dense import MLP, Dense, LayerNorm, gelu
from mmft_jax.layers.position_encoding import apply_rotary_encoding, make_sine_encoding

_EncoderLayerNorm = partial(nn.LayerNorm, epsilon=1e-6)


class MemoryEntry(NamedTuple):
    """One frame's entry in the memory bank."""

    features: Float[Array, "tokens memory_width"]
    """The frame's features, fused with its mask."""
    pointer: Float[Array, "width"]
    """The object pointer."""


class MemoryBank(NamedTuple):
    """Fixed-size buffers of memory entries. Row 0 is the first frame; the other rows are ordered newest first."""

    features: Float[Array, "frames tokens memory_width"]
    pointers: Float[Array, "pointers width"]
    stored_count: Int[Array, ""]
    """Number of entries added after the first frame. Rows with a higher index are padding."""

    @classmethod
    def from_first_frame(cls, entry: MemoryEntry, frame_count: int, pointer_count: int) -> "MemoryBank":
        """Creates a memory bank that contains only the first frame.

        Args:
            entry: The first frame's entry.
            frame_count: Capacity of the feature buffer.
            pointer_count: Capacity of the pointer buffer.
        """
        return cls(
            features=jnp.repeat(entry.features[None], frame_count, axis=0),
            pointers=jnp.repeat(entry.pointer[None], pointer_count, axis=0),
            stored_count=jnp.zeros((), jnp.int32),
        )

    def add_entry(self, entry: MemoryEntry, should_store: Bool[Array, ""]) -> "MemoryBank":
        """Inserts `entry` at row 1 and evicts the last row if `should_store`, and otherwise changes nothing."""

        def insert_row(buffer: Array, row: Array) -> Array:
            return jnp.where(should_store, jnp.concatenate([buffer[:1], row[None], buffer[1:-1]]), buffer)

        return MemoryBank(
            features=insert_row(self.features, entry.features),
            pointers=insert_row(self.pointers, entry.pointer),
            stored_count=self.stored_count + jnp.astype(should_store, jnp.int32),
        )

    def merge(self, earlier: "MemoryBank", should_keep_recent: Bool[Array, ""]) -> "MemoryBank":
        """Returns `earlier` with this bank's first frame, and its own first frame as the newest entry.

        Args:
            earlier: The bank of the same target before a correction.
            should_keep_recent: Whether the other entries of `earlier` remain valid.
        """
        replaced = MemoryBank(
            features=earlier.features.at[0].set(self.features[0]),
            pointers=earlier.pointers.at[0].set(self.pointers[0]),
            stored_count=jnp.where(should_keep_recent, earlier.stored_count, 0),
        )
        return replaced.add_entry(MemoryEntry(earlier.features[0], earlier.pointers[0]), jnp.array(True))


class FuserBlock(nn.Module):
    """A ConvNeXt block."""

    hidden_width: int
    dtype: DTypeLike

    @nn.compact
    def __call__(self, x: Float[Array, "side side width"]) -> Float[Array, "side side width"]:
        width = x.shape[-1]
        kernel = self.param("depthwise_kernel", nn.initializers.lecun_normal(), (7, 7, 1, width))[:, :, 0]
        residual = correlate_depthwise(x.astype(jnp.float32), kernel)
        residual += self.param("depthwise_bias", nn.initializers.zeros, (width,))
        mlp = MLP((self.hidden_width, width), dtype=self.dtype, activation=gelu, name="mlp")
        residual = mlp(_EncoderLayerNorm(name="layer_norm")(residual))
        return x + self.param("scale", nn.initializers.zeros, (width,)) * residual


class MemoryEncoder(nn.Module):
    """Computes a frame's memory entry."""

    sizes: Sam2Sizes
    dtype: DTypeLike = jnp.float32

    @nn.compact
    def __call__(
        self,
        features: Float[Array, "side side width"],
        mask: Float[Array, "16*side 16*side"],
        token: Float[Array, "width"],
    ) -> MemoryEntry:
        """Fuses `features` with `mask`, whose range is [0, 1], and projects the mask's decoder `token` to a pointer."""
        dense = partial(Dense, dtype=self.dtype)
        width = self.sizes.width
        x = 20 * mask[None, ..., None] - 10
        for index in range(4):
            x = Conv(4 ** (index + 1), kernel_size=3, stride=2, dtype=self.dtype, name=f"mask_{index}_conv")(x)
            x = gelu(_EncoderLayerNorm(dtype=self.dtype, name=f"mask_{index}_layer_norm")(x))
        x = dense(width, name="mask_final_conv")(x[0]) + dense(width, name="feature_projection")(features)
        for index in range(2):
            x = FuserBlock(self.sizes.fuser_width, self.dtype, name=f"fuser_{index}")(x)
        return MemoryEntry(
            features=Dense(self.sizes.memory_width, name="projection")(x.reshape(-1, width)),
            pointer=MLP((width,) * 3, name="object_pointer_proj")(token),
        )


class AttentionSource(NamedTuple):
    """The unprojected keys and values of `RotaryAttention`."""

    grid_keys: Float[Array, "frames tokens source_width"]
    """Keys that lie on a square grid, and get the rotary encoding."""
    pointer_keys: Float[Array, "pointer_tokens source_width"]
    """Keys that have no spatial position."""
    values: Float[Array, "keys source_width"]
    """The values of the grid keys, followed by those of the pointer keys."""
    key_mask: Bool[Array, "keys"] | None = None
    """False for padding."""


class RotaryAttention(nn.Module):
    """Single-head attention with the rotary position encoding."""

    dtype: DTypeLike

    @nn.compact
    def __call__(self, x: Float[Array, "tokens width"], source: AttentionSource) -> Float[Array, "tokens width"]:
        dense = partial(Dense, x.shape[-1], dtype=self.dtype)
        key_projection = dense(name="key")
        queries = apply_rotary_encoding(dense(name="query")(x))
        grid_keys = apply_rotary_encoding(key_projection(source.grid_keys))
        keys = jnp.concatenate([*grid_keys, key_projection(source.pointer_keys)])
        # With one head the value projection commutes with attention, and unprojected memory is a quarter as wide.
        attended = compute_attention(
            queries[None], keys[None], source.values[None].astype(self.dtype), key_mask=source.key_mask
        )
        return dense(name="out")(dense(name="value")(attended[0]))


class MemoryLayer(nn.Module):
    """Pre-norm self-attention, cross-attention to the memory, and an MLP."""

    hidden_width: int
    dtype: DTypeLike

    @nn.compact
    def __call__(self, x: Float[Array, "tokens width"], memory: AttentionSource) -> Float[Array, "tokens width"]:
        norm = partial(LayerNorm, dtype=self.dtype)
        attention = partial(RotaryAttention, self.dtype)
        normalised = norm(name="layer_norm1")(x)
        self_source = AttentionSource(grid_keys=normalised[None], pointer_keys=normalised[:0], values=normalised)
        x += attention(name="self_attn")(normalised, self_source)
        x += attention(name="cross_attn_image")(norm(name="layer_norm2")(x), memory)
        return x + MLP((self.hidden_width, x.shape[-1]), dtype=self.dtype, name="mlp")(norm(name="layer_norm3")(x))


class MemoryAttention(nn.Module):
    """Conditions a frame's features on the memory bank."""

    sizes: Sam2Sizes
    dtype: DTypeLike = jnp.float32

    @nn.compact
    def __call__(self, features: Float[Array, "side side width"], bank: MemoryBank) -> Float[Array, "side side width"]:
        sizes = self.sizes
        grid_size = len(features)
        memory = self._flatten_bank(bank, grid_size)
        x = features.reshape(grid_size**2, -1) + 0.1 * make_sine_encoding(grid_size, grid_size, sizes.width)
        for index in range(sizes.memory_layers):
            x = MemoryLayer(sizes.memory_ffn_width, self.dtype, name=f"layers_{index}")(x, memory)
        return LayerNorm(name="layer_norm")(x).reshape(features.shape)

    def _flatten_bank(self, bank: MemoryBank, grid_size: int) -> AttentionSource:
        """Converts `bank` to keys and values. The keys include the spatial and temporal position encodings."""
        sizes = self.sizes
        frame_count, token_count, memory_width = bank.features.shape
        tokens_per_pointer = sizes.width // memory_width
        frame_age_embeddings = self.param("ages", nn.initializers.zeros, (sizes.frames, memory_width))
        grid_keys = bank.features + make_sine_encoding(grid_size, grid_size, memory_width)
        grid_keys += jnp.roll(frame_age_embeddings, 1, axis=0)[:frame_count, None]

        pointer_rows = jnp.arange(len(bank.pointers))
        pointer_ages = pointer_rows.at[0].set(bank.stored_count + 1) / (sizes.pointers - 1)
        angles = pointer_ages[:, None] / 10000.0 ** (np.arange(sizes.width // 2) // 2 * 4 / sizes.width)
        sine_encoding = jnp.concatenate([jnp.sin(angles), jnp.cos(angles)], axis=-1)
        age_encoding = Dense(memory_width, name="pointer_ages")(sine_encoding)
        pointer_tokens = bank.pointers.reshape(-1, memory_width)

        values = jnp.concatenate([*bank.features, pointer_tokens])
        key_rows = jnp.concatenate(
            [np.arange(frame_count).repeat(token_count), pointer_rows.repeat(tokens_per_pointer)]
        )
        return AttentionSource(
            grid_keys=grid_keys,
            values=values,
            key_mask=key_rows <= bank.stored_count,
            pointer_keys=pointer_tokens + age_encoding.repeat(tokens_per_pointer, axis=0),
        )
