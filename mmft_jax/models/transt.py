"""The family of `mmft` and `mmft-tiny`, whose base is TransT."""

from pathlib import Path

from mmft_jax.bases.transt.network import TransT
from mmft_jax.config import MODELS, ModelConfig, TransTConfig
from mmft_jax.initialisation import compute_param_shapes
from mmft_jax.models.family import SHIPPED_WEIGHTS_DIRECTORY
from mmft_jax.models.mmft import MmftFamily
from mmft_jax.training.recipes import select_recipes
from mmft_jax.types import Params
from mmft_jax.weights.resnet import import_resnet
from mmft_jax.weights.serialisation import check_param_shapes
from mmft_jax.weights.transt import import_transt

_MODEL_NAMES = ("mmft", "mmft-tiny")


class TransTFamily(MmftFamily[TransTConfig]):
    """Imports the official `transt.pth`, and ImageNet ResNets as backbones."""

    def import_checkpoint(self, config: ModelConfig, path: Path) -> tuple[ModelConfig, Params]:
        return config, {"base": import_transt(path, config.base)}

    def import_backbone(self, config: ModelConfig, source: str) -> Params:
        backbone = import_resnet(source, config.base.backbone)
        check_param_shapes(backbone, compute_param_shapes(self.build_network(config))["base"]["backbone"], source)
        return {"base": {"backbone": backbone}}


TRANST_FAMILY = TransTFamily(
    kind="transt",
    base_config_type=TransTConfig,
    base_network=TransT,
    models={name: MODELS[name] for name in _MODEL_NAMES},
    recipes=select_recipes(_MODEL_NAMES),
    default_weights={"mmft-tiny": SHIPPED_WEIGHTS_DIRECTORY / "mmft-tiny-base.safetensors"},
    default_backbones={"mmft": "timm/resnet50.tv_in1k"},
    weights_hint="pass the official transt.pth (linked from github.com/chenxin-dlut/TransT) or a train_base run, "
    "or use mmft-tiny, whose base is included",
)
