"""The settings of `track_sequences`. Fields are named after the flags of `track`, so that errors can name either."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from data_pipelines.datasets.thermal_registration import ThermalTransform
from experiments.tracking.model_options import ModelOptions
from mmft_jax.errors import InputError


@dataclass(frozen=True, kw_only=True)
class TrackingConfig(ModelOptions):
    batch: int | None = None
    """The maximum number of targets in one network call. If None, it depends on the backend."""
    box: Sequence[Sequence[float]] = ()
    """The `x, y, w, h` of each target in the first frame. Without any prompt, the annotated target is tracked."""
    point: Sequence[Sequence[float]] = ()
    """An `x, y` on each further target in the first frame."""
    first_mask: Literal["auto", "none"] | Path = "auto"
    """A mask of the targets in the first frame. `auto` selects the sequence's own mask, if `masks` is set or the
    sequence has no annotated box."""
    prompts: Path | None = None
    """A CSV file of prompts, which start and correct targets in any frame."""
    masks: bool = False
    """Whether to write a mask for each frame."""
    thermal_transform: ThermalTransform = "auto"
    """The registration of the thermal frames, for the sequences that have them."""
    frames: int | None = None
    """The maximum number of result rows for each sequence."""
    overlay: bool = False
    """Whether to write a video with the boxes."""
    again: bool = False
    """Whether to replace finished results, edited results and results of another target in the same input."""
    submission: str | None = None
    """The submission format. If None, each sequence's layout determines it."""

    def __post_init__(self) -> None:
        for name, count in (("frames", self.frames), ("batch", self.batch)):
            if count is not None and count < 1:
                raise InputError(f"`{name}` must be at least 1, got {count}")
        if isinstance(self.first_mask, Path) and (self.box or self.point):
            raise InputError("`first_mask` specifies the first frame's targets, so it excludes `box` and `point`")

    @property
    def target_parameters(self) -> list[str]:
        """The names of the fields that specify targets. If there are none, the annotation does."""
        is_set = {
            "box": self.box,
            "point": self.point,
            "first_mask": isinstance(self.first_mask, Path),
            "prompts": self.prompts,
        }
        return [name for name, value in is_set.items() if value]
