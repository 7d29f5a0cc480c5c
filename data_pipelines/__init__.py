"""Files to sequences to batches, on NumPy and OpenCV.

    sequence = data_pipelines.open_sequence("clip.mp4")
    batches = data_pipelines.load_batches("my-videos", "mmft-tiny")

The names are resolved on first use, so that importing the package loads no other library.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from data_pipelines.datasets.opening import open_sequence
    from data_pipelines.sampling.loading import load_batches

__all__ = ["load_batches", "open_sequence"]

_MODULE_BY_NAME = {"load_batches": "sampling.loading", "open_sequence": "datasets.opening"}


def __getattr__(name: str) -> Any:
    if name not in _MODULE_BY_NAME:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_MODULE_BY_NAME[name]}"), name)
