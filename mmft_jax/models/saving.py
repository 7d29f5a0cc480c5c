"""Writes model files: from a run, or from the result of a user's own training loop."""

import logging
import os
from os import PathLike
from pathlib import Path
from typing import Any

import jax
import numpy as np

from mmft_jax.config import NamedConfig
from mmft_jax.errors import InputError
from mmft_jax.initialisation import compute_param_shapes
from mmft_jax.models import model_file
from mmft_jax.models.registry import get_family
from mmft_jax.system.storage import is_url, parse_path, path_exists
from mmft_jax.training import run_config
from mmft_jax.training.run_directory import Run
from mmft_jax.types import Params
from mmft_jax.weights.hub import pin_revision
from mmft_jax.weights.serialisation import check_param_shapes


def save(
    path: str | PathLike[str],
    config: NamedConfig,
    params: Params,
    *,
    hub_base: str | None = None,
    include_base: bool = False,
) -> Path:
    """Writes a model file, which `load` and `track --model` take. It replaces an earlier model file atomically.

    Args:
        path: A file name that ends in `.safetensors`, or a directory for `model.safetensors`.
        config: The config from which the network was built.
        params: All its parameters, trained and frozen.
        hub_base: The Hugging Face name of the base, if it is not the model's default. The file names its revision.
        include_base: Whether to copy a base that is on Hugging Face, so that loading downloads nothing.

    Returns:
        The path of the file.

    Raises:
        InputError: If `params` do not fit `config` or are not finite, or if `path` is another kind of file.
    """
    family = get_family(config)
    check_param_shapes(params, compute_param_shapes(family.build_network(config)), "`params`")
    file_path = parse_path(path)
    file_path = file_path if file_path.suffix.lower() == ".safetensors" else file_path / model_file.FILE_NAME
    if path_exists(file_path) and not model_file.ModelFile(file_path).is_model:
        raise InputError(f"{file_path} exists, and is not a model file: choose another `path`")
    stored_config = {"format": run_config.FORMAT, "stage": family.get_final_stage(config), "model": config}
    _write_model(file_path, stored_config, config, params, hub_base, include_base)
    return file_path


def export_run(run: Run, directory: Path, *, hub_base: str | None = None, include_base: bool = False) -> Path:
    """Writes the best checkpoint of `run` as a model file in `directory`. A custom fusion is not imported.

    `save` documents the other arguments, and the result.

    Raises:
        InputError: If the run is unreadable, or the file exists.
    """
    config = run.read_config()
    path = directory / model_file.FILE_NAME
    if path_exists(path):
        raise InputError(f"{path} exists: remove it, or choose another `out`")
    _write_model(path, config, config.model, run.load_best_params(), hub_base, include_base)
    return path


def _write_model(
    path: Path, stored_config: Any, model: NamedConfig, params: Params, hub_base: str | None, include_base: bool
) -> None:
    if not all(np.isfinite(array).all() for array in jax.tree.leaves(params)):
        raise InputError(f"cannot write {path}: some parameters are not finite")
    if hub_base and (include_base or model.kind not in model_file.HUB_BASE_IMPORTERS):
        raise InputError("`hub_base` applies only to a model on SAM 2.1, and not together with `include_base`")
    pinned_base = None
    if model.kind in model_file.HUB_BASE_IMPORTERS and not include_base:
        pinned_base, params = _omit_hub_base(model, params, hub_base)
    if not is_url(path):
        path.parent.mkdir(parents=True, exist_ok=True)
    model_file.write_model_file(path, stored_config, params, pinned_base)


def _omit_hub_base(model: NamedConfig, params: Params, hub_base: str | None) -> tuple[str | None, Params]:
    """Returns the pinned name of the base and the other parameters, or None and all if the default base differs."""
    name = hub_base or get_family(model).default_weights.get(model.name)
    if name is None:
        return None, params
    try:
        pinned_base = pin_revision(os.fspath(name), "model.safetensors")
        if (unshared_params := model_file.select_unshared_params(params, model.kind, pinned_base)) is None:
            raise InputError(f"the base of the model is not {pinned_base}: set `hub_base` to its Hugging Face name")
    except InputError as error:
        if hub_base:
            raise
        logging.getLogger(__name__).warning(f"The file includes the base, because {error}")
        return None, params
    return pinned_base, unshared_params
