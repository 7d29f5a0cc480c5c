"""The table of model families, and the functions that look a model up in it."""

import logging
import os
from os import PathLike
from pathlib import Path
from typing import Any

import jax
from jax.typing import DTypeLike

from mmft_jax.config import NamedConfig
from mmft_jax.errors import InputError
from mmft_jax.modality import Modality
from mmft_jax.models.family import LoadOptions, ModelFamily
from mmft_jax.models.model_file import FILE_NAME, ModelFile, is_trained_model, open_trained_model
from mmft_jax.models.rgbt import RGBT_FAMILY
from mmft_jax.models.sam2 import SAM2_FAMILY
from mmft_jax.models.transt import TRANST_FAMILY
from mmft_jax.system.storage import is_url, parse_path
from mmft_jax.tracking.interface import AbstractTracker
from mmft_jax.training.recipes import Recipe, Stage
from mmft_jax.training.run_directory import Run
from mmft_jax.types import Params
from mmft_jax.weights.hub import locate_file, parse_hub_name

_BUILT_IN_FAMILIES: tuple[ModelFamily, ...] = (SAM2_FAMILY, TRANST_FAMILY, RGBT_FAMILY)

FAMILIES = {family.kind: family for family in _BUILT_IN_FAMILIES}
"""Every family, by its kind."""

_DEFAULT_MODELS = {Modality.RGB: "mmft-sam2", Modality.SPECTRAL: "mmft-sam2", Modality.RGB_THERMAL: "mmft-sam2"}


def register_family(family: ModelFamily) -> None:
    """Makes the models and the runs of `family` available to `load` and to the commands, in this process.

    Raises:
        InputError: If its kind or one of its model names is already registered, or if a config disagrees with them.
    """
    if family.kind in FAMILIES:
        raise InputError(f"a family with kind={family.kind!r} is already registered")
    for name, config in family.models.items():
        if name in get_named_models():
            raise InputError(f"a model named {name!r} is already registered")
        if (config.name, config.kind) != (name, family.kind):
            raise InputError(
                f"models[{name!r}] must have name={name!r} and kind={family.kind!r}, "
                f"got {config.name!r} and {config.kind!r}"
            )
    family.register_types()
    FAMILIES[family.kind] = family


def get_family(config: NamedConfig) -> ModelFamily:
    """Returns the family of the model that `config` describes."""
    return FAMILIES[config.kind]


def get_named_models() -> dict[str, Any]:
    """Returns the config of every model name."""
    return {name: config for family in FAMILIES.values() for name, config in family.models.items()}


def get_trainable_config(name: str, stage: Stage) -> Any:
    """Returns the config of the model `name`, or raises `InputError` if `stage` cannot train that model."""
    get_recipe(name, stage)
    return get_named_models()[name]


def get_recipe(name: str, stage: Stage) -> Recipe:
    """Returns the recipe with which `stage` trains the model `name`, or raises `InputError` if there is none."""
    recipes = {key: recipe for family in FAMILIES.values() for key, recipe in family.recipes.items()}
    if (name, stage) not in recipes:
        supported_names = [model_name for model_name, recipe_stage in recipes if recipe_stage == stage]
        raise InputError(f"{stage} has no recipe for a model named {name!r}: it trains {', '.join(supported_names)}")
    return recipes[name, stage]


def resolve_config(model: str | PathLike[str]) -> NamedConfig:
    """Returns the config of `model`, which `load` documents, or raises `InputError` if there is no such model."""
    return _resolve_model(model)[0]


def _resolve_model(model: str | PathLike[str]) -> tuple[NamedConfig, Path | None]:
    """Returns the config of `model`, and the path of its run or model file unless it is a model name."""
    named_models = get_named_models()
    if isinstance(model, str) and model in named_models:
        return named_models[model], None
    trained: Run | ModelFile | None
    if (isinstance(model, str) or is_url(model)) and (hub_name := parse_hub_name(os.fspath(model))):
        name, file_name = hub_name
        remedy = f"A repository must have the {FILE_NAME} that export writes"
        trained = ModelFile(locate_file(name, file_name or FILE_NAME, remedy))
    elif (trained := open_trained_model(model)) is None:
        raise InputError(
            f"{parse_path(model)} is neither a run directory nor a model ({', '.join(named_models)}), nor a file from "
            "export"
        )
    return trained.read_config().model, trained.path


def get_modalities(model: str | PathLike[str]) -> frozenset[Modality]:
    """Returns the modalities that `model`, which `load` documents, can track."""
    return get_family(resolve_config(model)).modalities


def get_default_model(modality: Modality) -> str:
    """Returns the name of the model that tracks `modality` unless the user selects another."""
    return _DEFAULT_MODELS[modality]


def load(
    model: str | PathLike[str],
    bands: int | None = None,
    *,
    base_weights: str | PathLike[str] | None = None,
    dtype: DTypeLike = "float32",
    crop_size: int | None = None,
    false_colour: bool = False,
    fusion: str | type | None = None,
    modality: Modality | str | None = None,
) -> tuple[AbstractTracker, Params]:
    """Loads a tracker and its parameters.

    Args:
        model: A run directory or its `gs://` URL, whose best checkpoint is loaded; a file from `export` or `save`, by
            path or as `OWNER/NAME[@REVISION]` of a Hugging Face repository; or a model name. `mmft-sam2`,
            `mmft` and `mmft-tiny` load their base without an adapter. `rgbt-lite` and `rgbt` are RGB-thermal.
        bands: The channel count of the frames. A step-2 run accepts only a count that it was trained for, and a
            step-1 run any one count, by default its own. RGB-thermal models accept 4, and others by default any.
        base_weights: For a model name: a run directory, a file from `export_base`, or the original checkpoint.
        dtype: The dtype in which the network computes.
        crop_size: The side of SAM 2.1's search crop, a multiple of 32.
        false_colour: Whether `mmft-sam2` uses false colour instead of fitting a view to the target's spectra.
        fusion: The custom fusion that a run was trained with, as `module:Class` or the class itself. It is required
            for such a run, because importing a module runs its code.
        modality: What the channels of the frames measure: `rgb`, `spectral` or `rgb-thermal`. By default,
            `rgb-thermal` for the RGB-thermal models, and RGB or spectral for the others.

    Raises:
        InputError: If the model or its weights cannot be loaded, or if it does not support an argument.
    """
    config, run_path = _resolve_model(model)
    family = get_family(config)
    family.check_modality(modality)
    options = LoadOptions(
        run_path=run_path,
        bands=bands,
        base_weights=base_weights,
        dtype=dtype,
        crop_size=crop_size,
        false_colour=false_colour,
        fusion=fusion,
        modality=None if modality is None else Modality(modality),
    )
    _check_options(options, family, model)
    tracker, params = family.load_tracker(config, options)
    if base_weights is not None and is_trained_model(base_weights):
        _warn_of_omitted_parts(family, base_weights)
    return tracker, jax.device_put(params)


def _warn_of_omitted_parts(family: ModelFamily, base_weights: str | PathLike[str]) -> None:
    trained = open_trained_model(base_weights)
    assert trained is not None
    if omitted_parts := family.list_omitted_parts(trained.read_config().model, trained.load_best_params()):
        logging.getLogger(__name__).warning(
            f"`base_weights` omits what {base_weights} has trained ({', '.join(omitted_parts)}): pass it as `model` "
            "to use that"
        )


def _check_options(options: LoadOptions, family: ModelFamily, model: str | PathLike[str]) -> None:
    is_run = options.run_path is not None
    if options.bands is not None and options.bands < 1:
        raise InputError(f"`bands` must be at least 1, got {options.bands}")
    if is_run and options.base_weights is not None:
        raise InputError(f"`base_weights` does not apply to {model}, a trained model, which has its own base")
    if is_run and options.false_colour:
        raise InputError(f"`false_colour` does not apply to {model}, a trained model, whose views were learnt")
    if options.crop_size is not None and "crop_size" not in family.options:
        names = [name for other in FAMILIES.values() if "crop_size" in other.options for name in other.models]
        raise InputError(
            f"`crop_size={options.crop_size}` is not supported by model '{model}': "
            f"only {', '.join(names)} has a configurable crop size"
        )
    if options.fusion is not None and not (is_run and "fusion" in family.options):
        raise InputError(f"`fusion={options.fusion!r}` does not apply to {model}, which has no trained fusion")
