"""Precise RoI pooling, compared with numerical integration."""

import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from layer_reference import assert_close
from scipy import ndimage

from mmft_jax.layers.roi_pool import roi_pool

BIN_COUNT = 3
FEATURES = np.random.default_rng(0).standard_normal((7, 6, 8), np.float32)[..., 0]


def pool_single_roi(roi):
    return roi_pool(FEATURES[..., None], roi[None], BIN_COUNT)[0, ..., 0]


def integrate_bins(roi, points_per_bin=400):
    """Applies the midpoint rule to the bilinear interpolant of `FEATURES`."""
    point_count = BIN_COUNT * points_per_bin
    x, y = (start + length * (np.arange(point_count) + 0.5) / point_count for start, length in roi.reshape(2, 2).T)
    coordinates = np.meshgrid(y, x, indexing="ij")
    values = ndimage.map_coordinates(FEATURES.astype(float), coordinates, order=1, mode="grid-constant")
    return values.reshape(BIN_COUNT, points_per_bin, BIN_COUNT, points_per_bin).mean(axis=(1, 3))


@given(st.tuples(*[st.floats(-2, 6)] * 2, *[st.floats(0.2, 7)] * 2))
def test_roi_pool_matches_numerical_integration(roi):
    roi = np.array(roi)
    assert_close(pool_single_roi(roi), integrate_bins(roi, points_per_bin=60), atol=1e-3)


@pytest.mark.parametrize("roi", [(0.3, 1.2, 4.1, 3.3), (-1.4, 4.5, 3.7, 4.0), (1.0, 2.0, 3.0, 3.0)])
def test_roi_gradient_matches_finite_differences(roi):
    roi = np.array(roi)
    differences = [(integrate_bins(roi + step) - integrate_bins(roi - step)) / 1e-3 for step in 5e-4 * np.eye(4)]
    assert_close(jax.jacobian(pool_single_roi)(roi), np.dstack(differences), atol=1e-2)
