"""Homographies between pixel grids, and the warp of a thermal frame. A size is `(width, height)`, as in OpenCV."""

import cv2
import numpy as np
from jaxtyping import Float, Float32, Real

from mmft_jax.errors import InputError

Homography = Float[np.ndarray, "3 3"]
Size = tuple[int, int]


def get_size(frame: Real[np.ndarray, "height width *channels"]) -> Size:
    return frame.shape[1], frame.shape[0]


def build_resize(source_size: Size, target_size: Size) -> Homography:
    """Returns the homography of a plain resize from `source_size` to `target_size`."""
    return np.diag([*np.divide(target_size, source_size), 1.0])


def build_translation(x: float, y: float) -> Homography:
    return np.array([[1, 0, x], [0, 1, y], [0, 0, 1]], np.float64)


def transform_points(homography: Homography, points: Float[np.ndarray, "points 2"]) -> Float[np.ndarray, "points 2"]:
    return cv2.perspectiveTransform(np.asarray(points, np.float64)[None], homography)[0]


def compute_mean_displacement(homography: Homography, size: Size) -> float:
    """Returns the mean distance in pixels by which `homography` moves the points of a frame of `size`."""
    points = (np.mgrid[:5, :5].reshape(2, -1).T + 0.5) / 5 * size
    return float(np.linalg.norm(transform_points(homography, points) - points, axis=1).mean())


def convert_to_grey(frame: Real[np.ndarray, "height width *channels"]) -> Float32[np.ndarray, "height width"]:
    """Returns the luma of an RGB frame, or a single channel, in the unit of `frame`."""
    if frame.ndim != 2 and frame.shape[2:] not in ((1,), (3,)):
        raise InputError(f"expected a frame with 1 or 3 channels, got shape {frame.shape}")
    values = frame.astype(np.float32, copy=False)
    return cv2.cvtColor(values, cv2.COLOR_RGB2GRAY) if frame.shape[2:] == (3,) else values.reshape(frame.shape[:2])


def warp_image(
    image: Float32[np.ndarray, "rows columns"], homography: Homography, size: Size, *, is_mask: bool = False
) -> Float32[np.ndarray, "height width"]:
    """Warps `image` to `size`. Outside its extent, an image is replicated and a mask is 0."""
    # OpenCV's (0, 0) is the centre of the first pixel.
    matrix = build_translation(-0.5, -0.5) @ homography @ build_translation(0.5, 0.5)
    flags = cv2.INTER_NEAREST if is_mask else cv2.INTER_LINEAR
    border_mode = cv2.BORDER_CONSTANT if is_mask else cv2.BORDER_REPLICATE
    if not matrix[2, :2].any():
        return cv2.warpAffine(image, matrix[:2] / matrix[2, 2], size, flags=flags, borderMode=border_mode)
    return cv2.warpPerspective(image, matrix, size, flags=flags, borderMode=border_mode)


def warp_thermal(
    thermal: Real[np.ndarray, "rows columns *channels"], homography: Homography, visible_size: Size
) -> Float32[np.ndarray, "height width"]:
    """Resamples a thermal frame on the visible camera's pixel grid, with bilinear interpolation.

    Args:
        thermal: A frame of any dtype, with 1 or 3 channels or no channel axis.
        homography: Maps thermal to visible pixel coordinates.
        visible_size: `(width, height)` of the visible frame.

    Returns:
        One channel in the unit of `thermal`. Pixels outside the thermal camera's field of view are NaN.
    """
    grey = convert_to_grey(thermal)
    warped = warp_image(grey, homography, visible_size)
    warped[warp_image(np.ones_like(grey), homography, visible_size, is_mask=True) == 0] = np.nan
    return warped
