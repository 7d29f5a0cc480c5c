"""Exports `init` and `step` with `jax.export`, for a process that has JAX but not this package."""

from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from flax.traverse_util import flatten_dict, unflatten_dict
from jax import Array
from jaxtyping import Float, Real, UInt32

from mmft_jax.system.atomic_write import write_atomically, write_bytes
from mmft_jax.tracking.interface import AbstractTracker
from mmft_jax.types import AnyArray, Params

FlatParams = dict[str, AnyArray]
FlatState = tuple[Array, ...]


class ExportedTracker(NamedTuple):
    """A tracker whose arguments and results are arrays in built-in containers, which need no registration."""

    init: jax.export.Exported
    """`init.call(params, frame, box, seed)` returns the state. `box` is float32, and `seed` a uint32 scalar."""
    step: jax.export.Exported
    """`step.call(params, state, frame)` returns the state, and a dictionary of the output's fields."""
    params: FlatParams

    def save(self, directory: str | PathLike[str]) -> None:
        """Writes `init.jaxexport`, `step.jaxexport` and `params.npz` to the local `directory`."""
        path = Path(directory)
        path.mkdir(parents=True, exist_ok=True)
        write_bytes(path / "init.jaxexport", bytes(self.init.serialize()))
        write_bytes(path / "step.jaxexport", bytes(self.step.serialize()))
        with write_atomically(path / "params.npz") as partial_path:
            np.savez(partial_path, allow_pickle=False, **self.params)


def export_tracker(
    tracker: AbstractTracker,
    params: Params,
    frame: Real[AnyArray, "height width channels"] | jax.ShapeDtypeStruct,
    *,
    platforms: Sequence[str] | None = None,
) -> ExportedTracker:
    """Lowers the `init` and `step` of any tracker, without compiling them.

    Args:
        tracker: The first result of `load`.
        params: Its parameters. They remain an argument of the exported functions.
        frame: An example of the frames, whose shape and dtype the exported functions require.
        platforms: The platforms to lower for, such as `["cuda"]`. By default, that of this process.
    """
    flat_params = flatten_dict(params, sep="/")
    frame_spec = jax.ShapeDtypeStruct(frame.shape, jax.dtypes.canonicalize_dtype(frame.dtype))
    box_spec = jax.ShapeDtypeStruct((4,), jnp.float32)
    state_specs = []  # the tree of the state, which tracing `init` determines

    def init(flat_params: FlatParams, frame: Array, box: Float[Array, "4"], seed: UInt32[Array, ""]) -> FlatState:
        state = tracker.init(unflatten_dict(flat_params, sep="/"), frame, box, jax.random.key(seed))
        state_specs.append(jax.tree.map(lambda leaf: jax.ShapeDtypeStruct(leaf.shape, leaf.dtype), state))
        return _flatten_state(state)

    def step(flat_params: FlatParams, flat_state: FlatState, frame: Array) -> tuple[FlatState, dict[str, Any]]:
        state = _unflatten_state(flat_state, state_specs[0])
        state, output = tracker.step(unflatten_dict(flat_params, sep="/"), state, frame)
        return _flatten_state(state), _flatten_output(output)

    seed_spec = jax.ShapeDtypeStruct((), jnp.uint32)
    exported_init = jax.export.export(jax.jit(init), platforms=platforms)(flat_params, frame_spec, box_spec, seed_spec)
    flat_state_spec = tuple(jax.ShapeDtypeStruct(aval.shape, aval.dtype) for aval in exported_init.out_avals)
    exported_step = jax.export.export(jax.jit(step), platforms=platforms)(flat_params, flat_state_spec, frame_spec)
    return ExportedTracker(exported_init, exported_step, flat_params)


def _is_prng_key(leaf: Any) -> bool:
    return jnp.issubdtype(leaf.dtype, jax.dtypes.prng_key)


def _flatten_state(state: Any) -> FlatState:
    return tuple(jax.random.key_data(leaf) if _is_prng_key(leaf) else leaf for leaf in jax.tree.leaves(state))


def _unflatten_state(flat_state: FlatState, state_spec: Any) -> Any:
    specs, structure = jax.tree.flatten(state_spec)
    leaves = zip(flat_state, specs, strict=True)
    return jax.tree.unflatten(
        structure, [jax.random.wrap_key_data(leaf) if _is_prng_key(spec) else leaf for leaf, spec in leaves]
    )


def _flatten_output(output: Any) -> dict[str, Array]:
    leaves = jax.tree.leaves_with_path(output)
    return {jax.tree_util.keystr(path, simple=True, separator="/"): leaf for path, leaf in leaves}
