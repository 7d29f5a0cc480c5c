"""Process-wide settings for the commands. The library does not change the settings of its host process."""

import gc
import logging
import os
import platform
import sys
from typing import Literal

from mmft_jax.errors import InputError

Precision = Literal["auto", "float32", "bfloat16"]


def restart_with_huge_pages() -> None:
    """Replaces this process with one whose `malloc` requests huge pages from Linux. Only entry points may call it.

    XLA maps a call's temporary buffers anew each time, and with small pages the page faults cost a quarter of a
    training step on a CPU. glibc reads the setting only at process start. Nothing happens if `GLIBC_TUNABLES` is set.
    """
    if "GLIBC_TUNABLES" not in os.environ and platform.libc_ver()[0] == "glibc":
        environment = os.environ | {"GLIBC_TUNABLES": "glibc.malloc.hugetlb=1"}
        os.execve(sys.executable, [sys.executable, *sys.orig_argv[1:]], environment)


def choose_precision(precision: Precision) -> str:
    """Returns the compute dtype. `precision="float32"` also disables TF32 on a GPU and bfloat16 passes on a TPU."""
    import jax

    is_cpu = jax.default_backend() == "cpu"
    if precision == "float32" and not is_cpu:
        jax.config.update("jax_default_matmul_precision", "highest")
    if precision != "auto":
        return precision
    return "float32" if is_cpu else "bfloat16"


def join_hosts(coordinator: str | None, processes: int | None, process_id: int | None) -> None:
    """Initialises `jax.distributed`, before any computation. Slurm, MPI or the TPU pod supplies each None argument."""
    import jax

    is_local = coordinator and coordinator.rpartition(":")[0] in ("localhost", "127.0.0.1", "[::1]")
    try:  # by default the coordinator listens on every interface, which processes of one machine do not need
        jax.distributed.initialize(
            coordinator, processes, process_id, coordinator_bind_address=coordinator if is_local else None
        )
    except (ValueError, RuntimeError) as error:
        raise InputError(f"cannot join the hosts: {error} Give --coordinator, --processes and --process-id") from error


def prepare_libraries(uses_jax: bool = True) -> None:
    """Configures garbage collection, logging and OpenCV, and with `uses_jax` the compilation cache."""
    gc.set_threshold(100_000)  # importing and tracing allocate millions of objects, and little garbage
    import cv2

    if uses_jax:
        from mmft_jax.system.compilation_cache import enable_compilation_cache

        enable_compilation_cache()
    for name in ("absl", "asyncio"):  # Orbax also raises what it logs
        logging.getLogger(name).addFilter(lambda record: not record.exc_info)
    cv2.setNumThreads(1)  # frames are already decoded concurrently with the network
    cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_SILENT)  # its failures are reported as InputError
