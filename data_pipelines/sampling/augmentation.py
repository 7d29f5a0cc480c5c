"""The augmentations of both pair samplers.

A resumed run must reproduce its batches, so the arithmetic and the number and order of random draws are fixed.
"""

import cv2
import numpy as np
from jaxtyping import Float, Real

from mmft_jax import boxes
from mmft_jax.modality import Modality

Image = Real[np.ndarray, "*batch height width channels"]

_LUMA_WEIGHTS = np.array([0.299, 0.587, 0.114], np.float32)
_BLUR_SIGMA_RANGE = (0.3, 2.5)
_MAX_BLANK_NOISE_STD = 0.02
_ANNOTATION_OFFSET_STD = (0.04, 0.04, 0.12, 0.12)  # of a box that is drawn by hand


def jitter_size(
    rng: np.random.Generator, box: Float[np.ndarray, "4"], log_std: float, max_deviations: float = np.inf
) -> Float[np.ndarray, "2"]:
    """Returns the width and height of `box` times log-normal factors, clipped at `max_deviations` times `log_std`."""
    return box[2:] * np.exp(log_std * rng.standard_normal(2).clip(-max_deviations, max_deviations))


def jitter_centre(
    rng: np.random.Generator,
    box: Float[np.ndarray, "4"],
    size: Float[np.ndarray, "2"],
    max_shift: float | Float[np.ndarray, "2"],
) -> Float[np.ndarray, "4"]:
    """Returns a box of `size` whose centre is uniform within `max_shift` pixels of that of `box`, along each axis."""
    centre = boxes.compute_centre(box) + max_shift * rng.uniform(-1, 1, 2)
    return boxes.cxcywh_to_xywh(np.concatenate([centre, size]))


def perturb_annotation(rng: np.random.Generator, targets: Float[np.ndarray, "n 4"]) -> Float[np.ndarray, "n 4"]:
    """Applies one random offset to all `targets`, which imitates the bias of a human annotator."""
    return boxes.apply_offsets(targets, rng.normal(0, _ANNOTATION_OFFSET_STD))


def convert_to_grey(pixels: Image, modality: Modality) -> Image:
    """Sets every channel to the luma of RGB `pixels`, or to the mean of any other modality's bands."""
    grey = pixels @ _LUMA_WEIGHTS if modality is Modality.RGB else pixels.mean(axis=-1)
    return grey.astype(pixels.dtype)[..., None].repeat(pixels.shape[-1], axis=-1)


def shuffle_channels(rng: np.random.Generator, *images: Image) -> list[Image]:
    """Applies one random channel permutation to all `images`."""
    order = rng.permutation(images[0].shape[-1])
    return [image[..., order] for image in images]


def mirror_image(pixels: Image) -> Image:
    """Returns a view of `pixels` that is flipped from left to right."""
    return pixels[..., ::-1, :]


def mirror_boxes(
    targets: Float[np.ndarray, "*batch 4"], edge_sum: float | Float[np.ndarray, "*batch"]
) -> Float[np.ndarray, "*batch 4"]:
    """Flips `targets` in a window whose left and right edge coordinates add up to `edge_sum`."""
    mirrored = targets.copy()
    mirrored[..., 0] = edge_sum - targets[..., 0] - targets[..., 2]
    return mirrored


def sample_brightness(
    rng: np.random.Generator, jitter: float, dtype: type[np.floating] = np.float64
) -> Float[np.ndarray, "2"]:
    """Returns a gain for each image of a pair, uniform within `jitter` of 1 and computed in `dtype`."""
    return 1 + jitter * rng.uniform(-1, 1, 2).astype(dtype)


def blur_image(
    rng: np.random.Generator, image: Float[np.ndarray, "height width channels"]
) -> Float[np.ndarray, "height width channels"]:
    """Applies a Gaussian blur with a random standard deviation along each axis."""
    return cv2.GaussianBlur(image, (0, 0), rng.uniform(*_BLUR_SIGMA_RANGE), sigmaY=rng.uniform(*_BLUR_SIGMA_RANGE))


def sample_blank_image(rng: np.random.Generator, shape: tuple[int, ...]) -> Float[np.ndarray, "..."]:
    """Returns weak noise of `shape`, as from a camera that sees nothing."""
    return _MAX_BLANK_NOISE_STD * rng.random() * rng.standard_normal(shape, np.float32)
