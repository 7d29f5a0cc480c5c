"""Collectives between a run's processes. Process 0 is the leader, and alone accesses the run directory."""

from typing import Any

import jax
import numpy as np
from jax.experimental import multihost_utils


def is_leader() -> bool:
    """Whether this is process 0."""
    return jax.process_index() == 0


def broadcast_from_leader(tree: Any) -> Any:
    """Returns the leader's `tree`. Every process must call this, with a tree of the same shapes."""
    return multihost_utils.broadcast_one_to_all(tree) if jax.process_count() > 1 else tree


def all_gather_int(value: int) -> list[int]:
    """Returns each process's 32-bit `value`, by process index. Every process must call this."""
    return multihost_utils.process_allgather(np.int32(value)).tolist() if jax.process_count() > 1 else [value]
