"""Trains the RGB-thermal tracker offline.

mmft train_rgbt --model rgbt --data GTOT --base-weights imagenet-vgg-m.mat --out runs/rgbt
mmft train_rgbt --model rgbt-lite --data my-videos --steps 1000 --out runs/lite
"""

from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Literal

from experiments.common import cli
from experiments.training.options import TrainingOptions
from mmft_jax.errors import InputError
from mmft_jax.rgbt.config import RgbtConfig
from mmft_jax.training.recipes import RGBT_CYCLES
from mmft_jax.types import Params


@dataclass(frozen=True, kw_only=True)
class Options(TrainingOptions):
    """Train the RGB-thermal tracker on GTOT, RGBT210, RGBT234, LasHeR or your own videos."""

    model: Literal["rgbt", "rgbt-lite", "mmft-sam2"] = "rgbt"
    """For mmft-sam2, only the box head is trained, as by finetune_hsi."""
    base_weights: Path | None = None
    """Start from imagenet-vgg-m.mat (for rgbt), a run directory, or a file from export_base. By default, rgbt
    starts from random weights and rgbt-lite from those that ship with it."""
    backbone: str | None = None
    """Retrain rgbt-lite on this ResNet-18: a Hugging Face name such as timm/resnet18.tv_in1k, or its file."""
    without: tuple[Literal["fsem", "scaafm"], ...] = ()
    """Modules to disable, as in the paper's Table 3."""
    fusion: str | None = None
    """Replace SCAAFM with module:Class, a subclass of mmft_jax.RgbtFusion or mmft_jax.Fusion, or with one of MMFT's
    fusions, such as mmff."""


def main(options: Options) -> None:
    from data_pipelines.sampling.rgbt_pairs import RgbtPairSampler
    from experiments.training import runner
    from experiments.training.box_head import train_box_head
    from experiments.training.datasets import TrainingData
    from mmft_jax.models.registry import get_recipe, get_trainable_config

    runner.join_hosts(options)
    if options.model == "mmft-sam2":
        if options.backbone or options.without or options.fusion:
            raise InputError("--backbone, --without and --fusion do not apply to mmft-sam2")
        train_box_head(options, options.base_weights)
        return
    data = TrainingData.read(options, has_thermal=True)
    videos = [video for source in data.training for video in source]
    model = replace(get_trainable_config(options.model, "train_rgbt"), **dict.fromkeys(options.without, False))
    if options.fusion not in (None, "scaafm"):
        model = replace(model, scaafm=False, fusion=options.fusion)
    recipe = get_recipe(model.name, "train_rgbt")
    is_multi_domain = model.fc6 == "stored"
    if is_multi_domain:
        model = replace(model, domains=len(videos))
        recipe = recipe.scale_to_steps(RGBT_CYCLES * len(videos))
    pretrained = _load_pretrained(options, model)
    if synthetic_count := sum(video.thermal is None for video in videos):
        cli.console.print(f"{synthetic_count} videos have no thermal frames: theirs are synthesised from their masks")
    create_sampler = partial(RgbtPairSampler, canvas=model.canvas, one_video_per_step=is_multi_domain)
    runner.train_model("train_rgbt", options, data, model, pretrained, recipe=recipe, create_sampler=create_sampler)


def _load_pretrained(options: Options, model: RgbtConfig) -> Params:
    from mmft_jax.models.model_file import is_trained_model
    from mmft_jax.models.registry import get_family, resolve_config
    from mmft_jax.models.rgbt import RGBT_FAMILY

    family = get_family(model)
    if options.backbone and options.base_weights:
        raise InputError("--base-weights includes a backbone: pass it or --backbone, not both")
    if options.backbone:
        return family.import_backbone(model, options.backbone)
    if model.fusion and options.base_weights and is_trained_model(options.base_weights):
        trained_model = resolve_config(options.base_weights)
        if isinstance(trained_model, RgbtConfig) and trained_model.fusion == model.fusion:  # its weights are kept
            return RGBT_FAMILY.load_trained_params(model, options.base_weights)
    if options.base_weights or model.name in family.default_weights:
        return family.load_pretrained(model, options.base_weights).params
    cli.console.print("The streams start from random weights. The paper's start from imagenet-vgg-m.mat")
    return {}


if __name__ == "__main__":
    cli.run(Options, main)
