"""The convolution and pooling fast paths, compared with XLA's operations."""

from functools import partial

import flax.linen as nn
import jax
import numpy as np
import pytest
from helpers import assert_trees_close
from jax import lax
from layer_reference import compute_output_and_gradients, sample_normal

from mmft_jax.layers.convolution import convolve, max_pool

MATMUL_CASES = pytest.mark.parametrize(
    ("height", "kernel_size", "stride", "dilation", "padding"),
    [(22, 3, 1, 1, 1), (11, 5, 2, 1, 0), (11, 3, 1, 3, 0)],
    ids=["winograd with partial tiles", "im2col", "dilated im2col"],
)


def assert_matches_xla(images, kernel, stride, dilation, padding):
    reference = partial(
        lax.conv_general_dilated,
        window_strides=(stride, stride),
        padding=[(padding, padding)] * 2,
        rhs_dilation=(dilation, dilation),
        dimension_numbers=("NHWC", "HWIO", "NHWC"),
    )
    function = partial(convolve, stride=stride, dilation=dilation, padded=padding > 0)
    actual = compute_output_and_gradients(function, images, kernel)
    assert_trees_close(actual, compute_output_and_gradients(reference, images, kernel), atol=2e-4)


def make_64_channel_inputs(height, kernel_size):
    return sample_normal(2, height, height + 3, 64), sample_normal(kernel_size, kernel_size, 64, 5) / 24


@pytest.mark.parametrize(
    ("height", "kernel_size", "stride", "dilation"),
    [(12, 7, 2, 1), (12, 5, 2, 1), (12, 3, 2, 1), (11, 7, 2, 1), (11, 1, 2, 1), (12, 1, 1, 1), (12, 3, 1, 2)],
)
def test_3_channel_convolution_matches_xla_with_gradients(height, kernel_size, stride, dilation):
    images = sample_normal(2, height, height + 2, 3)
    kernel = sample_normal(kernel_size, kernel_size, 3, 5)
    assert_matches_xla(images, kernel, stride, dilation, padding=dilation * (kernel_size // 2))


@MATMUL_CASES
def test_64_channel_convolution_matches_xla_with_gradients(height, kernel_size, stride, dilation, padding):
    assert_matches_xla(*make_64_channel_inputs(height, kernel_size), stride, dilation, padding)


@MATMUL_CASES
def test_64_channel_convolution_lowers_to_matrix_products(height, kernel_size, stride, dilation, padding):
    function = partial(convolve, stride=stride, dilation=dilation, padded=padding > 0)
    assert "convolution" not in jax.jit(function).lower(*make_64_channel_inputs(height, kernel_size)).as_text()


@pytest.mark.parametrize("height", [7, 8])
def test_max_pool_matches_flax(height):
    images = sample_normal(2, height, height + 2, 3)
    expected = nn.max_pool(images, window_shape=(3, 3), strides=(2, 2), padding=((1, 1), (1, 1)))
    np.testing.assert_array_equal(max_pool(images), expected)
