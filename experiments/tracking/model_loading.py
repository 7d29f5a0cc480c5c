"""Loads the model that the options select, and compiles its tracker."""

from collections.abc import Callable
from functools import partial
from importlib.metadata import version
from typing import NamedTuple

import mmft_jax
from data_pipelines.datasets.sequence import Frame
from data_pipelines.io.digests import compute_digest
from experiments.common import runtime
from experiments.tracking.model_options import ModelOptions
from mmft_jax.modality import Modality
from mmft_jax.models.registry import get_default_model
from mmft_jax.tracking.live import LiveTracker
from mmft_jax.weights.serialisation import compute_params_digest

_WARM_UP_UPDATE_COUNT = 2  # the state from `update` may have other array types than the state from `init`


class LoadedModel(NamedTuple):
    name: str
    """The model name or run directory, as the user specified it."""
    digest: str
    """A digest of the release, the weights and the settings."""
    create_tracker: Callable[[], LiveTracker]
    predicts_masks: bool


def load_model(options: ModelOptions, modality: Modality, band_count: int) -> LoadedModel:
    """Loads `options.model`, or else the default model of `modality`, for frames of `band_count` channels.

    Raises:
        InputError: As `mmft_jax.load`.
    """
    name = options.model or get_default_model(modality)
    tracker, params = mmft_jax.load(
        name,
        band_count,
        base_weights=options.base_weights,
        dtype=runtime.choose_precision(options.precision),
        crop_size=options.crop_size,
        false_colour=options.false_colour,
        fusion=options.fusion,
        modality=modality,
    )
    digest = compute_digest(version("mmft-jax"), tracker, compute_params_digest(params), options.seed)
    return LoadedModel(name, digest, partial(LiveTracker, tracker, params, options.seed), tracker.predicts_masks)


def compile_update(trackers: list[LiveTracker], frame: Frame, batch_size: int = 1) -> None:
    """Updates the initialised `trackers` on `frame`, in batches of `batch_size`, until nothing is left to compile."""
    for _ in range(_WARM_UP_UPDATE_COUNT):
        LiveTracker.update_together(trackers, [frame] * len(trackers), batch_size)
