"""Generating synthetic clips, writing them and reading them back."""

import cv2
import numpy as np
import pytest

from data_pipelines.datasets.discovery import find_sequences
from data_pipelines.synthetic.clips import generate_clip, write_clips
from data_pipelines.synthetic.config import ClipConfig
from data_pipelines.synthetic.photos import Photos
from mmft_jax import InputError, boxes, spectra


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    """One black image with a segmented red rectangle."""
    directory = tmp_path_factory.mktemp("photos")
    (directory / "masks").mkdir()
    bgr_image = np.zeros((200, 200, 3), np.uint8)
    bgr_image[50:110, 60:90, 2] = 255
    mask = np.zeros((200, 200), np.uint8)
    mask[50:110, 60:90] = 1
    cv2.imwrite(str(directory / "1.png"), bgr_image)
    cv2.imwrite(str(directory / "masks" / "1.png"), mask)
    (directory / "groundtruth.txt").write_text("60,50,30,60")
    return Photos(find_sequences(directory))


def generate_first_frame(*, colour_only):
    return next(generate_clip(ClipConfig(colour_only=colour_only), np.random.default_rng(0))).frame


@pytest.mark.parametrize(("name", "bands", "stride"), [("hsi", 16, 9), ("seven", 7, 1)])
def test_written_clip_equals_clip_generated_from_same_seed(clips, name, bands, stride):
    sequence = find_sequences(clips / name / "train")[1]
    config = ClipConfig(frames=3, stride=stride, bands=bands)
    expected_frames, expected_boxes, _ = zip(*generate_clip(config, np.random.default_rng([7, 0, 1])), strict=True)
    np.testing.assert_array_equal(list(sequence), expected_frames)
    np.testing.assert_allclose(sequence.boxes, expected_boxes, atol=1e-3)


def test_splits_with_same_seed_differ(clips):
    train_box = find_sequences(clips / "hsi" / "train")[0].boxes[0]
    test_box = find_sequences(clips / "hsi" / "test")[0].boxes[0]
    assert (train_box != test_box).all()


def test_nonempty_output_directory_raises_input_error(clips):
    with pytest.raises(InputError, match="is not empty"):
        list(write_clips(clips / "hsi", "train", ClipConfig(), seed=0))


@pytest.mark.parametrize(
    ("name", "value"),
    [("clips", 0), ("frames", 0), ("stride", 0), ("bands", 2), ("width", 47), ("height", 47), ("outages", 1.5)],
)
def test_invalid_config_error_names_parameter_and_value(name, value):
    with pytest.raises(InputError, match=f"^{name} must be .*, got {value}$"):
        ClipConfig(**{name: value})


def test_colour_only_preserves_false_colour():
    actual = generate_first_frame(colour_only=True) @ spectra.make_false_colour_matrix(16)
    expected = generate_first_frame(colour_only=False) @ spectra.make_false_colour_matrix(16)
    np.testing.assert_allclose(actual, expected, atol=0.501)


def test_colour_only_repeats_channel_over_bands():
    assert np.ptp(generate_first_frame(colour_only=True)[..., :5], axis=-1).max() == 0


def test_segmented_object_has_photo_colour(photos):
    ((texture, alpha),) = photos.sample_segmented_sprites(np.random.default_rng(0), size=20, count=5)
    np.testing.assert_allclose(texture * alpha[..., None], np.broadcast_to([1, 0, 0], texture.shape))


def test_collage_frames_are_annotated_rgb(photos):
    for seed in range(20):
        for rendered in generate_clip(ClipConfig(frames=2, bands=3), np.random.default_rng(seed), photos):
            assert rendered.frame.shape == (96, 128, 3)
            assert boxes.is_present(rendered.box)
