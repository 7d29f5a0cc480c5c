"""The benchmark cases: the implementations that each one compares, and their inputs."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from data_pipelines.datasets.selection import find_annotated_videos
from data_pipelines.sampling.pairs import PairSampler
from data_pipelines.synthetic.clips import write_clips
from data_pipelines.synthetic.config import ClipConfig
from experiments.benchmarking import data_cases, inputs
from experiments.benchmarking.entry_points import JaxEntryPoints, Tensors, TorchEntryPoints
from experiments.benchmarking.harness import Worker, WorkloadFactory
from experiments.benchmarking.options import Options
from mmft_jax.config import MODELS, SAM2, ModelConfig
from mmft_jax.rgbt.config import RGBT_MODELS

_HD_FRAME_SIZE = (1280, 720)
_HOT_FRAME_SIZE = (512, 256)
_RGBT_FRAME_SIZE = (640, 480)
_CPU_BATCH_SIZE = 2
_ACCELERATOR_BATCH_SIZE = 32


@dataclass(frozen=True, kw_only=True)
class Context:
    """The settings that all cases of a run have in common."""

    options: Options
    backend: str
    """JAX's default backend: `cpu`, `gpu` or `tpu`."""
    temporary_directory: Path

    @property
    def jax(self) -> JaxEntryPoints:
        return JaxEntryPoints(precision=self.options.precision)

    @property
    def torch(self) -> TorchEntryPoints:
        return TorchEntryPoints(device="cuda" if self.backend == "gpu" else "cpu")

    @property
    def torch_modes(self) -> dict[str, TorchEntryPoints]:
        """The selected execution modes of PyTorch, by baseline name."""
        modes = {"pytorch-eager": self.torch}
        if not self.options.eager_only:
            modes["pytorch-compiled"] = replace(self.torch, use_compile=True)
        return modes


@dataclass(frozen=True, kw_only=True)
class Implementations:
    ours: WorkloadFactory
    baselines: dict[str, WorkloadFactory]


@dataclass(frozen=True, kw_only=True)
class Case:
    prepare: Callable[[Context], Implementations]
    """Generates the inputs and weights, and binds the implementations to them."""
    unit: str = "frame"
    """The item that times are reported for."""
    required_package: str | None = None
    """The optional dependency that the baselines import."""


def _make_random_tensors(context: Context, config: ModelConfig) -> Tensors:
    with Worker(context.temporary_directory) as worker:
        return worker.call(context.torch.make_random_tensors, config, context.options.seed)


def _prepare_tracking(context: Context, config: ModelConfig, clip: inputs.Clip) -> Implementations:
    tensors = _make_random_tensors(context, config)
    return Implementations(
        ours=partial(context.jax.create_tracking_workload, config, tensors, clip),
        baselines={
            name: partial(mode.create_tracking_workload, config, tensors, clip)
            for name, mode in context.torch_modes.items()
        },
    )


def _prepare_transt_tracking(context: Context) -> Implementations:
    clip = inputs.make_clip(bands=3, frame_size=_HD_FRAME_SIZE, seed=context.options.seed)
    return _prepare_tracking(context, replace(MODELS["mmft"], adapter=None), clip)


def _prepare_mmft_tracking(context: Context) -> Implementations:
    clip = inputs.make_clip(bands=16, frame_size=_HOT_FRAME_SIZE, seed=context.options.seed)
    return _prepare_tracking(context, MODELS["mmft"], clip)


def _prepare_mmft_training(context: Context) -> Implementations:
    config = MODELS["mmft"]
    batch_size = _CPU_BATCH_SIZE if context.backend == "cpu" else _ACCELERATOR_BATCH_SIZE
    batch = inputs.make_batch(config, batch_size=batch_size, seed=context.options.seed)
    tensors = _make_random_tensors(context, config)
    return Implementations(
        ours=partial(context.jax.create_training_workload, config, tensors, batch),
        baselines={
            name: partial(mode.create_training_workload, config, tensors, batch)
            for name, mode in context.torch_modes.items()
        },
    )


def _prepare_sam2_tracking(context: Context) -> Implementations:
    clip = inputs.make_clip(bands=3, frame_size=_HD_FRAME_SIZE, seed=context.options.seed)
    source = context.options.base_weights or SAM2
    crop_shape = MODELS["mmft-sam2"].base.search
    return Implementations(
        ours=partial(context.jax.create_sam2_workload, source, clip),
        baselines={"transformers": partial(context.torch.create_sam2_workload, source, crop_shape, clip)},
    )


def _prepare_rgbt_tracking(context: Context, *, model_name: str) -> Implementations:
    clip = inputs.make_rgbt_clip(frame_size=_RGBT_FRAME_SIZE, seed=context.options.seed)
    return Implementations(ours=partial(context.jax.create_rgbt_workload, RGBT_MODELS[model_name], clip), baselines={})


def _prepare_loading(context: Context, *, bands: int, frame_size: tuple[int, int]) -> Implementations:
    """Uses `options.data` if it has the case's modality, and otherwise writes synthetic videos."""
    seed = context.options.seed
    data_directory = context.options.data
    if data_directory is None or (find_annotated_videos(data_directory)[0].bands == 3) != (bands == 3):
        data_directory = context.temporary_directory / f"{bands}-bands"
        width, height = frame_size
        clip_config = ClipConfig(clips=6, frames=3, stride=9, bands=bands, width=width, height=height)
        list(write_clips(data_directory, "train", clip_config, seed))
    create_workload = partial(
        data_cases.create_loading_workload, data_directory=data_directory, config=MODELS["mmft"].base, seed=seed
    )
    return Implementations(
        ours=partial(create_workload, PairSampler),
        baselines={"plain-opencv": partial(create_workload, data_cases.OpenCvPairSampler)},
    )


CASES = {
    "transt-track": Case(prepare=_prepare_transt_tracking, required_package="torch"),
    "mmft-track": Case(prepare=_prepare_mmft_tracking, required_package="torch"),
    "sam2-track": Case(prepare=_prepare_sam2_tracking, required_package="transformers"),
    "mmft-train": Case(prepare=_prepare_mmft_training, unit="pair", required_package="torch"),
    "rgbt-track": Case(prepare=partial(_prepare_rgbt_tracking, model_name="rgbt")),
    "rgbt-lite-track": Case(prepare=partial(_prepare_rgbt_tracking, model_name="rgbt-lite")),
    "pairs-rgb": Case(prepare=partial(_prepare_loading, bands=3, frame_size=_HD_FRAME_SIZE), unit="pair"),
    "pairs-hsi": Case(prepare=partial(_prepare_loading, bands=16, frame_size=_HOT_FRAME_SIZE), unit="pair"),
}
