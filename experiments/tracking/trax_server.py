"""A TraX server for any number of targets.

The toolkit ends a tracker that misses the timeout of one reply, and a cold compilation takes about that long. A worker
thread therefore loads, compiles and initialises. The greeting and the reply to an initialisation need no result from
it, so each waits for only a fraction of the timeout, and the work continues during the next request.
"""

import logging
import time
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import suppress
from pathlib import Path
from typing import Literal

import jax
import jax.numpy as jnp
import numpy as np
import trax

from data_pipelines.datasets.sequence import Frame
from data_pipelines.io.mask_files import Mask
from data_pipelines.io.sensor import Sensor, append_thermal_channel, read_frame
from experiments.tracking.model_loading import LoadedModel, compile_update, load_model
from experiments.tracking.model_options import ModelOptions
from mmft_jax import boxes
from mmft_jax.errors import InputError
from mmft_jax.modality import Modality
from mmft_jax.rgbt_normalisation import RGBT_CHANNEL_COUNT
from mmft_jax.spectra import RGB_CHANNEL_COUNT
from mmft_jax.tracking.live import LiveTracker, Result

Channels = Literal["color", "ir", "rgbt"]
RegionType = Literal["auto", "box", "mask"]
ObjectStatus = tuple[trax.Region, dict[str, float]]

_TRAX_CHANNELS = {"color": ["color"], "ir": ["ir"], "rgbt": ["color", "ir"]}
_GREETING_TIMEOUT_FRACTION = 0.75  # the toolkit's timer also includes the start of the interpreter
_INITIALISATION_TIMEOUT_FRACTION = 0.9
_WARM_UP_FRAME_SIDE = 128


def serve_tracker(
    options: ModelOptions, *, channels: Channels, region: RegionType, timeout: float, start_time: float
) -> None:
    """Replies to TraX requests, on the standard streams or on `TRAX_SOCKET`, until the client quits.

    Args:
        options: The model.
        channels: The image channels to request.
        region: The type of the reported regions. With `auto` it follows each target's initial region.
        timeout: The client's timeout in seconds for each reply.
        start_time: The `time.monotonic()` from which the greeting's timeout is counted.

    Raises:
        InputError: If the model, an image or a region is invalid, or the connection fails.
    """
    with ThreadPoolExecutor(max_workers=1) as worker:
        tracks = _Tracks(region)
        pending_tasks = [worker.submit(tracks.prepare_model, options, channels)]
        deadline = start_time + _GREETING_TIMEOUT_FRACTION * timeout
        wait(pending_tasks, deadline - time.monotonic())  # the toolkit logs no error before the greeting
        server = trax.Server(
            [trax.Region.RECTANGLE, trax.Region.POLYGON, trax.Region.MASK],
            [trax.Image.PATH],
            _TRAX_CHANNELS[channels],
            tracker_name="mmft-jax",
            multiobject=True,
        )
        try:
            while (request := server.wait()).type != trax.TraxStatus.QUIT:
                deadline = time.monotonic() + _INITIALISATION_TIMEOUT_FRACTION * timeout
                frame = _read_images([request.image[channel].path() for channel in _TRAX_CHANNELS[channels]])
                new_regions = [new_region for new_region, _ in request.objects or ()]
                statuses = []
                if request.type == trax.TraxStatus.INITIALIZE:
                    pending_tasks.append(worker.submit(tracks.clear_targets))
                else:
                    _wait_for_tasks(pending_tasks, timeout=None)
                    statuses = tracks.update_targets(frame)
                if new_regions:
                    pending_tasks.append(worker.submit(tracks.add_targets, frame, new_regions))
                    _wait_for_tasks(pending_tasks, deadline - time.monotonic())
                server.status(statuses + [(new_region, {"confidence": 1.0}) for new_region in new_regions])
        except trax.TraxException as error:
            raise InputError(f"the TraX connection failed; the VOT toolkit must start this command: {error}") from error
        except (InputError, OSError) as error:
            # The client stops reading stderr at the quit message, and decodes it one byte at a time.
            logging.getLogger(__name__).error(str(error).replace("×", "x").encode("ascii", "backslashreplace").decode())
            with suppress(trax.TraxException):
                server.quit()
            raise


def _wait_for_tasks(tasks: list[Future[None]], timeout: float | None) -> None:
    """Waits up to `timeout` seconds, removes the completed `tasks`, and raises the first of their errors."""
    wait(tasks, timeout, return_when="FIRST_EXCEPTION")
    while tasks and tasks[0].done():
        tasks.pop(0).result()


class _Tracks:
    """The model, and a tracker for each target. Only one thread at a time calls its methods."""

    _model: LoadedModel

    def __init__(self, region_type: RegionType) -> None:
        self._region_type = region_type
        self._reports_mask_by_tracker: dict[LiveTracker, bool] = {}

    def prepare_model(self, options: ModelOptions, channels: Channels) -> None:
        """Loads the model, and compiles its update on a generated frame."""
        is_rgbt = channels == "rgbt"
        band_count = RGBT_CHANNEL_COUNT if is_rgbt else RGB_CHANNEL_COUNT
        self._model = load_model(options, Modality.RGB_THERMAL if is_rgbt else Modality.RGB, band_count)
        if self._region_type == "mask" and not self._model.predicts_masks:
            raise InputError(f"`region=mask` needs a model that segments, such as mmft-sam2, not {self._model.name}")
        side = _WARM_UP_FRAME_SIDE
        frame = np.random.default_rng(0).integers(0, 256, (side, side, band_count), np.uint8)
        tracker = self._model.create_tracker()

        def initialise_state() -> object:
            tracker.init(frame, np.full(4, side / 3))
            return tracker.state

        # A box and a mask start with different programs, so only the update is compiled before the first request.
        tracker.state = jax.tree.map(jnp.zeros_like, jax.eval_shape(initialise_state))
        compile_update([tracker], frame)

    def clear_targets(self) -> None:
        self._reports_mask_by_tracker.clear()

    def add_targets(self, frame: Frame, regions: list[trax.Region]) -> None:
        for region in regions:
            tracker = self._model.create_tracker()
            is_mask = isinstance(region, trax.Mask)
            if is_mask:
                tracker.init_from_mask(frame, _decode_mask(region, *frame.shape[:2]))
            elif isinstance(region, trax.Polygon):
                tracker.init(frame, boxes.points_to_xywh(np.array(list(region))))
            elif isinstance(region, trax.Rectangle):
                tracker.init(frame, region.bounds())
            else:
                raise InputError(f"the initial region must be a rectangle, a polygon or a mask, got {region}")
            is_auto_mask = self._region_type == "auto" and is_mask and self._model.predicts_masks
            self._reports_mask_by_tracker[tracker] = is_auto_mask or self._region_type == "mask"

    def update_targets(self, frame: Frame) -> list[ObjectStatus]:
        trackers = list(self._reports_mask_by_tracker)
        results = LiveTracker.update_together(trackers, [frame] * len(trackers))
        return list(map(self._build_status, trackers, results))

    def _build_status(self, tracker: LiveTracker, result: Result) -> ObjectStatus:
        if self._reports_mask_by_tracker[tracker]:
            region = trax.Mask.create(np.ascontiguousarray(tracker.mask(), np.uint8))
        else:
            region = trax.Rectangle.create(*result.box.tolist())
        return region, {"confidence": 0.0 if result.lost else result.score}


def _read_images(paths: list[str]) -> Frame:
    """Returns the frame of one image, or of a colour and a thermal image."""
    images = [read_frame(Path(path), Sensor()) for path in paths]
    return append_thermal_channel(*images) if len(images) > 1 else images[0]


def _decode_mask(region: trax.Mask, height: int, width: int) -> Mask:
    """Returns `region`, which is a patch with an offset, in a frame of `height` by `width` pixels."""
    x, y = region.offset()
    rows, columns = np.nonzero(region.array())
    rows += y
    columns += x
    is_inside = (rows >= 0) & (rows < height) & (columns >= 0) & (columns < width)
    mask = np.zeros((height, width), bool)
    mask[rows[is_inside], columns[is_inside]] = True
    return mask
