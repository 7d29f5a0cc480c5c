"""Fine-tunes the default model on a few videos, or runs step 2 of the paper's training (Algorithm 2).

mmft finetune_hsi --data my-videos --out runs/mine
mmft finetune_hsi --init runs/step-1 --data HOT --out runs/step-2
"""

from dataclasses import dataclass
from pathlib import Path

from experiments.common import cli
from experiments.training.options import AdapterOptions
from mmft_jax.config import ModelConfig
from mmft_jax.errors import InputError
from mmft_jax.system.storage import parse_path
from mmft_jax.types import Params


@dataclass(frozen=True, kw_only=True)
class Options(AdapterOptions):
    """Fine-tune on your videos, with the base frozen.

    By default, this trains the box head of mmft-sam2, on any modality. With --init, another --model or an option of
    the adapter, such as --fusion, it is the paper's step 2, which trains the band reduction and the fusion.
    """

    init: Path | None = None
    """The step-1 run to start from, of any band count. It provides the model and the base. Without it,
    the band reduction and the fusion are newly initialised. A run with a custom fusion also needs its --fusion."""


def main(options: Options) -> None:
    from experiments.training import runner
    from experiments.training.box_head import train_box_head
    from experiments.training.datasets import TrainingData

    runner.join_hosts(options)
    if _selects_box_head(options):
        train_box_head(options, options.base_weights)
        return
    data = TrainingData.read(options)
    if options.init is None:
        model, pretrained = runner.load_base("finetune_hsi", options, data.band_counts)
    else:
        model, pretrained = _load_initial_run(options.init, options, data.band_counts)
    runner.train_mmft("finetune_hsi", options, data, model, pretrained)


def _selects_box_head(options: Options) -> bool:
    from mmft_jax.training.run_directory import Run

    if options.init or options.fusion or options.channels or options.head_split:
        return False
    if options.model != "mmft-sam2" and (options.model or options.base_weights):
        return False
    run = Run(options.out)
    return not (run.has_checkpoint and getattr(run.read_config().model, "adapter", None))  # such a run resumes


def _load_initial_run(path: Path, options: Options, band_counts: tuple[int, ...]) -> tuple[ModelConfig, Params]:
    """Loads the run of `--init` for `band_counts`, and checks that no other option contradicts it."""
    from mmft_jax.models.mmft import adapt_band_counts, load_run

    run_config, params = load_run(parse_path(path), options.fusion)
    if run_config.model.adapter is None:
        raise InputError(f"{path} has no adapter for --init: to use its base, pass it as --base-weights")
    model, params = adapt_band_counts(run_config.model, params, band_counts)
    if options.base_weights or options.model not in (None, model.name):
        raise InputError(f"{path} has its own base and model ({model.name}): omit --base-weights and --model")
    if options.configure_adapter(model, band_counts) != model:
        raise InputError(f"{path} was trained with another --channels or --head-split")
    return model, params


if __name__ == "__main__":
    cli.run(Options, main)
