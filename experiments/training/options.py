"""The options that the training commands have in common."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Literal

import tyro

from experiments.common import cli
from experiments.common.runtime import Precision
from mmft_jax.config import ModelConfig
from mmft_jax.errors import InputError
from mmft_jax.system.storage import parse_path, require_local_path
from mmft_jax.training.recipes import Recipe

Directories = Annotated[list[Path], tyro.conf.UseAppendAction, tyro.conf.arg(metavar="DIR")]


@dataclass(frozen=True, kw_only=True)
class ScheduleOptions(cli.SensorOptions):
    steps: int | None = None
    """Number of training steps, to which the schedule is scaled. By default, that of the model's recipe."""
    batch_size: int | None = None
    """Number of pairs in a step, over all devices."""
    learning_rate: float | None = None
    checkpoint_every: int | None = None
    """Steps between validations, each of which saves a checkpoint."""
    accumulation: int | None = None
    """Split each device's shard of a batch into this many parts, which saves memory and changes no result.
    By default, the minimum that is estimated to fit in memory."""
    precision: Precision = "auto"
    """auto is bfloat16 on a GPU or TPU, and float32 on a CPU."""
    workers: int | None = None
    """Number of threads that read batches. By default, half of the cores, and at most 16."""
    seed: int = 0

    def __post_init__(self) -> None:
        cli.check_seed(self.seed)
        if self.workers is not None and self.workers < 0:
            raise InputError(f"--workers must be 0 or more, not {self.workers}")

    def override_recipe(self, recipe: Recipe) -> Recipe:
        """Returns `recipe` with the values of the options that are set."""
        recipe = recipe if self.steps is None else recipe.scale_to_steps(self.steps)
        names = ("batch_size", "learning_rate", "checkpoint_every")
        return replace(recipe, **{name: getattr(self, name) for name in names if getattr(self, name) is not None})


@dataclass(frozen=True, kw_only=True)
class TrainingOptions(ScheduleOptions):
    data: Directories
    """A data set's directory, raw or prepared. Repeat the option for several."""
    out: Path
    """The run directory: a local path, or gs://BUCKET/PATH. The same command resumes it."""
    val_data: Path | None = None
    """Validation videos. By default, some of the training videos are held out."""
    tracked_frames: int | None = None
    """For mmft-sam2's box head: how many frames to track. By default, 2,000 on a CPU and 40,000 otherwise."""
    data_weights: str | None = None
    """The relative sampling frequency of each --data directory, such as 3,1. By default, equal."""
    distributed: bool = False
    """Train on several hosts, each of which runs this command. Slurm, MPI and TPU pods need nothing more."""
    coordinator: str | None = None
    """On other clusters: the first host's HOST:PORT, with --processes and --process-id."""
    processes: int | None = None
    process_id: int | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        parse_path(self.out)  # refuses an unsupported URL before the data is indexed
        for directory in self.data:
            require_local_path(directory, "--data")
        if self.val_data:
            require_local_path(self.val_data, "--val-data")
        if self.tracked_frames is not None and self.tracked_frames < 2:
            raise InputError(f"--tracked-frames must be 2 or more, not {self.tracked_frames}")

    def parse_data_weights(self) -> list[float]:
        """Returns the relative sampling frequency of each `data` directory."""
        if not self.data:
            raise InputError("--data is required: pass a directory of videos to train on")
        if self.data_weights is None:
            return [1.0] * len(self.data)
        weights = cli.parse_integers(self.data_weights, "--data-weights")
        if len(weights) != len(self.data) or min(weights) < 1:
            raise InputError(f"--data-weights needs {len(self.data)} numbers above 0, one for each --data")
        return [float(weight) for weight in weights]


@dataclass(frozen=True, kw_only=True)
class AdapterOptions(TrainingOptions):
    model: str | None = None
    """mmft, mmft-sam2 or mmft-tiny. By default the model of the run that --base-weights or --init names, or else
    mmft. finetune_hsi with no option of the model uses mmft-sam2."""
    base_weights: Path | None = None
    """transt.pth, a SAM 2.1 directory or hub name, a run directory, or a file from export_base. Only mmft needs it."""
    fusion: str | None = None
    """mmff (the default), mmff-na, add, concat, weighted, self-attention, concat-attention or module:Class."""
    channels: Literal[6, 9, 12, 15] | None = None
    """Output channels of the band reduction; 9 by default."""
    head_split: str | None = None
    """Attention heads that read the fused feature and each view, such as 2,2,2,2."""

    def configure_adapter(self, config: ModelConfig, band_counts: tuple[int, ...]) -> ModelConfig:
        """Returns `config` with an adapter for `band_counts` that has the values of the options that are set."""
        assert config.adapter is not None
        head_split = cli.parse_integers(self.head_split, "--head-split") if self.head_split else None
        values: dict = {"fusion": self.fusion, "channels": self.channels, "head_split": head_split}
        overrides = {name: value for name, value in values.items() if value is not None}
        adapter = replace(config.adapter, bands=band_counts[0], other_bands=band_counts[1:], **overrides)
        return replace(config, adapter=adapter)
