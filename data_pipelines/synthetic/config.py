"""The settings of a set of synthetic clips. This module does not import OpenCV, so that `--help` stays fast."""

from dataclasses import dataclass

from mmft_jax.errors import InputError

_MIN_VALUES = {"clips": 1, "frames": 1, "stride": 1, "bands": 3, "width": 48, "height": 48}


@dataclass(frozen=True)
class ClipConfig:
    clips: int = 20
    """Number of clips."""
    frames: int = 60
    """Number of frames in each clip."""
    stride: int = 1
    """Time steps between consecutive frames. Training benefits more from many short, sparse clips than from long
    ones."""
    bands: int = 16
    """Number of bands: 3 for RGB clips, and more for hyperspectral clips."""
    width: int = 128
    """Frame width in pixels."""
    height: int = 96
    """Frame height in pixels."""
    colour_only: bool = False
    """Reduce each cube to its false colour, repeated over the bands. This is the control for the benefit of spectra."""
    same_spectra: bool = False
    """Assign the target's spectra to the distractors, and add shadows, coloured illumination and noise. This is the
    control for the cost of relying on spectra."""
    thermal: bool = False
    """Generate RGB-thermal clips, regardless of `bands`."""
    outages: float = 1.0
    """Fraction of RGB-thermal clips that have one interval of darkness and another of thermal crossover."""

    def __post_init__(self) -> None:
        for name, min_value in _MIN_VALUES.items():
            if (value := getattr(self, name)) < min_value:
                raise InputError(f"{name} must be >= {min_value}, got {value}")
        if not 0 <= self.outages <= 1:
            raise InputError(f"outages must be between 0 and 1, got {self.outages}")
