"""Imports SAM 2.1 as transformers saves it: `config.json` and `model.safetensors`."""

import json
import re
from pathlib import Path

import numpy as np
from flax.traverse_util import unflatten_dict

from mmft_jax.config import SAM2, HieraConfig, Sam2Sizes
from mmft_jax.errors import InputError
from mmft_jax.types import Params
from mmft_jax.weights.hub import locate_file
from mmft_jax.weights.serialisation import read_tensors

# Mask prompts, and the memory of an absent target, which is never stored.
_UNUSED = re.compile(
    r"mask_embed\.(conv|layer)|^mask_downsample\.|^no_memory_pos|^no_object|^occlusion|^prompt_encoder\.shared"
)
_RENAMES = (
    (r"^vision_encoder\.|mask_downsampler\.(?=final)|transformer\.|\.attn(?=\.qkv)", ""),
    (r"patch_embed\.projection", "stem"),
    (r"\.attn\.proj", ".out"),
    (r"^(mask_decoder|prompt_encoder)", "decoder"),
    (r"^shared_image_embedding\.positional_embedding", "decoder.frequencies"),
    (r"output_hypernetworks_mlps", "filters"),
    (r"^object_pointer_proj", r"memory_encoder.\g<0>"),
    (r"mask_downsampler\.layers\.(\d)\.", r"mask_\1_"),
    (r"final_conv", "mask_final_conv"),
    (r"memory_fuser\.layers", "fuser"),
    (r"depthwise_conv\.weight", "depthwise_kernel"),
    (r"depthwise_conv\.bias", "depthwise_bias"),
    (r"^memory_temporal_positional_encoding", "memory_attention.ages"),
    (r"^temporal_positional_encoding_projection_layer", "memory_attention.pointer_ages"),
    (r"^no_memory_embedding", "no_memory"),
    (r"(linear|pointwise_conv)1|mlp\.proj_in", "mlp.dense_0"),
    (r"(linear|pointwise_conv)2|mlp\.proj_out", "mlp.dense_1"),
    (r"proj_in", "dense_0"),
    (r"layers\.0(?=\.(weight|bias))", "dense_1"),
    (r"proj_out", "dense_2"),
    (r"q_proj", "query"),
    (r"k_proj", "key"),
    (r"v_proj", "value"),
    (r"o_proj", "out"),
    (r"(_tokens?|_embed)\.weight", r"\1"),
    (r"\.(\d+)", r"_\1"),
)


def _locate_model_file(source: str, name: str) -> Path:
    remedy = (
        f"Download config.json and model.safetensors from huggingface.co/{SAM2} into a directory and pass it as "
        "`base_weights`, or use `model='mmft-tiny'`, which needs no download"
    )
    return locate_file(source, name, remedy)


def read_sizes(source: str) -> Sam2Sizes:
    """Reads the layer sizes from the `config.json` of `source`, a Hugging Face name or a directory."""
    path = _locate_model_file(source, "config.json")
    try:
        stored = json.loads(path.read_bytes())
        hiera = stored["vision_config"]["backbone_config"]
        decoder = stored["mask_decoder_config"]
        return Sam2Sizes(
            backbone=HieraConfig(
                widths=tuple(hiera["embed_dim_per_stage"]),
                depths=tuple(hiera["blocks_per_stage"]),
                heads=tuple(hiera["num_attention_heads_per_stage"]),
                windows=tuple(hiera["window_size_per_stage"]),
                global_blocks=tuple(hiera["global_attention_blocks"]),
                position_side=hiera["window_positional_embedding_background_size"][0],
            ),
            width=decoder["hidden_size"],
            decoder_heads=decoder["num_attention_heads"],
            decoder_ffn_width=decoder["mlp_dim"],
            fuser_width=stored["memory_fuser_intermediate_dim"],
            memory_width=stored["memory_encoder_output_channels"],
            memory_layers=stored["memory_attention_num_layers"],
            memory_ffn_width=stored["memory_attention_feed_forward_hidden_size"],
            frames=stored["num_maskmem"],
            pointers=stored["max_object_pointers_in_encoder"],
        )
    except (OSError, ValueError, LookupError, TypeError) as error:
        raise InputError(
            f"{path} is not the config of a SAM 2.1 video model ({type(error).__name__}: {error})"
        ) from error


def _fold_neck(tensors: dict[str, np.ndarray]) -> None:
    """Folds the two consecutive 1×1 convolutions of each of the two finest maps. The file lists the coarsest first."""
    for level in range(4):
        weight = tensors.pop(f"vision_encoder.neck.convs.{3 - level}.weight")
        bias = tensors.pop(f"vision_encoder.neck.convs.{3 - level}.bias")
        if level < 2:
            second_weight = tensors.pop(f"mask_decoder.conv_s{level}.weight")[..., 0, 0]
            weight = second_weight @ weight[..., 0, 0]
            bias = second_weight @ bias + tensors.pop(f"mask_decoder.conv_s{level}.bias")
        tensors |= {f"neck.{level}.weight": weight, f"neck.{level}.bias": bias}


def _convert_tensor(name: str, x: np.ndarray) -> dict[str, np.ndarray]:
    for pattern, replacement in _RENAMES:
        name = re.sub(pattern, replacement, name)
    module, _, leaf = name.rpartition(".")
    if "upscale_conv" in name:  # as a dense layer whose output is a 2×2 block
        x = x.transpose(2, 3, 1, 0).reshape(-1, len(x)) if leaf == "weight" else np.tile(x, 4)
    if leaf.startswith("pos_embed"):
        x = x[0].transpose(1, 2, 0)
    elif leaf in ("ages", "no_memory"):
        x = x.squeeze()
    elif x.ndim == 4 and x.shape[-1] > 1:
        x = x.transpose(2, 3, 1, 0)
        leaf = leaf.replace("weight", "kernel")
    elif leaf == "weight" and x.ndim == 1:
        leaf = "scale"
    elif leaf == "weight":
        x = x.reshape(len(x), -1).T
        leaf = "kernel"
    if module.endswith("qkv"):
        projections = zip(("query", "key", "value"), np.split(x, 3, axis=-1), strict=True)
        return {f"{module.removesuffix('qkv')}{projection}.{leaf}": array for projection, array in projections}
    return {f"{module}.{leaf}".lstrip("."): x}


def import_sam2(source: str) -> Params:
    """Loads the parameter tree from the `model.safetensors` of `source`, a Hugging Face name or a directory."""
    path = _locate_model_file(source, "model.safetensors")
    tensors = {
        name: x.astype(np.float32, copy=False) for name, x in read_tensors(path)[0].items() if not _UNUSED.search(name)
    }
    try:
        _fold_neck(tensors)
    except KeyError as error:
        raise InputError(f"{path} is not SAM 2.1 as transformers saves it: it has no tensor {error}") from error
    return unflatten_dict({name: x for item in tensors.items() for name, x in _convert_tensor(*item).items()}, sep=".")
