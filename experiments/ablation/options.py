"""The command-line options of `ablate`."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

import tyro

from experiments.common.cli import ProtocolName
from experiments.training.options import Directories, ScheduleOptions


@dataclass(frozen=True, kw_only=True)
class Options(ScheduleOptions):
    """Train, track and score every row of a table, with its parameter count, multiply-adds and speed."""

    table: tyro.conf.Positional[Literal["mmft-1", "mmft-2", "mmft-3", "rgbt-3"]]
    """MMFT's Table 1 (channels), 2 (fusions) or 3 (training), or the RGB-thermal paper's Table 3 (modules)."""
    data: Directories
    """A data set directory. Repeat it: RGB data is used for step 1, and spectral or RGB-thermal data otherwise."""
    out: Path
    """The output directory."""
    test: Directories = field(default_factory=list)
    """The test data. By default, the test split of --data. Two RGB-thermal data sets without splits are each
    other's test data."""
    model: str | None = None
    """mmft (the default), mmft-tiny or mmft-sam2; for rgbt-3, rgbt (the default) or rgbt-lite."""
    base_weights: Path | None = None
    """As for the training commands."""
    pretrain_steps: int | None = None
    """The number of training steps of step 1. By default, --steps."""
    protocol: ProtocolName | None = None
    """By default, the layout of the test data determines it."""
