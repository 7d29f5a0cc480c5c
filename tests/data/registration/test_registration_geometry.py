"""The warp of a thermal frame onto the visible grid."""

import cv2
import numpy as np
import pytest

from data_pipelines.registration.geometry import warp_thermal
from mmft_jax.errors import InputError

THERMAL = np.random.default_rng(0).integers(29000, 31000, (12, 16), dtype=np.uint16)


def test_translation_keeps_unit_and_marks_unseen_pixels_as_nan():
    warped = warp_thermal(THERMAL, np.array([[1, 0, 3], [0, 1, -2], [0, 0, 1]]), (16, 12))
    expected = np.full((12, 16), np.nan, np.float32)
    expected[:-2, 3:] = THERMAL[2:, :-3]
    np.testing.assert_array_equal(warped, expected, strict=True)


def test_scaling_equals_resize_up_to_frame_edges():
    expected = cv2.resize(THERMAL.astype(np.float32), (32, 48))
    np.testing.assert_allclose(warp_thermal(THERMAL, np.diag([2, 4, 1]), (32, 48)), expected, rtol=1e-6)


def test_perspective_warp_samples_expected_coordinate():
    x_coordinates = np.tile(np.arange(40) + 0.5, (30, 1))
    warped = warp_thermal(x_coordinates, np.array([[1, 0, 0], [0, 1, 0], [0.01, 0, 1]]), (40, 30))
    assert warped[5, 20] == pytest.approx(20.5 / (1 - 0.205), abs=0.04)


def test_three_channels_become_luma():
    red = np.full((4, 4, 3), (200, 0, 0), np.uint8)
    np.testing.assert_allclose(warp_thermal(red, np.eye(3), (4, 4)), 0.299 * 200, rtol=1e-5)


def test_input_frame_is_not_modified():
    thermal = np.ones((4, 4), np.float32)
    warp_thermal(thermal, np.diag([0.5, 0.5, 1]), (4, 4))
    np.testing.assert_array_equal(thermal, 1)


def test_unsupported_channel_count_raises_input_error():
    with pytest.raises(InputError, match=r"\(4, 4, 5\)"):
        warp_thermal(np.zeros((4, 4, 5)), np.eye(3), (4, 4))
