"""Procedural textures and masks. A texture holds the abundance of each of three materials in each pixel."""

import cv2
import numpy as np
from jaxtyping import Float

Texture = Float[np.ndarray, "height width 3"]
Mask = Float[np.ndarray, "height width"]

_SHAPE_TYPES = ("blob", "superellipse", "superellipse with limbs")
_MASK_CANVAS_SIDE = 96


def sample_texture(rng: np.random.Generator, height: int, width: int, *, feature_size: float) -> Texture:
    """Samples patches or stripes about `feature_size` pixels wide, with fine shading, on `height` × `width` pixels."""
    logits = _sample_smooth_noise(rng, height, width, feature_size=feature_size)
    logits += 0.4 * _sample_smooth_noise(rng, height, width, feature_size=feature_size / 3)
    if rng.random() < 0.3:
        y, x = np.ogrid[:height, :width]
        wave_vector = rng.normal(0, 4 / feature_size, 2)
        logits[..., 1] += 2 * np.sin(wave_vector[0] * x + wave_vector[1] * y)
    logits[..., 0] += rng.uniform(0, 1.5)
    weights = np.exp(np.float32(rng.uniform(1, 4)) * logits)
    shading_amplitude = np.float32(rng.uniform(0.02, 0.12))
    shading = 1 + shading_amplitude * _sample_smooth_noise(rng, height, width, feature_size=3)[..., :1]
    return weights * (shading / (weights @ np.ones((3, 1), np.float32)))


def sample_background(rng: np.random.Generator, height: int, width: int) -> Texture:
    """Samples a texture of `height` × `width` pixels with large patches, and lines that imitate built structures."""
    texture = sample_texture(rng, height, width, feature_size=rng.uniform(20, 70))
    for _ in range(rng.integers(2, 12)):
        start, end = rng.integers(0, (width, height), (2, 2)).tolist()
        abundances = (rng.dirichlet([0.5] * 3) * rng.uniform(0.6, 1.2)).tolist()
        cv2.line(texture, start, end, abundances, thickness=int(rng.integers(1, 7)))
    return cv2.GaussianBlur(texture, (3, 3), sigmaX=0.7)


def sample_mask(rng: np.random.Generator, height: int, width: int) -> Mask:
    """Samples a blob or a superellipse, possibly with limbs, whose bounding box is `height` × `width` pixels."""
    side = _MASK_CANVAS_SIDE
    shape_type = _SHAPE_TYPES[rng.integers(len(_SHAPE_TYPES))]
    canvas = np.zeros((side, side), np.uint8)
    angles = np.linspace(0, 2 * np.pi, 64, endpoint=False)
    if shape_type == "blob":
        radii = 1 + sum(rng.normal(0, 0.25 / k) * np.cos(k * angles + rng.uniform(0, 7)) for k in range(2, 7))
    else:
        exponent = rng.uniform(2, 8)
        radii = (abs(np.cos(angles)) ** exponent + abs(np.sin(angles)) ** exponent) ** (-1 / exponent)
    directions = np.stack([np.cos(angles), np.sin(angles)], axis=1)
    vertices = side / 2 + side / 4 * np.clip(radii, 0.3, 1.9)[:, None] * directions
    cv2.fillPoly(canvas, [vertices.astype(np.int32)], color=(255,))
    if shape_type == "superellipse with limbs":
        for _ in range(rng.integers(2, 5)):
            start = rng.integers(36, 60, 2).tolist()
            end = rng.integers(8, 88, 2).tolist()
            cv2.line(canvas, start, end, color=(255,), thickness=int(rng.integers(8, 16)))
    x, y, w, h = cv2.boundingRect(canvas)
    mask = canvas[y : y + h, x : x + w].astype(np.float32) / 255
    return cv2.resize(mask, (width, height), interpolation=cv2.INTER_AREA)


def _sample_smooth_noise(rng: np.random.Generator, height: int, width: int, *, feature_size: float) -> Texture:
    """Samples Gaussian noise on a grid with a spacing of `feature_size` pixels, and interpolates it."""
    grid = rng.standard_normal((int(height / feature_size) + 2, int(width / feature_size) + 2, 3), np.float32)
    return cv2.resize(grid, (width, height), interpolation=cv2.INTER_CUBIC)
