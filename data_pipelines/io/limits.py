"""Size limits far above real use. A file whose header exceeds them is rejected before memory is allocated."""

import math

from mmft_jax.errors import InputError

MAX_PIXELS = 2**26
MAX_BANDS = 2048
MAX_VALUES = 2**30
MAX_FRAME_NUMBER = 2**22
MAX_TEXT_BYTES = 2**26


def check_frame_shape(shape: tuple[int, ...], origin: object) -> None:
    """Raises `InputError` naming `origin` if `shape` exceeds a limit. The shortest of three axes counts as bands."""
    value_count = math.prod(shape)
    band_count = min(shape) if len(shape) > 2 else 1
    if band_count > MAX_BANDS or value_count > min(MAX_VALUES, MAX_PIXELS * max(band_count, 1)):
        raise InputError(
            f"{origin} holds a frame of shape {tuple(shape)}. The limits are {MAX_PIXELS:,} pixels, "
            f"{MAX_BANDS:,} bands and {MAX_VALUES:,} values"
        )
