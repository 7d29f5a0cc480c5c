"""Times several implementations in interleaved rounds, so that drift in the machine's speed affects them equally.

Each implementation runs in its own process, so that its memory is measured separately and it does not compete with
the spinning threads of another framework.
"""

import multiprocessing
import os
import resource
import sys
import time
import traceback
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self, TypeVar

import numpy as np

from mmft_jax.errors import InputError

T = TypeVar("T")

_MIN_ROUND_COUNT = 3
_ROUND_SECONDS = 1.0
_BYTES_PER_RSS_UNIT = 1 if sys.platform == "darwin" else 1024


@dataclass(frozen=True, kw_only=True)
class Workload:
    """One implementation of a case, ready to be timed."""

    outputs: dict[str, Any]
    """Arrays that must match those of the other implementations."""
    run_step: Callable[[], int]
    """Runs one step, waits for the device, and returns the number of frames or pairs processed."""
    get_peak_device_bytes: Callable[[], int | None] = lambda: None
    """Returns the peak accelerator memory, or None on a CPU."""
    count_flops: Callable[[], float] = lambda: 0.0
    """Returns the floating-point operations per frame or pair, averaged over the steps so far."""


WorkloadFactory = Callable[[], Workload]
"""A picklable function, which is called in the worker process."""


@dataclass(kw_only=True)
class Timing:
    """The measurements of one implementation."""

    compile_seconds: float
    """Time from the creation of the workload to the end of its first step."""
    item_seconds: list[float] = field(default_factory=list)
    """Time per frame or pair in each step."""
    memory_bytes: int = 0
    """Peak accelerator memory or, on a CPU, the peak resident set size of the process."""
    flops: float = 0.0
    """Floating-point operations per frame or pair."""

    @property
    def median_seconds(self) -> float:
        return float(np.median(self.item_seconds))


class OutputMismatchError(RuntimeError):
    """Two implementations of a case computed different outputs."""


class WorkerError(RuntimeError):
    """A worker process raised an exception. The message is its traceback."""


class Worker:
    """A context manager for one subprocess, with empty compilation caches and on-demand accelerator memory."""

    def __init__(self, temporary_directory: Path) -> None:
        self._executor = ProcessPoolExecutor(
            max_workers=1,
            mp_context=multiprocessing.get_context("forkserver"),
            initializer=_configure_environment,
            initargs=(temporary_directory,),
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception_info: object) -> None:
        self._executor.shutdown()

    def call(self, function: Callable[..., T], *arguments: Any) -> T:
        """Returns `function(*arguments)`, evaluated in the subprocess."""
        return self._executor.submit(_call_with_picklable_errors, function, *arguments).result()


def check_outputs_match(outputs: dict[str, dict[str, np.ndarray]], tolerance: float) -> None:
    """Compares the outputs of each implementation with those of the first.

    Args:
        outputs: Arrays by implementation name and then by output name.
        tolerance: Maximum root-mean-square difference, relative to the standard deviation of the first
            implementation's output, or to its magnitude if it is a scalar.

    Raises:
        OutputMismatchError: If a difference exceeds `tolerance` or is NaN.
    """
    (reference_name, reference_outputs), *others = outputs.items()
    for name, actual_outputs in others:
        for key, actual in actual_outputs.items():
            expected = reference_outputs[key]
            scale = expected.std() if expected.size > 1 else abs(expected)
            error = np.sqrt(np.mean((actual - expected) ** 2)) / scale
            if not error <= tolerance:
                raise OutputMismatchError(
                    f"output {key!r} of {name} differs from that of {reference_name}: "
                    f"relative RMS error {error:.3g} exceeds tolerance={tolerance}"
                )


def time_implementations(
    factories: dict[str, WorkloadFactory], *, seconds: float, tolerance: float, temporary_directory: Path
) -> dict[str, Timing]:
    """Checks that the implementations compute the same outputs, and then times them.

    Args:
        factories: Workload factories by implementation name. The first is the reference for the outputs.
        seconds: Approximate time for which each implementation is measured.
        tolerance: See `check_outputs_match`.
        temporary_directory: Directory for the workers' compilation caches.

    Returns:
        The measurements by implementation name.
    """
    with ExitStack() as stack:
        workers = {name: stack.enter_context(Worker(temporary_directory)) for name in factories}
        outputs = {}
        timings = {}
        for name, worker in workers.items():
            outputs[name], compile_seconds = worker.call(_start_workload, factories[name])
            timings[name] = Timing(compile_seconds=compile_seconds)
        check_outputs_match(outputs, tolerance)

        round_count = 0
        deadline = time.perf_counter() + seconds * len(factories)
        while round_count < _MIN_ROUND_COUNT or time.perf_counter() < deadline:
            for name, worker in workers.items():
                timings[name].item_seconds += worker.call(_time_round)
            round_count += 1
        for name, worker in workers.items():
            timings[name].memory_bytes = worker.call(_get_peak_memory_bytes)
            timings[name].flops = worker.call(_count_flops)
    return timings


# Everything below runs in a worker process, which holds one workload between calls.
_workload: Workload


def _configure_environment(temporary_directory: Path) -> None:
    """Must run before the worker imports JAX or PyTorch."""
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
    os.environ["JAX_ENABLE_COMPILATION_CACHE"] = "false"
    os.environ["TORCHINDUCTOR_CACHE_DIR"] = str(temporary_directory)


def _call_with_picklable_errors(function: Callable[..., T], *arguments: Any) -> T:
    try:
        return function(*arguments)
    except (InputError, OSError):
        raise
    except Exception:  # torch.compile's exceptions hold stack frames, which cannot be pickled
        raise WorkerError(traceback.format_exc()) from None


def _start_workload(create_workload: WorkloadFactory) -> tuple[dict[str, np.ndarray], float]:
    """Creates and warms up the workload, and returns its outputs and compilation time."""
    global _workload
    start = time.perf_counter()
    _workload = create_workload()
    _workload.run_step()
    compile_seconds = time.perf_counter() - start
    _workload.run_step()
    return {name: np.asarray(output, float) for name, output in _workload.outputs.items()}, compile_seconds


def _time_round() -> list[float]:
    """Runs steps for `_ROUND_SECONDS`, and returns the time per item of each."""
    item_seconds = []
    deadline = time.perf_counter() + _ROUND_SECONDS
    while (start := time.perf_counter()) < deadline:
        item_count = _workload.run_step()
        item_seconds.append((time.perf_counter() - start) / item_count)
    return item_seconds[1:] or item_seconds  # in the first step the CPU caches hold another implementation's data


def _get_peak_memory_bytes() -> int:
    return _workload.get_peak_device_bytes() or _BYTES_PER_RSS_UNIT * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss


def _count_flops() -> float:
    return _workload.count_flops()
