"""The best-first token search, compared with an exhaustive argmax."""

import jax
import jax.numpy as jnp
import numpy as np
from helpers import assert_trees_close
from hypothesis import given
from hypothesis import strategies as st

from mmft_jax.bases.transt.token_search import find_best_token

PRIOR = 0.49 * np.outer(np.hanning(16), np.hanning(32)).ravel().astype(np.float32)


@jax.jit
def search_tokens(probabilities):
    """Each token's only feature is its index."""
    return find_best_token(lambda indices: (probabilities[indices], jnp.arange(512.0)[indices, None]), 0.51, PRIOR)


@given(st.integers(0, 2**32 - 1), st.sampled_from([0.1, 1, 30, 3000]))
def test_best_first_search_matches_exhaustive_argmax(seed, exponent):
    probabilities = np.random.default_rng(seed).random(512, np.float32) ** exponent
    best_index = np.argmax(0.51 * probabilities + PRIOR)
    expected = (best_index, probabilities[best_index], np.array([best_index]))
    assert_trees_close(search_tokens(probabilities), expected, atol=1e-30)
