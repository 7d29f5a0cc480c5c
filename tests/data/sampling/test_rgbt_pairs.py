"""RGB-thermal training pairs."""

import cv2
import numpy as np
import pytest
from dataset_files import write_masked_sequence, write_rgbt_sequence

from data_pipelines.datasets.selection import find_training_videos
from data_pipelines.sampling.batches import BatchSource
from data_pipelines.sampling.rgbt_pairs import RgbtPairSampler
from mmft_jax import InputError, boxes, crop
from mmft_jax.pair import SamplingConfig
from mmft_jax.rgbt.views import ViewConfig

VIEW_CONFIG = ViewConfig(96, 4.0, 0.5)


def create_batch_source(directory, config, *, batch_size, steps=1, one_video_per_step=False):
    videos = find_training_videos(directory, thermal=True)
    sampler = RgbtPairSampler([videos], [1], config, 4, VIEW_CONFIG, one_video_per_step)
    return BatchSource(sampler, batch_size, steps, seed=0)


def test_labels_match_target_in_both_modalities(tmp_path):
    config = SamplingConfig(centre_jitter=0.3, grey=0, mirror=0.5)
    batch = create_batch_source(write_rgbt_sequence(tmp_path), config, batch_size=12)[0]
    for pixels, window, box in zip(*(np.concatenate(x) for x in (*batch.views, batch.boxes)), strict=True):
        for channel in (0, 3):
            extent = cv2.boundingRect((pixels[..., channel] > 0.55).astype(np.uint8))
            assert boxes.compute_iou(np.array(extent) / 96, crop.frame_to_window(box, window)) > 0.75
    assert (boxes.compute_centre(batch.boxes) - boxes.compute_centre(batch.views.window)).std() > 3


def test_multi_domain_cycle_has_one_step_for_each_video(tmp_path):
    for name in "abc":
        write_rgbt_sequence(tmp_path / name)
    batches = create_batch_source(tmp_path, SamplingConfig(), batch_size=2, steps=9, one_video_per_step=True)
    domains = np.array([batch.domain for batch in batches.stream()])
    np.testing.assert_array_equal(domains[:, 0], domains[:, 1])
    np.testing.assert_array_equal(np.sort(domains[:, 0].reshape(3, 3)), [[0, 1, 2]] * 3)


def test_fully_damaged_video_raises_input_error(tmp_path):
    for path in (write_rgbt_sequence(tmp_path) / "infrared").iterdir():
        path.write_bytes(b"damaged")
    with pytest.raises(InputError, match=r"consecutive samples .*infrared"):
        create_batch_source(tmp_path, SamplingConfig(), batch_size=1, one_video_per_step=True)[0]


def test_masks_produce_warm_and_cold_targets(tmp_path):
    config = SamplingConfig(scale_jitter=0, centre_jitter=0)
    batch = create_batch_source(write_masked_sequence(tmp_path), config, batch_size=40)[0]
    thermal_frames = batch.views.pixels[:, 0, ..., 3]
    contrast = thermal_frames[:, 42:54, 44:52].mean(axis=(1, 2)) - np.median(thermal_frames, axis=(1, 2))
    assert (contrast > 0.1).mean() > 0.4
    assert (contrast < -0.1).mean() > 0.05
