"""The sample buffers and the online SGD update."""

import jax
import jax.numpy as jnp
import numpy as np
from helpers import assert_trees_close

from mmft_jax.rgbt.classifier import SharedLayers
from mmft_jax.rgbt.config import OnlineUpdateConfig
from mmft_jax.rgbt.online_learning import ClassifierParams, ClassifierState, OnlineClassifier, RingBuffer
from mmft_jax.rgbt.ridge import LinearModel

KEY = jax.random.key(0)


def test_ring_buffer_samples_most_recent_stored_frames():
    buffer = RingBuffer.from_samples(jnp.zeros((2, 1)), capacity=3)
    stored_indices = [0]
    for frame_index, should_store in enumerate([True, False, True, True, True, False, False, True], start=1):
        buffer = buffer.add_samples(jnp.full((2, 1), float(frame_index)), jnp.array(should_store))
        if should_store:
            stored_indices.append(frame_index)
        for frame_count in (2, 3):
            samples = buffer.make_sampler(frame_count)(KEY, 100)
            assert set(samples.ravel().tolist()) == set(stored_indices[-frame_count:])


def test_update_matches_momentum_sgd_on_hardest_negatives():
    rng = np.random.default_rng(0)
    layers = SharedLayers(width=6, dropout_rate=0.0)
    positives = rng.normal(1, 1, (4, 5)).astype(np.float32)
    pool = rng.normal(0, 1, (30, 5)).astype(np.float32)
    fc6 = LinearModel(kernel=rng.normal(0, 1, (6, 2)).astype(np.float32), bias=np.zeros(2, np.float32))
    initial_params = ClassifierParams(layers.init(KEY, pool)["params"], fc6)

    def compute_logits(params, x):
        for layer in params.shared.values():
            x = jnp.maximum(x @ layer["kernel"] + layer["bias"], 0)
        return x @ params.fc6.kernel + params.fc6.bias

    def compute_loss(params, negatives):
        log_probabilities = jax.nn.log_softmax(compute_logits(params, np.vstack([positives, negatives])))
        return -log_probabilities[np.arange(7), np.repeat([1, 0], [4, 3])].mean()

    expected = initial_params
    velocity = jax.tree.map(np.zeros_like, initial_params)
    learning_rates = ClassifierParams(jax.tree.map(lambda _: 0.01, initial_params.shared), LinearModel(0.1, 0.1))
    for _ in range(2):
        hard_negatives = pool[np.argsort(-compute_logits(expected, pool)[:, 1])[:3]]
        gradients = jax.grad(compute_loss)(expected, hard_negatives)
        velocity = jax.tree.map(lambda v, g, w: 0.9 * v + g + 5e-4 * w, velocity, gradients, expected)
        expected = jax.tree.map(lambda w, v, rate: w - rate * v, expected, velocity, learning_rates)

    state = OnlineClassifier(layers).run_sgd(
        ClassifierState.from_params(initial_params),
        KEY,
        sample_positives=lambda *_: positives,
        sample_negatives=lambda *_: jnp.asarray(pool),
        config=OnlineUpdateConfig(iterations=2, learning_rate=0.01, positives=4, negatives=3, pool=30),
    )
    assert_trees_close(state.params, expected, atol=1e-6)
