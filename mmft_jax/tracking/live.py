"""A stateful wrapper of a tracker, with an interface like that of OpenCV's trackers."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cache, partial
from operator import itemgetter
from typing import Generic, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Bool, Float, Real
from numpy.typing import ArrayLike

from mmft_jax import boxes
from mmft_jax.errors import InputError
from mmft_jax.tracking.interface import AbstractTracker, OutputT, SearchT, StateT, TemplateT, check_frame, check_mask
from mmft_jax.types import Params

Frame = Real[np.ndarray, "height width *channels"]

_MIN_BOX_SIDE = 1
_MAX_BOX_TO_FRAME_RATIO = 16


class Result(NamedTuple):
    """One frame's estimate, copied to the host."""

    box: Float[np.ndarray, "4"]
    score: float
    lost: bool


class _CompiledTracker(Generic[StateT, TemplateT, SearchT, OutputT]):
    """A tracker's stages under `jit`. `start` and `advance` do not recompile for each frame size."""

    def __init__(self, tracker: AbstractTracker[StateT, TemplateT, SearchT, OutputT]) -> None:
        self.crop_template = jax.jit(tracker.crop_template)
        self.attach_mask = jax.jit(tracker.attach_mask)
        self.start = jax.jit(tracker.start)
        self.merge_states = jax.jit(tracker.merge_states)
        self.segment_point = jax.jit(tracker.segment_point)
        self.crop_search = jax.jit(tracker.crop_search)
        self.advance_batch = jax.jit(partial(_advance_batch, tracker), donate_argnames="states")


_compile_tracker = cache(_CompiledTracker)  # equal trackers use the same compiled programs


def _advance_batch(
    tracker: AbstractTracker[StateT, TemplateT, SearchT, OutputT],
    params: Params,
    states: list[StateT],
    searches: list[SearchT],
) -> list[tuple[StateT, OutputT]]:
    if len(states) == 1:
        return [tracker.advance(params, states[0], searches[0])]
    stacked_inputs = jax.tree.map(lambda *leaves: jnp.stack(leaves), *zip(states, searches, strict=True))
    stacked_results = jax.vmap(partial(tracker.advance, params))(*stacked_inputs)
    return [jax.tree.map(itemgetter(index), stacked_results) for index in range(len(states))]


def check_box(box: ArrayLike, width: int, height: int) -> Float[np.ndarray, "4"]:
    """Returns `box` as an array, or raises `InputError` if it cannot start a track in a `width`×`height` frame."""
    values = np.asarray(box).tolist()
    box = np.asarray(box, np.float32)
    if box.shape != (4,) or not boxes.is_present(box):
        raise InputError(f"the box {values} is not x, y, w, h with w and h above 0")
    if box[2:].min() < _MIN_BOX_SIDE:
        raise InputError(f"the box {values} is too small: w and h are in pixels, and must be at least {_MIN_BOX_SIDE}")
    if box[2:].max() > _MAX_BOX_TO_FRAME_RATIO * max(width, height):
        raise InputError(
            f"the box {values} is over {_MAX_BOX_TO_FRAME_RATIO} times as large as the {width}×{height} frame"
        )
    if not boxes.compute_iou(box, np.array([0, 0, width, height])) > 0:
        raise InputError(f"the box {values} lies outside the {width}×{height} frame")
    visible_size = np.minimum(box[:2] + box[2:], (width, height)) - np.maximum(box[:2], 0)
    if visible_size.min() < _MIN_BOX_SIDE / 2:
        raise InputError(f"the box {values} overlaps the {width}×{height} frame by less than half a pixel")
    return box


class LiveTracker(Generic[StateT, TemplateT, SearchT, OutputT]):
    """Holds the state of one track. Call `init` on the first frame and `update` on each later one.

        live = LiveTracker(*mmft_jax.load("mmft-tiny"))
        live.init(frame, (x, y, w, h))
        box, score, lost = live.update(next_frame)

    Colour frames are RGB, whereas OpenCV reads BGR.

    Args:
        tracker: The pure tracker.
        params: Its parameters.
        seed: Seed of the track, for a tracker that samples.
    """

    def __init__(
        self, tracker: AbstractTracker[StateT, TemplateT, SearchT, OutputT], params: Params, seed: int = 0
    ) -> None:
        self.state: StateT | None = None
        self._tracker = tracker
        self._compiled_functions = _compile_tracker(tracker)
        self._source_params = params  # its identity decides which trackers can be batched
        self._device_params = jax.device_put(params)
        self._key = jax.random.key(seed)
        self._last_output: OutputT | None = None
        self._last_frame_shape: tuple[int, ...] = ()
        self._prompt_mask: np.ndarray | None = None

    def init(self, frame: Frame, box: ArrayLike) -> None:
        """Starts or restarts the track on the target in `frame` whose `box` is `x, y, w, h` in pixels."""
        self._start(frame, box, mask=None)

    def init_from_mask(self, frame: Frame, mask: Bool[ArrayLike, "height width"]) -> Float[np.ndarray, "4"]:
        """As `init`, from the nonzero pixels of `mask`. Returns their bounding box."""
        mask = np.asarray(mask) != 0
        check_mask(mask, frame)
        if not mask.any():
            raise InputError("the mask is empty")
        box = boxes.mask_to_xywh(mask)
        self._start(frame, box, mask)
        return box

    def init_from_point(self, frame: Frame, point: ArrayLike) -> Float[np.ndarray, "4"]:
        """As `init`, on the object at `point`, which is `x, y` in pixels. Returns the object's box."""
        frame = _ensure_channel_axis(frame)
        height, width, _ = frame.shape
        values = np.asarray(point).tolist()
        point = np.asarray(point, np.float32)
        if point.shape != (2,) or not ((point >= 0) & (point <= (width, height))).all():
            raise InputError(f"the point {values} is not x, y inside the {width}×{height} frame")
        mask = np.asarray(self._compiled_functions.segment_point(self._device_params, frame, point))
        if not mask.any():
            raise InputError(f"there is no object at the point {values}: specify a box")
        return self.init_from_mask(frame, mask)

    def correct(self, frame: Frame, box: ArrayLike) -> None:
        """Moves the track to `box` in `frame`, and keeps what it has learnt. Without a track, it equals `init`."""
        previous_state = self.state
        self.init(frame, box)
        if previous_state is not None:
            self.state = self._compiled_functions.merge_states(previous_state, self.state)

    def _start(self, frame: Frame, box: ArrayLike, mask: np.ndarray | None) -> None:
        frame = _ensure_channel_axis(frame)
        box = check_box(box, width=frame.shape[1], height=frame.shape[0])
        template = self._compiled_functions.crop_template(frame, box)
        if mask is not None:
            template = self._compiled_functions.attach_mask(template, mask)
        self.state = self._compiled_functions.start(self._device_params, template, self._key)
        self._last_output = None
        self._last_frame_shape = frame.shape[:2]
        self._prompt_mask = mask

    def update(self, frame: Frame) -> Result:
        """Tracks the target into `frame`, and returns its box, its score and whether it is lost."""
        return self.update_together([self], [frame])[0]

    @staticmethod
    def update_together(lives: Sequence["LiveTracker"], frames: Sequence[Frame], batch: int = 1) -> list[Result]:
        """Updates several trackers, and returns their results in the order of `lives`.

        Args:
            lives: The trackers, each of which has been initialised.
            frames: One frame for each tracker. A frame that occurs several times is copied to the device once.
            batch: Number of trackers in one call of the network, among those with the same tracker and parameters.
                The remainder run one at a time, so that only two programs are compiled.
        """
        if any(live.state is None for live in lives):
            raise InputError("call init(frame, box) before update(frame)")
        groups = defaultdict(list)
        for live, device_frame in zip(lives, _copy_to_device(frames), strict=True):
            search = live._compiled_functions.crop_search(live.state, device_frame)
            groups[id(live._compiled_functions), id(live._source_params), device_frame.shape[-1]].append((live, search))
        device_outputs: dict[LiveTracker, object] = {}
        for group in groups.values():
            for members in _split_batches(group, batch):
                device_outputs |= LiveTracker._advance_members(members)
        results = []
        outputs = jax.device_get([device_outputs[live] for live in lives])
        for live, frame, output in zip(lives, frames, outputs, strict=True):
            live._last_output = output
            live._last_frame_shape = np.shape(frame)[:2]
            results.append(Result(np.array(output.box), float(output.score), bool(output.lost)))
        return results

    @staticmethod
    def _advance_members(members: list[tuple["LiveTracker", object]]) -> dict["LiveTracker", object]:
        """Advances each tracker on its search crop in one call, and returns the outputs, still on the device."""
        lives, searches = zip(*members, strict=True)
        states = [live.state for live in lives]
        advanced = lives[0]._compiled_functions.advance_batch(lives[0]._device_params, states, list(searches))
        outputs = {}
        for live, (state, output) in zip(lives, advanced, strict=True):
            live.state = state
            outputs[live] = output
        return outputs

    def mask(self) -> Bool[np.ndarray, "height width"]:
        """Returns the target's mask in the last frame.

        Raises:
            InputError: Before `init`, or if the tracker does not segment.
        """
        if self.state is None:
            raise InputError("call init(frame, box) before mask()")
        output = self._last_output
        if output is None:
            output = self._tracker.get_prompt_output(self.state)
            if self._prompt_mask is not None:
                return self._prompt_mask.copy()
        return self._tracker.paste_mask(output, *self._last_frame_shape)


def _split_batches(items: list, batch_size: int) -> Iterator[list]:
    """Yields full batches of `items`, and then each remaining item as a batch of one."""
    while items:
        size = batch_size if 1 <= batch_size <= len(items) else 1
        yield items[:size]
        items = items[size:]


def _copy_to_device(frames: Sequence[Frame]) -> list[Array]:
    unique_frames = {id(frame): frame for frame in frames}
    device_frames = {key: jax.device_put(_ensure_channel_axis(frame)) for key, frame in unique_frames.items()}
    return [device_frames[id(frame)] for frame in frames]


def _ensure_channel_axis(frame: np.ndarray) -> np.ndarray:
    frame = frame[..., None] if np.ndim(frame) == 2 else frame
    check_frame(frame, bands=None)
    return frame
