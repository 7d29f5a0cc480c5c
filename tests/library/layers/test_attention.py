"""Multi-head attention, compared with JAX's implementation."""

import jax
import numpy as np
import pytest
from helpers import assert_trees_close
from layer_reference import compute_output_and_gradients, sample_normal

from mmft_jax.layers.attention import compute_attention


@pytest.fixture(scope="module")
def weights_after_dropout():
    """The attention weights of two heads with uniform scores. With identity values, they are the output."""
    zeros = np.zeros((2, 100, 100), np.float32)
    identity = np.tile(np.eye(100, dtype=np.float32), (2, 1, 1))
    return compute_attention(zeros, zeros, identity, dropout_rate=0.2, dropout_key=jax.random.key(0))


@pytest.mark.parametrize("token_count", [20, 600], ids=["batched heads", "sequential heads"])
def test_attention_matches_jax_with_gradients(token_count):
    inputs = tuple(sample_normal(3, 2, token_count, 8))

    def compute_reference(*qkv):
        return jax.nn.dot_product_attention(*(x.swapaxes(0, 1) for x in qkv)).swapaxes(0, 1)

    actual = compute_output_and_gradients(compute_attention, *inputs)
    assert_trees_close(actual, compute_output_and_gradients(compute_reference, *inputs), atol=1e-4)


def test_dropout_zeroes_weights_at_the_dropout_rate(weights_after_dropout):
    assert (weights_after_dropout == 0).mean() == pytest.approx(0.2, abs=0.01)


def test_dropout_preserves_the_expected_sum_of_weights(weights_after_dropout):
    assert weights_after_dropout.sum(axis=-1).mean() == pytest.approx(1, abs=0.02)


def test_dropout_masks_differ_between_heads(weights_after_dropout):
    assert (weights_after_dropout[0] != weights_after_dropout[1]).any()
