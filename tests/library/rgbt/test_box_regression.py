"""The ridge box regressor, on a feature map from which the exact offsets can be recovered."""

from dataclasses import replace

import jax
import numpy as np
import pytest
from helpers import MICRO_RGBT

from mmft_jax.rgbt.box_regression import RidgeRegressor
from mmft_jax.rgbt.config import LoopConfig
from mmft_jax.rgbt.features import ViewFeatures
from mmft_jax.rgbt.network import RgbtNetwork
from mmft_jax.rgbt.views import ViewConfig

TARGET_BOX = np.float32([112, 112, 107, 107])
CANDIDATE_BOX = np.float32([124, 104, 107, 107])


@pytest.fixture(scope="module")
def refine_candidate():
    """A function that refines `CANDIDATE_BOX` with a regressor fitted to `TARGET_BOX`."""
    network = RgbtNetwork(replace(MICRO_RGBT, canvas=ViewConfig(size=331, span=3.1, stretch=1.0), loop=LoopConfig()))
    coordinates = np.dstack(np.meshgrid(*[30 * np.arange(33, dtype=np.float32)] * 2))
    fused = ViewFeatures(coordinates, window=np.float32([0, 0, 331, 331]))
    regressor = RidgeRegressor(network.bind({"params": {"gain": np.ones(16)}}))
    state = regressor.init_state(jax.random.key(0), fused, TARGET_BOX)
    return lambda is_confident: regressor.refine_box(state, fused, TARGET_BOX, CANDIDATE_BOX[None], is_confident)[1]


def test_confident_frame_reports_regressed_box(refine_candidate):
    np.testing.assert_allclose(refine_candidate(is_confident=True).reported, TARGET_BOX, atol=2)


def test_unconfident_frame_reports_candidate_box(refine_candidate):
    np.testing.assert_array_equal(refine_candidate(is_confident=False).reported, CANDIDATE_BOX)


def test_regression_does_not_change_tracked_box(refine_candidate):
    np.testing.assert_array_equal(refine_candidate(is_confident=True).tracked, CANDIDATE_BOX)
