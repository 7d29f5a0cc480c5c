"""Step 1 of the paper's training (Algorithm 1).

mmft pretrain_rgb --model mmft --base-weights transt.pth --data GOT-10k --out runs/step-1
"""

from dataclasses import dataclass

from experiments.common import cli
from experiments.training.options import AdapterOptions
from mmft_jax.errors import InputError
from mmft_jax.modality import Modality


@dataclass(frozen=True, kw_only=True)
class Options(AdapterOptions):
    """Step 1: train the band reduction and the fusion on RGB videos, with the base frozen."""

    bands: int = 16
    """The band count that RGB is repeated over. Step 2 may use any other."""


def main(options: Options) -> None:
    from experiments.training import runner
    from experiments.training.datasets import TrainingData

    runner.join_hosts(options)
    data = TrainingData.read(options)
    for video in data.select_representatives():
        if video.modality is not Modality.RGB:
            raise InputError(f"{video.path} has {video.bands} bands, but step 1 takes RGB: use finetune_hsi")
    model, pretrained = runner.load_base("pretrain_rgb", options, band_counts=(options.bands,))
    runner.train_mmft("pretrain_rgb", options, data, model, pretrained)


if __name__ == "__main__":
    cli.run(Options, main)
