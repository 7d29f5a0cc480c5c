"""`export_tracker`, for each family."""

import jax
import numpy as np
import pytest
from helpers import MICRO, MICRO_RGBT, MICRO_SAM2, random_like

import mmft_jax
from mmft_jax.initialisation import compute_param_shapes
from mmft_jax.models.registry import get_family
from mmft_jax.rgbt.tracker import RgbtTracker

BOX = np.float32([20, 14, 16, 12])
TRACK_SCRIPT = """
import pathlib, sys
import jax, numpy as np

directory = pathlib.Path(sys.argv[1])
init, step = (jax.export.deserialize((directory / f"{name}.jaxexport").read_bytes()) for name in ("init", "step"))
params = dict(np.load(directory / "params.npz"))
frames = np.load(directory / "frames.npy")
state = init.call(params, frames[0], np.float32([20, 14, 16, 12]), np.uint32(3))
print(*step.call(params, state, frames[1])[1]["box"].tolist())
assert "mmft_jax" not in sys.modules and "flax" not in sys.modules
"""


def create_tracker(config):
    network = get_family(config).build_network(config)
    tracker = RgbtTracker(network) if config is MICRO_RGBT else mmft_jax.Tracker(network)
    frames = np.random.default_rng(0).integers(0, 256, (2, 48, 64, 4 if config is MICRO_RGBT else 16), np.uint8)
    return tracker, random_like(compute_param_shapes(network), seed=0, scale=0.1), frames


def list_node_types(structure):
    node_data = structure.node_data()
    return ([node_data[0]] if node_data else []) + [t for child in structure.children() for t in list_node_types(child)]


@pytest.mark.parametrize("config", [MICRO_SAM2, MICRO_RGBT], ids=lambda config: config.kind)
def test_exported_functions_use_only_built_in_types(config):
    tracker, params, frames = create_tracker(config)
    init, step, flat_params = mmft_jax.export_tracker(tracker, params, frames[0])
    for structure in (init.in_tree, init.out_tree, step.in_tree, step.out_tree):
        assert set(list_node_types(structure)) <= {tuple, dict}
    state = jax.eval_shape(init.call, flat_params, frames[0], BOX, np.uint32(0))
    next_state, output = jax.eval_shape(step.call, flat_params, state, frames[1])
    assert [(leaf.shape, np.dtype(leaf.dtype)) for leaf in next_state] == [(leaf.shape, leaf.dtype) for leaf in state]
    assert {"box", "score", "lost"} <= output.keys()


def test_saved_functions_track_in_a_process_with_only_jax(tmp_path, run_python):
    pytest.importorskip("flatbuffers")
    tracker, params, frames = create_tracker(MICRO)
    mmft_jax.export_tracker(tracker, params, frames[0]).save(tmp_path)
    np.save(tmp_path / "frames.npy", frames)
    expected = jax.jit(lambda params, frames: tracker.step(params, tracker.init(params, frames[0], BOX), frames[1]))
    box = np.array(run_python("-c", TRACK_SCRIPT, tmp_path).split(), float)
    np.testing.assert_allclose(box, expected(params, frames)[1].box, atol=1e-3)
