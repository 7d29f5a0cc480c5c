"""`load_batches`: the training commands' batches for a user's own loop. It imports JAX."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

from data_pipelines.datasets.selection import count_bands, find_training_videos
from data_pipelines.io.sensor import Sensor
from data_pipelines.sampling.batches import BatchSource
from data_pipelines.sampling.pairs import PairSampler, Sampler
from data_pipelines.sampling.rgbt_pairs import RgbtPairSampler
from mmft_jax.config import ModelConfig
from mmft_jax.errors import InputError
from mmft_jax.models.registry import get_family, get_recipe, resolve_config
from mmft_jax.pair import SamplingConfig
from mmft_jax.rgbt.config import RgbtConfig
from mmft_jax.rgbt_normalisation import RGBT_CHANNEL_COUNT

StrPath = str | PathLike[str]


def load_batches(
    data: StrPath | Sequence[StrPath],
    model: StrPath | ModelConfig | RgbtConfig = "mmft-sam2",
    *,
    batch_size: int | None = None,
    steps: int | None = None,
    seed: int = 0,
    start_step: int = 0,
    workers: int = 1,
    sampling: SamplingConfig | None = None,
    **sensor_options: Any,
) -> Iterator[Any]:
    """Returns augmented training batches from all training videos of `data`. None is held out for validation.

    Args:
        data: One or more data sets, as for `--data`. They are sampled equally often, and must have one band count.
        model: Determines the crops, and the recipe that provides the defaults: a config, or what `load` takes.
        batch_size: The number of pairs in a batch.
        steps: The step before which the batches end.
        seed: Together with the step, it determines a batch.
        start_step: The step of the first batch, to resume a loop.
        workers: The number of threads that read ahead. It does not change the batches.
        sampling: The frame gap and the augmentations.
        **sensor_options: Fields of `Sensor`: `mosaic`, `mosaic_area`, `band_order` and `band_axis`.

    Returns:
        An iterator of `Pair`s of NumPy arrays, or of `RgbtPair`s for `rgbt` and `rgbt-lite`.

    Raises:
        InputError: If `data` has no annotated video or several band counts, or if a count is out of range.
    """
    config: Any = resolve_config(model) if isinstance(model, str | PathLike) else model
    recipe = get_recipe(config.name, get_family(config).get_final_stage(config))
    overrides: dict[str, Any] = {"batch_size": batch_size, "steps": steps, "sampling": sampling}
    recipe = replace(recipe, **{name: value for name, value in overrides.items() if value is not None})
    if min(seed, start_step, workers) < 0:
        raise InputError(f"`seed`, `start_step` and `workers` must be 0 or more, got {seed}, {start_step}, {workers}")
    paths = [Path(data)] if isinstance(data, str | PathLike) else list(map(Path, data))
    if not paths:
        raise InputError("`data` must name at least one data set")
    sampler = _create_sampler(paths, config, recipe.sampling, Sensor(**sensor_options))
    return BatchSource(sampler, recipe.batch_size, recipe.steps, seed).stream(start_step, workers)


def _create_sampler(
    paths: list[Path], config: ModelConfig | RgbtConfig, sampling: SamplingConfig, sensor: Sensor
) -> Sampler:
    sources = [find_training_videos(path, sensor, thermal=isinstance(config, RgbtConfig)) for path in paths]
    weights = [1.0] * len(sources)
    if isinstance(config, RgbtConfig):
        return RgbtPairSampler(sources, weights, sampling, RGBT_CHANNEL_COUNT, config.canvas, config.fc6 == "stored")
    band_counts = {count for videos in sources for count in count_bands(videos).values()}
    if len(band_counts) != 1:
        raise InputError(
            f"the readable videos in {', '.join(map(str, paths))} have band counts {sorted(band_counts)}, but `data` "
            "must have one: load each sensor's directory separately"
        )
    return PairSampler(sources, weights, sampling, band_counts.pop(), config.base.template, config.base.search)
