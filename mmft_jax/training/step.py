"""The training step of every recipe, as a pure function of one device's shard of a batch."""

from functools import partial
from typing import Any, NamedTuple, Protocol, TypeAlias

import jax
import jax.numpy as jnp
import optax
from jax import Array, lax
from jaxtyping import Float, Int, PRNGKeyArray

from mmft_jax.types import Params

# With JAX's default, dropout takes a fifth of MMFT's step on a CPU. Philox does not compile for several devices.
_DROPOUT_GENERATOR = "threefry4x32"

Metrics = dict[str, Float[Array, ""]]


Batch: TypeAlias = Any
"""Any pytree of arrays with the examples on their first axis."""


class Trainable(Protocol):
    """A Flax module that maps one example and a `train` flag to that example's contribution to each loss term."""

    def apply(self, variables: Any, *args: Any, rngs: Any = None) -> Any: ...

    def loss_counts(self, pair: Any) -> Metrics:
        """Returns the contribution of the example `pair` to each loss term's divisor."""


def get_batch_size(batch: Batch) -> int:
    """Returns the number of examples in `batch`."""
    return len(jax.tree.leaves(batch)[0])


class TrainState(NamedTuple):
    """The state that training updates. It excludes the frozen weights, which therefore have no optimiser state."""

    step: Int[Array, ""]
    params: Params
    optimiser: optax.OptState

    @classmethod
    def create(cls, params: Params, optimiser: optax.GradientTransformation) -> "TrainState":
        """Returns the state at step 0, with `optimiser` initialised for the trainable weights `params`."""
        return cls(jnp.zeros((), jnp.int32), params, optimiser.init(params))


def _sum_over_devices(tree: Any, axis_name: str | None) -> Any:
    return tree if axis_name is None else lax.psum(tree, axis_name)


def _compute_divisors(network: Trainable, batch: Batch, axis_name: str | None) -> Metrics:
    counts = _sum_over_devices(jax.tree.map(jnp.sum, jax.vmap(network.loss_counts)(batch)), axis_name)
    return jax.tree.map(lambda count: jnp.maximum(count, 1e-6), counts)


def _compute_loss_terms(
    network: Trainable, params: Params, divisors: Metrics, batch: Batch, keys: Array | None
) -> Metrics:
    """Computes these examples' contribution to the global batch's loss and its terms. `keys` enable dropout."""

    def apply_to_example(pair: Any, key: Array | None) -> Any:
        return network.apply({"params": params}, pair, key is not None, rngs=None if key is None else {"dropout": key})

    terms = {name: sums.sum() / divisors[name] for name, sums in jax.vmap(apply_to_example)(batch, keys).items()}
    return terms | {"loss": jnp.stack(list(terms.values())).sum()}


def _accumulate(function: Any, examples: Any, microbatch_count: int) -> Any:
    """Sums `function` over equal microbatches of `examples`, with one microbatch's activations in memory at a time."""
    if microbatch_count == 1:
        return function(examples)
    microbatches = jax.tree.map(lambda x: x.reshape(microbatch_count, -1, *x.shape[1:]), examples)
    zero = optax.tree.zeros_like(jax.eval_shape(function, jax.tree.map(lambda x: x[0], microbatches)))
    return lax.scan(lambda total, microbatch: (optax.tree.add(total, function(microbatch)), None), zero, microbatches)[
        0
    ]


def train_step(
    state: TrainState,
    frozen: Params,
    batch: Batch,
    key: PRNGKeyArray,
    *,
    network: Trainable,
    optimiser: optax.GradientTransformation,
    accumulation: int = 1,
    axis_name: str | None = None,
) -> tuple[TrainState, Metrics]:
    """Computes one update of `state.params`. Gradients pass through `frozen`, but none is computed for it.

    The loss is normalised over the whole batch, and an example's dropout depends on `key`, the step and its
    index in the whole batch. So neither the device count nor `accumulation` changes the result. A step whose loss
    or gradient is not finite changes nothing but the step count, and is reported as `skipped`.

    Args:
        state: the state before the update.
        frozen: the weights that are not trained, under other top-level keys than `state.params`.
        batch: this device's examples, whose number `accumulation` must divide.
        key: the run's key, the same on every device and at every step.
        network: computes the loss terms.
        optimiser: the one that `state` was created with.
        accumulation: the number of microbatches whose gradients are summed.
        axis_name: the device axis under `pmap` or `shard_map`; None under plain `jit`.

    Returns:
        The next state, and the metrics: `loss`, its terms, `gradient_norm` and `skipped`.
    """
    batch_size = get_batch_size(batch)
    first_index = 0 if axis_name is None else batch_size * lax.axis_index(axis_name)
    key = jax.random.key(jax.random.bits(jax.random.fold_in(key, state.step)), impl=_DROPOUT_GENERATOR)
    keys = jax.vmap(partial(jax.random.fold_in, key))(first_index + jnp.arange(batch_size))
    divisors = _compute_divisors(network, batch, axis_name)

    def compute_loss(params: Params, examples: tuple[Batch, Array]) -> tuple[Array, Metrics]:
        terms = _compute_loss_terms(network, frozen | params, divisors, *examples)
        return terms["loss"], terms

    compute_gradient = partial(jax.grad(compute_loss, has_aux=True), state.params)
    grads, metrics = _sum_over_devices(_accumulate(compute_gradient, (batch, keys), accumulation), axis_name)
    updates, optimiser_state = optimiser.update(grads, state.optimiser, state.params)
    params: Any = optax.apply_updates(state.params, updates)
    gradient_norm = optax.tree.norm(grads)
    is_finite = jnp.isfinite(gradient_norm + metrics["loss"])
    selected = jax.tree.map(partial(jnp.where, is_finite), (params, optimiser_state), (state.params, state.optimiser))
    return TrainState(state.step + 1, *selected), metrics | {"gradient_norm": gradient_norm, "skipped": ~is_finite}


def validation_step(
    params: Params, batch: Batch, *, network: Trainable, accumulation: int = 1, axis_name: str | None = None
) -> Metrics:
    """Computes the loss of a batch and its terms, without dropout.

    Args:
        params: all the weights, trainable and frozen.
        batch: this device's examples.
        network: computes the loss terms.
        accumulation: the number of microbatches.
        axis_name: the device axis under `pmap` or `shard_map`; None under plain `jit`.
    """
    compute_terms = partial(
        _compute_loss_terms, network, params, _compute_divisors(network, batch, axis_name), keys=None
    )
    return _sum_over_devices(_accumulate(compute_terms, batch, accumulation), axis_name)
