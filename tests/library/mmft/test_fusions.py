"""Mixed attention and the fusions, compared with the paper's equations and Table 2."""

import math

import jax
import numpy as np
import pytest
from helpers import count_params
from layer_reference import apply_layer_norm, apply_mlp, apply_with_random_params

from mmft_jax import InputError
from mmft_jax.config import AdapterConfig
from mmft_jax.mmft.fusions import FUSIONS, MMFF, make_initial_weights, resolve_fusion

KEY = jax.random.key(0)


def encode_position(row, column, row_count, column_count, depth):
    axis_depth = depth // 2
    encoding = []
    for index, length in ((row, row_count), (column, column_count)):
        for channel in range(axis_depth):
            angle = (index + 1) / (length + 1e-6) * 2 * math.pi / 10000 ** (2 * (channel // 2) / axis_depth)
            encoding.append(math.cos(angle) if channel % 2 else math.sin(angle))
    return encoding


def compute_reference_mmff(params, views, head_split):
    """Computes Eqs. 1 and 3–6 in NumPy, one head at a time."""
    _, row_count, column_count, channel_count = views.shape
    view_tokens = views.reshape(len(views), -1, channel_count).astype(float)
    fused = sum(weight * tokens for weight, tokens in zip(params["weights"], view_tokens, strict=True))  # Eq. 3
    depth = channel_count // sum(head_split)
    kernels = {name: layer["kernel"] for name, layer in params["attention"].items()}
    positions = np.ndindex(row_count, column_count)
    encoding = np.array([encode_position(*position, row_count, column_count, depth) for position in positions])

    def project_head(tokens, name, head_index):
        return tokens @ kernels[name][:, head_index * depth : (head_index + 1) * depth]

    heads = []
    for source_index, source in enumerate([fused, *view_tokens]):
        for head_index in range(head_split[source_index]):
            query = project_head(fused, "query", len(heads))  # Eq. 4
            key = project_head(source, f"key_{source_index}", head_index)  # Eq. 5
            value = project_head(source, f"value_{source_index}", head_index)
            scores = np.exp((query + encoding) @ (key + encoding).T / math.sqrt(depth))
            heads.append(scores / scores.sum(axis=1, keepdims=True) @ value)  # Eq. 6

    x = fused + apply_layer_norm(np.concatenate(heads, axis=1) @ kernels["out"], params["attention_norm"])  # Eq. 1
    x = x + apply_layer_norm(apply_mlp(x, params["mlp"]), params["mlp_norm"])
    return x.reshape(row_count, column_count, channel_count)


@pytest.mark.parametrize(
    ("config", "head_split"),
    [
        (AdapterConfig(), (2, 2, 2, 2)),
        (AdapterConfig(fusion="mmff-na"), (5, 1, 1, 1)),
        (AdapterConfig(fusion="self-attention"), (8, 0, 0, 0)),
        (AdapterConfig(head_split=(0, 1, 2, 1)), (0, 1, 2, 1)),
        (AdapterConfig(channels=6), (4, 2, 2)),
        (AdapterConfig(channels=12), (4, 1, 1, 1, 1)),
        (AdapterConfig(channels=15), (3, 1, 1, 1, 1, 1)),
    ],
)
def test_mmff_matches_paper_equations(config, head_split):
    views = np.random.default_rng(0).standard_normal((config.views, 3, 5, 32), np.float32)
    params, fused = apply_with_random_params(resolve_fusion(config.fusion)(config), views)
    np.testing.assert_allclose(fused, compute_reference_mmff(params, views, head_split), atol=2e-5)


@pytest.mark.parametrize(
    ("name", "expected_millions"),
    # Table 2 minus its baseline's 18.54 M. MMFF omits the 6.29 M key and value weights that no head uses.
    [
        ("add", 0),
        ("weighted", 0),
        ("concat", 21.69 - 18.54),
        ("self-attention", 31.15 - 18.54),
        ("concat-attention", 62.61 - 18.54),
        ("mmff-na", 37.44 - 18.54 - 6.29),
        ("mmff", 37.44 - 18.54 - 6.29),
    ],
)
def test_parameter_count_matches_table_2(name, expected_millions):
    views = jax.ShapeDtypeStruct((3, 16, 16, 1024), np.float32)
    shapes = jax.eval_shape(FUSIONS[name](AdapterConfig()).init, KEY, views)
    assert count_params(shapes) / 1e6 == pytest.approx(expected_millions, abs=0.025)


@pytest.mark.parametrize("name", FUSIONS)
def test_initial_fusion_is_weighted_sum(name):
    views = np.random.default_rng(0).standard_normal((3, 4, 4, 16), np.float32)
    fused, _ = jax.jit(FUSIONS[name](AdapterConfig()).init_with_output)(KEY, views)
    weights = [1, 1, 1] if name == "add" else [0.9, 0.05, 0.05]
    np.testing.assert_allclose(fused, np.tensordot(weights, views, axes=1), atol=1e-5)


@pytest.mark.parametrize("view_count", [2, 3, 4, 5])
def test_initial_view_weights_sum_to_one(view_count):
    assert make_initial_weights(view_count).sum() == pytest.approx(1)


@pytest.mark.parametrize("head_split", [(2, 2, 2), (1, 1, 1, 2), (3, -1, 1, 1)])
def test_invalid_head_split_raises_input_error(head_split):
    with pytest.raises(InputError, match="head_split"):
        jax.eval_shape(MMFF(AdapterConfig(head_split=head_split)).init, KEY, np.zeros((3, 2, 2, 16), np.float32))


@pytest.mark.parametrize("name", ["mmf", "no_such_module:Mine", "os:system"])
def test_invalid_fusion_name_raises_input_error(name):
    with pytest.raises(InputError, match=name):
        resolve_fusion(name)
