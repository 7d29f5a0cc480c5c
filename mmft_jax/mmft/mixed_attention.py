"""Mixed multi-head attention (Section 3.2)."""

from functools import partial

import flax.linen as nn
import jax.numpy as jnp
from jax import Array
from jax.typing import DTypeLike
from jaxtyping import Float

from mmft_jax.errors import InputError
from mmft_jax.layers.attention import compute_attention, merge_heads, split_heads
from mmft_jax.layers.dense import Dense
from mmft_jax.layers.position_encoding import make_sine_encoding


class MixedAttention(nn.Module):
    """Eqs. 4–6: all queries come from the fused feature, and each head's keys and values from it or from one view.

    Each source is projected only for its own heads. This equals the paper's function and omits its unused weights.
    """

    head_split: tuple[int, ...]
    """Number of heads that attend to the fused feature, followed by the number for each view."""
    dropout_rate: float = 0.0
    dtype: DTypeLike = jnp.float32

    @nn.compact
    def __call__(
        self,
        fused: Float[Array, "h w channels"],
        views: Float[Array, "views h w view_channels"],
        train: bool = False,
    ) -> Float[Array, "h w channels"]:
        """Attends from `fused` to itself and to `views`.

        Args:
            fused: The weighted sum of Eq. 3.
            views: The features of each view.
            train: Whether to enable dropout.

        Raises:
            InputError: If `head_split` does not match the number of views or of channels.
        """
        row_count, column_count, channel_count = fused.shape
        _check_head_split(self.head_split, len(views), channel_count)
        total_head_count = sum(self.head_split)
        depth = channel_count // total_head_count
        dense = partial(Dense, use_bias=False, dtype=self.dtype)

        def project_heads(source: Array, head_count: int, name: str) -> Array:
            tokens = source.reshape(row_count * column_count, -1)
            return split_heads(dense(head_count * depth, name=name)(tokens), head_count)

        def project_sources(prefix: str) -> Array:
            heads = [
                project_heads(sources[index], head_count, f"{prefix}_{index}")
                for index, head_count in enumerate(self.head_split)
                if head_count > 0
            ]
            return jnp.concatenate(heads)

        sources = [fused, *views]
        query = project_heads(fused, total_head_count, "query")  # Eq. 4
        key = project_sources("key")  # Eq. 5
        value = project_sources("value")
        encoding = make_sine_encoding(row_count, column_count, depth).astype(query.dtype)
        dropout_key = self.make_rng("dropout") if train and self.dropout_rate else None
        attended = compute_attention(query + encoding, key + encoding, value, self.dropout_rate, dropout_key)  # Eq. 6
        return dense(channel_count, name="out")(merge_heads(attended)).reshape(fused.shape)


def _check_head_split(head_split: tuple[int, ...], view_count: int, channel_count: int) -> None:
    if len(head_split) != view_count + 1 or min(head_split) < 0:
        raise InputError(
            f"invalid head split: head_split must have {view_count + 1} counts >= 0 (one for the fused feature and "
            f"one for each of {view_count} views), got {head_split}"
        )
    head_count = sum(head_split)
    if head_count == 0 or channel_count % (2 * head_count):
        raise InputError(
            f"invalid head split: the channel count must be a multiple of twice the head count, "
            f"got {channel_count} channels and {head_count} heads (head_split={head_split})"
        )
