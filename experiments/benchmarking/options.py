"""The command-line options of `benchmark`."""

from dataclasses import dataclass, field
from pathlib import Path

from experiments.common.runtime import Precision


@dataclass(frozen=True, kw_only=True)
class Options:
    """Time tracking, training and data loading against their baselines, and write OUT/benchmark.json."""

    out: Path = Path("runs/benchmark")
    """Output directory."""
    only: list[str] = field(default_factory=list)
    """Cases to run, from transt-track, mmft-track, sam2-track, mmft-train, rgbt-track, rgbt-lite-track, pairs-rgb
    and pairs-hsi. The default is all of them."""
    seconds: float = 4.0
    """Time for which each implementation of a case is measured. It runs for at least three rounds."""
    eager_only: bool = False
    """Skip torch.compile, which takes minutes and needs a C++ compiler."""
    precision: Precision = "auto"
    """Precision of the JAX implementation. auto is bfloat16 on a GPU or TPU, and float32 on a CPU."""
    base_weights: str | None = None
    """Directory or Hugging Face name of the SAM 2.1 weights."""
    data: Path | None = None
    """Annotated JPEG frames for pairs-rgb, or mosaics for pairs-hsi, instead of synthetic ones."""
    seed: int = 0
    """Seed of the synthetic inputs and of the random weights."""
