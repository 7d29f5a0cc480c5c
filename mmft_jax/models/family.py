"""`ModelFamily`: all that distinguishes one kind of model from another."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from typing import Any, Generic, NamedTuple

from jax.typing import DTypeLike

from mmft_jax.config import ConfigT
from mmft_jax.errors import InputError
from mmft_jax.initialisation import compute_param_shapes
from mmft_jax.modality import Modality
from mmft_jax.models.model_file import is_trained_model, open_trained_model
from mmft_jax.system.storage import parse_path, path_exists
from mmft_jax.tracking.interface import AbstractTracker
from mmft_jax.training.recipes import Recipe, Stage
from mmft_jax.training.run_config import CONFIG_TYPES
from mmft_jax.types import Params
from mmft_jax.weights.serialisation import check_param_shapes, load_weights

SHIPPED_WEIGHTS_DIRECTORY = Path(__file__).parents[1] / "weights"


@dataclass(frozen=True, kw_only=True)
class LoadOptions:
    """The arguments of `load`, which documents them."""

    run_path: Path | None
    """The run directory or the model file, or None if the model was selected by name."""
    bands: int | None
    base_weights: str | PathLike[str] | None
    dtype: DTypeLike
    crop_size: int | None
    false_colour: bool
    fusion: str | type | None
    modality: Modality | None


class Pretrained(NamedTuple, Generic[ConfigT]):
    """The result of `ModelFamily.load_pretrained`."""

    config: ConfigT
    """The requested config, with the layer sizes that `params` has."""
    params: Params
    is_complete: bool
    """False if the source lacks some of the parts that tracking needs."""


@dataclass(frozen=True, kw_only=True)
class ModelFamily(ABC, Generic[ConfigT]):
    """The models that have the same type of config, network and tracker. To add a base, use `MmftFamily`."""

    kind: str
    """The family's key, equal to the `kind` of each of its configs."""
    models: Mapping[str, ConfigT]
    """The config of each model name."""
    recipes: Mapping[tuple[str, Stage], Recipe]
    """The recipe of each model name and stage. A stage without one is not supported."""
    modalities: frozenset[Modality]
    """The modalities that the family's tracker accepts."""
    options: frozenset[str] = frozenset()
    """Those of `crop_size` and `fusion` that `load` accepts for this family."""
    default_weights: Mapping[str, str | Path] = field(default_factory=dict)
    """The source of each model name's weights if `base_weights` is not set."""
    default_backbones: Mapping[str, str] = field(default_factory=dict)
    """The source of each model name's backbone in training from scratch. Without one, it is random."""
    weights_hint: str = "train it, and pass the run directory"
    """How to obtain weights for a model that has no default, for the error message."""

    @property
    @abstractmethod
    def config_type(self) -> Any:
        """The type to which a stored config is decoded."""

    @abstractmethod
    def build_network(self, config: ConfigT, dtype: DTypeLike = "float32") -> Any:
        """Builds the Flax module of `config`, which computes in `dtype` and is `Trainable` and `Initialisable`."""

    @abstractmethod
    def load_tracker(self, config: ConfigT, options: LoadOptions) -> tuple[AbstractTracker, Params]:
        """Builds the tracker of `config`, and loads its parameters as `options` specifies."""

    @abstractmethod
    def strip_config(self, config: ConfigT) -> ConfigT:
        """Returns `config` without the parts that pretrained weights omit."""

    @abstractmethod
    def get_frozen_parts(self, config: ConfigT) -> tuple[str, ...]:
        """Returns the top-level parameter keys that training does not update."""

    @abstractmethod
    def get_final_stage(self, config: ConfigT) -> Stage:
        """Returns the last of the stages that train a model with `config`."""

    @abstractmethod
    def list_omitted_parts(self, config: ConfigT, params: Params) -> list[str]:
        """Returns the top-level keys of a run's `params` that tracking uses, but `load_pretrained` omits."""

    def register_types(self) -> None:
        """Makes the family's types known to the lower layers, which do not import the registry."""
        CONFIG_TYPES[self.kind] = self.config_type

    def check_modality(self, modality: Modality | str | None) -> None:
        """Raises `InputError` if `modality` is set and the family's tracker does not accept it."""
        if modality is not None and modality not in self.modalities:
            raise InputError(
                f"`modality='{modality}'` is not supported by {', '.join(self.models)}: "
                f"expected {' or '.join(sorted(self.modalities))}"
            )

    def load_pretrained(self, config: ConfigT, source: str | PathLike[str] | None) -> Pretrained[ConfigT]:
        """Loads the parameters of `strip_config(config)`, and checks their shapes.

        Args:
            config: The model. Parts that it disables are omitted from the result.
            source: A run directory, a file from `export` or `export_base`, or a checkpoint in its authors' format.
                None selects the model's default.

        Raises:
            InputError: If there is no default, or if the source is unreadable or does not match `config`.
        """
        if source is None and config.name not in self.default_weights:
            raise InputError(
                f"model {config.name!r} has no default weights, and needs `base_weights`: {self.weights_hint}"
            )
        path = parse_path(source or self.default_weights[config.name])
        is_original = not is_trained_model(path) and self.is_original_checkpoint(path)
        config, params = self.import_checkpoint(config, path) if is_original else self._read_own_format(config, path)
        stripped_config = self.strip_config(config)
        if source is None and stripped_config == self.strip_config(self.models[config.name]):
            return Pretrained(config, params, is_complete=True)  # tracing the network for its shapes takes seconds

        shapes = compute_param_shapes(self.build_network(stripped_config))
        params = {name: part for name, part in params.items() if name in shapes}
        expected_shapes = {name: shapes[name] for name in params} if is_original else shapes
        check_param_shapes(params, expected_shapes, f"{path}, as the base weights of {config.name},")
        return Pretrained(config, params, is_complete=params.keys() == shapes.keys())

    def _read_own_format(self, config: ConfigT, path: Path) -> tuple[ConfigT, Params]:
        if not path_exists(path):
            raise InputError(f"the base weights {path} do not exist")
        trained = open_trained_model(path)
        if trained is None or not (path.is_dir() or is_trained_model(path)):
            return config, self.unpack_export(load_weights(path))
        run_model = trained.read_config().model
        if run_model.kind != self.kind:
            raise InputError(f"{path} is a run of {run_model.name}, and has no base weights for {config.name}")
        return self.copy_sizes(config, run_model), trained.load_best_params()

    def is_original_checkpoint(self, path: Path) -> bool:
        """Returns whether `path`, which is not a run, is for `import_checkpoint` and not from `export_base`."""
        return path_exists(path) and not path.is_dir() and path.suffix.lower() != ".safetensors"

    def import_checkpoint(self, config: ConfigT, path: Path) -> tuple[ConfigT, Params]:
        """Converts the checkpoint at `path` from its authors' format, and returns `config` with its layer sizes."""
        raise InputError(f"{path} is neither a run directory nor a .safetensors file from export_base")

    def import_backbone(self, config: ConfigT, source: str) -> Params:
        """Loads a pretrained backbone from `source`, a Hugging Face name or a file, as a partial parameter tree."""
        raise InputError(f"`backbone={source!r}` is not supported by model {config.name!r}")

    def copy_sizes(self, config: ConfigT, run_model: ConfigT) -> ConfigT:
        """Returns `config` with those layer sizes of `run_model` that a checkpoint determines. By default, none."""
        return config

    def pack_export(self, params: Params) -> Params:
        """Returns the tree that `export_base` writes for the pretrained `params`."""
        return params

    def unpack_export(self, exported_params: Params) -> Params:
        """The inverse of `pack_export`."""
        return exported_params
