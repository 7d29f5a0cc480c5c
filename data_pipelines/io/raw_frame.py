"""The result of decoding a frame file, and the conversions that are common to several formats."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Real

from mmft_jax.errors import InputError

ORIENTATION_TAG = 274
# By EXIF or TIFF orientation: whether to transpose, then the row step and the column step.
_ORIENTATIONS = {
    2: (False, 1, -1),
    3: (False, -1, -1),
    4: (False, -1, 1),
    5: (True, 1, 1),
    6: (True, 1, -1),
    7: (True, -1, -1),
    8: (True, -1, 1),
}
_FLOAT_LIMIT_THRESHOLD = 1e30


class DamagedFrameError(InputError):
    """A frame's file is missing, or cannot be decoded."""

    def __init__(self, origin: object, cause: object) -> None:
        super().__init__(f"cannot read the frame {origin}: {cause}")


class RawFrame(NamedTuple):
    """A decoded array, before a `Sensor` arranges its bands."""

    array: Real[np.ndarray, "..."]
    origin: object
    """Names the frame in error messages."""
    bands_last: bool = False
    """Whether the format defines the last axis as the bands. Otherwise they may be on the first axis."""
    wavelengths: Float[np.ndarray, "bands"] | None = None
    valid_bands: Bool[np.ndarray, "bands"] | None = None
    """False for each band that the file marks as bad."""


@contextmanager
def wrap_decode_errors(origin: object) -> Iterator[None]:
    """Converts any exception other than `InputError` to a `DamagedFrameError` that names `origin`."""
    try:
        yield
    except InputError:
        raise
    except Exception as error:  # each format's library has error types of its own
        raise DamagedFrameError(origin, error) from error


def apply_orientation(image: Real[np.ndarray, "rows columns ..."], orientation: int) -> Real[np.ndarray, "h w ..."]:
    """Returns `image` as a viewer displays it under the EXIF `orientation`. Values outside 2 to 8 change nothing."""
    if orientation not in _ORIENTATIONS:
        return image
    is_transposed, row_step, column_step = _ORIENTATIONS[orientation]
    image = image.swapaxes(0, 1) if is_transposed else image
    return np.ascontiguousarray(image[::row_step, ::column_step])


def find_no_data(array: Real[np.ndarray, "*shape"], no_data_value: float) -> Bool[np.ndarray, "*shape"]:
    """Returns where `array` equals `no_data_value`, which a header states as decimal text."""
    if array.dtype.kind == "f" and abs(no_data_value) > _FLOAT_LIMIT_THRESHOLD:  # often printed with 6 digits
        return np.isclose(array, np.float64(no_data_value), rtol=1e-5)
    return array == no_data_value


def fill_with_nan(array: Real[np.ndarray, "*shape"], mask: Bool[np.ndarray, "..."]) -> Float[np.ndarray, "*shape"]:
    """Returns `array` with NaN under `mask`: as float32, or as float64 where float32 would round its dtype."""
    return np.where(mask, np.float32("nan"), array)
