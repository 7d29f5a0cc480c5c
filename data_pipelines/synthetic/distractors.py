"""Adds to a collage what is frequent in RGB-thermal benchmarks: pedestrians, and objects adjacent to the target."""

from dataclasses import replace

import cv2
import numpy as np

from data_pipelines.synthetic.motion import Motion, attach_motion, make_smooth_signal
from data_pipelines.synthetic.photos import Photos
from data_pipelines.synthetic.renderer import Scene, SceneObject
from data_pipelines.synthetic.textures import Mask, Texture, sample_mask, sample_texture

# The material abundances of a pedestrian's body parts.
_SKIN = (1.0, 0.0, 0.0)
_SHIRT = (0.0, 1.0, 0.0)
_TROUSERS = (0.0, 0.0, 1.0)
_SPRITE_COUNT = 5


def add_distractors(rng: np.random.Generator, scene: Scene, photos: Photos) -> Scene:
    """Adds similar objects next to the target, or makes the target a part of a larger object.

    Without them a tracker learns to enclose any salient region, including a neighbour or the head around a face.

    Args:
        rng: Source of randomness.
        scene: A collage.
        photos: Source of the textures and the segmented objects.
    """
    target = scene.target
    selector = rng.random()
    size = float(np.sqrt(np.prod(_get_sprite_size(target))))
    if selector < 0.25:
        return _embed_target_in_parent(rng, scene, photos, size)
    if selector < 0.6:
        target, *candidates = [_sample_pedestrian(rng, scene.target, size) for _ in range(4)]
    else:
        candidates = [_sample_similar_object(rng, target, photos, size) for _ in range(3)]
    neighbours = [
        replace(candidate, motion=_sample_neighbour_motion(rng, target))
        for candidate in candidates[: rng.integers(1, 4)]
    ]
    group = [*neighbours, target] if rng.random() < 0.6 else [*neighbours[1:], target, neighbours[0]]
    return _replace_target(scene, group, target)


def _get_sprite_size(scene_object: SceneObject) -> np.ndarray:
    """Returns the width and height of the object's first sprite."""
    _, mask = scene_object.sprites[0]
    return np.array(mask.shape[::-1])


def _replace_target(scene: Scene, group: list[SceneObject], target: SceneObject) -> Scene:
    """Replaces the scene's target with `group`: the new `target` and its similar objects, from back to front."""
    objects = [new for old in scene.objects for new in (group if old is scene.target else [old])]
    similar_objects = tuple(scene_object for scene_object in group if scene_object is not target)
    return replace(scene, objects=objects, target=target, similar_objects=similar_objects)


def _sample_neighbour_motion(rng: np.random.Generator, target: SceneObject) -> Motion:
    """Samples a motion that stays near `target` and occasionally crosses it."""
    amplitude = _get_sprite_size(target) * (rng.uniform(1.2, 2.5), rng.uniform(0.3, 1.5))
    signal = make_smooth_signal(rng, dimensions=2, period=70)
    scale = rng.uniform(0.8, 1.2)
    return lambda time: attach_motion(target.motion, offset=amplitude * signal(time), scale=scale)(time)


def _sample_similar_object(rng: np.random.Generator, target: SceneObject, photos: Photos, size: float) -> SceneObject:
    """Samples another object with the target's colour transform, or the mirrored target with other colours."""
    if rng.random() < 0.5 and (sprites := photos.sample_segmented_sprites(rng, size, count=_SPRITE_COUNT)):
        return replace(target, sprites=sprites)
    mirrored = [(texture[:, ::-1].copy(), mask[:, ::-1].copy()) for texture, mask in reversed(target.sprites)]
    return replace(target, sprites=mirrored, materials=target.materials * np.exp(rng.normal(0, 0.35, 3)))


def _embed_target_in_parent(rng: np.random.Generator, scene: Scene, photos: Photos, size: float) -> Scene:
    """Makes the target a transparent region of a larger object, so that it has no visible contour."""
    side = round(size * rng.uniform(1.5, 3))
    parent_sprites = photos.sample_segmented_sprites(rng, side, count=1) if rng.random() < 0.7 else []
    if not parent_sprites:
        parent_sprites = [(photos.sample_patch(rng, side, side, zoom=3), sample_mask(rng, side, side))]
    _, parent_mask = parent_sprites[0]
    aspect = np.exp(rng.normal(0, 0.2))
    height = max(round(size * aspect), 4)
    width = max(round(size / aspect), 4)
    coverage = cv2.blur(parent_mask, (width, height), borderType=cv2.BORDER_CONSTANT)
    interior_indices = np.argwhere(coverage >= 0.85 * coverage.max())
    offset = (interior_indices[rng.integers(len(interior_indices))] - np.array(parent_mask.shape) / 2)[::-1]
    target_sprites = [(np.zeros((height, width, 3), np.float32), sample_mask(rng, height, width))]
    target = replace(scene.target, sprites=target_sprites, opacity=lambda _: 0.0)
    parent = replace(scene.target, sprites=parent_sprites, motion=attach_motion(target.motion, offset=-offset))
    return _replace_target(scene, [parent, target], target)


def _sample_pedestrian(rng: np.random.Generator, prototype: SceneObject, size: float) -> SceneObject:
    """Samples a stick figure, usually in unsaturated colours, with the motion and illumination of `prototype`."""
    height = round(1.6 * size)
    width = max(round(0.6 * height), 4)
    girth = rng.uniform(0.85, 1.4)
    max_swing = rng.uniform(0.1, 1)
    pattern = sample_texture(rng, height, width, feature_size=size / 3)[..., :1]
    shading = 0.6 + pattern * np.float32(rng.uniform(0.1, 0.8))
    sprites = [
        _draw_pedestrian(shading, girth=girth, swing=max_swing * rng.uniform(-1, 1)) for _ in range(_SPRITE_COUNT)
    ]
    colours = rng.uniform(0.2, 0.9, (3, 1)) ** 2 * np.exp(rng.normal(0, rng.uniform(0.03, 0.5), (3, 3)))
    return replace(prototype, sprites=sprites, materials=colours)


def _draw_pedestrian(shading: np.ndarray, *, girth: float, swing: float) -> tuple[Texture, Mask]:
    """Draws a sprite of the size of `shading`. `girth` scales the limb thickness; `swing` is the gait, in [-1, 1]."""
    canvas = np.zeros((100, 60, 3), np.float32)

    def draw_segment(
        start: tuple[float, float], end: tuple[float, float], *, thickness: float, material: tuple[float, ...]
    ) -> None:
        start_pixel, end_pixel = [(round(30 + x), round(y)) for x, y in (start, end)]
        cv2.line(canvas, start_pixel, end_pixel, color=material, thickness=round(girth * thickness))

    for side in (-1, 1):
        hip = (4 * side, 52)
        foot = (side * (4 + 14 * swing), 94 - 3 * side * swing)
        shoulder = (9 * side * girth, 22)
        hand = (side * (11 * girth + 6 * abs(swing)), 52)
        draw_segment(hip, foot, thickness=8, material=_TROUSERS)
        draw_segment(shoulder, hand, thickness=5, material=_SHIRT)
    draw_segment((0, 26), (0, 46), thickness=18, material=_SHIRT)
    draw_segment((0, 7), (0, 10), thickness=12 / girth, material=_SKIN)
    abundances = cv2.resize(canvas, shading.shape[1::-1], interpolation=cv2.INTER_AREA)
    mask = abundances.sum(axis=-1)
    return shading * abundances / np.maximum(mask, 1e-3)[..., None], mask
