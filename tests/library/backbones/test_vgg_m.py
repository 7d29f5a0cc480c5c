"""VGG-M, compared with a NumPy implementation of RT-MDNet's layers."""

import numpy as np
from layer_reference import apply_conv, apply_with_random_params, assert_close
from scipy import ndimage

from mmft_jax.backbones.vgg_m import VggM


def apply_relu_and_lrn(x):
    x = np.maximum(x, 0)
    return x / (2 + 1e-4 * x**2) ** 0.75


def test_vgg_m_matches_rt_mdnet_layers():
    images = np.random.default_rng(0).random((1, 107, 107, 3), np.float32)
    params, features = apply_with_random_params(VggM(channels=4), images)

    x = apply_relu_and_lrn(apply_conv(255 * images[0].astype(float) - 128, params["conv1"], stride=2, padded=False))
    x = ndimage.maximum_filter(x, (3, 3, 1))[1:-1:2, 1:-1:2]
    x = apply_relu_and_lrn(apply_conv(x, params["conv2"], stride=2, padded=False))
    expected = np.maximum(apply_conv(x, params["conv3"], dilation=3, padded=False), 0)
    assert features.shape == (1, 5, 5, 4)
    assert_close(features[0], expected, atol=0.02)
