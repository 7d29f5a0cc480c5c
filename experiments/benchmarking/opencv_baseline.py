"""Frame decoding and cropping with OpenCV, as in PyTorch trackers: decode the whole frame, pad, and resize."""

from pathlib import Path

import cv2
import numpy as np
from jaxtyping import Float, Real


def crop_frame(
    frame: Real[np.ndarray, "height width bands"], window: Float[np.ndarray, "4"], size: int, fill: np.ndarray
) -> Real[np.ndarray, "size size bands"]:
    """Crops a square window and resizes it. Only the window is padded, whereas the original TransT pads the frame.

    Args:
        frame: The source image.
        window: `x, y, side, side` in pixels, which may extend beyond the frame.
        size: Side of the output in pixels.
        fill: Value of each band outside the frame.
    """
    left, top, side, _ = np.floor(window).astype(int)
    y_min, y_max = np.clip([top, top + side], 0, frame.shape[0])
    x_min, x_max = np.clip([left, left + side], 0, frame.shape[1])
    region = frame[y_min:y_max, x_min:x_max]
    if region.shape[:2] == (side, side):
        return cv2.resize(region, (size, size))
    padded = np.empty((side, side, frame.shape[-1]), frame.dtype)
    padded[:] = fill
    if region.size:
        padded[y_min - top : y_max - top, x_min - left : x_max - left] = region
    return cv2.resize(padded, (size, size))


def read_frame(path: Path, cell_size: int | None) -> Real[np.ndarray, "height width bands"]:
    """Decodes `path` as RGB, or as a mosaic of `cell_size` × `cell_size` bands if `cell_size` is set."""
    image = cv2.imread(str(path), cv2.IMREAD_UNCHANGED)
    assert image is not None
    if not cell_size:
        return cv2.cvtColor(image, cv2.COLOR_BGR2RGB)
    height = image.shape[0] // cell_size
    width = image.shape[1] // cell_size
    return image.reshape(height, cell_size, width, cell_size).transpose(0, 2, 1, 3).reshape(height, width, -1)
