"""A reproducible stream of training batches, read ahead by Grain."""

from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass
from typing import Any

import numpy as np

from data_pipelines.io.raw_frame import DamagedFrameError
from data_pipelines.io.warn_once import warn_once
from data_pipelines.sampling.pairs import SampleFn
from mmft_jax.errors import InputError

_MAX_SAMPLING_ATTEMPTS = 30


def _stack_examples(examples: list[Any]) -> Any:
    """Stacks possibly nested named tuples of arrays along a new batch axis."""
    if isinstance(examples[0], tuple):
        return type(examples[0])(*(_stack_examples(list(parts)) for parts in zip(*examples, strict=True)))
    return np.stack(examples)


@dataclass(frozen=True)
class BatchSource:
    """A random-access source whose item `step` depends on the seed and the step alone."""

    sampler: SampleFn
    batch_size: int
    steps: int
    seed: int
    host: int = 0
    hosts: int = 1
    """Each host reads only its own shard of a batch."""

    def __len__(self) -> int:
        return self.steps

    def __getitem__(self, step: int) -> Any:
        shard_size = self.batch_size // self.hosts
        batch_indices = range(self.host * shard_size, (self.host + 1) * shard_size)
        return _stack_examples([self._sample_example(step, batch_index) for batch_index in batch_indices])

    def _sample_example(self, step: int, batch_index: int) -> Any:
        """Resamples an example that has a damaged frame, since published data sets contain some."""
        rng = np.random.default_rng([self.seed, step, batch_index])
        for _ in range(_MAX_SAMPLING_ATTEMPTS):
            try:
                return self.sampler(rng, step, batch_index)
            except DamagedFrameError as error:
                message = str(error)
                warn_once(f"skipping a frame: {message}")
        raise InputError(f"{_MAX_SAMPLING_ATTEMPTS} consecutive samples had a damaged frame. The last: {message}")

    def stream(self, start: int = 0, workers: int = 1) -> Iterator[Any]:
        """Yields the batches from step `start`. They are read ahead by `workers` threads, and do not depend on it.

        Threads suffice because OpenCV releases the GIL. A worker process would import Grain,
        and through it JAX.
        """
        import grain

        options = grain.ReadOptions(num_threads=workers, prefetch_buffer_size=2 * workers)
        with closing(iter(grain.MapDataset.source(self)[start:].to_iter_dataset(options))) as batches:
            yield from batches
