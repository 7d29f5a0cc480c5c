"""Reads a thermal-to-visible transform from a file."""

import json
import re
from pathlib import Path

import numpy as np

from data_pipelines.io.annotations import is_title, read_text, split_fields
from data_pipelines.registration.geometry import Homography
from mmft_jax.errors import InputError

_MAX_CONDITION_NUMBER = 1e3
_MAX_PERSPECTIVE_TERM = 0.02  # per pixel: this would halve the scale within 50 pixels


def read_transform(path: Path) -> Homography:
    """Reads a 3×3 homography or a 2×3 affine matrix that maps a thermal pixel `(x, y, 1)` to a visible pixel.

    Args:
        path: A `.npy` array, a `.json` list, or a text table with one matrix row on each line and an optional title.
            A flat list of 9 numbers is in row-major order.

    Returns:
        The homography, scaled so that its last element is 1.

    Raises:
        InputError: If the file is unreadable or malformed, or the matrix is singular or appears to be transposed.
    """
    try:
        matrix = _load_array(path).astype(np.float64, casting="same_kind").squeeze()
    except InputError:
        raise
    except OSError as error:
        raise InputError(f"cannot read the transform {path}: {error.strerror or error}") from error
    except (ValueError, TypeError, EOFError, RecursionError) as error:
        raise InputError(f"{path} must contain a 3x3 or 2x3 matrix of numbers: {error}") from error
    if matrix.shape not in ((3, 3), (2, 3), (9,)):
        raise InputError(f"{path} must contain a 3x3 or 2x3 matrix, got shape {matrix.shape}")
    homography = np.vstack([matrix, [0, 0, 1]]) if matrix.shape == (2, 3) else matrix.reshape(3, 3)
    if not np.isfinite(homography).all():
        raise InputError(f"{path}: the matrix must be finite, got {homography.tolist()}")
    if homography[2, 2] == 0:
        raise InputError(f"{path}: the matrix is singular or maps (0, 0) to infinity: {homography.tolist()}")
    homography = homography / homography[2, 2]
    # The Jacobian at (0, 0) has the determinant of the homography, and a condition number that no offset affects.
    jacobian = homography[:2, :2] - np.outer(homography[:2, 2], homography[2, :2])
    if not np.linalg.cond(jacobian) < _MAX_CONDITION_NUMBER:
        raise InputError(f"{path}: the matrix is singular: {homography.tolist()}")
    if np.abs(homography[2, :2]).max() > _MAX_PERSPECTIVE_TERM:
        raise InputError(
            f"{path}: the last row, {homography[2].tolist()}, must be close to [0, 0, 1]. If the matrix is "
            "transposed, save it with the offset in the last column"
        )
    return homography


def _load_array(path: Path) -> np.ndarray:
    if path.suffix.lower() == ".npy":
        return np.array(np.lib.format.open_memmap(path, mode="r"))
    text = read_text(path)
    if path.suffix.lower() == ".json":
        return np.array(json.loads(text), np.float64)
    rows: list[list[float]] = []
    for line in re.sub(r"[\[\]]", " ", text).splitlines():
        fields = split_fields(line)
        if not rows and fields == ["0", "1", "2"]:
            raise InputError(f"{path}: 0,1,2 may be column numbers: remove the row, or write 0.0")
        # Skipping a damaged first row as a title would leave two rows, which look like an affine matrix.
        is_damaged_row = len(fields) == 3 and sum(bool(re.match(r"\s*[-+.]*\d", field)) for field in fields) >= 2
        if fields and (rows or is_damaged_row or not is_title(fields)):
            rows.append([float(field) for field in fields])
    return np.array(rows)
