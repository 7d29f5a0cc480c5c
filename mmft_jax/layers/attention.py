"""Multi-head attention."""

import os
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.typing import DTypeLike
from jaxtyping import Bool, Float, PRNGKeyArray

from mmft_jax.layers.dense import Dense
from mmft_jax.layers.matmul import matmul_float32

# From this many scores per head, a CPU is faster one head at a time, because that head stays in its cache.
_MIN_SEQUENTIAL_SCORE_COUNT = 256 * 1024
# Shorter query or key sequences do not fill cuDNN's tiles.
_MIN_CUDNN_TOKEN_COUNT = 128


class _AttentionInputs(NamedTuple):
    """The inputs of one head, or of all heads stacked on axis 0."""

    query: Array
    key: Array
    value: Array
    dropout_mask: Array | None
    """True for the attention weights that dropout retains."""


def split_heads(x: Float[Array, "tokens heads*depth"], head_count: int) -> Float[Array, "heads tokens depth"]:
    """Splits the channels of `x` into `head_count` heads."""
    return x.reshape(x.shape[0], head_count, -1).swapaxes(0, 1)


def merge_heads(x: Float[Array, "heads tokens depth"]) -> Float[Array, "tokens heads*depth"]:
    """Concatenates the heads of `x` along the channels. The inverse of `split_heads`."""
    return x.swapaxes(0, 1).reshape(x.shape[1], -1)


def _compute_head_attention(dropout_rate: float, key_mask: Array | None, inputs: _AttentionInputs) -> Array:
    query, key, value, dropout_mask = inputs
    scores = matmul_float32(query * query.shape[-1] ** -0.5, key.T)
    if key_mask is not None:
        scores = jnp.where(key_mask, scores, -jnp.inf)
    weights = jnp.exp(scores - lax.stop_gradient(scores.max(axis=-1, keepdims=True)))
    denominator = weights.sum(axis=-1, keepdims=True)
    if dropout_mask is not None:
        weights = jnp.where(dropout_mask, weights, 0)
        denominator = denominator * (1 - dropout_rate)
    # Normalising after the second matrix product takes `depth` divisions per query instead of one per key.
    return (matmul_float32(weights.astype(value.dtype), value) / denominator).astype(value.dtype)


def has_cudnn_attention() -> bool:
    """Returns whether the local device supports cuDNN attention and `MMFT_CUDNN_ATTENTION` is not 0.

    JAX checks for cuDNN during tracing, so this decision cannot be deferred to lowering.
    """
    device = jax.local_devices()[0]
    is_cuda = "cuda" in device.client.platform_version
    return is_cuda and float(device.compute_capability) >= 8 and os.environ.get("MMFT_CUDNN_ATTENTION") != "0"


def _compute_cudnn_attention(inputs: _AttentionInputs) -> Array:
    query, key, value, _ = inputs
    # Under `vmap`, cuDNN requires all three operands or none to be batched. Concatenating and splitting them
    # guarantees that, and XLA eliminates both operations.
    concatenated = jnp.concatenate([query, key, value], axis=1).swapaxes(0, 1)
    operands = jnp.split(concatenated, [query.shape[1], query.shape[1] + key.shape[1]])
    return jax.nn.dot_product_attention(*operands, implementation="cudnn").swapaxes(0, 1)


def compute_attention(
    query: Float[Array, "heads queries depth"],
    key: Float[Array, "heads keys depth"],
    value: Float[Array, "heads keys depth"],
    dropout_rate: float = 0.0,
    dropout_key: PRNGKeyArray | None = None,
    key_mask: Bool[Array, "keys"] | None = None,
) -> Float[Array, "heads queries depth"]:
    """Computes softmax(q kᵀ / √depth) v for each head, with the softmax in float32.

    Args:
        query: The projected queries.
        key: The projected keys.
        value: The projected values. The result has their dtype.
        dropout_rate: Probability of dropping an attention weight.
        dropout_key: PRNG key for dropout. None disables dropout.
        key_mask: False for keys that get zero weight. None attends to all keys.
    """
    head_count, query_count, depth = query.shape
    key_count = key.shape[1]
    dropout_mask = None
    if dropout_key is not None:
        dropout_mask = jax.random.bernoulli(dropout_key, 1 - dropout_rate, (head_count, query_count, key_count))
    inputs = _AttentionInputs(query, key, value, dropout_mask)

    compute_head = partial(_compute_head_attention, dropout_rate, key_mask)
    compute_all_heads = jax.vmap(compute_head)
    fast_paths: dict[str, Callable[[_AttentionInputs], Array]] = {}
    if query_count * key_count >= _MIN_SEQUENTIAL_SCORE_COUNT and head_count > 1:
        # On a CPU, recomputing a head's scores in the backward pass is cheaper than storing those of all heads.
        fast_paths["cpu"] = partial(lax.map, jax.checkpoint(compute_head))
    is_cudnn_compatible = (
        query.dtype == jnp.bfloat16
        and depth == value.shape[-1]
        and depth in range(8, 129, 8)
        and min(query_count, key_count) >= _MIN_CUDNN_TOKEN_COUNT
        and dropout_key is None
        and key_mask is None
    )
    if is_cudnn_compatible and has_cudnn_attention():
        fast_paths["cuda"] = _compute_cudnn_attention
    if not fast_paths:
        return compute_all_heads(inputs)
    return lax.platform_dependent(inputs, **fast_paths, default=compute_all_heads)


class Attention(nn.Module):
    """Standard multi-head attention (MMFT's Eq. 2), with separate inputs for queries, keys and values."""

    head_count: int
    dropout_rate: float = 0.0
    """Probability of dropping an attention weight in training."""
    dtype: DTypeLike = jnp.float32
    downsample_rate: int = 1
    """Ratio of the input width to the total width of the heads."""

    @nn.compact
    def __call__(
        self,
        query: Float[Array, "queries channels"],
        key: Float[Array, "keys channels"],
        value: Float[Array, "keys channels"],
        train: bool = False,
    ) -> Float[Array, "queries channels"]:
        """Projects `query`, `key` and `value`, attends, and projects the result. `train` enables dropout."""
        channel_count = query.shape[-1]
        dense = partial(Dense, channel_count // self.downsample_rate, dtype=self.dtype)
        query = split_heads(dense(name="query")(query), self.head_count)
        key = split_heads(dense(name="key")(key), self.head_count)
        value = split_heads(dense(name="value")(value), self.head_count)
        dropout_key = self.make_rng("dropout") if train and self.dropout_rate else None
        attended = compute_attention(query, key, value, self.dropout_rate, dropout_key)
        return Dense(channel_count, dtype=self.dtype, name="out")(merge_heads(attended))
