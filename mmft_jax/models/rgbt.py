"""The family of `rgbt` and `rgbt-lite`, the RGB-thermal trackers with an online classifier."""

from dataclasses import replace
from pathlib import Path

import jax
from jax.typing import DTypeLike

from mmft_jax.config import AdapterConfig
from mmft_jax.errors import InputError
from mmft_jax.initialisation import compute_param_shapes, init_params
from mmft_jax.mmft.fusions import authorise_fusion, resolve_fusion
from mmft_jax.modality import Modality
from mmft_jax.models.family import SHIPPED_WEIGHTS_DIRECTORY, LoadOptions, ModelFamily
from mmft_jax.models.model_file import open_trained_model
from mmft_jax.rgbt.config import RESNET_18, RGBT_MODELS, RgbtConfig
from mmft_jax.rgbt.fusion import RgbtFusion
from mmft_jax.rgbt.network import RgbtNetwork
from mmft_jax.rgbt.tracker import RgbtTracker
from mmft_jax.rgbt_normalisation import RGBT_CHANNEL_COUNT
from mmft_jax.training.recipes import Stage, select_recipes
from mmft_jax.types import Params
from mmft_jax.weights.resnet import import_resnet
from mmft_jax.weights.serialisation import check_param_shapes

_TWO_VIEWS = AdapterConfig(channels=6)
"""The config of a `Fusion` whose views are the visible and the thermal stream."""


class RgbtFamily(ModelFamily[RgbtConfig]):
    """Its pretrained weights omit the fc6 table and a custom fusion. `imagenet-vgg-m.mat` has only the two streams."""

    @property
    def config_type(self) -> type[RgbtConfig]:
        return RgbtConfig

    def build_network(self, config: RgbtConfig, dtype: DTypeLike = "float32") -> RgbtNetwork:
        if config.fusion is None:
            return RgbtNetwork(config, dtype)
        fusion_type = resolve_fusion(config.fusion, (RgbtFusion,))
        fusion = fusion_type(dtype) if issubclass(fusion_type, RgbtFusion) else fusion_type(_TWO_VIEWS, dtype)
        return RgbtNetwork(config, dtype, fusion)

    def strip_config(self, config: RgbtConfig) -> RgbtConfig:
        return replace(config, domains=0, fusion=None)

    def get_final_stage(self, config: RgbtConfig) -> Stage:
        return "train_rgbt"

    def list_omitted_parts(self, config: RgbtConfig, params: Params) -> list[str]:
        return ["fusion"] if config.fusion else []

    def get_frozen_parts(self, config: RgbtConfig) -> tuple[str, ...]:
        return ("base",) if config.streams == "resnet-18" else ()

    def load_tracker(self, config: RgbtConfig, options: LoadOptions) -> tuple[RgbtTracker, Params]:
        if options.bands not in (None, RGBT_CHANNEL_COUNT):
            raise InputError(
                f"model {config.name!r} takes three visible channels and a thermal one, got bands={options.bands}"
            )
        if options.run_path is not None:
            config = replace(authorise_fusion(config, options.fusion, options.run_path), domains=0)
            return RgbtTracker(self.build_network(config, options.dtype)), self.load_trained_params(
                config, options.run_path
            )
        config, params, is_complete = self.load_pretrained(self.strip_config(config), options.base_weights)
        network = self.build_network(config, options.dtype)
        if not is_complete:
            params |= init_params(network, jax.random.key(0), skipped_parts=tuple(params))
        return RgbtTracker(network), params

    def load_trained_params(self, config: RgbtConfig, path: Path) -> Params:
        """Loads the parameters of `config` but the fc6 table from the run or model file `path`, and checks them."""
        trained = open_trained_model(path)
        assert trained is not None
        shapes = compute_param_shapes(self.build_network(replace(config, domains=0)))
        params = {name: part for name, part in trained.load_best_params().items() if name in shapes}
        check_param_shapes(params, shapes, path)
        return params

    def import_checkpoint(self, config: RgbtConfig, path: Path) -> tuple[RgbtConfig, Params]:
        from mmft_jax.weights.vgg_m import import_vgg_m  # SciPy is slow to import

        return config, {"streams": dict.fromkeys(("visible", "thermal"), import_vgg_m(path))}

    def import_backbone(self, config: RgbtConfig, source: str) -> Params:
        if config.streams != "resnet-18":
            return super().import_backbone(config, source)
        backbone = import_resnet(source, RESNET_18)
        check_param_shapes(backbone, compute_param_shapes(self.build_network(config))["base"], source)
        return {"base": backbone}


RGBT_FAMILY = RgbtFamily(
    kind="rgbt",
    models=RGBT_MODELS,
    recipes=select_recipes(RGBT_MODELS),
    modalities=frozenset({Modality.RGB_THERMAL}),
    options=frozenset({"fusion"}),
    default_weights={"rgbt-lite": SHIPPED_WEIGHTS_DIRECTORY / "rgbt-lite-base.safetensors"},
    weights_hint="train it with train_rgbt and pass the run directory as the model, "
    "or use rgbt-lite, whose weights are included",
)
