"""A recipe's schedule and optimiser."""

import math

import jax
import optax

from mmft_jax.training.recipes import Recipe
from mmft_jax.types import Params


def build_schedule(recipe: Recipe) -> optax.Schedule:
    """Builds the function from an update's index, counted from 0, to its learning rate under `recipe`."""
    warmup_steps = int(recipe.warmup * recipe.steps)
    if recipe.drop_at is None:
        decay_schedule = optax.cosine_decay_schedule(recipe.learning_rate, recipe.steps - warmup_steps, alpha=0.01)
    else:
        drop_step = max(round(recipe.drop_at * recipe.steps), 1) - warmup_steps
        decay_schedule = optax.piecewise_constant_schedule(recipe.learning_rate, {drop_step: 0.1})
    if not warmup_steps:
        return decay_schedule
    warmup_schedule = optax.linear_schedule(
        recipe.learning_rate / (warmup_steps + 1), recipe.learning_rate, warmup_steps
    )
    return optax.join_schedules([warmup_schedule, decay_schedule], [warmup_steps])


def _select_muon_axes(params: Params) -> Params:
    """Assigns kernels with 16 or more outputs to Muon. Vectors and narrower kernels get None, which selects Adam."""

    def select_axes(x: jax.Array) -> optax.contrib.MuonDimensionNumbers | None:
        is_wide = x.ndim >= 2 and x.shape[-1] >= 16
        return optax.contrib.MuonDimensionNumbers(tuple(range(x.ndim - 1)), x.ndim - 1) if is_wide else None

    return jax.tree.map(select_axes, params)


def build_optimiser(recipe: Recipe) -> optax.GradientTransformation:
    """Builds `recipe`'s optimiser. Checkpoints store its state, so the structure of the chain must not change."""
    schedule = build_schedule(recipe)
    weight_decay = recipe.weight_decay
    if recipe.optimiser == "muon":
        update_rule = optax.contrib.muon(
            schedule, weight_decay=weight_decay, muon_weight_dimension_numbers=_select_muon_axes, consistent_rms=0.2
        )
    elif recipe.optimiser == "sgd":
        update_rule = optax.chain(optax.add_decayed_weights(weight_decay), optax.sgd(schedule, momentum=0.9))
    else:
        update_rule = optax.adamw(schedule, weight_decay=weight_decay)

    def scale_update(path: jax.tree_util.KeyPath, update: jax.Array) -> jax.Array:
        names = jax.tree_util.keystr(path, simple=True, separator="/").split("/")
        return update * math.prod(scale for name, scale in recipe.rate_scales if name in names)

    return optax.chain(
        optax.clip_by_global_norm(recipe.clip_norm) if recipe.clip_norm else optax.identity(),
        update_rule,
        optax.stateless(lambda updates, _: jax.tree.map_with_path(scale_update, updates)),
    )
