"""The RGB-thermal paper's equations, transcribed to NumPy with the paper's symbols, and inputs for them."""

import numpy as np
from layer_reference import (
    apply_conv,
    apply_dense,
    apply_layer_norm,
    apply_mlp,
    apply_transposed_conv,
    standardise_array,
)
from scipy import signal
from scipy.special import expit, softmax

_RNG = np.random.default_rng(0)
VISIBLE, THERMAL = _RNG.standard_normal((2, 7, 6, 8), np.float32)
F1 = np.concatenate([VISIBLE, THERMAL], axis=-1)
F2 = _RNG.standard_normal((7, 6, 16), np.float32)
F3 = _RNG.standard_normal((5, 5, 16), np.float32)


def apply_selection(visible, thermal, params):
    v1 = apply_conv(visible, params["visible_1x1"])
    i1 = apply_conv(thermal, params["thermal_1x1"])
    v3 = apply_conv(visible, params["visible_3x3"])
    i3 = apply_conv(thermal, params["thermal_3x3"])
    y = v3 + i1 + v1 + i3  # Eq. 1
    w = softmax(apply_mlp(y.mean(axis=(0, 1)), params["weights"]).reshape(4, -1), axis=0)  # Eq. 2
    return i1 * w[1] + v1 * w[0], i3 * w[3] + v3 * w[2]  # Eqs. 3 and 4


def apply_gate(z, params):
    return z * expit(apply_dense(z, params["conv"]))  # Eqs. 5 to 7


def apply_transformer_layer(params, x, memory=None):
    tokens = apply_layer_norm(x, params["query_norm"]).reshape(-1, 8)
    source = tokens if memory is None else apply_layer_norm(memory, params["memory_norm"]).reshape(-1, 8)
    attention = params["attention"]
    q = apply_dense(tokens, attention["query"])  # Eq. 8
    k = apply_dense(source, attention["key"])
    v = apply_dense(source, attention["value"])
    x = x + apply_dense(softmax(q @ k.T / np.sqrt(8), axis=1) @ v, attention["out"]).reshape(x.shape)  # Eq. 9
    return x + apply_mlp(apply_layer_norm(x, params["mlp_norm"]), params["mlp"])


def apply_fsem(visible, thermal, params):
    z1, z3 = apply_selection(visible, thermal, params["selection"])
    m1 = apply_gate(z1, params["gate_1x1"])
    m3 = apply_gate(z3, params["gate_3x3"])
    m = apply_gate(visible + thermal, params["gate"])
    encoded = apply_transformer_layer(params["encoder_1x1"], m1) + apply_transformer_layer(params["encoder_3x3"], m3)
    decoded = apply_transformer_layer(params["decoder_1x1"], m, m1)
    decoded += apply_transformer_layer(params["decoder_3x3"], m, m3)
    return apply_layer_norm(apply_transformer_layer(params["encoder"], encoded + decoded), params["norm"])  # Eq. 10


def compute_channel_weights(f2, params):
    return 16 * softmax(apply_mlp(standardise_array(f2.mean(axis=(0, 1))), params["mlp"]))  # Eq. 11


def compute_spatial_weights(f1, f3, params):
    correlation = standardise_array(np.dstack([signal.correlate2d(f1[..., c], f3[..., c], "same") for c in range(16)]))
    w1 = standardise_array(correlation.max(axis=-1))  # Eq. 12
    c3 = np.maximum(apply_conv(np.dstack([standardise_array(f1), correlation]), params["conv3"], stride=2), 0)
    c4 = np.maximum(apply_conv(c3, params["conv4"], stride=2), 0)
    upsampled = np.maximum(apply_transposed_conv(c4, params["deconv1"], c3.shape), 0)
    w2 = apply_transposed_conv(upsampled, params["deconv2"], f1.shape)  # Eq. 13
    weight_maps = np.dstack([w1, w2])
    return expit((softmax(weight_maps, axis=-1) * weight_maps).sum(axis=-1, keepdims=True))  # Eq. 14
