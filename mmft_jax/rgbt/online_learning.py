"""Online learning (Section 4.1): the sample buffers, and SGD on fc4 to fc6 with hard-negative mining."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import Array, lax
from jaxtyping import Bool, Float, Int, PRNGKeyArray

from mmft_jax.rgbt.classifier import SharedLayers, compute_cross_entropy
from mmft_jax.rgbt.config import OnlineUpdateConfig
from mmft_jax.rgbt.ridge import LinearModel
from mmft_jax.types import Params

FeatureSampler = Callable[[PRNGKeyArray, int], Float[Array, "count features"]]
"""Maps a PRNG key and a count to that number of random samples of one class."""

_FC6_LEARNING_RATE_SCALE = 10.0
# SGD with momentum, without the learning rate: that differs between layers and between updates.
_GRADIENT_TRANSFORM = optax.chain(optax.clip_by_global_norm(10.0), optax.add_decayed_weights(5e-4), optax.trace(0.9))


class RingBuffer(NamedTuple):
    """The samples of the most recent confident frames.

    It has one spare slot. Every frame is written to that slot, and only a confident frame advances the
    write index.
    """

    slots: Float[Array, "capacity+1 samples features"]
    stored_count: Int[Array, ""]
    """Number of frames stored since initialisation, including those that have been overwritten."""

    @classmethod
    def from_samples(cls, samples: Float[Array, "samples features"], capacity: int) -> "RingBuffer":
        """Creates a buffer for `capacity` frames that contains the first frame's `samples`."""
        empty = cls(jnp.zeros((capacity + 1, *samples.shape), jnp.float16), jnp.zeros((), jnp.int32))
        return empty.add_samples(samples, should_store=jnp.array(True))

    def add_samples(self, samples: Float[Array, "samples features"], should_store: Bool[Array, ""]) -> "RingBuffer":
        """Writes one frame's `samples` to the spare slot, and advances the write index if `should_store`."""
        samples = cast_to_float16(samples)
        slots = lax.dynamic_update_index_in_dim(self.slots, samples, self.stored_count % len(self.slots), axis=0)
        return RingBuffer(slots, self.stored_count + jnp.astype(should_store, jnp.int32))

    def make_sampler(self, frame_count: Int[Array, ""] | int) -> FeatureSampler:
        """Returns a uniform sampler over the last `frame_count` stored frames."""

        def sample_features(key: PRNGKeyArray, count: int) -> Array:
            slot_count, samples_per_frame, _ = self.slots.shape
            available_count = jnp.minimum(frame_count, self.stored_count) * samples_per_frame
            frame_ages, indices = jnp.divmod(jax.random.randint(key, (count,), 0, available_count), samples_per_frame)
            return self.slots[(self.stored_count - 1 - frame_ages) % slot_count, indices]

        return sample_features


def cast_to_float16(samples: Float[Array, "*shape"]) -> Float[Array, "*shape"]:
    """Casts `samples` to the dtype of the buffers, saturating instead of overflowing to infinity."""
    max_value = jnp.finfo(jnp.float16).max
    return samples.clip(-max_value, max_value).astype(jnp.float16)


def make_array_sampler(samples: Float[Array, "n features"]) -> FeatureSampler:
    """Returns a uniform sampler, with replacement, over the rows of `samples`."""
    return lambda key, count: samples[jax.random.randint(key, (count,), 0, len(samples))]


class ClassifierParams(NamedTuple):
    """The parameters that are trained online."""

    shared: Params
    """Those of fc4 and fc5."""
    fc6: LinearModel


class ClassifierState(NamedTuple):
    """The classifier's parameters and its SGD momentum."""

    params: ClassifierParams
    optimiser_state: optax.OptState

    @classmethod
    def from_params(cls, params: ClassifierParams) -> "ClassifierState":
        """Creates a state with `params` and zero momentum."""
        return cls(params, _GRADIENT_TRANSFORM.init(params))


@dataclass(frozen=True)
class OnlineClassifier:
    """Evaluates and trains fc4 to fc6 with explicit parameters."""

    shared_layers: SharedLayers

    def embed_samples(
        self, shared_params: Params, samples: Float[Array, "n features"], dropout_key: PRNGKeyArray | None = None
    ) -> Float[Array, "n hidden"]:
        """Applies fc4 and fc5 with `shared_params` to `samples`. A `dropout_key` enables dropout."""
        rngs = None if dropout_key is None else {"dropout": dropout_key}
        return jnp.asarray(self.shared_layers.apply({"params": shared_params}, samples, rngs is not None, rngs=rngs))

    def score_samples(self, params: ClassifierParams, samples: Float[Array, "n features"]) -> Float[Array, "n"]:
        """Returns the target logit of each of the `samples` under `params`."""
        return params.fc6(self.embed_samples(params.shared, samples))[:, 1]

    def run_sgd(
        self,
        state: ClassifierState,
        key: PRNGKeyArray,
        sample_positives: FeatureSampler,
        sample_negatives: FeatureSampler,
        config: OnlineUpdateConfig,
    ) -> ClassifierState:
        """Performs one online update.

        Args:
            state: The classifier before the update.
            key: PRNG key for sampling and dropout.
            sample_positives: Source of the positives.
            sample_negatives: Source of the pool from which hard negatives are mined.
            config: Iteration count, learning rate and batch sizes.
        """

        def compute_loss(params: ClassifierParams, samples: Array, dropout_key: PRNGKeyArray) -> Array:
            logits = params.fc6(self.embed_samples(params.shared, samples, dropout_key))
            return compute_cross_entropy(logits[: config.positives], logits[config.positives :]).mean()

        def run_iteration(state: ClassifierState, key: PRNGKeyArray) -> tuple[ClassifierState, None]:
            negative_key, positive_key, dropout_key = jax.random.split(key, 3)
            pool = sample_negatives(negative_key, config.pool)
            _, hard_indices = lax.top_k(self.score_samples(state.params, pool), config.negatives)
            samples = jnp.concatenate([sample_positives(positive_key, config.positives), pool[hard_indices]])
            gradients = jax.grad(compute_loss)(state.params, samples, dropout_key)
            updates: Any  # Optax's annotations lose the type of the pytree
            updates, optimiser_state = _GRADIENT_TRANSFORM.update(gradients, state.optimiser_state, state.params)
            updates = updates._replace(fc6=optax.tree.scale(_FC6_LEARNING_RATE_SCALE, updates.fc6))
            params = optax.tree.add_scale(state.params, -config.learning_rate, updates)
            return ClassifierState(params, optimiser_state), None

        return lax.scan(run_iteration, state, jax.random.split(key, config.iterations))[0]
