"""Synthetic reflectance spectra and their metamers."""

import numpy as np
import pytest

from data_pipelines.synthetic.materials import sample_colours, sample_spectra
from mmft_jax import spectra


@pytest.fixture(scope="module", params=[7, 16, 25])
def metamers(request):
    """Colours, and two independent sets of spectra for them. The parameter is the band count."""
    rng = np.random.default_rng(0)
    colours = sample_colours(rng, count=2000, saturation=0.17)
    return colours, [sample_spectra(rng, colours, bands=request.param) for _ in range(2)]


def compute_max_curvature(reflectance):
    return abs(np.diff(reflectance, n=2)).max(axis=1)


def test_reflectance_is_in_unit_interval(metamers):
    _, reflectances = metamers
    for reflectance in reflectances:
        assert 0 <= reflectance.min() < reflectance.max() <= 1


def test_metamers_have_requested_false_colour(metamers):
    colours, reflectances = metamers
    for reflectance in reflectances:
        np.testing.assert_allclose(
            reflectance @ spectra.make_false_colour_matrix(reflectance.shape[1]), colours, atol=1e-3
        )


def test_metamers_have_different_spectra(metamers):
    _, (first, second) = metamers
    assert np.median(abs(first - second).max(axis=1)) > 0.1


def test_metamers_have_equal_mean_spectrum(metamers):
    _, (first, second) = metamers
    np.testing.assert_allclose(first.mean(axis=0), second.mean(axis=0), atol=0.02)


def test_curvature_is_within_range_of_measured_spectra(reference_data_directory):
    measured = np.genfromtxt(reference_data_directory / "spectral" / "reflectances.csv", delimiter=",", skip_header=1)[
        :, 2:
    ]
    rng = np.random.default_rng(0)
    synthetic = sample_spectra(rng, sample_colours(rng, count=500, saturation=0.17), bands=16)
    assert np.median(compute_max_curvature(synthetic)) < np.percentile(compute_max_curvature(measured[:, ::4]), 90)
