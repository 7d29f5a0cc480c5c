"""The paths that only a GPU or TPU takes. Without one, they can be lowered but not run."""

from dataclasses import replace
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from helpers import MICRO_RGBT, random_pairs
from jax._src.cudnn import fused_attention_stablehlo

import mmft_jax
from mmft_jax.config import MODELS
from mmft_jax.initialisation import compute_param_shapes
from mmft_jax.layers import attention
from mmft_jax.mmft.network import build
from mmft_jax.rgbt import network as rgbt
from mmft_jax.rgbt.views import RgbtPair, View
from mmft_jax.training import loop
from mmft_jax.training.optimiser import build_optimiser
from mmft_jax.training.recipes import RECIPES
from mmft_jax.training.step import TrainState

KEY = jax.random.key(0)


@pytest.fixture(params=["cuda", "tpu"])
def lower(request, monkeypatch):
    """Returns a function that lowers a program to text. For CUDA, the cuDNN checks are stubbed."""
    if request.param == "cuda":
        monkeypatch.setattr(attention, "has_cudnn_attention", lambda: True)
        monkeypatch.setattr(fused_attention_stablehlo, "check_cudnn_version", lambda: 91000)

    def lower(function, *arguments):
        text = jax.jit(function).trace(*arguments).lower(lowering_platforms=(request.param,)).as_text()
        assert "callback" not in text
        return text

    lower.is_cuda = request.param == "cuda"
    return lower


def make_step_call(network, recipe, params, frozen, batch, accumulation=1):
    state = jax.eval_shape(partial(TrainState.create, optimiser=build_optimiser(recipe)), params)
    return loop.build_step_functions(recipe, network, accumulation).update, state, frozen, loop.shard_batch(batch), KEY


def test_batched_tracking_step_lowers(lower):
    tracker = mmft_jax.Tracker(build(MODELS["mmft"], "bfloat16"), 16)
    params = compute_param_shapes(tracker.network)
    frame = jax.ShapeDtypeStruct((256, 512, 16), np.uint16)
    state = jax.eval_shape(tracker.init, params, frame, np.ones(4), KEY)
    text = lower(jax.vmap(tracker.step, (None, 0, None)), params, jax.eval_shape(stack_twice, state), frame)
    assert jax.eval_shape(tracker.step, params, state, frame)[0] == state
    assert "stablehlo.while" not in text  # the loops over heads and tokens are for CPUs
    assert ("fmha" in text or "CustomSPMDPartitioning" in text) == lower.is_cuda


def stack_twice(tree):
    return jax.tree.map(lambda x: jnp.stack([x, x]), tree)


def test_mmft_step_computes_no_backbone_gradient(lower):
    shapes = compute_param_shapes(network := build(MODELS["mmft"], "bfloat16"))
    frozen = {"base": shapes.pop("base")}
    batch = random_pairs(0, 2, config=MODELS["mmft"])
    text = lower(*make_step_call(network, RECIPES["mmft", "finetune_hsi"], shapes, frozen, batch, accumulation=2))
    convolutions = [line for line in text.splitlines() if "stablehlo.convolution" in line]
    # The stem and thirteen 3×3s, on the template and the search, forwards and backwards to the input alone.
    assert len(convolutions) == 14 * 2 * 2
    assert all("bf16" in line for line in convolutions)
    assert ("fmha" in text or "CustomSPMDPartitioning" in text) == lower.is_cuda


def test_rgbt_step_lowers_in_bfloat16(lower):
    network = rgbt.RgbtNetwork(replace(MICRO_RGBT, domains=3), "bfloat16")
    size = MICRO_RGBT.canvas.size
    boxes = np.ones((2, 2, 4), np.float32)
    indices = np.zeros(2, np.int32)
    batch = RgbtPair(View(np.zeros((2, 2, size, size, 4), np.float32), boxes), boxes, indices, indices, indices)
    text = lower(*make_step_call(network, RECIPES["rgbt", "train_rgbt"], compute_param_shapes(network), {}, batch))
    assert any("stablehlo.convolution" in line and "bf16" in line for line in text.splitlines())
