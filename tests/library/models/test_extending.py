"""The examples of `docs/python.md`, and a base that belongs to no registered family."""

import re

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from conftest import ROOT
from helpers import MICRO, random_pairs

from mmft_jax import Tracker
from mmft_jax.bases.protocol import Estimate, Features
from mmft_jax.mmft.network import ADAPTER, MMFT, fresh_params
from mmft_jax.training.step import TrainState, train_step


def test_documented_python_examples_run(run_cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    page = (ROOT / "docs/python.md").read_text()
    for arguments in re.findall(r"^mmft (generate .*)", page, re.MULTILINE):
        assert run_cli(*arguments.split()) == 0
    namespace = {"__name__": __name__}
    for example in re.findall(r"```python\n(.*?)```", page, re.DOTALL):
        exec(example, namespace)
    assert namespace["outs"].box.shape == (2, 7, 4)
    assert np.isfinite(namespace["metrics"]["loss"])
    assert set(namespace["params"]) == {"base", "band_reduction", "fusion"}


class FrameCountingBase(nn.Module):
    """A base unlike TransT: two scales, a memory that changes, and a loss of its own."""

    template_shape = MICRO.base.template
    search_shape = MICRO.base.search

    def setup(self):
        self.encoder = nn.Conv(16, (8, 8), 8)

    def encode(self, views):
        return Features(self.encoder(views), detail=(views[:, ::2, ::2],))

    def remember(self, template, box):
        return {"frames": jnp.zeros(()), "box": box}

    def locate(self, memory, search):
        assert search.detail[0].shape == (16, 16, 3)
        memory = memory | {"frames": memory["frames"] + 1}
        return memory, Estimate(jnp.array([0.5, 0.5, 0.25, 0.25]), memory["frames"], jnp.array(False))

    def settle(self, previous, estimate, frame_size):
        return estimate.box

    def loss_counts(self, search_box):
        return {"distance": jnp.ones(())}

    def loss_sums(self, template, template_box, search, search_box, train):
        return {"distance": (template.main.mean() - search.main.mean() - 1) ** 2 + search.main.var()}


NETWORK = MMFT(FrameCountingBase(), MICRO.adapter)
KEY = jax.random.key(0)


@pytest.fixture(scope="module")
def params():
    return fresh_params(NETWORK, KEY)


def test_unregistered_base_tracks(params):
    tracker = Tracker(NETWORK)
    frame = np.ones((100, 100, 16), np.float32)
    state = jax.jit(tracker.init)(params, frame, np.array([40.0, 40, 10, 10]), KEY)
    np.testing.assert_allclose(state.memory["box"], [0.25, 0.25, 0.5, 0.5])
    _, outs = jax.lax.scan(lambda state, _: tracker.step(params, state, frame), state, length=2)
    assert outs.score.tolist() == [1, 2]
    assert outs.box.tolist() == [[45, 45, 10, 10], [50, 50, 10, 10]]


def test_adapter_trains_on_unregistered_base(params):
    optimiser = optax.adam(1e-2)
    batch = random_pairs(0, 2)
    losses = []
    state = TrainState.create({name: params[name] for name in ADAPTER}, optimiser)
    step = jax.jit(lambda state: train_step(state, params, batch, KEY, network=NETWORK, optimiser=optimiser))
    for _ in range(5):
        state, metrics = step(state)
        losses.append(metrics["distance"])
    assert losses[-1] < losses[0]
