"""The assembled RGB-thermal network: Eq. 15, the ablations of Table 3, layer sizes and RoI geometry."""

from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from helpers import MICRO_RGBT, random_like
from layer_reference import assert_close
from rgbt_reference import F1, F3, THERMAL, VISIBLE, apply_fsem, compute_channel_weights, compute_spatial_weights

from mmft_jax.initialisation import compute_param_shapes, init_params
from mmft_jax.rgbt.config import RGBT_MODELS
from mmft_jax.rgbt.features import ViewFeatures
from mmft_jax.rgbt.network import RgbtNetwork


@pytest.fixture(scope="module", params=[{}, {"fsem": False}, {"scaafm": False}], ids=["full", "no fsem", "no scaafm"])
def ablation(request):
    """The network of one row of Table 3, and random parameters for it."""
    network = RgbtNetwork(replace(MICRO_RGBT, **request.param))
    return network, random_like(compute_param_shapes(network), seed=2)


@pytest.fixture(scope="module")
def initialised_network():
    network = RgbtNetwork(MICRO_RGBT)
    return network.bind({"params": init_params(network, jax.random.key(0))})


def test_disabled_module_has_no_parameters(ablation):
    network, params = ablation
    assert ("fsem" in params, "scaafm" in params) == (network.config.fsem, network.config.scaafm)


def test_fused_features_match_equation_15(ablation):
    network, params = ablation
    enhancement = apply_fsem(VISIBLE, THERMAL, params["fsem"]) if network.config.fsem else 0
    branch = np.dstack([enhancement + VISIBLE, enhancement + THERMAL])
    if network.config.scaafm:
        channel_weights = compute_channel_weights(branch, params["scaafm"]["channel"])
        branch = channel_weights * branch * compute_spatial_weights(F1, F3, params["scaafm"]["spatial"])
    fused = jax.jit(lambda: network.bind({"params": params}).fuse_features(F1, F3))()
    assert_close(fused, params["gain"] * branch + F1)


@pytest.mark.parametrize("magnitude", [1, 30])
def test_initial_modules_are_close_to_identity(initialised_network, magnitude):
    primary = magnitude * F1

    @jax.jit
    def compute_outputs():
        return initialised_network.enhance_features(primary), initialised_network.fuse_features(primary, magnitude * F3)

    for output in compute_outputs():
        assert 0 < np.linalg.norm(output - primary) / np.linalg.norm(primary) < 0.12


def test_layer_shapes_match_paper():
    shapes = compute_param_shapes(RgbtNetwork(replace(RGBT_MODELS["rgbt"], domains=50)))
    conv_shapes = [layer["kernel"].shape for layer in shapes["streams"]["thermal"].values()]
    assert conv_shapes == [(7, 7, 3, 96), (5, 5, 96, 256), (3, 3, 256, 512)]
    assert [layer["kernel"].shape for layer in shapes["shared"].values()] == [(9216, 512), (512, 512)]
    assert shapes["fc6"].shape == (50, 513, 2)


def test_vgg_roi_is_scaled_box_minus_receptive_field():
    """Each cell of the feature map contains its own coordinates, so a bin's mean is its centre."""
    network = RgbtNetwork(RGBT_MODELS["rgbt"]).bind({"params": {"gain": np.ones(1024)}})
    coordinates = np.dstack(np.meshgrid(*[np.arange(33, dtype=np.float32)] * 2))
    fused = ViewFeatures(coordinates, window=np.array([10.0, 20, 662, 331]))
    pooled = network.pool_samples(fused, jnp.array([[10.0 + 200, 20 + 120, 214, 100]])).reshape(3, 3, 2)
    start = np.array([100 - 10.7, 120 - 10]) / 8
    end = (np.array([207 + 10.7, 220 + 10]) - 75) / 8
    assert_close(pooled[[0, 1, 2], [0, 1, 2]], start + np.outer([1, 3, 5], end - start) / 6)
