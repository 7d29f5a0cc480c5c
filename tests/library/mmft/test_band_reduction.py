"""The initial views of the band reduction, and its conversion between band counts."""

import itertools

import jax
import numpy as np
import pytest
from helpers import random_like

from mmft_jax import spectra
from mmft_jax.config import AdapterConfig
from mmft_jax.mmft.band_reduction import BandReduction, convert_band_counts

KEY = jax.random.key(0)
RGB_IMAGE = np.random.default_rng(0).uniform(size=(6, 6, 3)).astype(np.float32)


def make_cube(band_count):
    return RGB_IMAGE @ spectra.make_resampling_matrix(3, band_count)


@pytest.fixture(scope="module", params=[(16, 9), (7, 6), (25, 12), (200, 15), (4, 15), (3, 9)], ids=str)
def config(request):
    band_count, channel_count = request.param
    return AdapterConfig(bands=band_count, channels=channel_count)


@pytest.fixture(scope="module")
def initial_views(config):
    views, _ = jax.jit(BandReduction(config).init_with_output)(KEY, make_cube(config.bands))
    return views


@pytest.fixture(scope="module")
def params_for_16_bands():
    shapes = jax.eval_shape(BandReduction(AdapterConfig(bands=16)).init, KEY, RGB_IMAGE)
    return random_like(shapes["params"], seed=2)


def test_output_has_one_view_per_three_channels(config, initial_views):
    assert initial_views.shape == (config.channels // 3, 6, 6, 3)


def test_first_initial_view_is_false_colour(initial_views):
    np.testing.assert_allclose(initial_views[0], RGB_IMAGE, atol=1e-6)


def test_initial_views_are_pairwise_distinct(initial_views):
    assert all(abs(a - b).mean() > 0.05 for a, b in itertools.combinations(initial_views, 2))


@pytest.mark.parametrize("original_input", [RGB_IMAGE, make_cube(16)], ids=["rgb", "16 bands"])
@pytest.mark.parametrize("band_count", [3, 7, 25])
def test_converted_params_preserve_output(params_for_16_bands, band_count, original_input):
    converted = convert_band_counts(params_for_16_bands, (16,), (band_count,))
    actual = BandReduction(AdapterConfig(bands=band_count)).apply({"params": converted}, make_cube(band_count))
    expected = BandReduction(AdapterConfig(bands=16)).apply({"params": params_for_16_bands}, original_input)
    np.testing.assert_allclose(actual, expected, atol=1e-5)
