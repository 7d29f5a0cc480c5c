"""Mask images are read as label maps, and written in DAVIS's format."""

import numpy as np
import PIL.Image
import PIL.ImageFilter
import pytest

from data_pipelines.io.mask_files import read_label_map, write_label_map
from mmft_jax import InputError

MASK = np.pad(np.ones((40, 50), np.uint8), ((10, 50), (20, 30)))
LABELS = MASK + 3 * np.roll(MASK, 45, axis=0)


def create_indexed_image(indices, palette):
    image = PIL.Image.fromarray(indices)
    image.putpalette(palette)
    return image


def colour_labels(labels, *colours):
    return PIL.Image.fromarray(np.array(colours, np.uint8)[labels])


@pytest.mark.parametrize(
    "image",
    [
        pytest.param(PIL.Image.fromarray(MASK > 0), id="1-bit"),
        pytest.param(PIL.Image.fromarray(255 * MASK), id="grey"),
        pytest.param(PIL.Image.fromarray(MASK.astype(np.uint16) * 65535), id="16-bit"),
        pytest.param(colour_labels(MASK, (0, 0, 0), (0, 0, 128)), id="blue"),
        pytest.param(colour_labels(MASK, (0, 0, 0, 255), (255, 255, 255, 255)), id="opaque"),
        pytest.param(colour_labels(MASK, (255, 255, 255, 0), (0, 0, 0, 255)), id="black-on-transparent"),
        pytest.param(colour_labels(MASK, (0, 0, 0, 0), (255, 0, 0, 255)), id="red-on-transparent"),
        pytest.param(create_indexed_image(1 - MASK, [255, 255, 255, 0, 0, 0]), id="white-first-palette"),
    ],
)
def test_binary_image_is_target_1(tmp_path, image):
    image.save(tmp_path / "mask.png")
    np.testing.assert_array_equal(read_label_map(tmp_path / "mask.png"), MASK)


def test_antialiased_edge_is_thresholded(tmp_path):
    image = PIL.Image.fromarray(255 * MASK).filter(PIL.ImageFilter.GaussianBlur(1))
    image.save(tmp_path / "mask.png")
    np.testing.assert_array_equal(read_label_map(tmp_path / "mask.png"), np.asarray(image) >= 128)


def test_grey_values_are_target_numbers(tmp_path):
    PIL.Image.fromarray(LABELS).save(tmp_path / "mask.png")
    np.testing.assert_array_equal(read_label_map(tmp_path / "mask.png"), LABELS)


def test_void_index_is_background(tmp_path):
    write_label_map(tmp_path / "mask.png", np.where(LABELS == 1, np.uint8(255), LABELS))
    np.testing.assert_array_equal(read_label_map(tmp_path / "mask.png"), np.where(LABELS == 3, 3, 0))


def test_written_file_has_the_davis_palette(tmp_path):
    write_label_map(tmp_path / "mask.png", LABELS)
    with PIL.Image.open(tmp_path / "mask.png") as image:
        np.testing.assert_array_equal(image, LABELS)
        palette = np.reshape(image.getpalette(), (-1, 3))[[0, 1, 2, 3, 4, 8, 255]]
    assert palette.tolist() == [
        [0, 0, 0],
        [128, 0, 0],
        [0, 128, 0],
        [128, 128, 0],
        [0, 0, 128],
        [64, 0, 0],
        [224, 224, 192],
    ]


@pytest.mark.parametrize(
    ("image", "message"),
    [
        (colour_labels(LABELS, (0, 0, 0), (9, 0, 0), (0, 0, 0), (0, 9, 0)), "several colours"),
        (colour_labels(LABELS, 0, 128, 0, 255), "2 grey values from 128 to 255"),
        (PIL.Image.linear_gradient("L"), "255 grey values"),
    ],
)
def test_ambiguous_image_is_refused(tmp_path, image, message):
    image.save(tmp_path / "mask.png")
    with pytest.raises(InputError, match=message):
        read_label_map(tmp_path / "mask.png")


def test_truncated_file_is_refused(tmp_path):
    write_label_map(tmp_path / "mask.png", LABELS)
    (tmp_path / "mask.png").write_bytes((tmp_path / "mask.png").read_bytes()[:-40])
    with pytest.raises(InputError, match=r"cannot read the mask .*mask\.png"):
        read_label_map(tmp_path / "mask.png")
