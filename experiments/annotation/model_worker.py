"""The thread that loads and compiles the model while the page is already usable, and then tracks."""

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from functools import lru_cache, partial
from typing import Any

from data_pipelines.datasets.sequence import Frame, VideoSequence
from experiments.annotation.videos import read_first_frame
from experiments.tracking.inputs import choose_modality
from experiments.tracking.model_loading import LoadedModel, compile_update, load_model
from experiments.tracking.model_options import ModelOptions
from mmft_jax.modality import Modality
from mmft_jax.models.registry import get_default_model, get_modalities
from mmft_jax.tracking.live import LiveTracker


class VideoModel:
    """The model of one video.

    Args:
        name: The model name or run directory.
        video: The frames that the model reads. It has no thermal camera if the model supports none.
        loading: The loaded model.
        compilation: Completes when the first update is compiled.
    """

    def __init__(self, name: str, video: VideoSequence, loading: Future[LoadedModel], compilation: Future) -> None:
        self.name = name
        self.video = video
        self._loading = loading
        self._compilation = compilation

    def create_tracker(self) -> LiveTracker:
        """Waits for the model, and returns a new tracker. It raises `InputError` if the model cannot be loaded."""
        return self._loading.result().create_tracker()

    def get_status(self) -> dict[str, Any]:
        """Returns the state of loading, for the page. `predicts_masks` is None until it is known."""
        error = self._loading.exception() if self._loading.done() else None
        return {
            "name": self.name,
            "is_ready": self._compilation.done(),
            "predicts_masks": self._loading.result().predicts_masks if self._loading.done() and not error else None,
            "error": str(error) if error else None,
        }


class ModelWorker:
    """Runs its tasks in order, and keeps the last model loaded.

    Args:
        options: The model selection, as for `track`.

    Raises:
        InputError: If `options.model` is neither a model name nor a run.
    """

    def __init__(self, options: ModelOptions) -> None:
        self._options = options
        self._modalities = get_modalities(options.model) if options.model else frozenset(Modality)
        self._load_model = lru_cache(maxsize=1)(partial(load_model, options))
        self._executor = ThreadPoolExecutor(max_workers=1, thread_name_prefix="model")

    def prepare_model(self, video: VideoSequence) -> VideoModel:
        """Starts loading the model for `video`, or raises `InputError` if the model does not support its modality."""
        if Modality.RGB_THERMAL not in self._modalities:
            video = replace(video, thermal=None)
        modality = choose_modality(video, self._options.model, self._modalities)
        frame = read_first_frame(video)
        loading = self._executor.submit(self._load_model, modality, frame.shape[-1])
        compilation = self._executor.submit(lambda: _compile_tracker(loading.result(), frame))
        return VideoModel(self._options.model or get_default_model(modality), video, loading, compilation)

    def submit_task(self, task: Callable[[], None]) -> None:
        """Runs `task` after the earlier ones."""
        self._executor.submit(task)

    def close(self) -> None:
        """Waits for the task in progress, and discards the others."""
        self._executor.shutdown(cancel_futures=True)


def _compile_tracker(model: LoadedModel, frame: Frame) -> None:
    height, width, _ = frame.shape
    tracker = model.create_tracker()
    tracker.init(frame, (width / 4, height / 4, width / 2, height / 2))
    compile_update([tracker], frame)
