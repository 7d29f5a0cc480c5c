"""Imports `imagenet-vgg-m.mat`, from MatConvNet's models."""

import io
from pathlib import Path

import numpy as np
import scipy.io

from mmft_jax.errors import InputError
from mmft_jax.types import Params

_LAYER_INDICES = {"conv1": 0, "conv2": 4, "conv3": 8}  # in the file's list of layers


def import_vgg_m(path: Path) -> Params:
    """Reads the first three convolutions from `path`. MatConvNet's kernel axes are Flax's: height, width, in, out."""
    try:
        layers = scipy.io.loadmat(io.BytesIO(path.read_bytes()), variable_names=["layers"], simplify_cells=True)[
            "layers"
        ]
        weights = {name: layers[index]["weights"] for name, index in _LAYER_INDICES.items()}
        return {
            name: {"kernel": np.asarray(kernel, np.float32), "bias": np.asarray(bias, np.float32).ravel()}
            for name, (kernel, bias) in weights.items()
        }
    except Exception as error:  # SciPy raises many types for a corrupt file
        raise InputError(f"{path} is not MatConvNet's imagenet-vgg-m.mat ({type(error).__name__}: {error})") from error
