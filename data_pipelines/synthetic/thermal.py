"""Derives a thermal camera's scene from a synthetic RGB scene."""

from collections.abc import Callable
from dataclasses import replace

import cv2
import numpy as np

from data_pipelines.datasets.thermal_synthesis import ThermalMaterial, sample_background_and_target, sample_misalignment
from data_pipelines.synthetic.renderer import Scene, SceneObject

_NIGHT_ILLUMINATION = 0.01  # as a fraction of daylight
_NIGHT_NOISE_STD = 0.015
_FADE_FRAME_COUNT = 3


def build_camera_scenes(rng: np.random.Generator, scene: Scene, outages: bool) -> tuple[Scene, Scene]:
    """Derives the scenes of a visible camera and of a slightly misaligned thermal camera.

    Args:
        rng: Source of randomness.
        scene: An RGB scene.
        outages: If true, the visible scene is dark for a quarter of the clip, and for another quarter the target has
            the temperature of whatever is behind it (thermal crossover).

    Returns:
        The visible scene and the thermal scene.
    """
    background_material, target_material = sample_background_and_target(rng)
    misalignment = sample_misalignment(rng)

    def convert_to_thermal(scene_object: SceneObject, material: ThermalMaterial) -> SceneObject:
        return SceneObject(
            sprites=[
                (cv2.merge([material.compute_temperature(texture)] * 3), mask) for texture, mask in scene_object.sprites
            ],
            materials=np.eye(3, 1),
            motion=lambda time: scene_object.motion(time) + misalignment,
            opacity=scene_object.opacity,
        )

    def sample_material(scene_object: SceneObject) -> ThermalMaterial:
        is_similar = any(scene_object is other for other in scene.similar_objects)
        if is_similar or scene_object.sprites is scene.target.sprites:
            return replace(target_material, mean_temperature=target_material.mean_temperature + rng.normal(0, 0.06))
        reference = target_material if rng.random() < 0.5 else background_material
        return ThermalMaterial.sample(
            rng, mean_temperature=reference.mean_temperature + rng.normal(0, 0.06), contrast=rng.uniform(0.02, 0.15)
        )

    visible_scene = scene
    thermal_target = convert_to_thermal(scene.target, target_material)
    if outages:
        start_times = scene.duration * (rng.permutation([0.2, 0.6]) + rng.uniform(-0.04, 0.04, 2))
        daylight, thermal_contrast = (_make_outage_gain(start, start + scene.duration / 4) for start in start_times)
        thermal_target = replace(
            thermal_target, opacity=lambda time: scene.target.opacity(time) * thermal_contrast(time)
        )
        visible_scene = replace(
            scene,
            illumination=lambda time: scene.illumination(time) * max(daylight(time), _NIGHT_ILLUMINATION),
            noise_std=max(scene.noise_std, _NIGHT_NOISE_STD),
        )
    thermal_objects = [
        thermal_target if original is scene.target else convert_to_thermal(original, sample_material(original))
        for original in scene.objects
    ]
    thermal_scene = replace(
        scene,
        background=convert_to_thermal(scene.background, background_material),
        objects=thermal_objects,
        target=thermal_target,
        illumination=lambda _: np.ones(1),
        blur_sigma=rng.uniform(0.4, 1.4),
        noise_std=rng.uniform(0.002, 0.015),
    )
    return visible_scene, thermal_scene


def _make_outage_gain(start: float, stop: float) -> Callable[[float], float]:
    """Returns a function of time that is 0 from `start` to `stop`, and rises linearly to 1 on either side."""
    return lambda time: float(np.clip(max(start - time, time - stop) / _FADE_FRAME_COUNT, 0, 1))
