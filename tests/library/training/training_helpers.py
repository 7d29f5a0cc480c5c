"""Runs the training loop on a model with a few thousand parameters."""

import itertools
import json

import jax
from helpers import MICRO, random_pairs

from mmft_jax.mmft.network import ADAPTER, build, fresh_params
from mmft_jax.models.mmft import load_run
from mmft_jax.training import loop
from mmft_jax.training.recipes import Recipe
from mmft_jax.training.run_config import RunConfig
from mmft_jax.training.run_directory import Run

RECIPE = Recipe(steps=6, learning_rate=1e-3, drop_at=0.6, batch_size=8, checkpoint_every=2)
CONFIG = RunConfig("finetune_hsi", MICRO, RECIPE, seed=0, precision="float32", data=(), start="")


def make_initial_params():
    """Returns the trainable and the frozen parameters."""
    params = jax.device_get(fresh_params(build(MICRO), jax.random.key(0)))
    return {name: params[name] for name in ADAPTER}, {"base": params["base"]}


def stream_batches(start_step):
    return (random_pairs(step, RECIPE.batch_size) for step in itertools.count(start_step))


def train_run(path, config=CONFIG, batches=stream_batches, **options):
    """Trains or resumes the run at `path`, and returns its best parameters."""
    loop.train(Run(path), config, build(config.model, config.precision), *make_initial_params(), batches, **options)
    return load_run(path)[1]


def read_metrics(path):
    return [json.loads(line) for line in (path / "metrics.jsonl").read_text().splitlines()]
