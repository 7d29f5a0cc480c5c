"""The interface of every tracker: `init` and `step`, each split into a crop and a fixed-shape computation."""

from abc import ABC, abstractmethod
from typing import Generic, NamedTuple, Protocol, TypeVar

import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import ArrayLike, Bool, Float, PRNGKeyArray, Real

from mmft_jax import boxes
from mmft_jax.errors import InputError
from mmft_jax.types import AnyArray, Params

_NO_MASK_MESSAGE = "this tracker predicts no mask: use a model that segments, such as 'mmft-sam2'"


class TrackerOutput(Protocol):
    """The fields that the output of every tracker has. `Estimate` has exactly these."""

    @property
    def box(self) -> Float[Array, "4"]: ...

    @property
    def score(self) -> Float[Array, ""]: ...

    @property
    def lost(self) -> Bool[Array, ""]: ...


class Estimate(NamedTuple):
    """The target's estimated position in one frame."""

    box: Float[Array, "4"]
    score: Float[Array, ""]
    """Confidence in the box, from 0 to 1."""
    lost: Bool[Array, ""]
    """Whether the tracker considers the target absent."""


StateT = TypeVar("StateT")
TemplateT = TypeVar("TemplateT")
SearchT = TypeVar("SearchT")
OutputT = TypeVar("OutputT", bound=TrackerOutput)


class AbstractTracker(ABC, Generic[StateT, TemplateT, SearchT, OutputT]):
    """`init` and `step` are pure, and the state has fixed shapes, so they compose with `jit`, `scan` and `vmap`.

    `jit(step)` recompiles for each frame size. To compile the network only once, jit the four stages separately:
    `init` is `crop_template` then `start`, and `step` is `crop_search` then `advance`.
    """

    def init(
        self,
        params: Params,
        frame: Real[AnyArray, "height width channels"],
        box: Float[ArrayLike, "4"],
        key: PRNGKeyArray | None = None,
    ) -> StateT:
        """Returns the initial state of a track.

        Args:
            params: The network's parameters.
            frame: The first frame.
            box: The target's `x, y, w, h` in pixels.
            key: PRNG key of the track, for a tracker that samples.
        """
        return self.start(params, self.crop_template(frame, box), key)

    def init_from_mask(
        self,
        params: Params,
        frame: Real[AnyArray, "height width channels"],
        mask: Bool[ArrayLike, "height width"],
        key: PRNGKeyArray | None = None,
    ) -> StateT:
        """As `init`, from the target's `mask`, which must not be empty. A tracker of boxes uses its bounding box."""
        mask = jnp.asarray(mask, bool)
        check_mask(mask, frame)
        return self.start(params, self.attach_mask(self.crop_template(frame, boxes.mask_to_xywh(mask)), mask), key)

    def correct(
        self,
        params: Params,
        state: StateT,
        frame: Real[AnyArray, "height width channels"],
        box: Float[ArrayLike, "4"],
        key: PRNGKeyArray | None = None,
    ) -> StateT:
        """Moves a track to `box` in `frame`, and keeps what `state` has learnt. A tracker of boxes restarts.

        Args:
            params: The network's parameters.
            state: The state before or after `frame`.
            frame: The corrected frame. The next `step` takes the following one.
            box: The target's `x, y, w, h` in pixels.
            key: As in `init`.
        """
        return self.merge_states(state, self.init(params, frame, box, key))

    def step(
        self, params: Params, state: StateT, frame: Real[AnyArray, "height width channels"]
    ) -> tuple[StateT, OutputT]:
        """Tracks the target into the next frame.

        Args:
            params: The network's parameters.
            state: The result of `init`, or of the previous `step`.
            frame: The next frame.

        Returns:
            The new state, and an output whose box is `x, y, w, h` in pixels.
        """
        return self.advance(params, state, self.crop_search(state, frame))

    @abstractmethod
    def crop_template(self, frame: Real[AnyArray, "height width channels"], box: Float[ArrayLike, "4"]) -> TemplateT:
        """Crops the first `frame` around `box`. No shape of the result depends on the frame size."""

    @abstractmethod
    def start(self, params: Params, template: TemplateT, key: PRNGKeyArray | None = None) -> StateT:
        """Computes the initial state from `template`, the result of `crop_template`."""

    @abstractmethod
    def crop_search(self, state: StateT, frame: Real[AnyArray, "height width channels"]) -> SearchT:
        """Crops `frame` around the position in `state`. No shape of the result depends on the frame size."""

    @abstractmethod
    def advance(self, params: Params, state: StateT, search: SearchT) -> tuple[StateT, OutputT]:
        """Computes the next state and the output from `search`, the result of `crop_search`."""

    def attach_mask(self, template: TemplateT, mask: Bool[ArrayLike, "height width"]) -> TemplateT:
        """Adds the target's `mask` in the first frame to `template`. By default, it is ignored."""
        return template

    def merge_states(self, previous: StateT, restarted: StateT) -> StateT:
        """Adds what `previous` has learnt to the `restarted` state of a correction. By default, nothing."""
        return restarted

    @property
    def predicts_masks(self) -> bool:
        """Whether the tracker segments. If not, the three methods below raise `InputError`."""
        return False

    def segment_point(
        self, params: Params, frame: Real[AnyArray, "height width channels"], point: Float[ArrayLike, "2"]
    ) -> Bool[Array, "height width"]:
        """Returns the mask of the object at `point`, which is `x, y` in pixels of `frame`, for `init_from_mask`."""
        raise InputError(_NO_MASK_MESSAGE)

    def get_prompt_output(self, state: StateT) -> OutputT:
        """Returns the output for the frame of the last `init` or `correct` before `state`, for `paste_mask`."""
        raise InputError(_NO_MASK_MESSAGE)

    def paste_mask(self, output: OutputT, height: int, width: int) -> Bool[np.ndarray, "height width"]:
        """Returns the target's mask in a frame of `height` by `width` pixels, from that frame's `output`."""
        raise InputError(_NO_MASK_MESSAGE)


def as_box(box: Float[ArrayLike, "4"]) -> Float[Array, "4"]:
    """Converts `box` to a float32 array, or raises `InputError` if it does not have four elements."""
    box = jnp.asarray(box, jnp.float32)
    if box.shape != (4,):
        raise InputError(f"box must be four numbers, x, y, w, h, got shape {box.shape}")
    return box


def check_frame(frame: AnyArray, bands: int | None) -> None:
    """Raises `InputError` unless `frame` has three axes and, if `bands` is set, that number of channels."""
    if np.ndim(frame) != 3:
        raise InputError(f"frame must have shape [height, width, channels], got {np.shape(frame)}")
    if bands is not None and frame.shape[-1] != bands:
        raise InputError(
            f"the tracker expects {bands} bands, but the frame of shape {frame.shape} has {frame.shape[-1]}"
        )


def check_mask(mask: AnyArray, frame: AnyArray) -> None:
    """Raises `InputError` unless `mask` has the height and the width of `frame`."""
    if np.shape(mask) != np.shape(frame)[:2]:
        raise InputError(f"the mask has shape {np.shape(mask)}, expected the frame's {np.shape(frame)[:2]}")
