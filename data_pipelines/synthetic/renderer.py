"""A scene of moving sprites, and its rendering into annotated frames."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np
from jaxtyping import Float, UInt8

from data_pipelines.synthetic.motion import Motion
from data_pipelines.synthetic.textures import Mask, Texture
from mmft_jax import boxes

Illumination = Callable[[float], Float[np.ndarray, "#bands"]]
"""Maps a time in frames to a gain for each band."""

Sprites = list[tuple[Texture, Mask]]


@dataclass(frozen=True, kw_only=True)
class SceneObject:
    sprites: Sprites
    """The object's appearances. Each is shown for an equal part of the clip, in order."""
    materials: Float[np.ndarray, "3 bands"]
    """The reflectance of the three materials that the textures mix."""
    motion: Motion
    illumination: Illumination = lambda _: np.ones(1)
    """Applies to this object only, in addition to the scene's."""
    opacity: Callable[[float], float] = lambda _: 1.0


@dataclass(frozen=True, kw_only=True)
class Scene:
    width: int
    height: int
    duration: float
    """In frames."""
    background: SceneObject
    objects: list[SceneObject]
    """In drawing order, from back to front. The list includes `target`."""
    target: SceneObject
    illumination: Illumination
    blur_sigma: float
    """Of the Gaussian blur, in pixels. 0 disables it."""
    noise_std: float
    """Of the sensor noise, as a fraction of white."""
    similar_objects: tuple[SceneObject, ...] = ()
    """Objects of the target's class, which have a similar temperature."""


class RenderedFrame(NamedTuple):
    frame: UInt8[np.ndarray, "height width bands"]
    box: Float[np.ndarray, "4"]
    """The target's `x, y, w, h`, including its occluded parts."""
    visible_fraction: float
    """Fraction of the target's area that is inside the frame and not occluded."""


def render_frame(scene: Scene, time: float, unit_noise: Float[np.ndarray, "height width bands"]) -> RenderedFrame:
    """Renders one frame.

    Args:
        scene: The scene to render.
        time: In frames, from 0 to `scene.duration`.
        unit_noise: Sensor noise with unit standard deviation, which is scaled by `scene.noise_std`.
    """
    frame_size = np.array([scene.width, scene.height])
    illumination = 255 * scene.illumination(time)
    texture, _, affine = _locate_sprite(scene, scene.background, time)
    abundances = cv2.warpAffine(texture, affine, frame_size.tolist(), borderMode=cv2.BORDER_REFLECT)
    frame = abundances @ (scene.background.materials * illumination).astype(np.float32)

    _, mask, affine = _locate_sprite(scene, scene.target, time)
    box = _compute_bounding_box(mask, affine)
    visible_mask: np.ndarray = cv2.warpAffine(mask, affine, frame_size.tolist())
    target_area = mask.sum() * abs(np.linalg.det(affine[:, :2]))
    is_in_front_of_target = False
    for scene_object in scene.objects:
        texture, mask, affine = _locate_sprite(scene, scene_object, time)
        half_extent = abs(affine[:, :2]) @ mask.shape[::-1] / 2 + 2
        centre = scene_object.motion(time)[:, 2]
        top_left, bottom_right = np.clip([centre - half_extent, centre + half_extent], 0, frame_size).astype(int)
        if (bottom_right > top_left).all():
            affine[:, 2] -= top_left
            region = np.s_[top_left[1] : bottom_right[1], top_left[0] : bottom_right[0]]
            region_size = (bottom_right - top_left).tolist()
            alpha = cv2.warpAffine(mask, affine, region_size) * scene_object.opacity(time)
            abundances = cv2.warpAffine(texture, affine, region_size, borderMode=cv2.BORDER_REPLICATE)
            radiance = (scene_object.materials * illumination * scene_object.illumination(time)).astype(np.float32)
            frame[region] += alpha[..., None] * (abundances @ radiance - frame[region])
            if is_in_front_of_target:
                visible_mask[region] *= 1 - alpha
        if scene_object is scene.target:
            is_in_front_of_target = True

    if scene.blur_sigma:
        frame = cv2.GaussianBlur(frame, (5, 5), scene.blur_sigma).reshape(frame.shape)
    frame += np.float32(255 * scene.noise_std) * unit_noise + np.float32(0.5)
    visible_fraction = min(float(visible_mask.sum() / target_area), 1.0)
    return RenderedFrame(frame.clip(0, 255).astype(np.uint8), box, visible_fraction)


def _locate_sprite(scene: Scene, scene_object: SceneObject, time: float) -> tuple[Texture, Mask, np.ndarray]:
    """Returns the object's texture and mask at `time`, and the affine map from their pixel indices to the frame's."""
    sprite_count = len(scene_object.sprites)
    texture, mask = scene_object.sprites[min(int(time / scene.duration * sprite_count), sprite_count - 1)]
    affine = scene_object.motion(time).copy()
    affine[:, 2] -= affine[:, :2] @ (np.array(texture.shape[1::-1]) - 1) / 2 + 0.5
    return texture, mask, affine


def _compute_bounding_box(mask: Mask, affine: np.ndarray) -> np.ndarray:
    rows, columns = np.nonzero(mask >= 0.5 * mask.max())
    pixel_centres = np.stack([columns, rows], axis=1) @ affine[:, :2].T + affine[:, 2] + 0.5
    pixel_size = abs(affine[:, :2]).sum(axis=1)
    return boxes.points_to_xywh(pixel_centres) + np.concatenate([-pixel_size / 2, pixel_size])
