"""TransT against the outputs of the original code under seeded weights."""

import json
import zlib
from dataclasses import replace

import jax
import numpy as np
import pytest
from helpers import count_params

from data_pipelines.sampling import pairs
from mmft_jax import boxes
from mmft_jax.bases.transt.losses import LOSS_WEIGHTS
from mmft_jax.config import MODELS
from mmft_jax.initialisation import compute_param_shapes
from mmft_jax.mmft.network import build
from mmft_jax.models.tracker import Tracker
from mmft_jax.normalisation import estimate_normalisation
from mmft_jax.pair import Pair
from mmft_jax.training.step import validation_step
from mmft_jax.weights.serialisation import check_param_shapes
from mmft_jax.weights.torch_checkpoint import read_state_dict
from mmft_jax.weights.transt import convert_transt

pytestmark = pytest.mark.optimised

CONFIG = replace(MODELS["mmft"], adapter=None)
NETWORK = build(CONFIG)


def make_seeded_tensor(key, shape):
    values = np.random.RandomState(zlib.crc32(key.encode())).uniform(-1, 1, shape)
    if len(shape) >= 2:
        values = values * np.sqrt(3 / np.prod(shape[1:])) * (0.5 if "out_proj" in key else 1)
    else:
        values = 1 + 0.25 * values if key.endswith(("weight", "running_var")) else 0.1 * values
    return np.asarray(values, np.float32)


@pytest.fixture(scope="module")
def golden(reference_data_directory):
    return dict(np.load(reference_data_directory / "transt" / "golden.npz"))


@pytest.fixture(scope="module")
def params(reference_data_directory):
    shapes = json.loads((reference_data_directory / "transt" / "state_dict_shapes.json").read_text())
    params = {
        "base": convert_transt({key: make_seeded_tensor(key, shape) for key, shape in shapes.items()}, CONFIG.base)
    }
    check_param_shapes(params, compute_param_shapes(NETWORK), "the seeded weights")
    return jax.device_put(params)


def test_parameter_count():
    assert count_params(compute_param_shapes(NETWORK)) == 23_016_006


def test_forward_pass_matches_original(golden, params):
    def forward(network, template, search):
        features = network.encode(template / 255)
        return features.main, *network.base.predict_tokens(
            network.base.remember(features, None), network.encode(search / 255)
        )

    apply = jax.jit(lambda params, *crops: NETWORK.apply({"params": params}, *crops, method=forward))
    for case in range(4):
        features, logits, cxcywh = apply(params, golden["template"][case], golden["search"][case])
        np.testing.assert_allclose(features[::3, ::3, ::16], golden["template_features"][case], rtol=0, atol=1e-4)
        np.testing.assert_allclose(logits, golden["logits"][case], rtol=0, atol=1e-4)
        np.testing.assert_allclose(cxcywh, golden["boxes"][case], rtol=0, atol=1e-4)


def test_losses_match_original(golden, params):
    gain = np.full(4, 1 / 255, np.float32)
    targets = boxes.cxcywh_to_xywh(golden["loss_targets"])
    batch = Pair(golden["template"], gain, targets, golden["search"], gain, targets)
    terms = jax.jit(lambda params: validation_step(params, batch, network=NETWORK))(params)
    for term_name, golden_name in (("cross_entropy", "loss_ce"), ("l1", "loss_l1"), ("giou", "loss_giou")):
        assert terms[term_name] / LOSS_WEIGHTS[term_name] == pytest.approx(golden[golden_name], abs=1e-4)
    expected = 8.334 * golden["loss_ce"] + 5 * golden["loss_l1"] + 2 * golden["loss_giou"]
    assert terms["loss"] == pytest.approx(expected, abs=1e-4)


def test_tracking_step_matches_original(golden, params):
    tracker = Tracker(NETWORK)
    first, second = golden["frames"]
    init = jax.jit(tracker.init)
    step = jax.jit(tracker.step)
    for case, box in enumerate(golden["first_box"]):
        state = init(params, first, box, jax.random.key(0))
        template = tracker.crop_template(first, box)
        search = tracker.crop_search(state, second)
        np.testing.assert_allclose(255 * template.pixels, golden["template"][case], rtol=0, atol=1)
        np.testing.assert_allclose(255 * search.pixels, golden["search"][case], rtol=0, atol=1)
        np.testing.assert_allclose(step(params, state, second)[1].box, golden["next_box"][case], rtol=0, atol=0.1)


def test_training_crops_match_original(golden):
    first, second = golden["frames"]
    for case, box in enumerate(golden["first_box"]):
        pixels = pairs.crop_with_opencv(
            second, CONFIG.base.search.compute_window(box), 256, estimate_normalisation(first).fill
        )
        np.testing.assert_allclose(pixels.astype(int), golden["search"][case], rtol=0, atol=1)


@pytest.mark.parametrize("container", ["legacy", "zip"])
def test_official_containers_are_read(reference_data_directory, container):
    tensors = read_state_dict(reference_data_directory / "transt" / f"container_{container}.pth")
    assert len(tensors) == 8
    for key, tensor in tensors.items():
        if tensor.ndim:
            np.testing.assert_array_equal(tensor, make_seeded_tensor(key, tensor.shape))
