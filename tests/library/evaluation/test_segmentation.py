"""J and F, compared with direct transcriptions of their definitions."""

import math
from itertools import product

import numpy as np
import pytest

from mmft_jax import InputError
from mmft_jax.evaluation.segmentation import (
    compute_boundary_accuracy,
    compute_region_similarity,
    summarise_mask_metrics,
)


def list_pixels(mask):
    return {(y, x) for y, row in enumerate(mask.tolist()) for x, value in enumerate(row) if value}


def list_boundary_pixels(mask):
    height, width = mask.shape
    rows = mask.tolist()
    return [
        (y, x)
        for y, x in product(range(height), range(width))
        if any(
            y + dy < height and x + dx < width and rows[y + dy][x + dx] != rows[y][x]
            for dy, dx in ((0, 1), (1, 0), (1, 1))
        )
    ]


def compute_reference_f(mask, truth):
    radius = math.ceil(0.008 * math.sqrt(mask.shape[0] ** 2 + mask.shape[1] ** 2))
    disc = [(dy, dx) for dy, dx in product(range(-radius, radius + 1), repeat=2) if dy**2 + dx**2 <= radius**2]

    def compute_matched_fraction(points, others):
        return sum(any((y + dy, x + dx) in others for dy, dx in disc) for y, x in points) / len(points)

    points = set(list_boundary_pixels(mask))
    true_points = set(list_boundary_pixels(truth))
    precision = compute_matched_fraction(points, true_points)
    recall = compute_matched_fraction(true_points, points)
    return 2 * precision * recall / (precision + recall)


@pytest.fixture(params=[(30, 40), (90, 100), (24, 260)], ids=["1 px", "2 px", "3 px"])
def mask_pair(request):
    """Two unions of perturbed ellipses, which touch all image borders."""
    rng = np.random.default_rng(0)
    grid = np.moveaxis(np.indices(request.param), 0, -1)
    centres = np.array([[0, 0], [0.5, 0.5], [1, 1]]) * request.param

    def draw_mask():
        ellipses = (grid[:, :, None] - centres - rng.normal(0, 2, (3, 2))) / rng.uniform(7, 14, (3, 2))
        return (np.linalg.norm(ellipses, axis=-1) < 1).any(axis=-1) ^ (rng.random(request.param) < 0.002)

    return draw_mask(), draw_mask()


def test_region_similarity_matches_definition(mask_pair):
    pixels, true_pixels = map(list_pixels, mask_pair)
    assert compute_region_similarity(*mask_pair) == len(pixels & true_pixels) / len(pixels | true_pixels)


def test_boundary_accuracy_matches_definition(mask_pair):
    expected = compute_reference_f(*mask_pair)
    assert 0.1 < expected < 0.9
    assert compute_boundary_accuracy(*mask_pair) == pytest.approx(expected, abs=1e-12)


@pytest.mark.parametrize("measure", [compute_region_similarity, compute_boundary_accuracy])
@pytest.mark.parametrize(("index", "true_index", "expected"), [(3, 3, 1), (3, 1, 0), (1, 3, 0), (1, 2, 0)])
def test_empty_or_distant_masks_have_extreme_scores(measure, index, true_index, expected):
    labels = np.zeros((20, 20))  # no pixel has index 3
    labels[2:5, 2:5] = 1
    labels[12:15, 12:15] = 2
    assert measure(labels == index, labels == true_index) == expected


@pytest.mark.parametrize("measure", [compute_region_similarity, compute_boundary_accuracy])
def test_shape_mismatch_raises_input_error(measure):
    with pytest.raises(InputError, match="shape"):
        measure(np.ones((1, 4), bool), np.ones((4, 4), bool))


def test_statistics_match_manual_values():
    # With seven frames, DAVIS's first bin is frames 1 to 3, and its last is frames 6 and 7.
    result = summarise_mask_metrics(np.array([1, 0.8, 0.6, 0.5, 0.3, 0.2, 0.1]), np.full(7, 0.9))
    assert result == pytest.approx((0.7, 0.5, 3 / 7, 0.8 - 0.15, 0.9, 1, 0))
