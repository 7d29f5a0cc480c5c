"""Parameter trees: their safetensors files, their digests, and checks of their shapes."""

import hashlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import safetensors
import safetensors.numpy
from flax.traverse_util import flatten_dict, unflatten_dict
from numpy.typing import DTypeLike

from mmft_jax.errors import InputError
from mmft_jax.system.atomic_write import write_bytes
from mmft_jax.system.storage import is_url, wrap_storage_errors
from mmft_jax.types import Params

_FORMAT_METADATA = {"mmft_jax_format": "1"}
_MAX_LISTED_MISMATCHES = 8


def save_weights(path: Path, params: Params, dtype: DTypeLike = np.float32) -> None:
    """Atomically writes `params`, cast to `dtype`, to the safetensors file `path`, which may be in a bucket."""
    write_tensors(path, params, _FORMAT_METADATA, dtype)


def write_tensors(path: Path, params: Params, metadata: dict[str, str], dtype: DTypeLike = np.float32) -> None:
    """As `save_weights`, with the file's `metadata`."""
    tensors = {name: np.asarray(x, dtype, order="C") for name, x in flatten_dict(params, sep="/").items()}
    write_bytes(path, safetensors.numpy.save(tensors, metadata))


def read_tensors(path: Path) -> tuple[dict[str, np.ndarray], dict[str, str]]:
    """Reads the arrays and the metadata of any safetensors file, which may be in a bucket.

    Raises:
        StorageError: if `path` is missing or corrupt.
    """
    with _open_tensors(path) as file:
        return {name: file.get_tensor(name) for name in file.keys()}, file.metadata() or {}  # noqa: SIM118


def read_metadata(path: Path) -> dict[str, str]:
    """As `read_tensors`, without the arrays."""
    with _open_tensors(path) as file:
        return file.metadata() or {}


@contextmanager
def _open_tensors(path: Path) -> Iterator[Any]:
    with wrap_storage_errors(f"read the weights {path}"), ExitStack() as stack:
        local_path = path
        if is_url(path):  # safetensors reads metadata only from a local file
            local_path = Path(stack.enter_context(TemporaryDirectory()), path.name)
            local_path.write_bytes(path.read_bytes())
        yield stack.enter_context(safetensors.safe_open(local_path, "numpy"))


def load_weights(path: Path) -> Params:
    """Reads a file from `save_weights` as a float32 tree. Raises `InputError` if `path` is any other file."""
    tensors, metadata = read_tensors(path)
    if not _FORMAT_METADATA.items() <= metadata.items():
        raise InputError(f"{path} is not a file of weights in a format that this release of mmft-jax writes")
    return unflatten_dict({name: x.astype(np.float32) for name, x in tensors.items()}, sep="/")


def compute_params_digest(params: Params) -> str:
    """Hashes the key names and values of `params` to 16 hexadecimal digits. Runs store the result."""
    hasher = hashlib.sha256()
    for name, x in sorted(flatten_dict(params, sep="/").items()):
        hasher.update(name.encode() + np.asarray(x).tobytes())
    return hasher.hexdigest()[:16]


def _flatten_shapes(tree: Params) -> dict[str, tuple[int, ...]]:
    return {name: x.shape for name, x in flatten_dict(tree, sep="/").items()}


def check_param_shapes(params: Params, shapes: Params, source: object) -> None:
    """Checks that `params` has exactly the model's keys and shapes.

    Args:
        params: the loaded weights.
        shapes: the model's tree, whose leaves have a `shape`.
        source: where `params` came from, for the error message.

    Raises:
        InputError: listing the arrays that are missing, unexpected or of another shape.
    """
    actual = _flatten_shapes(params)
    expected = _flatten_shapes(shapes)
    mismatches = [
        f"{name}: {actual.get(name, 'missing')}, but the model has {expected.get(name, 'none')}"
        for name in sorted(actual | expected)
        if actual.get(name) != expected.get(name)
    ]
    if mismatches:
        lines = mismatches[:_MAX_LISTED_MISMATCHES]
        if len(mismatches) > len(lines):
            lines.append("...")
        raise InputError(f"{source} does not fit the model in {len(mismatches)} arrays:\n  " + "\n  ".join(lines))
