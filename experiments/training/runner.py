"""The part that all training commands have in common: parameters, batches, and the loop with its progress bar."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial

import jax
from flax.traverse_util import flatten_dict, unflatten_dict

from data_pipelines.sampling.batches import BatchSource
from data_pipelines.sampling.pairs import MixtureSampler, PairSampler, Sampler
from experiments.common import cli, runtime
from experiments.training.datasets import Sources, TrainingData
from experiments.training.options import AdapterOptions, TrainingOptions
from mmft_jax.config import ModelConfig, NamedConfig
from mmft_jax.initialisation import init_params
from mmft_jax.models.registry import get_family, get_recipe, get_trainable_config
from mmft_jax.pair import SamplingConfig
from mmft_jax.training import loop
from mmft_jax.training.accumulation import estimate_accumulation_steps
from mmft_jax.training.recipes import Recipe, Stage
from mmft_jax.training.run_config import RunConfig
from mmft_jax.training.run_directory import Run
from mmft_jax.types import Params
from mmft_jax.weights.serialisation import compute_params_digest

SamplerFactory = Callable[[Sources, list[float], SamplingConfig, int], Sampler]
"""Creates a sampler from the videos of one band count, their weights, the recipe's sampling and that band count."""

_MAX_DEFAULT_WORKERS = 16


def join_hosts(options: TrainingOptions) -> None:
    """Connects to the other hosts if `options` selects multi-host training. It must precede any computation."""
    if options.distributed or options.coordinator:
        runtime.join_hosts(options.coordinator, options.processes, options.process_id)


def load_base(stage: Stage, options: AdapterOptions, band_counts: tuple[int, ...]) -> tuple[ModelConfig, Params]:
    """Returns the config of the model that `options` selects for `stage` and `band_counts`, and its base weights."""
    name = options.model
    if name is None and options.base_weights and Run(options.base_weights).has_checkpoint_directory:
        name = Run(options.base_weights).read_config().model.name
    model = options.configure_adapter(get_trainable_config(name or "mmft", stage), band_counts)
    pretrained = get_family(model).load_pretrained(model, options.base_weights)
    return pretrained.config, pretrained.params


def train_mmft(
    stage: Stage, options: TrainingOptions, data: TrainingData, model: ModelConfig, pretrained: Params
) -> None:
    """Trains the adapter of `model`, or its base if it has no adapter. `train_model` documents the arguments."""
    create_sampler = partial(PairSampler, template=model.base.template, search=model.base.search)
    recipe = get_recipe(model.name, stage)
    train_model(stage, options, data, model, pretrained, recipe=recipe, create_sampler=create_sampler)


def train_model(
    stage: Stage,
    options: TrainingOptions,
    data: TrainingData,
    model: NamedConfig,
    pretrained: Params,
    *,
    recipe: Recipe,
    create_sampler: SamplerFactory,
) -> None:
    """Trains a model of any family in `options.out`, or resumes the run there.

    Args:
        stage: The command's name.
        options: The command's options.
        data: The training and validation videos.
        model: The model's config.
        pretrained: A partial parameter tree. Parameters that it lacks are initialised from `options.seed`.
        recipe: The recipe, before the overrides in `options`.
        create_sampler: Creates the sampler of the network's training examples.
    """
    recipe = options.override_recipe(recipe)
    precision = runtime.choose_precision(options.precision)
    config = RunConfig(
        stage, model, recipe, options.seed, precision, data=data.summarise(), start=compute_params_digest(pretrained)
    )
    network = get_family(model).build_network(model, precision)
    params, frozen = _init_training_params(model, pretrained, options.seed)

    def create_batch_source(sources: Sources, batch_count: int, seed: int) -> BatchSource:
        groups = data.group_by_band_count(sources).items()
        sampler = MixtureSampler([create_sampler(*group, recipe.sampling, band_count) for band_count, group in groups])
        return BatchSource(sampler, recipe.batch_size, batch_count, seed, jax.process_index(), jax.process_count())

    training_batches = create_batch_source(data.training, recipe.steps, options.seed)
    validation_batches = create_batch_source(data.validation, recipe.validation_batches, seed=0)
    accumulation = options.accumulation
    if accumulation is None:
        device_batch_size = max(recipe.batch_size // jax.device_count(), 1)
        device_batch = replace(training_batches, batch_size=device_batch_size, host=0, hosts=1)[0]
        accumulation = estimate_accumulation_steps(network, params, frozen, device_batch)
    default_workers = min(max((os.cpu_count() or 1) // 2, 1), _MAX_DEFAULT_WORKERS)
    workers = default_workers if options.workers is None else options.workers

    run = Run(options.out)
    _print_summary(config, data, accumulation)
    with show_progress(stage, recipe) as report_progress:
        loop.train(
            run,
            config,
            network,
            params,
            frozen,
            partial(training_batches.stream, workers=workers),
            validation=partial(validation_batches.stream, workers=workers) if any(data.validation) else None,
            accumulation=accumulation,
            report=report_progress,
        )
    cli.console.print(f"The run is in {run.path}")


def _init_training_params(model: NamedConfig, pretrained: Params, seed: int) -> tuple[Params, Params]:
    """Returns the trainable and the frozen parameters of `model`."""
    family = get_family(model)
    frozen_parts = family.get_frozen_parts(model)
    initial_params = init_params(family.build_network(model), jax.random.key(seed), skipped_parts=frozen_parts)
    params = unflatten_dict(flatten_dict(initial_params) | flatten_dict(pretrained))
    frozen = {name: params.pop(name) for name in frozen_parts}
    return params, frozen


def _print_summary(config: RunConfig, data: TrainingData, accumulation: int) -> None:
    training_count = sum(map(len, data.training))
    validation_count = sum(map(len, data.validation))
    cli.console.print(
        f"{config.stage}: {config.model.name} on {training_count} videos of {', '.join(map(str, data.band_counts))} "
        f"bands, with {validation_count or 'too few to have any'} held out; {jax.device_count()} "
        f"{jax.default_backend()} device(s), {config.precision}, batch {config.recipe.batch_size} in {accumulation} "
        "part(s)"
    )


@contextmanager
def show_progress(stage: Stage, recipe: Recipe) -> Iterator[Callable[[int, dict[str, float]], None]]:
    """Shows a progress bar, and yields the `report` callback of `loop.train` that updates it."""
    with cli.create_progress_bar() as progress_bar:
        task_id = progress_bar.add_task(stage, total=recipe.steps, note="compiling")
        latest_metrics: dict[str, float] = {}

        def report_progress(step: int, metrics: dict[str, float]) -> None:
            if not metrics:
                note = "already finished" if step == recipe.steps else "compiling"
                progress_bar.reset(task_id, completed=step, note=note)
                return
            latest_metrics.update({name: metrics[name] for name in ("loss", "val_loss", "val_auc") if name in metrics})
            note = "  ".join(f"{name} {value:.3f}" for name, value in latest_metrics.items())
            if metrics["skipped_steps"]:
                note += f"  {metrics['skipped_steps']} step(s) skipped as not finite"
            progress_bar.update(task_id, completed=step, note=note)
            if not progress_bar.console.is_terminal and step % recipe.checkpoint_every == 0 and step < recipe.steps:
                progress_bar.console.print(progress_bar.get_renderable())  # a log file cannot show a live bar

        yield report_progress
