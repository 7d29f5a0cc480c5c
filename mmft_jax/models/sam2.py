"""The family of `mmft-sam2`, whose base is SAM 2.1."""

from dataclasses import replace
from pathlib import Path

from mmft_jax.bases.sam2.network import Sam2
from mmft_jax.config import MODELS, SAM2, ModelConfig, Sam2Config, Sam2Sizes
from mmft_jax.errors import InputError
from mmft_jax.mmft.mask_tracker import MaskTracker
from mmft_jax.modality import Modality
from mmft_jax.models.family import LoadOptions
from mmft_jax.models.mmft import MmftFamily
from mmft_jax.training.recipes import select_recipes
from mmft_jax.types import Params
from mmft_jax.weights.sam2 import import_sam2, read_sizes


class Sam2Family(MmftFamily[Sam2Config]):
    """Imports Hugging Face checkpoints of any size, by name or from a directory."""

    def is_original_checkpoint(self, path: Path) -> bool:
        return not (path.is_file() and path.name.endswith("-base.safetensors"))

    def import_checkpoint(self, config: ModelConfig, path: Path) -> tuple[ModelConfig, Params]:
        if path.is_file():
            raise InputError(
                f"{path} is one file: expected the directory that contains SAM 2.1's config.json and model.safetensors"
            )
        return _replace_sizes(config, read_sizes(path.as_posix())), {"base": import_sam2(path.as_posix())}

    def strip_config(self, config: ModelConfig) -> ModelConfig:
        return replace(config, base=replace(config.base, box_head_width=0), adapter=None)

    def copy_sizes(self, config: ModelConfig, run_model: ModelConfig) -> ModelConfig:
        return _replace_sizes(config, run_model.base.sizes)

    def configure_base(self, base_config: Sam2Config, options: LoadOptions) -> Sam2Config:
        crop_size = base_config.search.size if options.crop_size is None else options.crop_size
        search = replace(base_config.search, size=crop_size)
        return replace(base_config, search=search, adaptive_bands=not options.false_colour)


def _replace_sizes(config: ModelConfig[Sam2Config], sizes: Sam2Sizes) -> ModelConfig[Sam2Config]:
    return replace(config, base=replace(config.base, sizes=sizes))


SAM2_FAMILY = Sam2Family(
    kind="sam2",
    base_config_type=Sam2Config,
    base_network=Sam2,
    tracker_type=MaskTracker,
    models={"mmft-sam2": MODELS["mmft-sam2"]},
    recipes=select_recipes(["mmft-sam2"]),
    modalities=frozenset(Modality),
    options=frozenset({"crop_size", "fusion"}),
    default_weights={"mmft-sam2": SAM2},
)
