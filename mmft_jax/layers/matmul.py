"""Matrix products with custom gradients that are faster on a CPU."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax
from jaxtyping import Float


@jax.custom_vjp
def matmul_float32(left: Float[Array, "n k"], right: Float[Array, "k m"]) -> Float[Array, "n m"]:
    """Returns `left @ right` in float32, for operands of any floating-point dtype."""
    return jnp.matmul(left, right, preferred_element_type=jnp.float32)


def _matmul_transposed_on_cpu(left: Array, right: Array) -> Array:
    """Returns `left.T @ right`.

    XLA's CPU backend is up to six times faster if the transpose of the smaller operand is materialised.
    """
    materialise = lax.optimization_barrier
    if left.size <= right.size:
        return materialise(materialise(left.T) @ right)
    return materialise(materialise(right.T) @ left).T


def _matmul_backward(inputs: tuple[Array, Array], cotangent: Array) -> tuple[Array, Array]:
    left, right = inputs
    cotangent = cotangent.astype(left.dtype)
    right_gradient = lax.platform_dependent(
        left, cotangent, cpu=_matmul_transposed_on_cpu, default=lambda a, b: a.T @ b
    )
    return cotangent @ right.T, right_gradient


matmul_float32.defvjp(lambda *inputs: (matmul_float32(*inputs), inputs), _matmul_backward)


@jax.custom_jvp
def _add_gradient_barrier(kernel: Array) -> Array:
    """The identity, with an optimisation barrier on the transposed gradient.

    Otherwise XLA folds the transposition of a kernel's gradient into its matrix product, which halves its speed.
    """
    return kernel


_add_gradient_barrier.defjvps(lambda tangent, *_: lax.optimization_barrier(tangent.T).T)


def multiply_by_kernel(x: Float[Array, "*n k"], kernel: Float[Array, "k m"], *args: Any, **kwargs: Any) -> Array:
    """Replaces `lax.dot_general` in a dense layer, and takes the same arguments."""
    return lax.dot_general(x, _add_gradient_barrier(kernel), *args, **kwargs)
