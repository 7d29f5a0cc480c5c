"""Snapshot sensors' mosaics: a grey image in which each square cell holds one pixel's bands."""

import cv2
import numpy as np
from jaxtyping import Real

# imec's 5×5 filters cover only this x, y, w, h of their 2048×1088 sensor.
_FILTERED_AREAS: dict[tuple[int, ...], tuple[int, ...]] = {(1088, 2048, 5): (0, 3, 2045, 1080)}
_MAX_CELL_SIZE = 6
_SAMPLE_SIDE = 480  # of the central region that detection examines
_MIN_PEAK = 0.12


def mosaic_to_cube(
    mosaic: Real[np.ndarray, "rows columns"], cell: int, area: tuple[int, ...] | None = None
) -> Real[np.ndarray, "h w cell*cell"]:
    """`cube[y, x, cell * r + c] = mosaic[cell * y + r, cell * x + c]`. Cells cut by the edge are dropped.

    `area` is where the cells start, as `x, y`, or what they cover, as `x, y, w, h`.
    """
    x, y, *size = area or _FILTERED_AREAS.get((*mosaic.shape, cell), (0, 0))
    mosaic = mosaic[y : y + size[1], x : x + size[0]] if size else mosaic[y:, x:]
    h = mosaic.shape[0] // cell
    w = mosaic.shape[1] // cell
    cells = np.ascontiguousarray(mosaic[: h * cell, : w * cell])
    runs = cells.view(f"V{cell * mosaic.itemsize}")  # a cell's row moves as one item, which is much faster
    return runs.reshape(h, cell, w).swapaxes(1, 2).copy().view(mosaic.dtype)


def cube_to_mosaic(cube: Real[np.ndarray, "h w cell*cell"], cell: int) -> Real[np.ndarray, "rows columns"]:
    """Inverts `mosaic_to_cube` for cells of side `cell`."""
    h, w, _ = cube.shape
    return cube.reshape(h, w, cell, cell).swapaxes(1, 2).reshape(h * cell, w * cell)


def detect_cell_size(image: Real[np.ndarray, "rows columns"]) -> int | None:
    """Returns the side of the cells if the grey `image` looks like a mosaic, or else None.

    A mosaic's finest detail correlates at a lag of one cell in every direction, and not at the adjacent lags. A scene's
    edges correlate only along their own direction. The peak was under 0.07 in the real images that were tested, and
    0.49 in a raw sensor frame.
    """
    if min(image.shape) < 8 * _MAX_CELL_SIZE:
        return None
    top, left = (max(side - _SAMPLE_SIDE, 0) // 2 for side in image.shape)
    centre = image[top : top + _SAMPLE_SIDE, left : left + _SAMPLE_SIDE].astype(np.float32)
    centre = np.nan_to_num(centre, posinf=0, neginf=0)
    signs = np.sign(centre - cv2.medianBlur(centre, 3) / 2 - cv2.blur(centre, (3, 3)) / 2)

    def compute_min_correlation(lag: int) -> float:
        origin = signs[:-lag, :-lag]
        right = signs[:-lag, lag:]
        below = signs[lag:, :-lag]
        pairs = ((origin, right), (origin, below), (origin, signs[lag:, lag:]), (right, below))
        return max(min(float((first * second).mean()) for first, second in pairs), 0)

    correlations = {lag: compute_min_correlation(lag) for lag in range(1, _MAX_CELL_SIZE + 2)}
    peaks = {
        cell: correlations[cell] - max(correlations[cell - 1], correlations[cell + 1])
        for cell in range(2, _MAX_CELL_SIZE + 1)
    }
    max_peak = max(peaks.values())
    return next(cell for cell in peaks if peaks[cell] > 0.9 * max_peak) if max_peak > _MIN_PEAK else None
