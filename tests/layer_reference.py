"""NumPy reference implementations of standard layers, and helpers to compare a layer with its reference."""

import jax
import numpy as np
from helpers import random_like


def sample_normal(*shape):
    """Returns standard normal values that depend only on `shape`."""
    return np.random.default_rng(shape).standard_normal(shape, np.float32)


def compute_output_and_gradients(function, *inputs):
    """Returns the output of `function`, and its gradients with respect to `inputs` for a random cotangent."""

    def forward_and_backward(*inputs):
        output, pullback = jax.vjp(function, *inputs)
        return output, pullback(sample_normal(*output.shape))

    return jax.jit(forward_and_backward)(*inputs)


def apply_with_random_params(module, *inputs):
    """Returns random parameters for the Flax `module`, and its output for `inputs` under them."""
    params = random_like(jax.eval_shape(module.init, jax.random.key(0), *inputs)["params"], seed=1)
    return params, jax.jit(module.apply)({"params": params}, *inputs)


def assert_close(actual, expected, atol=1e-4):
    np.testing.assert_allclose(actual, expected, atol=atol, rtol=1e-4)


def apply_dense(x, params):
    return x @ params["kernel"] + params["bias"]


def apply_mlp(x, params):
    return apply_dense(np.maximum(apply_dense(x, params["dense_0"]), 0), params["dense_1"])


def standardise_array(x, axis=None):
    return (x - x.mean(axis, keepdims=True)) / np.sqrt(x.var(axis, keepdims=True) + 1e-5)


def apply_layer_norm(x, params):
    return standardise_array(x, axis=-1) * params["scale"] + params["bias"]


def apply_conv(x, params, stride=1, dilation=1, padded=True):
    dilated_size = dilation * (len(params["kernel"]) - 1) + 1
    padding = dilated_size // 2 if padded else 0
    x = np.pad(x, [(padding, padding), (padding, padding), (0, 0)])
    patches = np.lib.stride_tricks.sliding_window_view(x, (dilated_size, dilated_size), axis=(0, 1))
    patches = patches[::stride, ::stride, :, ::dilation, ::dilation]
    return np.tensordot(patches, params["kernel"], ((3, 4, 2), (0, 1, 2))) + params["bias"]


def apply_transposed_conv(x, params, output_shape):
    """Adds the 3×3 kernel, weighted by each input cell, to the output at stride 2."""
    output = np.zeros((2 * x.shape[0] + 1, 2 * x.shape[1] + 1, len(params["bias"])))
    for i, j in np.ndindex(x.shape[:2]):
        output[2 * i : 2 * i + 3, 2 * j : 2 * j + 3] += x[i, j] @ params["kernel"][::-1, ::-1]
    return output[1 : 1 + output_shape[0], 1 : 1 + output_shape[1]] + params["bias"]
