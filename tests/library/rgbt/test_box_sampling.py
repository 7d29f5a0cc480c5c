"""The constraints and the distribution of sampled boxes."""

import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mmft_jax import boxes
from mmft_jax.rgbt.box_sampling import sample_boxes
from mmft_jax.rgbt.config import BoxSamplerConfig, LoopConfig
from mmft_jax.rgbt.views import ViewConfig

KEY = jax.random.key(0)
SAMPLERS = [LoopConfig().positives, LoopConfig().negatives, LoopConfig().first_negatives]

compiled_sample_boxes = jax.jit(sample_boxes, static_argnums=2)
for_random_boxes = given(st.floats(2, 300), st.floats(2, 300), st.sampled_from(SAMPLERS))


def sample_around_box(width, height, sampler):
    """Returns the reference box, its window, and the sampled boxes."""
    box = np.float32([40, -7, width, height])
    window = ViewConfig(size=331, span=3.1, stretch=1.0).compute_window(box)
    return box, window, np.array(compiled_sample_boxes(KEY, box, sampler, window))


@for_random_boxes
def test_all_requested_samples_are_in_iou_range(width, height, sampler):
    box, _, samples = sample_around_box(width, height, sampler)
    ious = boxes.compute_iou(samples, box)
    assert len(samples) == sampler.count
    assert sampler.overlap[0] - 1e-4 <= ious.min() <= ious.max() <= sampler.overlap[1] + 1e-4


@for_random_boxes
def test_samples_are_inside_window(width, height, sampler):
    _, window, samples = sample_around_box(width, height, sampler)
    np.testing.assert_allclose(
        boxes.compute_iou(samples, window), samples[:, 2:].prod(axis=1) / window[2:].prod(), rtol=1e-3
    )


@pytest.mark.parametrize(("distribution", "expected_std"), [("gaussian", 0.4797), ("uniform", 3**-0.5)])
def test_noise_has_configured_distribution(distribution, expected_std):
    """0.4797 is the standard deviation of clip(N(0, 1) / 2, -1, 1)."""
    box = np.float32([500, 500, 20, 60])
    sampler = BoxSamplerConfig(count=20000, shape=distribution, translation=0.6, scale=1.5, aspect=1.1)
    samples = np.array(compiled_sample_boxes(KEY, box, sampler, np.float32([0, 0, 1000, 1000])))
    translation_noise = (boxes.compute_centre(samples) - boxes.compute_centre(box)) / (0.6 * 40)
    log_size_ratios = np.log(samples[:, 2:] / box[2:])
    scale_noise = log_size_ratios.mean(axis=1) / np.log(1.5)
    aspect_noise = np.diff(log_size_ratios) / 2 / np.log(1.1)
    noise = np.column_stack([translation_noise, scale_noise, aspect_noise])
    np.testing.assert_allclose(noise.std(axis=0), expected_std, atol=0.01)
    np.testing.assert_allclose(abs(noise).max(axis=0), 1, atol=0.01)
