"""Exact argmax over TransT's search tokens. On a CPU it skips tokens whose upper bound is below the best score."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jaxtyping import Float, Int

_CHUNK_SIZE = 128

ScoredTokens = tuple[Float[Array, "n"], Float[Array, "n width"]]
"""The foreground probabilities and the features of `n` tokens."""


def find_best_token(
    score_fn: Callable[[Int[Array, "n"] | slice], ScoredTokens], weight: float, prior: Float[np.ndarray, "tokens"]
) -> tuple[Int[Array, ""], Float[Array, ""], Float[Array, "width"]]:
    """Finds the first token that maximises `weight * probability + prior`.

    A CPU scores chunks of tokens in descending order of `prior`, and stops when no remaining token can reach the
    best score. An accelerator is faster with all tokens in one batch.

    Args:
        score_fn: Maps token indices to their probabilities, which must be at most 1, and their features.
        weight: Coefficient of the probability in a token's score.
        prior: Constant term of each token's score.

    Returns:
        The token's index, probability and features.
    """

    def score_all_tokens() -> ScoredTokens:
        return score_fn(slice(None))

    def score_best_first() -> ScoredTokens:
        chunks = np.argsort(-prior, kind="stable").reshape(-1, _CHUNK_SIZE)
        upper_bounds = jnp.append(weight + prior[chunks[:, 0]], -jnp.inf)

        def can_improve(carry: tuple[Array, ScoredTokens]) -> Array:
            chunk_index, (probabilities, _) = carry
            return upper_bounds[chunk_index] >= (weight * probabilities + prior).max()

        def score_next_chunk(carry: tuple[Array, ScoredTokens]) -> tuple[Array, ScoredTokens]:
            chunk_index, buffers = carry
            indices = jnp.asarray(chunks)[chunk_index]
            next_index = chunk_index + 1
            return next_index, jax.tree.map(lambda buffer, x: buffer.at[indices].set(x), buffers, score_fn(indices))

        zeros = jax.tree.map(lambda x: jnp.zeros(x.shape, x.dtype), jax.eval_shape(score_all_tokens))
        return lax.while_loop(can_improve, score_next_chunk, (jnp.zeros((), jnp.int32), zeros))[1]

    if len(prior) % _CHUNK_SIZE == 0:
        probabilities, features = lax.platform_dependent(cpu=score_best_first, default=score_all_tokens)
    else:
        probabilities, features = score_all_tokens()
    best_index = jnp.argmax(weight * probabilities + prior)
    return best_index, probabilities[best_index], features[best_index]
