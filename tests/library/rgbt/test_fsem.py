"""FSEM, compared with a NumPy transcription of the paper's equations."""

import pytest
from layer_reference import apply_with_random_params, assert_close
from rgbt_reference import THERMAL, VISIBLE, apply_fsem, apply_gate, apply_selection, apply_transformer_layer

from mmft_jax.rgbt.fsem import FSEM, FeatureSelection, Gate, TransformerLayer


def test_feature_selection_matches_equations_1_to_4():
    params, output = apply_with_random_params(FeatureSelection(), VISIBLE, THERMAL)
    assert_close(output, apply_selection(VISIBLE, THERMAL, params))


def test_gate_matches_equations_5_to_7():
    params, output = apply_with_random_params(Gate(), VISIBLE)
    assert_close(output, apply_gate(VISIBLE, params))


@pytest.mark.parametrize("inputs", [(VISIBLE,), (VISIBLE, THERMAL)], ids=["encoder", "decoder"])
def test_transformer_layer_matches_equations_8_to_9(inputs):
    params, output = apply_with_random_params(TransformerLayer(), *inputs)
    assert_close(output, apply_transformer_layer(params, *inputs))


def test_fsem_matches_equation_10():
    params, output = apply_with_random_params(FSEM(), VISIBLE, THERMAL)
    assert_close(output, apply_fsem(VISIBLE, THERMAL, params))
