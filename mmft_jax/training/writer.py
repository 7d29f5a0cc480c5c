"""The leader's write access to a run: checkpoints, logs, and their upload if the run is in a bucket."""

import zlib
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass

from mmft_jax.errors import InputError
from mmft_jax.training import multihost
from mmft_jax.training.checkpoints import Checkpoints
from mmft_jax.training.logs import Logs
from mmft_jax.training.mirror import CHECKPOINTS, Mirror
from mmft_jax.training.run_config import RunConfig
from mmft_jax.training.run_directory import BASE_FILE, Run
from mmft_jax.training.step import TrainState
from mmft_jax.types import Params
from mmft_jax.weights.serialisation import save_weights

_OPEN_FAILED = -1


@dataclass(frozen=True)
class RunWriter:
    """Writes to an open run. `mirror` is None for a local one."""

    checkpoints: Checkpoints
    logs: Logs
    mirror: Mirror | None

    def log_metrics(self, step: int, metrics: dict[str, float]) -> None:
        """Appends the `metrics` of `step` to the logs."""
        self.logs.write_row(step, metrics)
        if self.mirror:
            self.mirror.upload_files_if_due()

    def save_checkpoint(self, state: TrainState, validation_metrics: dict[str, float]) -> None:
        """Saves `state`, ranked by `validation_metrics`, and returns once the checkpoint is at the run's path."""
        self.checkpoints.save(state, validation_metrics)
        if self.mirror:
            self.mirror.upload_checkpoint(int(state.step))


@contextmanager
def _open_writer(run: Run, config: RunConfig, frozen: Params) -> Iterator[RunWriter]:
    with (
        run.open(config) as (directory, mirror),
        closing(Checkpoints(directory / CHECKPOINTS, run_path=run.path, is_writer=True)) as checkpoints,
    ):
        if frozen and checkpoints.is_empty:
            save_weights(directory / BASE_FILE, frozen["base"])
        with closing(Logs(directory, checkpoints.last_step, run_path=run.path)) as logs:
            yield RunWriter(checkpoints, logs, mirror)


@contextmanager
def open_run(run: Run, config: RunConfig, frozen: Params) -> Iterator[tuple[RunWriter | None, int]]:
    """Opens `run` on the leader. Every process must call this.

    Args:
        run: the run to start or resume.
        config: its settings.
        frozen: the weights that are not trained. A new run stores their `base`.

    Yields:
        The writer, which is None on the other processes, and the step that all processes start from.

    Raises:
        InputError: if the processes' configs differ, or the leader cannot open the run.
    """
    config_checksum = zlib.crc32(repr(config).encode()) >> 1  # fits a signed 32-bit integer
    if len(set(multihost.all_gather_int(config_checksum))) > 1:
        raise InputError("the hosts have different settings, data or initial weights")
    with ExitStack() as stack:
        writer = None
        start_step = _OPEN_FAILED
        try:
            if multihost.is_leader():
                writer = stack.enter_context(_open_writer(run, config, frozen))
                start_step = writer.checkpoints.last_step
        finally:  # also after the leader's error, or the other processes would block here
            start_step = multihost.all_gather_int(start_step)[0]
        if start_step == _OPEN_FAILED:
            raise InputError(f"the first host could not open {run.path}")
        yield writer, start_step
