"""Saves a run as one file with its config, for --model.

mmft export runs/mine --out my-model
"""

from dataclasses import dataclass
from pathlib import Path

import tyro

from experiments.common import cli
from mmft_jax.system.storage import parse_path


@dataclass(frozen=True, kw_only=True)
class Options:
    """Save a run's best checkpoint as OUT/model.safetensors, which --model takes by path or from Hugging Face."""

    run: tyro.conf.Positional[Path]
    out: Path
    """The output directory: a local path, or gs://BUCKET/PATH."""
    hub_base: str | None = None
    """The Hugging Face name of the run's SAM 2.1 checkpoint, if it is not the default one. The file names the
    checkpoint's revision, and does not copy it."""
    include_base: bool = False
    """Copy SAM 2.1 into the file, so that loading it downloads nothing."""


def main(options: Options) -> None:
    """Writes the model file."""
    from mmft_jax.models.saving import export_run
    from mmft_jax.training.run_directory import Run

    path = export_run(
        Run(options.run), parse_path(options.out), hub_base=options.hub_base, include_base=options.include_base
    )
    cli.console.print(f"Wrote {path}. Track with --model {path}")


if __name__ == "__main__":
    cli.run(Options, main)
