"""Imports the official TransT checkpoint."""

from pathlib import Path

import numpy as np

from mmft_jax.config import TransTConfig
from mmft_jax.errors import InputError
from mmft_jax.types import Params
from mmft_jax.weights.resnet import convert_resnet
from mmft_jax.weights.torch_checkpoint import read_state_dict


def convert_transt(tensors: dict[str, np.ndarray], config: TransTConfig) -> Params:
    """Converts TransT's state dict to the base's parameter tree.

    Args:
        tensors: the arrays, with the official names.
        config: the base's layer counts.

    Raises:
        KeyError: if a tensor is missing.
    """

    def convert_linear(weight: np.ndarray, bias: np.ndarray) -> Params:
        kernel = weight.reshape(len(weight), -1).T
        return {"kernel": np.ascontiguousarray(kernel, np.float32), "bias": bias.astype(np.float32)}

    def convert_dense(name: str) -> Params:
        return convert_linear(tensors[f"{name}.weight"], tensors[f"{name}.bias"])

    def convert_mlp(*names: str) -> Params:
        return {f"dense_{index}": convert_dense(name) for index, name in enumerate(names)}

    def convert_norm(name: str) -> Params:
        return {
            "scale": tensors[f"{name}.weight"].astype(np.float32),
            "bias": tensors[f"{name}.bias"].astype(np.float32),
        }

    def convert_attention(name: str, norm_name: str) -> Params:
        stacked = (np.split(tensors[f"{name}.in_proj_{part}"], 3) for part in ("weight", "bias"))
        projections = dict(zip(("query", "key", "value"), map(convert_linear, *stacked), strict=True))
        return {
            "attention": projections | {"out": convert_dense(f"{name}.out_proj")},
            "attention_norm": convert_norm(norm_name),
        }

    def convert_ffn(name: str, norm_name: str) -> Params:
        return {"ffn": convert_mlp(f"{name}1", f"{name}2"), "ffn_norm": convert_norm(norm_name)}

    prefix = "featurefusion_network.decoder.layers.0"
    matching = {
        "decoder": convert_attention(f"{prefix}.multihead_attn", f"{prefix}.norm1")
        | convert_ffn(f"{prefix}.linear", f"{prefix}.norm2"),
        "decoder_norm": convert_norm("featurefusion_network.decoder.norm"),
    }
    for layer in range(config.layers):
        prefix = f"featurefusion_network.encoder.layers.{layer}"
        for stream_number, stream in enumerate(("template", "search"), start=1):
            matching[f"{stream}_self_{layer}"] = convert_attention(
                f"{prefix}.self_attn{stream_number}", f"{prefix}.norm{stream_number}1"
            )
            cross = convert_attention(f"{prefix}.multihead_attn{stream_number}", f"{prefix}.norm{stream_number}2")
            matching[f"{stream}_cross_{layer}"] = cross | convert_ffn(
                f"{prefix}.linear{stream_number}", f"{prefix}.norm{stream_number}3"
            )
    return {
        "backbone": convert_resnet(tensors, config.backbone, prefix="backbone.0.body."),
        "projection": convert_dense("input_proj"),
        "matching": matching,
        "class_head": convert_mlp(*(f"class_embed.layers.{index}" for index in range(3))),
        "box_head": convert_mlp(*(f"bbox_embed.layers.{index}" for index in range(3))),
    }


def import_transt(path: Path, config: TransTConfig) -> Params:
    """Loads `transt.pth` from `path` for a base with `config`. Raises `InputError` if it is any other file."""
    try:
        return convert_transt(read_state_dict(path), config)
    except KeyError as error:
        raise InputError(f"{path} is not a complete TransT checkpoint: it has no tensor {error}") from error
