"""Synthesises thermal images from colour, for training on RGB videos with masks and for synthetic clips.

Temperature is a random function of colour, so a thermal image has the edges of the visible image but not its
brightness. Some objects are as warm as the target and the background is textured, so no threshold isolates the target.
"""

from dataclasses import dataclass

import cv2
import numpy as np
from jaxtyping import Float

_RgbImage = Float[np.ndarray, "height width 3"]
_Mask = Float[np.ndarray, "height width"]

_MAX_MISALIGNMENT = 3.0  # pixels along each axis


@dataclass(frozen=True, kw_only=True)
class ThermalMaterial:
    """The temperature of one surface, on a scale from 0 to 1."""

    mean_temperature: float
    contrast: float
    colour_frequencies: Float[np.ndarray, "3 3"]
    """Of the three sinusoids that map a colour to a temperature."""
    spatial_offsets: Float[np.ndarray, "4 4"]
    """Hot and cold spots, which are interpolated over the surface."""

    @classmethod
    def sample(cls, rng: np.random.Generator, *, mean_temperature: float, contrast: float) -> "ThermalMaterial":
        """Samples the variation around `mean_temperature`, which `contrast` scales."""
        spatial_offsets = rng.standard_normal((4, 4), np.float32) ** 3 * rng.uniform(0, 0.25)
        return cls(
            mean_temperature=mean_temperature,
            contrast=contrast,
            colour_frequencies=rng.normal(0, 3, (3, 3)).astype(np.float32),
            spatial_offsets=spatial_offsets.clip(-1, 2).astype(np.float32),
        )

    def compute_temperature(self, texture: _RgbImage) -> Float[np.ndarray, "height width"]:
        """Returns the temperature of each pixel of `texture`."""
        phases = texture @ self.colour_frequencies + np.array([0, 2, 4], np.float32)
        colour_term = np.sin(phases) @ np.full(3, 0.6, np.float32)
        spatial_term = cv2.resize(self.spatial_offsets, texture.shape[1::-1], interpolation=cv2.INTER_CUBIC)
        return np.float32(self.mean_temperature) + np.float32(self.contrast) * (colour_term + spatial_term)


def synthesise_thermal(
    rng: np.random.Generator, views: list[tuple[_RgbImage, _Mask]]
) -> list[Float[np.ndarray, "height width"]]:
    """Synthesises a thermal image for each view of one target.

    A mirrored and shifted copy of the target's mask serves as a distractor of the same temperature.

    Args:
        rng: Source of randomness.
        views: RGB images with white at 1, each with the target's mask.
    """
    background_material, target_material = sample_background_and_target(rng)
    affine = np.eye(2, 3) + sample_misalignment(rng)
    blur_sigma = rng.uniform(0.4, 1.4)
    thermal_images = []
    for image, mask in views:
        height, width = mask.shape
        distractor_mask = np.roll(mask[:, ::-1], rng.integers(width // 4, 3 * width // 4, 2), axis=(0, 1))
        is_crossover = rng.random() < 0.1
        alpha = distractor_mask if is_crossover else np.maximum(mask, distractor_mask)
        background = background_material.compute_temperature(image)
        thermal = background * (1 - alpha) + target_material.compute_temperature(image) * alpha
        thermal = cv2.warpAffine(thermal, affine, (width, height), borderMode=cv2.BORDER_REPLICATE)
        thermal_images.append(cv2.GaussianBlur(thermal, (5, 5), blur_sigma))
    return thermal_images


def sample_background_and_target(rng: np.random.Generator) -> tuple[ThermalMaterial, ThermalMaterial]:
    """Returns the background's and the target's material. The target is the warmer with probability 0.75."""
    background = ThermalMaterial.sample(rng, mean_temperature=rng.uniform(0.3, 0.5), contrast=rng.uniform(0.02, 0.12))
    difference = rng.uniform(0.03, 0.3) * (1 if rng.random() < 0.75 else -0.8)
    target = ThermalMaterial.sample(
        rng, mean_temperature=background.mean_temperature + difference, contrast=rng.uniform(0.03, 0.15)
    )
    return background, target


def sample_misalignment(rng: np.random.Generator) -> Float[np.ndarray, "2 3"]:
    """Samples a translation, as a term to add to an affine transform."""
    return np.column_stack([np.zeros((2, 2)), _MAX_MISALIGNMENT * rng.random() * rng.uniform(-1, 1, 2)])
