"""Training pairs and their batches."""

from dataclasses import replace

import cv2
import numpy as np
import pytest
from helpers import assert_trees_close

from data_pipelines.datasets.selection import find_training_videos
from data_pipelines.io.annotations import write_boxes
from data_pipelines.sampling.batches import BatchSource
from data_pipelines.sampling.pairs import PairSampler
from mmft_jax import boxes
from mmft_jax.crop import CropShape
from mmft_jax.pair import SamplingConfig


def create_sampler(videos, **options):
    return PairSampler([videos], [1], SamplingConfig(**options), videos[0].bands, CropShape(64, 1), CropShape(128, 3))


@pytest.fixture(scope="module")
def squares(tmp_path_factory):
    """A bright block on black, whose blue channel encodes the video and whose green channel encodes the frame."""
    root = tmp_path_factory.mktemp("squares")
    for number in range(2):
        (root / str(number)).mkdir()
        rows = [(5 + 2 * index, 30, 24, 16) for index in range(30)]
        for index, (x, y, w, h) in enumerate(rows):
            image = np.zeros((80, 100, 3), np.uint8)
            image[y : y + h, x : x + w] = 100 * number, index, 255
            cv2.imwrite(str(root / str(number) / f"{index}.png"), image)
        write_boxes(root / str(number) / "groundtruth.txt", np.array(rows))
    return find_training_videos(root)


@pytest.fixture(scope="module")
def batch(squares):
    return BatchSource(create_sampler(squares, mirror=0.5, grey=0, max_gap=5), 40, 1, seed=0)[0]


def test_labels_match_target(batch):
    for crops, labels in ((batch.template, batch.template_box), (batch.search, batch.search_box)):
        for pixels, label in zip(crops, labels, strict=True):
            extent = np.array(cv2.boundingRect((pixels[..., 0] > 127).astype(np.uint8))) / len(pixels)
            start = label[:2].clip(0, 1)
            end = (label[:2] + label[2:]).clip(0, 1)
            np.testing.assert_allclose(extent, [*start, *(end - start)], atol=1.5 / len(pixels))


def test_only_search_crop_is_jittered(batch):
    assert abs(boxes.compute_centre(batch.template_box) - 0.5).max() < 0.03
    assert boxes.compute_centre(batch.search_box).std() > 0.15


def test_frame_gap_is_between_one_and_max_gap(batch):
    gaps = batch.template[..., 1].max(axis=(1, 2)).astype(int) - batch.search[..., 1].max(axis=(1, 2))
    assert set(abs(gaps)) == {1, 2, 3, 4, 5}


def test_brightness_jitter_spans_its_range(batch):
    assert 0.8 <= 255 * batch.search_gain.min() < 0.9 < 1.1 < 255 * batch.search_gain.max() <= 1.2


def test_label_is_empty_only_for_search_crop_of_other_video(squares):
    batch = BatchSource(create_sampler(squares, absent=1, grey=0), 20, 1, seed=0)[0]
    differs = batch.template[..., 2].max(axis=(1, 2)) != batch.search[..., 2].max(axis=(1, 2))
    assert 0 < differs.sum() < 20
    np.testing.assert_array_equal(boxes.is_present(batch.search_box), ~differs)


def test_grey_applies_to_both_crops(clips):
    pair = create_sampler(find_training_videos(clips / "hsi"), grey=1)(np.random.default_rng(0))
    assert all(np.ptp(pixels, axis=-1).max() == 0 < np.ptp(pixels) for pixels in (pair.template, pair.search))


def test_batch_depends_only_on_seed_and_step(clips):
    batches = BatchSource(create_sampler(find_training_videos(clips / "hsi")), 2, 5, seed=3)
    all_batches = list(batches.stream(workers=0))
    assert len({batch.search.tobytes() for batch in all_batches}) == 5
    assert_trees_close(list(batches.stream(2, workers=3)), all_batches[2:])
    assert (replace(batches, seed=4)[0].search != all_batches[0].search).any()
