"""The input and the output of tracking one sequence."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from itertools import compress
from pathlib import Path
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float

from data_pipelines.datasets.sequence import Frame, VideoSequence
from data_pipelines.datasets.thermal_registration import ThermalTransform
from data_pipelines.io.live_capture import FrameTime
from data_pipelines.io.raw_frame import DamagedFrameError
from data_pipelines.io.video_sources import CameraSource
from data_pipelines.registration.estimation import Registration
from experiments.tracking.model_loading import LoadedModel
from experiments.tracking.prompts import MaskPrompt, Target
from mmft_jax.errors import InputError
from mmft_jax.modality import Modality


@dataclass(eq=False, kw_only=True)
class Job:
    """The targets of one sequence."""

    sequence: VideoSequence
    modality: Modality
    """How the model interprets the channels."""
    targets: list[Target]
    """In order of their numbers."""
    is_annotated: bool = False
    """Whether the prompts are from the sequence's own annotation or masks."""
    has_row: Bool[np.ndarray, "frames"] | None = None
    """For each frame of `sequence`, whether the result has a row for it. None means all frames."""
    has_overlay: bool = False
    has_masks: bool = False
    max_frame_count: int | None = None
    thermal_transform: ThermalTransform = "auto"
    registration: Registration | None = field(default=None, init=False)
    """The result of `register_thermal`. It is set when tracking starts, so that a finished job estimates nothing."""
    model: LoadedModel = field(init=False)
    """Set after the output checks, because loading it may need a download."""

    @property
    def start_index(self) -> int:
        """The index of the first result row that has a prompt."""
        return min(target.start_index for target in self.targets)

    @property
    def starts_from_mask(self) -> bool:
        return any(isinstance(target.first_prompt, MaskPrompt) for target in self.targets)

    @property
    def is_live(self) -> bool:
        return isinstance(self.sequence.source, CameraSource)

    @property
    def frame_count(self) -> int:
        """The number of result rows without `max_frame_count`. It is 0 for a camera."""
        return len(self.sequence) if self.has_row is None else int(self.has_row.sum())

    @cached_property
    def ground_truth_boxes(self) -> Float[np.ndarray, "rows 4"]:
        """The annotated box of each result row. It is empty unless more than the first frame is annotated."""
        if self.sequence.annotation is None or len(self.sequence.boxes) <= 1:
            return np.empty((0, 4))
        return self.sequence.boxes if self.has_row is None else self.sequence.boxes[self.has_row]

    def iter_frames_or_errors(self) -> Iterator[Frame | DamagedFrameError]:
        """Iterates over the frames that have a result row."""
        frames = self.sequence.iter_frames_or_errors()
        return frames if self.has_row is None else compress(frames, self.has_row)


class Track(NamedTuple):
    boxes: Float[np.ndarray, "frames 4"]
    scores: Float[np.ndarray, "frames"]
    lost: Bool[np.ndarray, "frames"]


class Outcome(NamedTuple):
    tracks: list[Track]
    """One for each target. Boxes are NaN before the target's `start_index`, and a row with a prompt has its box."""
    seconds: list[float]
    """The time of each frame without overlay rendering, divided by the number of sequences in its batch."""
    damaged_frames: list[DamagedFrameError]
    overlay_path: Path | None
    """A temporary file."""
    mask_directory: Path | None
    """A temporary directory."""
    frame_times: list[list[FrameTime]]
    """For a live source, the source frames of each row."""
    error: InputError | None
    """Why a live source ended early. The rows up to that point are valid."""
