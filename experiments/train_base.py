"""Trains the base, TransT, for users who lack `transt.pth`, and for `mmft-tiny`.

mmft train_base --model mmft --data GOT-10k --out runs/base
"""

from dataclasses import dataclass, replace
from pathlib import Path

from experiments.common import cli
from experiments.training.options import TrainingOptions
from mmft_jax.errors import InputError
from mmft_jax.types import Params


@dataclass(frozen=True, kw_only=True)
class Options(TrainingOptions):
    """Train the RGB tracker that is the base of MMFT."""

    model: str = "mmft"
    """mmft or mmft-tiny."""
    base_weights: Path | None = None
    """Start from a whole base: transt.pth, a run directory, or a file from export_base."""
    backbone: str | None = None
    """Start from an ImageNet ResNet: a Hugging Face name, a safetensors file, or "random". By default,
    timm/resnet50.tv_in1k for mmft and random for mmft-tiny."""


def main(options: Options) -> None:
    from experiments.training import runner
    from experiments.training.datasets import TrainingData
    from mmft_jax.models.registry import get_family, get_trainable_config

    if options.base_weights and options.backbone:
        raise InputError("--base-weights includes a backbone: pass it or --backbone, not both")
    model = replace(get_trainable_config(options.model, "train_base"), adapter=None)
    family = get_family(model)
    runner.join_hosts(options)
    data = TrainingData.read(options)
    backbone = options.backbone or family.default_backbones.get(model.name, "random")
    pretrained: Params = {}
    if options.base_weights:
        model, pretrained, _ = family.load_pretrained(model, options.base_weights)
    elif backbone != "random":
        pretrained = family.import_backbone(model, backbone)
    runner.train_mmft("train_base", options, data, model, pretrained)


if __name__ == "__main__":
    cli.run(Options, main)
