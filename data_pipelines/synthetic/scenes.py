"""Builds random scenes of a target, distractors, static objects and occluders."""

from dataclasses import dataclass, replace

import numpy as np

from data_pipelines.synthetic.materials import sample_colours, sample_spectra
from data_pipelines.synthetic.motion import (
    Motion,
    Trajectory,
    attach_motion,
    make_crossing_trajectories,
    make_motion,
    make_occluding_trajectory,
    make_smooth_signal,
    replace_trajectory,
)
from data_pipelines.synthetic.photos import Photos
from data_pipelines.synthetic.renderer import Illumination, Scene, SceneObject, Sprites
from data_pipelines.synthetic.textures import Texture, sample_background, sample_mask, sample_texture
from mmft_jax import spectra

_SUPERSAMPLING = 1.3  # sprites have this many pixels per frame pixel, so that they stay sharp when they are enlarged
_BACKGROUND_PADDING = 32  # pixels
_MIN_OCCLUSION_TIME = 14  # frames


@dataclass(frozen=True, kw_only=True)
class _LayoutSampler:
    """Samples the motions and the depth order, in the same way for procedural scenes and for collages."""

    rng: np.random.Generator
    frame_size: np.ndarray
    duration: float
    target_size: float

    def sample_camera_motion(self, *, amplitude: float) -> Motion:
        pan = make_smooth_signal(self.rng, dimensions=2, period=120)
        return make_motion(
            self.rng, lambda time: self.frame_size / 2 + 40 * amplitude * pan(time), scale=1, deformation=amplitude
        )

    def sample_trajectory(self, *, margin: float) -> Trajectory:
        """Samples a trajectory that stays `margin` times the target size away from the frame's borders."""
        amplitude = np.maximum(self.frame_size / 2 - margin * self.target_size, 2)
        signal = make_smooth_signal(self.rng, dimensions=2, period=80)
        return lambda time: self.frame_size / 2 + amplitude * signal(time)

    def sample_object_motion(self, trajectory: Trajectory, *, deformation: float = 1) -> Motion:
        return make_motion(self.rng, trajectory, scale=1 / _SUPERSAMPLING, deformation=deformation)

    def sample_static_motion(self, camera_motion: Motion) -> Motion:
        """Samples the motion of an object that is fixed to the background."""
        offset = self.frame_size * self.rng.uniform(-0.5, 0.5, 2)
        return attach_motion(camera_motion, offset=offset, scale=1 / _SUPERSAMPLING)

    def sample_occluder_motion(self, target: SceneObject) -> Motion:
        earliest, latest = sorted([_MIN_OCCLUSION_TIME, self.duration])
        occlusion_time = self.rng.uniform(earliest, latest)
        trajectory = make_occluding_trajectory(
            self.rng,
            lambda time: target.motion(time)[:, 2],
            occlusion_time=occlusion_time,
            object_size=self.target_size,
        )
        return self.sample_object_motion(trajectory)

    def sample_depth_order(self, objects: list[SceneObject]) -> list[SceneObject]:
        return [objects[index] for index in self.rng.permutation(len(objects))]


def build_procedural_scene(rng: np.random.Generator, width: int, height: int, duration: float, bands: int) -> Scene:
    """Builds a scene of procedural objects, in which the distractors have the target's mask, texture and pose.

    Args:
        rng: Source of randomness.
        width: Frame width in pixels.
        height: Frame height in pixels.
        duration: In frames.
        bands: With more than 3, the distractors are metamers of the target. RGB has none, so their colours differ.
    """
    size = min(width, height) * rng.uniform(0.16, 0.22)
    layout = _LayoutSampler(rng=rng, frame_size=np.array([width, height]), duration=duration, target_size=size)
    camera_motion = layout.sample_camera_motion(amplitude=0.2)

    def sample_materials(saturation: float) -> np.ndarray:
        return sample_spectra(rng, sample_colours(rng, count=3, saturation=saturation), bands)

    background_texture = sample_background(rng, height + _BACKGROUND_PADDING, width + _BACKGROUND_PADDING)
    background = _make_background(background_texture, sample_materials(saturation=0.06), camera_motion)
    sprites = _sample_procedural_sprites(rng, size)
    colours = sample_colours(rng, count=3, saturation=0.17)
    trajectories = make_crossing_trajectories(
        rng, layout.sample_trajectory(margin=1.8), count=int(rng.integers(2, 4)), object_size=size
    )
    # The pose is shared, because the target could otherwise be identified by its rotation and scale.
    pose = layout.sample_object_motion(lambda _: np.zeros(2))
    crossing_objects = []
    for trajectory in trajectories:
        colour_shift = rng.normal(0, rng.uniform(0.04, 0.2), (3, 3)) if bands == spectra.RGB_CHANNEL_COUNT else 0
        materials = sample_spectra(rng, np.clip(colours + colour_shift, 0.06, 0.9), bands)
        motion = replace_trajectory(pose, trajectory)
        crossing_objects.append(SceneObject(sprites=sprites, materials=materials, motion=motion))
    target = crossing_objects[0]
    static_objects = [
        SceneObject(
            sprites=_sample_procedural_sprites(rng, size),
            materials=sample_materials(saturation=0.12),
            motion=layout.sample_static_motion(camera_motion),
        )
        for _ in range(3)
    ]
    occluder = SceneObject(
        sprites=_sample_procedural_sprites(rng, 0.75 * size, aspect_std=0.5),
        materials=sample_materials(saturation=0.12),
        motion=layout.sample_occluder_motion(target),
    )
    brightness_drift = make_smooth_signal(rng, dimensions=1, period=70)
    # Cubes are underexposed, because a saturated band would change the false colour of a metamer.
    exposure = 1 if bands == spectra.RGB_CHANNEL_COUNT else 0.7
    return Scene(
        width=width,
        height=height,
        duration=duration,
        background=background,
        objects=[*static_objects, *layout.sample_depth_order(crossing_objects), occluder],
        target=target,
        illumination=lambda time: exposure * (0.95 + 0.1 * brightness_drift(time)),
        blur_sigma=0,
        noise_std=0.004,
    )


def make_same_spectra_control(rng: np.random.Generator, scene: Scene) -> Scene:
    """Returns a variant of a procedural `scene` in which spectra are misleading.

    The distractors have the target's spectra, and shadows, coloured illumination and noise are added.
    """
    band_positions = spectra.compute_band_positions(scene.target.materials.shape[-1]) - 0.5
    colour_drift = make_smooth_signal(rng, dimensions=2, period=70)

    def add_shadow(scene_object: SceneObject) -> SceneObject:
        shadow_depth = make_smooth_signal(rng, dimensions=1, period=40)
        is_lookalike = scene_object.sprites is scene.target.sprites
        return replace(
            scene_object,
            materials=scene.target.materials if is_lookalike else scene_object.materials,
            # A shadow is lit by the sky only, so it attenuates long wavelengths more.
            illumination=lambda time: np.exp(-shadow_depth(time).clip(0) * (0.8 + 0.3 * band_positions)),
        )

    def compute_illumination(time: float) -> np.ndarray:
        basis = [band_positions, np.cos(2 * np.pi * band_positions) / 4]
        return scene.illumination(time) * np.exp(0.3 * colour_drift(time) @ basis)

    shadowed_objects = [add_shadow(scene_object) for scene_object in scene.objects]
    target = next(new for new, old in zip(shadowed_objects, scene.objects, strict=True) if old is scene.target)
    return replace(scene, objects=shadowed_objects, target=target, illumination=compute_illumination, noise_std=0.02)


def build_photo_scene(rng: np.random.Generator, width: int, height: int, duration: float, photos: Photos) -> Scene:
    """Builds an RGB collage with the blur, noise, clutter and varying illumination of real video.

    Args:
        rng: Source of randomness.
        width: Frame width in pixels.
        height: Frame height in pixels.
        duration: In frames.
        photos: Source of the background, the textures and the segmented objects.
    """
    size = min(width, height) * np.exp(rng.uniform(-2.3, -1.2))
    layout = _LayoutSampler(rng=rng, frame_size=np.array([width, height]), duration=duration, target_size=size)
    camera_motion = layout.sample_camera_motion(amplitude=rng.uniform(0, 0.8))
    background_texture = photos.sample_patch(rng, height + _BACKGROUND_PADDING, width + _BACKGROUND_PADDING, zoom=2)
    background = _make_background(background_texture, _sample_colour_transform(rng), camera_motion)

    objects = []
    for _ in range(rng.integers(0, 5)):
        static_size = size * rng.uniform(0.4, 1.5)
        objects.append(_sample_photo_object(rng, photos, static_size, layout.sample_static_motion(camera_motion)))
    target_motion = layout.sample_object_motion(layout.sample_trajectory(margin=1.0), deformation=rng.uniform(0.3, 1.3))
    target = _sample_photo_object(rng, photos, size, target_motion)
    if rng.random() < 0.15:  # the target is a part of a larger object, as a face is of a person
        parent_motion = attach_motion(target.motion, offset=rng.normal(0, size, 2))
        objects.append(_sample_photo_object(rng, photos, 2 * size, parent_motion))
    distractors = []
    for _ in range(2):
        distractor_size = size * rng.uniform(0.7, 1.4)
        distractor_motion = layout.sample_object_motion(layout.sample_trajectory(margin=0.5))
        distractors.append(_sample_photo_object(rng, photos, distractor_size, distractor_motion))
    if rng.random() < 0.3:
        distractors[0] = replace(distractors[0], sprites=target.sprites)
    objects += layout.sample_depth_order([target, *distractors[: rng.integers(3)]])
    if rng.random() < 0.4:
        objects.append(_sample_photo_object(rng, photos, 0.8 * size, layout.sample_occluder_motion(target)))
    for _ in range(rng.poisson(0.8)):  # thin static occluders, such as posts, trunks and rails
        length = round(size * rng.uniform(2, 5))
        thickness = max(round(size * rng.uniform(0.1, 0.5)), 3)
        shape = (length, thickness) if rng.random() < 0.75 else (thickness, length)
        offset = target.motion(rng.uniform(0, duration))[:, 2] - layout.frame_size / 2 + rng.normal(0, 0.4 * size, 2)
        sprites = _sample_patch_sprites(rng, photos, shape)
        motion = attach_motion(camera_motion, offset=offset)
        objects.append(SceneObject(sprites=sprites, materials=background.materials, motion=motion))
    return Scene(
        width=width,
        height=height,
        duration=duration,
        background=background,
        objects=objects,
        target=target,
        illumination=_sample_illumination(rng, amplitude=rng.uniform(0, 0.4) if rng.random() < 0.85 else 1.2),
        blur_sigma=rng.uniform(0.2, 0.8),
        noise_std=rng.uniform(0, 0.02),
    )


def _make_background(texture: Texture, materials: np.ndarray, camera_motion: Motion) -> SceneObject:
    unused_mask = texture[..., 0]
    return SceneObject(sprites=[(texture, unused_mask)], materials=materials, motion=camera_motion)


def _sample_sprite_shape(rng: np.random.Generator, size: float, *, aspect_std: float) -> tuple[int, int]:
    """Samples the height and width of a sprite that appears about `size` pixels wide."""
    aspect = np.exp(np.clip(rng.normal(0, aspect_std), -0.7, 0.7))
    return max(round(_SUPERSAMPLING * size * aspect), 4), max(round(_SUPERSAMPLING * size / aspect), 4)


def _sample_procedural_sprites(rng: np.random.Generator, size: float, *, aspect_std: float = 0.17) -> Sprites:
    height, width = _sample_sprite_shape(rng, size, aspect_std=aspect_std)
    texture = sample_texture(rng, height, width, feature_size=size * rng.uniform(0.3, 0.8))
    return [(texture, sample_mask(rng, height, width))]


def _sample_patch_sprites(rng: np.random.Generator, photos: Photos, shape: tuple[int, int]) -> Sprites:
    return [(photos.sample_patch(rng, *shape, zoom=5), sample_mask(rng, *shape))]


def _sample_photo_object(rng: np.random.Generator, photos: Photos, size: float, motion: Motion) -> SceneObject:
    """Samples a segmented object, a photo patch with a procedural mask, or a procedural object."""
    selector = rng.random()
    illumination = _sample_illumination(rng, amplitude=rng.uniform(0, 0.4))
    if selector < 0.6 and (sprites := photos.sample_segmented_sprites(rng, _SUPERSAMPLING * size, count=5)):
        if selector < 0.12:
            sprites = [(texture.swapaxes(0, 1).copy(), mask.T.copy()) for texture, mask in sprites]
        materials = _sample_colour_transform(rng)
    elif selector < 0.9:
        sprites = _sample_patch_sprites(rng, photos, _sample_sprite_shape(rng, size, aspect_std=0.35))
        materials = _sample_colour_transform(rng)
    else:
        sprites = _sample_procedural_sprites(rng, size, aspect_std=0.35)
        materials = sample_colours(rng, count=3, saturation=0.08)
    return SceneObject(sprites=sprites, materials=materials, motion=motion, illumination=illumination)


def _sample_colour_transform(rng: np.random.Generator) -> np.ndarray:
    """Samples a 3×3 matrix that mixes a photo's channels, so that a few videos yield many appearances."""
    permutation = np.eye(3)[rng.permutation(3)] if rng.random() < 0.4 else np.eye(3)
    saturation = rng.uniform(0.3, 1.4)
    gains = np.exp(rng.normal(-0.25, 0.35) + rng.normal(0, 0.1, 3))
    return (saturation * permutation + (1 - saturation) / 3) * gains


def _sample_illumination(rng: np.random.Generator, *, amplitude: float) -> Illumination:
    """Samples illumination whose brightness drifts by up to a factor of `exp(amplitude)`, and its colour slightly."""
    drift = make_smooth_signal(rng, dimensions=4, period=70)
    return lambda time: np.exp(amplitude * (drift(time)[0] - 0.3 + 0.2 * drift(time)[1:]))
