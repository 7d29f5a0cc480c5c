"""Chooses the gradient accumulation with which a training step fits in device memory."""

import jax

from mmft_jax.training.step import Batch, Trainable, get_batch_size
from mmft_jax.types import Params

_CPU_BUDGET_BYTES = 6 * 2**30  # a CPU reports no limit, and a larger microbatch is no faster on it
_DEVICE_MEMORY_FRACTION = 0.8


def estimate_accumulation_steps(network: Trainable, params: Params, frozen: Params, device_batch: Batch) -> int:
    """Estimates the minimum number of equal microbatches whose activations fit in one device's memory.

    Every residual of the forward pass is counted. XLA fuses many of them away, so the estimate is conservative.

    Args:
        network: computes the loss terms.
        params: the trainable weights, or their shapes.
        frozen: the other weights, or their shapes.
        device_batch: one device's shard of a batch.
    """

    def compute_residuals(params: Params, frozen: Params, batch: Batch) -> object:
        def compute_terms(params: Params) -> object:
            return jax.vmap(lambda pair: network.apply({"params": frozen | params}, pair))(batch)

        return jax.vjp(compute_terms, params)[1]

    residuals = jax.eval_shape(compute_residuals, params, frozen, device_batch)
    residual_bytes = sum(x.size * x.dtype.itemsize for x in jax.tree.leaves(residuals))
    limit_bytes = (jax.local_devices()[0].memory_stats() or {}).get("bytes_limit")
    budget_bytes = _DEVICE_MEMORY_FRACTION * limit_bytes if limit_bytes else _CPU_BUDGET_BYTES
    batch_size = get_batch_size(device_batch)
    divisors = (count for count in range(1, batch_size) if batch_size % count == 0)
    return next((count for count in divisors if count >= residual_bytes / budget_bytes), batch_size)
