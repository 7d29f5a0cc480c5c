"""The families whose network is MMFT: an adapter on a base."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from jax.typing import DTypeLike

from mmft_jax.config import BaseConfigT, ModelConfig
from mmft_jax.errors import InputError
from mmft_jax.initialisation import compute_param_shapes
from mmft_jax.mmft.band_reduction import convert_band_counts
from mmft_jax.mmft.box_tracker import BoxTracker
from mmft_jax.mmft.crop_tracker import CropTracker
from mmft_jax.mmft.fusions import authorise_fusion
from mmft_jax.mmft.network import BASE, BASE_NETWORKS, MMFT, build
from mmft_jax.modality import Modality
from mmft_jax.models.family import LoadOptions, ModelFamily
from mmft_jax.models.model_file import open_trained_model
from mmft_jax.spectra import RGB_CHANNEL_COUNT
from mmft_jax.training.recipes import Stage
from mmft_jax.training.run_config import RunConfig
from mmft_jax.training.run_directory import Run
from mmft_jax.types import Params
from mmft_jax.weights.serialisation import check_param_shapes


@dataclass(frozen=True, kw_only=True)
class MmftFamily(ModelFamily[ModelConfig[BaseConfigT]]):
    """The MMFT models of one base. Its pretrained weights are those of the base, without an adapter."""

    base_config_type: type[BaseConfigT]
    """The frozen dataclass of the base's config, which implements `BaseConfig`."""
    base_network: type
    """The Flax module of the base, which implements `BaseNetwork`. Its constructor takes the config and a dtype."""
    tracker_type: type[CropTracker] = BoxTracker
    """The default requires that the base implements `Base`."""
    modalities: frozenset[Modality] = frozenset({Modality.RGB, Modality.SPECTRAL})
    options: frozenset[str] = frozenset({"fusion"})

    @property
    def config_type(self) -> Any:
        return ModelConfig[self.base_config_type]  # type: ignore[name-defined]

    def register_types(self) -> None:
        super().register_types()
        BASE_NETWORKS[self.kind] = self.base_network

    def build_network(self, config: ModelConfig[BaseConfigT], dtype: DTypeLike = "float32") -> MMFT:
        return build(config, dtype)

    def strip_config(self, config: ModelConfig[BaseConfigT]) -> ModelConfig[BaseConfigT]:
        return replace(config, adapter=None)

    def get_frozen_parts(self, config: ModelConfig[BaseConfigT]) -> tuple[str, ...]:
        return BASE if config.adapter else ()

    def get_final_stage(self, config: ModelConfig[BaseConfigT]) -> Stage:
        return "train_base" if config == self.strip_config(config) else "finetune_hsi"

    def list_omitted_parts(self, config: ModelConfig[BaseConfigT], params: Params) -> list[str]:
        return sorted(params.keys() - set(BASE))

    def pack_export(self, params: Params) -> Params:
        return params["base"]

    def unpack_export(self, exported_params: Params) -> Params:
        return {"base": exported_params}

    def load_tracker(self, config: ModelConfig[BaseConfigT], options: LoadOptions) -> tuple[CropTracker, Params]:
        bands = options.bands
        if options.run_path is None:
            config, params, _ = self.load_pretrained(self.strip_config(config), options.base_weights)
        else:
            run_config, params = load_run(options.run_path, options.fusion)
            config = run_config.model
            if config.adapter and options.modality == Modality.RGB_THERMAL:  # each modality is a view of three bands
                config, params = _select_band_count(run_config, params, RGB_CHANNEL_COUNT, options.run_path)
            elif config.adapter:
                bands = bands or config.adapter.bands
                config, params = _select_band_count(run_config, params, bands, options.run_path)
        config = replace(config, base=self.configure_base(config.base, options))
        return self.tracker_type(self.build_network(config, options.dtype), bands, options.modality), params

    def configure_base(self, base_config: BaseConfigT, options: LoadOptions) -> BaseConfigT:
        """Returns `base_config` with the `options` of `load` applied. By default, none applies."""
        return base_config


def _select_band_count(
    run_config: RunConfig[ModelConfig], params: Params, bands: int, run_path: Path
) -> tuple[ModelConfig, Params]:
    """Adapts a step-1 run to `bands`. A step-2 run has learnt its sensors' bands, so it cannot be adapted."""
    config = run_config.model
    assert config.adapter is not None
    if bands in config.adapter.band_counts:
        return config, params
    if run_config.stage == "finetune_hsi":
        band_counts = " or ".join(map(str, sorted(config.adapter.band_counts)))
        raise InputError(f"{run_path} was trained for {band_counts} bands, but the video has {bands}")
    return adapt_band_counts(config, params, (bands,))


def adapt_band_counts(config: ModelConfig, params: Params, band_counts: tuple[int, ...]) -> tuple[ModelConfig, Params]:
    """Converts the `config` and `params` of a model with an adapter, for sensors with other `band_counts`."""
    assert config.adapter is not None
    band_reduction = convert_band_counts(params["band_reduction"], config.adapter.band_counts, band_counts)
    adapter = replace(config.adapter, bands=band_counts[0], other_bands=band_counts[1:])
    return replace(config, adapter=adapter), params | {"band_reduction": band_reduction}


def load_run(path: Path, fusion: str | type | None = None) -> tuple[RunConfig[ModelConfig], Params]:
    """Loads an MMFT run's config, and all the parameters of its best checkpoint.

    Args:
        path: The run directory, or a model file.
        fusion: The run's fusion. Required if that is a custom one.

    Raises:
        InputError: If `path` is not a readable MMFT run, or if `fusion` is not the run's.
    """
    trained = open_trained_model(path) or Run(path)
    config = trained.read_config()
    if not isinstance(config.model, ModelConfig):
        raise InputError(f"{path} is a {config.stage} run, which has no MMFT adapter")
    model = replace(config.model, adapter=authorise_fusion(config.model.adapter, fusion, path))
    params = trained.load_best_params()
    check_param_shapes(params, compute_param_shapes(build(model)), path)
    return replace(config, model=model), params
