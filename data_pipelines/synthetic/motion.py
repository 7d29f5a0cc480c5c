"""Random smooth trajectories for the objects of a scene. Times are in frames, and positions in pixels."""

from collections.abc import Callable

import numpy as np
from jaxtyping import Float

Motion = Callable[[float], Float[np.ndarray, "2 3"]]
"""Maps a time to the affine transform from an object's pixels, relative to its centre, to the frame's."""

Trajectory = Callable[[float], Float[np.ndarray, "2"]]
"""Maps a time to a position `x, y`."""


def make_smooth_signal(
    rng: np.random.Generator, dimensions: int, period: float
) -> Callable[[float], Float[np.ndarray, "dimensions"]]:
    """Returns a function of time with `dimensions` values in [-1, 1], which oscillate about once in `period`."""
    angular_frequencies = 2 * np.pi / period * rng.uniform(0.5, 1.5, (2, dimensions))
    phases = rng.uniform(0, 2 * np.pi, (2, dimensions))
    return lambda time: np.sin(angular_frequencies * time + phases).mean(axis=0)


def make_motion(rng: np.random.Generator, trajectory: Trajectory, *, scale: float, deformation: float) -> Motion:
    """Returns a motion along `trajectory`.

    Args:
        rng: Source of randomness.
        trajectory: Position of the object's centre.
        scale: Mean size of one of the object's pixels in the frame.
        deformation: Amplitude of the random zoom, stretch and rotation. 1 is typical, and 0 disables them.
    """
    signal = make_smooth_signal(rng, dimensions=3, period=90)

    def compute_transform(time: float) -> np.ndarray:
        zoom, stretch, angle = deformation * signal(time) * (0.3, 0.12, 0.35)
        linear = scale * _make_rotation(angle) * np.exp([zoom + stretch, zoom - stretch])
        return np.column_stack([linear, trajectory(time)])

    return compute_transform


def replace_trajectory(motion: Motion, trajectory: Trajectory) -> Motion:
    """Returns a motion with the scale and rotation of `motion`, and the position of `trajectory`."""
    return lambda time: np.column_stack([motion(time)[:, :2], trajectory(time)])


def attach_motion(parent: Motion, *, offset: Float[np.ndarray, "2"], scale: float = 1) -> Motion:
    """Returns the motion of an object that is fixed to `parent`, with `offset` and `scale` in the parent's pixels."""
    return lambda time: parent(time) @ np.array([[scale, 0, offset[0]], [0, scale, offset[1]], [0, 0, 1]])


def make_crossing_trajectories(
    rng: np.random.Generator, centre: Trajectory, *, count: int, object_size: float
) -> list[Trajectory]:
    """Returns trajectories that start apart, and about every 20 frames converge and then diverge in new directions.

    They are identically distributed, so a trajectory does not reveal which object is the target.

    Args:
        rng: Source of randomness.
        centre: The point at which they converge.
        count: Number of trajectories.
        object_size: In pixels. The distances between the trajectories are proportional to it.
    """
    period = rng.uniform(16, 24)
    amplitude = object_size * rng.uniform(1.0, 1.3)
    headings = rng.uniform(0, 2 * np.pi) + np.cumsum(rng.uniform(-1.2, 1.2, 64))
    closest_offset = 0.2 * object_size * _make_unit_vector(rng.uniform(0, 2 * np.pi))

    def make_trajectory(angle: float) -> Trajectory:
        def compute_position(time: float) -> np.ndarray:
            heading = headings[int(time / period + 0.5) % len(headings)]
            displacement = amplitude * np.cos(np.pi * time / period)
            offset = displacement * _make_unit_vector(heading) + closest_offset * (1 - abs(displacement) / amplitude)
            return centre(time) + _make_rotation(angle) @ offset

        return compute_position

    return [make_trajectory(2 * np.pi * index / count) for index in rng.permutation(count)]


def make_occluding_trajectory(
    rng: np.random.Generator, occluded: Trajectory, *, occlusion_time: float, object_size: float
) -> Trajectory:
    """Returns a straight trajectory that at `occlusion_time` overlaps an object of `object_size` on `occluded`."""
    position = occluded(occlusion_time) + object_size * rng.uniform(-0.4, 0.4, 2)
    speed = object_size * rng.uniform(0.12, 0.25)
    velocity = speed * _make_unit_vector(rng.uniform(0, 2 * np.pi))
    return lambda time: position + velocity * (time - occlusion_time)


def _make_rotation(angle: float) -> np.ndarray:
    return np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])


def _make_unit_vector(angle: float) -> np.ndarray:
    return np.array([np.cos(angle), np.sin(angle)])
