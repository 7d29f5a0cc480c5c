"""A newly initialised MMFT network, compared with its base tracker on RGB input."""

from dataclasses import replace

import jax
import numpy as np
import pytest
from helpers import MICRO

from mmft_jax.mmft.network import build, fresh_params

BASE_CONFIG = replace(MICRO, adapter=None)
_RNG = np.random.default_rng(0)
RGB_CROPS = [_RNG.uniform(size=(size, size, 3)).astype(np.float32) for size in (16, 32)]
SPECTRAL_CROPS = [np.repeat(rgb[..., ::-1], [5, 6, 5], axis=-1) for rgb in RGB_CROPS]


def predict_tokens(config, params, crops):
    """Returns the logits and the box of every search token, for the template and the search in `crops`."""

    def predict(network, template, search):
        return network.base.predict_tokens(
            network.base.remember(network.encode(template), None), network.encode(search)
        )

    outputs = jax.jit(lambda params: build(config).apply({"params": params}, *crops, method=predict))(params)
    return np.concatenate(outputs, axis=1)


@pytest.fixture(scope="module")
def params():
    return fresh_params(build(MICRO), jax.random.key(0))


@pytest.fixture(scope="module")
def base_predictions(params):
    return predict_tokens(BASE_CONFIG, {"base": params["base"]}, RGB_CROPS)


def test_initial_adapter_changes_base_predictions(params, base_predictions):
    assert abs(predict_tokens(MICRO, params, SPECTRAL_CROPS) - base_predictions).max() > 1e-3


def test_adapter_with_only_first_view_equals_base(params, base_predictions):
    fusion = params["fusion"] | {"weights": np.array([1, 0, 0], np.float32)}
    actual = predict_tokens(MICRO, params | {"fusion": fusion}, SPECTRAL_CROPS)
    np.testing.assert_allclose(actual, base_predictions, atol=1e-5)


def test_network_without_adapter_uses_false_colour(params, base_predictions):
    actual = predict_tokens(BASE_CONFIG, {"base": params["base"]}, SPECTRAL_CROPS)
    np.testing.assert_allclose(actual, base_predictions, atol=1e-5)
