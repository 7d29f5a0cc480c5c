"""Parameter initialisation, for the network of any model family."""

from collections.abc import Callable, Collection, Mapping
from typing import Any, Protocol

import flax.linen as nn
import jax
from jaxtyping import PRNGKeyArray

from mmft_jax.errors import InputError
from mmft_jax.types import Params


class Initialisable(Protocol):
    """A Flax module that can create an example of its own input."""

    def make_dummy_pair(self) -> Any:
        """Returns a training example with the shapes that parameter initialisation needs."""

    def init(self, rngs: PRNGKeyArray, /, *args: Any) -> Mapping[str, Any]:
        """Flax's `Module.init`."""


def init_params(network: Initialisable, key: PRNGKeyArray, skipped_parts: Collection[str] = ()) -> Params:
    """Returns initial parameters of `network`.

    Args:
        network: The network to initialise.
        key: PRNG key of the initialisers.
        skipped_parts: Top-level parameter keys to omit. They are not computed, and the others do not depend on them.
    """

    def init_selected_parts(key: PRNGKeyArray) -> Params:
        return {name: part for name, part in _init_on_dummy_pair(network, key).items() if name not in skipped_parts}

    return jax.jit(init_selected_parts)(key)


def compute_param_shapes(network: Initialisable) -> Params:
    """Returns the shapes and dtypes of the parameters of `network`, without allocating them."""
    return jax.eval_shape(lambda: _init_on_dummy_pair(network, jax.random.key(0)))


def _init_on_dummy_pair(network: Initialisable, key: PRNGKeyArray) -> Params:
    with nn.intercept_methods(_refuse_batch_norm):
        variables = network.init(key, network.make_dummy_pair())
    if collections := sorted(variables.keys() - {"params"}):
        raise InputError(f"the network has the variable collections {collections}, but only params are supported")
    return dict(variables["params"])


def _refuse_batch_norm(method: Callable[..., Any], args: tuple, kwargs: dict[str, Any], context: Any) -> Any:
    if isinstance(context.module, nn.BatchNorm):
        raise InputError(
            f"{'/'.join(context.module.path)} is a BatchNorm, but a fusion receives one example at a time and has no "
            "running statistics: use LayerNorm or GroupNorm"
        )
    return method(*args, **kwargs)
