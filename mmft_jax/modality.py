"""What the channels of a frame measure."""

from enum import StrEnum


class Modality(StrEnum):
    RGB = "rgb"
    """Red, green and blue. A grey or thermal-only image is repeated over the three."""
    SPECTRAL = "spectral"
    """Any number of bands of one sensor, in order of rising wavelength."""
    RGB_THERMAL = "rgb-thermal"
    """Red, green and blue from one camera, then one channel from a thermal camera."""
