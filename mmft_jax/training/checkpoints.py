"""Orbax checkpoints. A run retains the last one, to resume from, and the best one, to track with."""

import math
from pathlib import Path
from typing import Any

import jax
from orbax.checkpoint import v1 as ocp

from mmft_jax.system.storage import wrap_storage_errors
from mmft_jax.training.step import TrainState
from mmft_jax.types import Params


def _get_validation_error(metrics: Any) -> float:
    metrics = metrics or {}
    return -metrics["val_auc"] if "val_auc" in metrics else metrics.get("val_loss", math.inf)


def _to_checkpoint_items(state: TrainState) -> dict[str, Any]:
    """Host arrays record no device topology, so any machine can read the checkpoint."""
    return jax.device_get({"params": state.params, "optimiser": {"state": state.optimiser}})


class Checkpoints:
    """A run's checkpoints. Methods raise `StorageError` for corrupt files and a full disk.

    Args:
        directory: the local directory that has one subdirectory for each step.
        run_path: the run's path or URL, for error messages.
        is_writer: whether to delete the temporary directories of interrupted saves.
    """

    def __init__(self, directory: Path, *, run_path: Path, is_writer: bool = False) -> None:
        self._run_path = run_path
        policies = ocp.training.preservation_policies
        best_policy = policies.BestN(
            get_metric_fn=_get_validation_error, reverse=True, n=1, keep_checkpoints_without_metrics=False
        )
        policy: Any = policies.AnyPreservationPolicy([policies.LatestN(1), best_policy])
        context = ocp.Context()  # only one host calls this, so Orbax must not wait for the others
        context.multiprocessing.primary_host = jax.process_index()
        context.multiprocessing.active_processes = {jax.process_index()}
        with wrap_storage_errors(f"read the checkpoints in {run_path}"):
            self._checkpointer = ocp.training.Checkpointer(
                directory.absolute(), context=context, preservation_policy=policy, cleanup_tmp_directories=is_writer
            )

    def close(self) -> None:
        """Waits for pending writes and deletions."""
        with wrap_storage_errors(f"finish saving in {self._run_path}, whose earlier checkpoints are intact"):
            self._checkpointer.close()

    @property
    def is_empty(self) -> bool:
        return self._checkpointer.latest is None

    @property
    def last_step(self) -> int:
        """The step of the last checkpoint, or 0 if there is none."""
        return self._checkpointer.latest.step if self._checkpointer.latest else 0

    @property
    def best_step(self) -> int:
        """The step with the highest `val_auc`, or else the lowest `val_loss`, or else the last step."""
        checkpoints = self._checkpointer.checkpoints
        return min(checkpoints, key=lambda saved: (_get_validation_error(saved.metrics), -saved.step)).step

    def save(self, state: TrainState, metrics: dict[str, float]) -> None:
        """Saves `state`. The `val_auc` or `val_loss` in `metrics`, if any, ranks the checkpoint."""
        step = int(state.step)
        items = _to_checkpoint_items(state)
        with wrap_storage_errors(f"save step {step} in {self._run_path}, whose earlier checkpoints are intact"):
            self._checkpointer.save_checkpointables(step, items, force=True, metrics=dict(metrics) or None)

    def load_last_state(self, initial_state: TrainState) -> TrainState:
        """Loads the last checkpoint into the tree structure of `initial_state`, which is at step 0."""
        step = self.last_step
        items = self._load_items(step, _to_checkpoint_items(initial_state))
        return TrainState(initial_state.step + step, items["params"], items["optimiser"]["state"])

    def load_best_params(self) -> Params:
        """Loads the trainable parameters of `best_step`."""
        return self._load_items(self.best_step, {"params": None})["params"]

    def _load_items(self, step: int, structure: dict[str, Any]) -> dict[str, Any]:
        with wrap_storage_errors(f"read the checkpoint of step {step} in {self._run_path}"):
            return self._checkpointer.load_checkpointables(step, structure)
