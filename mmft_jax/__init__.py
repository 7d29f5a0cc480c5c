"""Single-object tracking in hyperspectral and RGB-thermal video.

    tracker, params = mmft_jax.load("mmft-tiny", bands=16)
    state = jax.jit(tracker.init)(params, frame, box, key)
    state, out = jax.jit(tracker.step)(params, state, frame)

The names are resolved on first use, so that data workers and `--help` do not load JAX.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from mmft_jax.errors import InputError
    from mmft_jax.mmft.fusions import Fusion
    from mmft_jax.models.jax_export import export_tracker
    from mmft_jax.models.registry import load
    from mmft_jax.models.saving import save
    from mmft_jax.models.tracker import Tracker
    from mmft_jax.rgbt.fusion import RgbtFusion
    from mmft_jax.system.compilation_cache import enable_compilation_cache
    from mmft_jax.tracking.live import LiveTracker

__all__ = [
    "Fusion",
    "InputError",
    "LiveTracker",
    "RgbtFusion",
    "Tracker",
    "enable_compilation_cache",
    "export_tracker",
    "load",
    "save",
]

_MODULE_BY_NAME = {
    "Fusion": "mmft.fusions",
    "InputError": "errors",
    "LiveTracker": "tracking.live",
    "RgbtFusion": "rgbt.fusion",
    "Tracker": "models.tracker",
    "enable_compilation_cache": "system.compilation_cache",
    "export_tracker": "models.jax_export",
    "load": "models.registry",
    "save": "models.saving",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULE_BY_NAME:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_MODULE_BY_NAME[name]}"), name)
