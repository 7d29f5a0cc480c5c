"""Reproduces one of the papers' ablation tables, from training to scores. The same command resumes it.

mmft ablate mmft-2 --base-weights transt.pth --data GOT-10k --data HOT --out runs/table-2
mmft ablate rgbt-3 --base-weights imagenet-vgg-m.mat --data GTOT --data RGBT234 --out runs/rgbt-table-3
"""

from experiments.ablation.options import Options
from experiments.common import cli


def main(options: Options) -> None:
    """Trains, tracks and scores every row that is not finished, and prints the table."""
    from experiments.ablation.runner import run_ablation

    run_ablation(options).print()


if __name__ == "__main__":
    cli.run(Options, main)
