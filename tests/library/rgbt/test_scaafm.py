"""SCAAFM, compared with a NumPy transcription of the paper's equations."""

import pytest
from layer_reference import apply_with_random_params, assert_close
from rgbt_reference import F1, F2, F3, compute_channel_weights, compute_spatial_weights

from mmft_jax.rgbt.scaafm import ChannelWeights, SpatialWeights


@pytest.fixture(scope="module")
def channel_result():
    return apply_with_random_params(ChannelWeights(), F2)


@pytest.fixture(scope="module")
def spatial_result():
    return apply_with_random_params(SpatialWeights(), F1, F3)


def test_channel_weights_match_equation_11(channel_result):
    params, weights = channel_result
    assert_close(weights, compute_channel_weights(F2, params))


def test_channel_weights_have_unit_mean(channel_result):
    _, weights = channel_result
    assert_close(weights.mean(), 1)


def test_spatial_weights_match_equations_12_to_14(spatial_result):
    params, weights = spatial_result
    assert_close(weights, compute_spatial_weights(F1, F3, params))


def test_spatial_weights_vary_with_position(spatial_result):
    _, weights = spatial_result
    assert weights.std() > 0.05
