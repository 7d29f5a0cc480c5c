"""A target, and the boxes, points and masks that start and correct its track."""

import hashlib
from abc import ABC, abstractmethod
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from jaxtyping import Float

from data_pipelines.datasets.sequence import Frame
from data_pipelines.io.mask_files import Mask, read_label_map
from mmft_jax import boxes
from mmft_jax.errors import InputError
from mmft_jax.tracking.live import LiveTracker, check_box

Box = Float[np.ndarray, "4"]


@dataclass(frozen=True, kw_only=True, eq=False)
class Prompt(ABC):
    """A target's position in one frame."""

    origin: str
    """The file and line, or the parameter, that error messages name."""

    @property
    @abstractmethod
    def fingerprint(self) -> object:
        """A value that changes whenever the prompt changes."""

    @abstractmethod
    def check_frame_size(self, width: int, height: int) -> None:
        """Raises `InputError` if the prompt is invalid in a frame of `width` by `height` pixels."""

    @abstractmethod
    def apply(self, tracker: LiveTracker, frame: Frame) -> Box:
        """Passes the prompt to `tracker`, and returns the target's box in `frame`."""


@dataclass(frozen=True, kw_only=True, eq=False)
class BoxPrompt(Prompt):
    """Starts a track, or corrects one that has started."""

    box: Box

    @property
    def fingerprint(self) -> object:
        return self.box.tolist()

    def check_frame_size(self, width: int, height: int) -> None:
        check_box(self.box, width, height)

    def apply(self, tracker: LiveTracker, frame: Frame) -> Box:
        if tracker.state is None:
            tracker.init(frame, self.box)
        else:
            tracker.correct(frame, self.box)
        return self.box


@dataclass(frozen=True, kw_only=True, eq=False)
class PointPrompt(Prompt):
    """Starts a track on the object at `x`, `y`."""

    x: float
    y: float

    @property
    def fingerprint(self) -> object:
        return [self.x, self.y]

    def check_frame_size(self, width: int, height: int) -> None:
        if not (0 <= self.x < width and 0 <= self.y < height):
            raise InputError(f"the point {self.fingerprint} lies outside the {width}×{height} frame")

    def apply(self, tracker: LiveTracker, frame: Frame) -> Box:
        return tracker.init_from_point(frame, (self.x, self.y))


@dataclass(frozen=True, kw_only=True, eq=False)
class MaskPrompt(Prompt):
    """Starts a track on target `number` of a mask file. It holds no pixels, because a data set has many masks."""

    path: Path
    number: int
    shape: tuple[int, ...]
    box: Box
    """The mask's bounding box."""
    digest: str

    @classmethod
    def read_all(cls, path: Path) -> list["MaskPrompt"]:
        """Returns a prompt for each target in the mask file `path`, in order of their numbers."""
        label_map = read_label_map(path)
        prompts = []
        for number in np.unique(label_map[label_map > 0]).tolist():
            mask = label_map == number
            box = boxes.mask_to_xywh(mask)
            digest = _compute_mask_digest(mask)
            prompts.append(cls(origin=str(path), path=path, number=number, shape=mask.shape, box=box, digest=digest))
        return prompts

    @property
    def fingerprint(self) -> object:
        return self.digest

    def check_frame_size(self, width: int, height: int) -> None:
        if self.shape != (height, width):
            raise InputError(f"the mask is {self.shape[1]}×{self.shape[0]}, but the frames are {width}×{height}")

    def apply(self, tracker: LiveTracker, frame: Frame) -> Box:
        mask = read_label_map(self.path) == self.number
        if _compute_mask_digest(mask) != self.digest:
            raise InputError("the file was modified after tracking started")
        return tracker.init_from_mask(frame, mask)


def _compute_mask_digest(mask: Mask) -> str:
    return hashlib.sha256(np.packbits(mask).tobytes()).hexdigest()


@dataclass(frozen=True)
class Target:
    number: int
    """Counted from 1. It is the suffix of the result file, and the palette index in the masks."""
    prompts: dict[int, Prompt]
    """By the index of the result row. The earliest starts the track, and the others correct it."""

    @property
    def start_index(self) -> int:
        return min(self.prompts)

    @property
    def first_prompt(self) -> Prompt:
        return self.prompts[self.start_index]
