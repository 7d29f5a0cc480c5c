"""Imports ResNets saved by torchvision, timm or transformers."""

import re

import numpy as np

from mmft_jax.config import ResNetConfig
from mmft_jax.errors import InputError
from mmft_jax.system.storage import parse_path, path_exists
from mmft_jax.types import Params
from mmft_jax.weights.hub import locate_file
from mmft_jax.weights.serialisation import read_tensors

_BATCH_NORM_EPSILON = 1e-5


def _convert_conv_norm(tensors: dict[str, np.ndarray], conv: str, norm: str) -> Params:
    """Folds BatchNorm's running statistics into its scale and bias."""
    scale = tensors[f"{norm}.weight"] / np.sqrt(tensors[f"{norm}.running_var"].astype(float) + _BATCH_NORM_EPSILON)
    bias = tensors[f"{norm}.bias"] - scale * tensors[f"{norm}.running_mean"]
    arrays = {"kernel": tensors[f"{conv}.weight"].transpose(2, 3, 1, 0), "scale": scale, "bias": bias}
    return {name: np.ascontiguousarray(x, np.float32) for name, x in arrays.items()}


def convert_resnet(tensors: dict[str, np.ndarray], config: ResNetConfig, prefix: str = "") -> Params:
    """Converts a ResNet's first three stages to the backbone's parameter tree.

    Args:
        tensors: a state dict with torchvision's names.
        config: the backbone's block type and depths.
        prefix: what precedes each name in `tensors`.

    Raises:
        KeyError: if a tensor is missing.
        InputError: if a stage has more blocks than `config.depths`.
    """
    params = {"stem": _convert_conv_norm(tensors, f"{prefix}conv1", f"{prefix}bn1")}
    for stage, depth in enumerate(config.depths, start=1):
        if f"{prefix}layer{stage}.{depth}.conv1.weight" in tensors:
            raise InputError(f"the ResNet has more blocks in layer{stage} than the model's {depth}")
        for index in range(depth):
            block_name = f"{prefix}layer{stage}.{index}"
            conv_numbers = range(1, 4 if config.bottleneck else 3)
            block = {
                f"conv{i}": _convert_conv_norm(tensors, f"{block_name}.conv{i}", f"{block_name}.bn{i}")
                for i in conv_numbers
            }
            if f"{block_name}.downsample.0.weight" in tensors:
                block["shortcut"] = _convert_conv_norm(
                    tensors, f"{block_name}.downsample.0", f"{block_name}.downsample.1"
                )
            params[f"layer{stage}_{index}"] = block
    return params


def _to_torchvision_name(name: str) -> str:
    """Translates a tensor name from transformers to torchvision. Other names are returned unchanged."""
    name = name.removeprefix("resnet.").replace("embedder.embedder.", "layer.0.")
    name = re.sub(r"encoder\.stages\.(\d)\.layers", lambda m: f"layer{int(m[1]) + 1}", name)
    name = re.sub(r"layer\.(\d)\.convolution", lambda m: f"conv{int(m[1]) + 1}", name)
    name = re.sub(r"layer\.(\d)\.normalization", lambda m: f"bn{int(m[1]) + 1}", name)
    return name.replace("shortcut.convolution", "downsample.0").replace("shortcut.normalization", "downsample.1")


def import_resnet(source: str, config: ResNetConfig) -> Params:
    """Loads an ImageNet ResNet as the backbone's parameter tree.

    Args:
        source: a Hugging Face name such as `timm/resnet50.tv_in1k`, a safetensors file, or its directory.
        config: the backbone's block type and depths.

    Raises:
        InputError: if `source` cannot be read, or is another architecture.
    """
    path = parse_path(source)
    if not (path_exists(path) and path.is_file()):
        remedy = "Download its model.safetensors from huggingface.co, and pass that file's path"
        path = locate_file(source, "model.safetensors", remedy)
    tensors = {_to_torchvision_name(name): x for name, x in read_tensors(path)[0].items()}
    try:
        return convert_resnet(tensors, config)
    except KeyError as error:
        raise InputError(f"{source} is not the model's kind of ResNet: it has no tensor {error}") from error
