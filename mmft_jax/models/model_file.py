"""A trained model as one safetensors file, whose metadata has its config and the hub revision of its base."""

import re
from collections.abc import Callable
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from flax.traverse_util import flatten_dict, unflatten_dict

from mmft_jax.errors import InputError
from mmft_jax.system.storage import parse_path, path_exists
from mmft_jax.training.recipes import Recipe
from mmft_jax.training.run_config import RunConfig, decode_config
from mmft_jax.training.run_directory import Run
from mmft_jax.types import Params
from mmft_jax.weights.hub import PINNED_NAME
from mmft_jax.weights.sam2 import import_sam2
from mmft_jax.weights.serialisation import read_metadata, read_tensors, write_tensors

FORMAT = "1"
FILE_NAME = "model.safetensors"
"""The name that `export` writes, and that `load` reads in a directory or a hub repository."""

HUB_BASE_IMPORTERS: dict[str, Callable[[str], Params]] = {"sam2": import_sam2}
"""For each kind of model whose base may be on the hub, the function that loads it from `OWNER/NAME@REVISION`."""

# Keys of the metadata.
_FORMAT_KEY = "mmft_jax_model_format"
_CONFIG_KEY = "config"
_BASE_KEY = "base"

# A file from `save` has no training settings. Loading does not use them.
_ABSENT_SETTINGS = {
    "recipe": Recipe(steps=1, learning_rate=1.0, drop_at=None),
    "seed": 0,
    "precision": "float32",
    "data": (),
    "start": "",
}


class ModelFile:
    """The model file at `path`, a result of `parse_path`. It is read like a `Run`."""

    def __init__(self, path: Path) -> None:
        self.path = path

    @cached_property
    def _metadata(self) -> dict[str, str]:
        return read_metadata(self.path)

    @property
    def is_model(self) -> bool:
        """False for any other safetensors file, such as one from `export_base`."""
        return _FORMAT_KEY in self._metadata

    def read_config(self) -> RunConfig:
        """Reads the config. A custom fusion that it names is not imported.

        Raises:
            InputError: If the file is unreadable, is not a model file, or has another format.
        """
        if not self.is_model:
            raise InputError(
                f"{self.path} is not a model file from export. If it holds a base's weights, pass it as `base_weights` "
                "with a model name"
            )
        if self._metadata[_FORMAT_KEY] != FORMAT:
            raise InputError(
                f"cannot read {self.path}: its format is {self._metadata[_FORMAT_KEY]}, and this release reads "
                f"{FORMAT}. Upgrade mmft-jax"
            )
        try:
            stored = msgspec.json.decode(self._metadata.get(_CONFIG_KEY, ""), type=dict)
        except msgspec.MsgspecError as error:
            raise InputError(f"cannot read the config in {self.path}: {error}") from error
        return decode_config(msgspec.json.encode(_ABSENT_SETTINGS | stored), self.path)

    def load_best_params(self) -> Params:
        """Loads all the weights, and downloads the base if the file only names it."""
        kind = self.read_config().model.kind
        tensors = read_tensors(self.path)[0]
        if hub_base := self._metadata.get(_BASE_KEY):
            if kind not in HUB_BASE_IMPORTERS or not re.fullmatch(PINNED_NAME, hub_base):
                raise InputError(f"{self.path} names the base {hub_base!r}: expected SAM 2.1 as OWNER/NAME@COMMIT")
            try:
                tensors = _load_hub_tensors(kind, hub_base) | tensors
            except InputError as error:
                raise InputError(
                    f"cannot load {hub_base}, the base of {self.path}, from Hugging Face "
                    f"({type(error.__cause__ or error).__name__}): for use offline, export it with --include-base"
                ) from error
        return unflatten_dict(tensors, sep="/")


def open_trained_model(source: str | PathLike[str]) -> Run | ModelFile | None:
    """Returns the run or the model file at `source`, which may be the directory of a model file. Otherwise None."""
    path = parse_path(source)
    if not path_exists(path):
        return None
    if path.is_dir() and (Run(path).has_checkpoint_directory or not path_exists(path / FILE_NAME)):
        return Run(path)
    path = path / FILE_NAME if path.is_dir() else path
    return ModelFile(path) if path.suffix.lower() == ".safetensors" else None


def is_trained_model(source: str | PathLike[str]) -> bool:
    """Distinguishes a run with checkpoints or a model file from a base's weights, in any format."""
    trained = open_trained_model(source)
    return trained.has_checkpoint_directory if isinstance(trained, Run) else trained is not None and trained.is_model


def _load_hub_tensors(kind: str, hub_base: str) -> dict[str, np.ndarray]:
    return flatten_dict({"base": HUB_BASE_IMPORTERS[kind](hub_base)}, sep="/")


def select_unshared_params(params: Params, kind: str, hub_base: str) -> Params | None:
    """Returns `params` without the arrays that equal those of `hub_base`, or None if that is not their base."""
    tensors = flatten_dict(params, sep="/")
    hub_tensors = _load_hub_tensors(kind, hub_base)
    shared_names = {name for name, array in hub_tensors.items() if np.array_equal(tensors.get(name, ()), array)}
    if not hub_tensors.keys() <= tensors.keys() or 2 * len(shared_names) < len(hub_tensors):
        return None
    return unflatten_dict({name: array for name, array in tensors.items() if name not in shared_names}, sep="/")


def write_model_file(path: Path, config: RunConfig | dict[str, Any], params: Params, hub_base: str | None) -> None:
    """Atomically writes a model file.

    Args:
        path: A result of `parse_path`.
        config: A run's config, or only its `format`, `stage` and `model`.
        params: The weights, or the result of `select_unshared_params`.
        hub_base: The `OWNER/NAME@COMMIT` that provides the other weights, if there are any.
    """
    metadata = {_FORMAT_KEY: FORMAT, _CONFIG_KEY: msgspec.json.encode(config, enc_hook=_encode_class).decode()}
    write_tensors(path, params, metadata | ({_BASE_KEY: hub_base} if hub_base else {}))


def _encode_class(fusion: Any) -> str:
    return f"{fusion.__module__}:{fusion.__qualname__}"
