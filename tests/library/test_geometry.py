"""Boxes, crops and band maps, against reference implementations."""

import math

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from data_pipelines.sampling import pairs
from mmft_jax import boxes, crop, spectra

integer_boxes = st.tuples(st.integers(-8, 8), st.integers(-8, 8), st.integers(1, 9), st.integers(1, 9))


def enumerate_pixels(box):
    x, y, w, h = box
    return {(i, j) for i in range(x, x + w) for j in range(y, y + h)}


@given(integer_boxes, integer_boxes)
def test_overlap_metrics_match_pixel_counts(a, b):
    overlap = enumerate_pixels(a) & enumerate_pixels(b)
    union = enumerate_pixels(a) | enumerate_pixels(b)
    xs, ys = zip(*union, strict=True)
    hull = (max(xs) - min(xs) + 1) * (max(ys) - min(ys) + 1)
    for xp in (np, jnp):
        first = xp.array(a, "float32")
        second = xp.array(b, "float32")
        assert boxes.compute_iou(first, second) == pytest.approx(len(overlap) / len(union))
        assert boxes.compute_giou(first, second) == pytest.approx(
            len(overlap) / len(union) - 1 + len(union) / hull, abs=1e-6
        )


def test_box_format_conversions():
    box = np.array([2.0, 4, 10, 6])
    assert boxes.xywh_to_cxcywh(box).tolist() == [7, 7, 10, 6]
    assert boxes.cxcywh_to_xywh(np.array([7.0, 7, 10, 6])).tolist() == box.tolist()
    assert boxes.points_to_xywh(np.array([[2.0, 5], [7, 4], [12, 9], [6, 10]])).tolist() == box.tolist()


def test_absent_box_conventions():
    rows = np.array([[2.0, 4, 10, 6], [-1, -1, -1, -1], [np.nan] * 4, [3, 3, 0, 5]])
    assert boxes.is_present(rows).tolist() == [True, False, False, False]


def test_clip_to_frame_bounds_box():
    frame = np.array([100.0, 50])
    assert boxes.clip_to_frame(np.array([-30.0, 20, 4, 4]), frame, 10).tolist() == [-5, 17, 10, 10]
    assert boxes.clip_to_frame(np.array([90.0, 0, 40, 80]), frame, 10).tolist() == [80, 15, 40, 50]


@given(integer_boxes)
def test_window_coordinates_round_trip(box):
    x, y, w, h = box
    side = math.ceil(math.sqrt((w + 1.5 * (w + h)) * (h + 1.5 * (w + h))))
    box = np.array(box, float)
    window = crop.CropShape(256, 3).compute_window(box)
    assert window.tolist() == [x + w / 2 - side / 2, y + h / 2 - side / 2, side, side]
    box_in_window = crop.frame_to_window(box, window)
    np.testing.assert_allclose(boxes.compute_centre(box_in_window), 0.5)
    np.testing.assert_allclose(crop.window_to_frame(box_in_window, window), box, atol=1e-9)


def crop_reference(frame, left, top, side, size, fill):
    def read_pixel(row, column):
        y = top + min(row, side - 1)
        x = left + min(column, side - 1)
        return frame[y, x] if 0 <= y < frame.shape[0] and 0 <= x < frame.shape[1] else fill

    out = np.zeros((size, size, frame.shape[2]))
    for i, j in np.ndindex(size, size):
        (row, dy), (column, dx) = (divmod(max((k + 0.5) * side / size - 0.5, 0), 1) for k in (i, j))
        for a, b in np.ndindex(2, 2):
            out[i, j] += abs(1 - a - dy) * abs(1 - b - dx) * read_pixel(int(row) + a, int(column) + b)
    return out


crop_jitted = jax.jit(crop.crop_and_resize, static_argnums=2)


@given(st.integers(-40, 30), st.integers(-40, 30), st.integers(1, 45), st.sampled_from([1, 3, 16]))
def test_crop_implementations_are_bilinear(left, top, side, channels):
    frame = np.random.default_rng(0).uniform(0, 255, (17, 23, channels)).astype(np.float32)
    fill = np.arange(channels, dtype=np.float32)
    window = np.array([left + 0.5, top, side, side], np.float32)
    expected = crop_reference(frame, left, top, side, 8, fill)
    for crop_fn in (crop.crop_and_resize, crop_jitted, pairs.crop_with_opencv):
        np.testing.assert_allclose(crop_fn(frame, window, 8, fill), expected, atol=2e-3)


@pytest.mark.parametrize("crop_fn", [crop.crop_and_resize, crop_jitted, pairs.crop_with_opencv])
def test_nan_pixels_are_filled(crop_fn):
    frame = np.full((20, 20, 4), 3, np.float32)
    frame[5:9, 5:9] = np.nan
    np.testing.assert_allclose(crop_fn(frame, np.array([0.0, 0, 16, 16]), 8, np.full(4, 3, np.float32)), 3, rtol=1e-6)


def test_rgb_is_repeated_with_blue_lowest():
    red = 0.9
    green = 0.5
    blue = 0.1
    np.testing.assert_allclose(
        [red, green, blue] @ spectra.make_resampling_matrix(3, 16), [blue] * 5 + [green] * 6 + [red] * 5
    )


def test_false_colour_preserves_rgb_and_grey():
    np.testing.assert_array_equal(spectra.make_false_colour_matrix(3), np.eye(3))
    np.testing.assert_array_equal(spectra.make_false_colour_matrix(1), [[1, 1, 1]])


@given(st.integers(3, 60), st.integers(3, 60))
def test_resampling_keeps_false_colour(source, target):
    composed = spectra.make_resampling_matrix(source, target) @ spectra.make_false_colour_matrix(target)
    np.testing.assert_allclose(composed, spectra.make_false_colour_matrix(source), atol=1e-6)
