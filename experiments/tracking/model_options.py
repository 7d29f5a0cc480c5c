"""The command-line options that select a model. Every command that tracks with one has them."""

from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

from experiments.common.runtime import Precision


@dataclass(frozen=True, kw_only=True)
class ModelOptions:
    model: str | None = None
    """A run directory, a file from export or its Hugging Face repository OWNER/NAME, or mmft-sam2, mmft-tiny, mmft,
    rgbt-lite or rgbt. By default mmft-sam2."""
    base_weights: Path | None = None
    """With a model name: a SAM 2.1 directory or hub name, transt.pth, a run directory, or a file from export_base."""
    fusion: str | None = None
    """The custom fusion that the run in --model was trained with, as module:Class. This imports the module."""
    crop_size: int | None = None
    """The side length of mmft-sam2's search crop, a multiple of 32."""
    false_colour: bool = False
    """Prevent an untrained mmft-sam2 from using the spectra, as a control."""
    precision: Precision = "auto"
    """auto is bfloat16 on a GPU or TPU, and float32 on a CPU."""
    seed: int = 0
    """The seed of the RGB-thermal trackers' sampling. MMFT is deterministic."""

    def get_model_arguments(self) -> dict[str, Any]:
        """Returns the fields of `ModelOptions` by name, without those of a subclass."""
        return {field.name: getattr(self, field.name) for field in fields(ModelOptions)}
