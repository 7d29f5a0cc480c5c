"""Picklable entry points of the worker processes.

Each imports its framework when it is called, so that no process loads both JAX and PyTorch. The functions that they
delegate to document the arguments.
"""

from dataclasses import dataclass

import numpy as np

from experiments.benchmarking.harness import Workload
from experiments.benchmarking.inputs import Clip
from experiments.common.runtime import Precision
from mmft_jax.config import ModelConfig
from mmft_jax.crop import CropShape
from mmft_jax.pair import Pair
from mmft_jax.rgbt.config import RgbtConfig

Tensors = dict[str, np.ndarray]


@dataclass(frozen=True, kw_only=True)
class JaxEntryPoints:
    """Delegates to `jax_cases`."""

    precision: Precision

    def describe_device(self) -> dict[str, str]:
        from experiments.benchmarking import jax_cases

        return jax_cases.describe_device(self.precision)

    def create_matmul_workload(self) -> Workload:
        from experiments.benchmarking import jax_cases

        return jax_cases.create_matmul_workload(self.precision)

    def create_tracking_workload(self, config: ModelConfig, tensors: Tensors, clip: Clip) -> Workload:
        from experiments.benchmarking import jax_cases

        return jax_cases.create_tracking_workload(config, tensors, clip, self.precision)

    def create_training_workload(self, config: ModelConfig, tensors: Tensors, batch: Pair) -> Workload:
        from experiments.benchmarking import jax_cases

        return jax_cases.create_training_workload(config, tensors, batch, self.precision)

    def create_sam2_workload(self, source: str, clip: Clip) -> Workload:
        from experiments.benchmarking import jax_cases

        return jax_cases.create_sam2_workload(source, clip, self.precision)

    def create_rgbt_workload(self, config: RgbtConfig, clip: Clip) -> Workload:
        from experiments.benchmarking import jax_cases

        return jax_cases.create_rgbt_workload(config, clip, self.precision)


@dataclass(frozen=True, kw_only=True)
class TorchEntryPoints:
    """Delegates to `torch_cases`."""

    device: str
    use_compile: bool = False

    def make_random_tensors(self, config: ModelConfig, seed: int) -> Tensors:
        from experiments.benchmarking import torch_cases

        return torch_cases.make_random_tensors(config, seed)

    def create_tracking_workload(self, config: ModelConfig, tensors: Tensors, clip: Clip) -> Workload:
        from experiments.benchmarking import torch_cases

        return torch_cases.create_tracking_workload(config, tensors, clip, self.device, use_compile=self.use_compile)

    def create_training_workload(self, config: ModelConfig, tensors: Tensors, batch: Pair) -> Workload:
        from experiments.benchmarking import torch_cases

        return torch_cases.create_training_workload(config, tensors, batch, self.device, use_compile=self.use_compile)

    def create_sam2_workload(self, source: str, crop_shape: CropShape, clip: Clip) -> Workload:
        from experiments.benchmarking import torch_cases

        return torch_cases.create_sam2_workload(source, crop_shape, clip, self.device)
