"""Reads the tensors of a PyTorch checkpoint, without PyTorch and without running anything that it names."""

import io
import math
import pickle
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import numpy as np

from mmft_jax.errors import InputError
from mmft_jax.system.storage import wrap_storage_errors

_LEGACY_MAGIC = 0x1950A86A20F9469CFC6C
_DTYPES = {
    "DoubleStorage": "<f8",
    "FloatStorage": "<f4",
    "HalfStorage": "<f2",
    "LongStorage": "<i8",
    "IntStorage": "<i4",
    "ShortStorage": "<i2",
    "CharStorage": "i1",
    "ByteStorage": "u1",
    "BoolStorage": "?",
}


class _Placeholder(dict):
    """Replaces every class and function that a pickle names. It stores items, as `OrderedDict` must."""

    def __init__(self, *args: object, **kwargs: object) -> None:
        super().__init__()

    def __setstate__(self, state: object) -> None:
        pass

    def extend(self, items: object) -> None:
        pass

    append = extend


class _Tensor(NamedTuple):
    storage: str
    offset: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]


class _Unpickler(pickle.Unpickler):
    def __init__(self, file: BinaryIO, dtypes: dict[str, np.dtype]) -> None:
        super().__init__(file, encoding="latin1")
        self._dtypes = dtypes

    def find_class(self, module: str, name: str) -> Any:
        # Each call creates a new object, so a pickle that sets attributes on it modifies no shared state.
        if module == "torch" and name in _DTYPES:
            return _DTYPES[name]
        if module == "torch._utils" and name in ("_rebuild_tensor", "_rebuild_tensor_v2"):
            return lambda *args: _Tensor(*args[:4])
        if module == "torch._utils" and name == "_rebuild_parameter":
            return lambda tensor, *_: tensor
        return type("Placeholder", (_Placeholder,), {})

    def persistent_load(self, pid: Any) -> str:
        _, dtype, key, *_ = pid
        if dtype not in _DTYPES.values():
            raise ValueError("it contains tensors of a type other than plain integers and floats")
        self._dtypes[key] = np.dtype(dtype)
        return key


def _read_zip(file: BinaryIO, dtypes: dict[str, np.dtype]) -> tuple[Any, Callable[[str], bytes]]:
    archive = zipfile.ZipFile(file)
    root_directory = archive.namelist()[0].partition("/")[0]
    content = _Unpickler(io.BytesIO(archive.read(f"{root_directory}/data.pkl")), dtypes).load()
    return content, lambda key: archive.read(f"{root_directory}/data/{key}")


def _read_legacy(file: BinaryIO, dtypes: dict[str, np.dtype]) -> tuple[Any, Callable[[str], bytes]]:
    """Five pickles (magic number, version, machine, content, storage keys), then each storage after its length."""
    if _Unpickler(file, dtypes).load() != _LEGACY_MAGIC:
        raise ValueError("it lacks PyTorch's magic number")
    _, _, content, keys = (_Unpickler(file, dtypes).load() for _ in range(4))
    storages = {key: file.read(int.from_bytes(file.read(8), "little") * dtypes[key].itemsize) for key in keys}
    return content, storages.__getitem__


def _to_array(tensor: _Tensor, data: bytes, dtype: np.dtype) -> np.ndarray:
    if math.prod(tensor.shape) * dtype.itemsize > len(data):
        raise ValueError("a tensor is larger than its data")
    strides = [stride * dtype.itemsize for stride in tensor.strides]
    return np.ndarray(tensor.shape, dtype, data, tensor.offset * dtype.itemsize, strides).copy()


def read_state_dict(path: Path) -> dict[str, np.ndarray]:
    """Reads the tensors under the key `net`, or those of a bare state dict.

    Args:
        path: a file from `torch.save`, in the zip or the legacy container.

    Raises:
        InputError: if the file is unreadable, truncated or corrupt.
    """
    with wrap_storage_errors(f"read {path}"):
        data = path.read_bytes()
    dtypes: dict[str, np.dtype] = {}
    try:
        read_container = _read_zip if data.startswith(b"PK") else _read_legacy
        content, read_storage = read_container(io.BytesIO(data), dtypes)
        return {
            name.removeprefix("module."): _to_array(tensor, read_storage(tensor.storage), dtypes[tensor.storage])
            for name, tensor in content.get("net", content).items()
            if isinstance(tensor, _Tensor)
        }
    except Exception as error:  # a corrupt pickle can raise almost any type
        raise InputError(f"{path} is not a complete PyTorch checkpoint: {error!r}") from error
