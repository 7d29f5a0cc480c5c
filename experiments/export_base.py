"""Saves a run's base as one half-precision file, as the package ships `mmft-tiny`'s and `rgbt-lite`.

mmft export_base runs/base --out weights
"""

import logging
from dataclasses import dataclass
from pathlib import Path

import tyro

from experiments.common import cli
from mmft_jax.errors import InputError
from mmft_jax.system.storage import is_url, parse_path, path_exists


@dataclass(frozen=True, kw_only=True)
class Options:
    """Save the base of a run's best checkpoint as OUT/MODEL-base.safetensors, for --base-weights.

    The base of rgbt or rgbt-lite is all that tracking needs. To save any other fine-tuned run, use export."""

    run: tyro.conf.Positional[Path]
    out: Path


def main(options: Options) -> None:
    import jax
    import numpy as np

    from mmft_jax.models.registry import get_family
    from mmft_jax.training.run_directory import Run
    from mmft_jax.weights.serialisation import save_weights

    run = Run(options.run)
    output_directory = parse_path(options.out)
    config = run.read_config()
    file_name = f"{config.model.name}-base.safetensors"
    if Path(file_name).name != file_name:
        raise InputError(f"{run.config_file} has a model name that is not a file name: {config.model.name!r}")
    family = get_family(config.model)
    base = family.pack_export(family.load_pretrained(config.model, run.path).params)
    path = output_directory / file_name
    if path_exists(path):
        raise InputError(f"{path} exists: remove it, or choose another --out")
    if max(abs(x).max() for x in jax.tree.leaves(base)) > np.finfo(np.float16).max:
        raise InputError(f"{run.path} has weights too large for half precision: use the run directory itself")
    if not is_url(output_directory):
        output_directory.mkdir(parents=True, exist_ok=True)
    save_weights(path, base, np.float16)
    cli.console.print(f"Wrote {path}")
    if omitted_parts := family.list_omitted_parts(config.model, run.load_best_params()):
        logging.getLogger(__name__).warning(
            f"The file omits what the run has trained ({', '.join(omitted_parts)}), and does not track as the run "
            f"does. To save the whole model, run: mmft export {run.path} --out DIR"
        )


if __name__ == "__main__":
    cli.run(Options, main)
