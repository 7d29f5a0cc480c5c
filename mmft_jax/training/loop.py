"""The training loop of every recipe."""

import time
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any, NamedTuple

import jax
import numpy as np

from mmft_jax.errors import InputError
from mmft_jax.system.signals import Interrupted, defer_signals
from mmft_jax.training import multihost
from mmft_jax.training.metrics import SkippedStepCounter, average_metrics
from mmft_jax.training.optimiser import build_optimiser, build_schedule
from mmft_jax.training.recipes import Recipe
from mmft_jax.training.run_config import RunConfig
from mmft_jax.training.run_directory import Run
from mmft_jax.training.step import Batch, Trainable, TrainState, train_step, validation_step
from mmft_jax.training.writer import RunWriter, open_run
from mmft_jax.types import Params

_AXIS_NAME = "devices"
_LOG_INTERVAL = 10  # reading a metric blocks on the device, so metrics are read for several steps at once


class StepFunctions(NamedTuple):
    """`train_step`, `validation_step`, and a function that copies a pytree to every local device."""

    update: Callable[..., Any]
    validate: Callable[..., Any]
    replicate: Callable[..., Any]


def build_step_functions(recipe: Recipe, network: Trainable, accumulation: int) -> StepFunctions:
    """Maps the step functions over all devices. They take batches from `shard`.

    Args:
        recipe: determines the optimiser.
        network: computes the loss terms.
        accumulation: the number of microbatches in each device's shard of a batch.
    """
    pmap = partial(jax.pmap, axis_name=_AXIS_NAME, out_axes=None)
    step_options: dict[str, Any] = {"network": network, "accumulation": accumulation, "axis_name": _AXIS_NAME}
    update = partial(train_step, optimiser=build_optimiser(recipe), **step_options)
    return StepFunctions(
        update=pmap(update, in_axes=(None, None, 0, None), donate_argnums=0),
        validate=pmap(partial(validation_step, **step_options), in_axes=(None, 0)),
        replicate=partial(pmap(lambda _, tree: tree, in_axes=(0, None)), np.arange(jax.local_device_count())),
    )


def shard_batch(batch: Batch) -> Batch:
    """Reshapes each array of this host's `batch` from `[examples, ...]` to `[devices, examples / devices, ...]`."""
    return jax.tree.map(lambda x: x.reshape(jax.local_device_count(), -1, *x.shape[1:]), batch)


def _measure_waits(batches: Iterable[Batch]) -> Iterator[tuple[Batch, float]]:
    """Yields each batch with the seconds spent waiting for it."""
    request_time = time.perf_counter()
    for batch in batches:
        yield batch, time.perf_counter() - request_time
        request_time = time.perf_counter()


class _Trainer:
    """The replicated training state, and the metrics of the steps since the last log row."""

    def __init__(
        self, config: RunConfig, functions: StepFunctions, state: TrainState, frozen: Params, skipped_count: int
    ) -> None:
        self._batch_size = config.recipe.batch_size
        self._schedule = build_schedule(config.recipe)
        self._functions = functions
        key_data = jax.random.key_data(jax.random.key(config.seed))
        self.state, self._frozen, self._key_data = functions.replicate((state, frozen, key_data))
        self.skip_counter = SkippedStepCounter(skipped_count)
        self.start_log_interval()

    def start_log_interval(self) -> None:
        self._pending_metrics: list[dict[str, Any]] = []
        self._interval_start_time = time.perf_counter()

    def update(self, batch: Batch, wait_seconds: float) -> None:
        key = jax.random.wrap_key_data(self._key_data)
        self.state, metrics = self._functions.update(self.state, self._frozen, shard_batch(batch), key)
        self._pending_metrics.append(metrics | {"data_wait_seconds": wait_seconds})

    def summarise_log_interval(self, step: int) -> dict[str, float]:
        row = self.skip_counter.add_steps(step, jax.device_get(self._pending_metrics))
        row["learning_rate"] = float(self._schedule(step - 1))
        pair_count = len(self._pending_metrics) * self._batch_size
        row["pairs_per_second"] = pair_count / (time.perf_counter() - self._interval_start_time)
        return row

    def validate(self, batches: Iterable[Batch]) -> dict[str, float]:
        params = self._frozen | self.state.params
        batch_metrics = jax.device_get([self._functions.validate(params, shard_batch(batch)) for batch in batches])
        return {f"val_{name}": value for name, value in average_metrics(batch_metrics).items()}


def _check_batch_split(batch_size: int, accumulation: int) -> None:
    device_count = jax.device_count()
    if accumulation < 1 or batch_size % (device_count * accumulation):
        raise InputError(
            f"batch_size={batch_size} does not split evenly over {device_count} device(s) with "
            f"accumulation={accumulation}: it must be a positive multiple of their product"
        )


def _create_or_restore_state(recipe: Recipe, params: Params, writer: RunWriter | None, start_step: int) -> TrainState:
    state = jax.jit(partial(TrainState.create, optimiser=build_optimiser(recipe)))(params)
    if start_step == 0:
        return state
    return multihost.broadcast_from_leader(writer.checkpoints.load_last_state(state) if writer else state)


def _is_log_step(step: int, is_signalled: bool) -> bool:
    # Several hosts can agree to stop only at a step where all of them synchronise.
    return step <= _LOG_INTERVAL or step % _LOG_INTERVAL == 0 or (is_signalled and jax.process_count() == 1)


def train(
    run: Run,
    config: RunConfig,
    network: Trainable,
    params: Params,
    frozen: Params,
    batches: Callable[[int], Iterable[Batch]],
    *,
    validation: Callable[[], Iterable[Batch]] | None = None,
    evaluate: Callable[[Params], dict[str, float]] | None = None,
    accumulation: int = 1,
    report: Callable[[int, dict[str, float]], None] = lambda step, metrics: None,
) -> None:
    """Trains `params` on all devices of all hosts, or resumes from the run's last checkpoint.

    Args:
        run: where checkpoints and logs are written.
        config: the run's settings. To resume, they must equal the stored ones.
        network: computes the loss terms.
        params: the initial values of the trainable weights.
        frozen: the weights that are not trained: `{"base": ...}`, or empty.
        batches: returns this host's batches from a step on. Exact resuming requires that it is deterministic.
        validation: returns the same held-out batches on each call.
        evaluate: returns `val_auc` for the trainable weights. With it, step 0 is validated and saved too.
        accumulation: the number of microbatches in each device's shard of a batch. More need less memory.
        report: called with the start step and no metrics, and then with the step and metrics of each log row.

    Raises:
        Interrupted: after Ctrl-C or SIGTERM, once a checkpoint is saved.
        DivergenceError: if the loss or its gradient stays non-finite.
        StorageError: if checkpoints or logs cannot be read or written.
        InputError: if `run` cannot be opened with `config`, or the batch does not split evenly.
    """
    recipe = config.recipe
    _check_batch_split(recipe.batch_size, accumulation)
    functions = build_step_functions(recipe, network, accumulation)
    with open_run(run, config, frozen) as (writer, start_step), defer_signals() as signals:
        report(start_step, {})
        if start_step == recipe.steps:
            return
        state = _create_or_restore_state(recipe, params, writer, start_step)
        trainer = _Trainer(config, functions, state, frozen, writer.logs.skipped_steps if writer else 0)
        if evaluate and writer and writer.checkpoints.is_empty:
            initial_metrics = evaluate(params)
            writer.log_metrics(0, initial_metrics)
            writer.save_checkpoint(state, initial_metrics)
        del state  # the trainer has its own copy on the devices
        for step, (batch, wait_seconds) in enumerate(_measure_waits(batches(start_step)), start_step + 1):
            trainer.update(batch, wait_seconds)
            is_checkpoint_step = step % recipe.checkpoint_every == 0 or step == recipe.steps
            if not (is_checkpoint_step or _is_log_step(step, is_signalled=bool(signals))):
                continue
            row = trainer.summarise_log_interval(step)
            validation_metrics = {}
            if is_checkpoint_step:
                validation_metrics = trainer.validate(validation() if validation else ())
                validation_metrics |= evaluate(jax.device_get(trainer.state.params)) if evaluate else {}
                trainer.skip_counter.check_divergence(step, validation_metrics)
            stop_signal = max(multihost.all_gather_int(max(signals, default=0)))
            if writer:
                writer.log_metrics(step, row | validation_metrics)
                if is_checkpoint_step or stop_signal:
                    writer.save_checkpoint(trainer.state, validation_metrics)
            report(step, row | validation_metrics)
            if step == recipe.steps:
                return
            if stop_signal:
                raise Interrupted(stop_signal, f"stopped, and saved step {step}: the same command resumes {run.path}")
            trainer.start_log_interval()
        raise InputError(f"the batch iterator was exhausted before step {recipe.steps}")
