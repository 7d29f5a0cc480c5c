"""Ridge regression, used by the paper's box regressor and by `solve_fc6`."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jax.scipy.sparse.linalg import cg
from jaxtyping import ArrayLike, Float

_TOLERANCE = 1e-4
_MAX_ITERATIONS = 200


class LinearModel(NamedTuple):
    """The affine map `x @ kernel + bias`, computed in float32."""

    kernel: Float[Array, "inputs outputs"]
    bias: Float[Array, "outputs"]

    def __call__(self, x: Float[Array, "*n inputs"]) -> Float[Array, "*n outputs"]:
        return x.astype(jnp.float32) @ self.kernel + self.bias


def fit_ridge(
    x: Float[Array, "n inputs"],
    y: Float[Array, "n outputs"],
    sample_weights: Float[Array, "n"],
    alpha: Float[ArrayLike, ""],
) -> LinearModel:
    """Minimises Σ sample_weight · |y - x·kernel - bias|² + alpha · |kernel|² by conjugate gradients.

    Conjugate gradients need no Gram matrix. A factorisation would also call LAPACK, and two concurrent batched
    LAPACK calls deadlock JAX 0.10 on two cores.

    Args:
        x: The inputs.
        y: The regression targets.
        sample_weights: The weight of each row.
        alpha: Coefficient of the L2 penalty, which excludes the bias.
    """
    x = x.astype(jnp.float32)
    normalised_weights = sample_weights / sample_weights.sum()
    sqrt_weights = jnp.sqrt(sample_weights)[:, None]
    with jax.default_matmul_precision("highest"):
        x_mean = normalised_weights @ x
        y_mean = normalised_weights @ y
        x = sqrt_weights * (x - x_mean)
        y = sqrt_weights * (y - y_mean)
        kernel, _ = cg(lambda k: x.T @ (x @ k) + alpha * k, x.T @ y, tol=_TOLERANCE, maxiter=_MAX_ITERATIONS)
        return LinearModel(kernel, bias=y_mean - x_mean @ kernel)
