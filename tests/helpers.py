"""Small models and inputs that several test files use."""

from dataclasses import replace

import jax
import numpy as np

from experiments.reports.video_writer import open_video_writer
from mmft_jax.config import (
    MODELS,
    AdapterConfig,
    HieraConfig,
    ModelConfig,
    ResNetConfig,
    Sam2Config,
    Sam2Sizes,
    TransTConfig,
)
from mmft_jax.crop import CropShape
from mmft_jax.models.registry import get_family
from mmft_jax.pair import Pair
from mmft_jax.rgbt.config import LoopConfig, OnlineUpdateConfig, RgbtConfig
from mmft_jax.rgbt.views import ViewConfig

MICRO = ModelConfig(
    "micro",
    TransTConfig(
        backbone=ResNetConfig(bottleneck=False, stem=4, widths=(4, 8, 16), depths=(1, 1, 1)),
        template=CropShape(16, 1.0),
        search=CropShape(32, 3.0),
        width=8,
        heads=2,
        layers=1,
        ffn_width=8,
    ),
    AdapterConfig(reduction_width=4, heads=4, mlp_ratio=1),
)

MICRO_SAM2 = replace(
    MODELS["mmft-sam2"],
    base=Sam2Config(
        sizes=Sam2Sizes(
            HieraConfig(
                widths=(4, 8, 16, 32), depths=(1, 1, 1, 1), heads=(1, 1, 1, 1), windows=(8, 4, 4, 2), global_blocks=()
            ),
            width=16,
            decoder_heads=2,
            decoder_ffn_width=8,
            fuser_width=8,
            memory_width=8,
            memory_layers=1,
            memory_ffn_width=8,
            frames=3,
            pointers=4,
        ),
        search=CropShape(64, 3.0),
    ),
)

_SHORT_UPDATE = OnlineUpdateConfig(iterations=3, learning_rate=1e-3, positives=4, negatives=6, pool=16)
MICRO_RGBT = RgbtConfig(
    name="rgbt",
    canvas=ViewConfig(size=139, span=1.5, stretch=1.0),
    channels=8,
    hidden=8,
    loop=LoopConfig(
        first_positives=replace(LoopConfig.first_positives, count=20),
        first_negatives=replace(LoopConfig.first_negatives, count=40),
        first_lesson=_SHORT_UPDATE,
        lesson=_SHORT_UPDATE,
        regression=replace(LoopConfig.regression, count=30),
        long_term=3,
        short_term=2,
        interval=4,
    ),
)


def override_model(monkeypatch, config, recipes=None):
    """Adds or replaces the model `config.name` in its family for one test. `recipes` maps stages to recipes."""
    family = get_family(config)
    monkeypatch.setitem(family.models, config.name, config)
    for stage, recipe in (recipes or {}).items():
        monkeypatch.setitem(family.recipes, (config.name, stage), recipe)


def random_pairs(seed, count, bands=16, config=MICRO):
    """Returns a batch whose boxes vary in size, so that a loss normalised per device differs from the batch's."""
    rng = np.random.default_rng(seed)

    def make_crops(shape):
        pixels = rng.integers(0, 256, (count, shape.size, shape.size, bands), np.uint8)
        box = np.concatenate([rng.uniform(0, 0.3, (count, 2)), rng.uniform(0.1, 0.7, (count, 2))], axis=1)
        return pixels, np.full(count, 1 / 255, np.float32), box.astype(np.float32)

    return Pair(*make_crops(config.base.template), *make_crops(config.base.search))


def random_like(tree, seed, scale=0.3):
    rng = np.random.default_rng(seed)
    return jax.tree.map(lambda x: (scale * rng.standard_normal(x.shape)).astype(np.float32), tree)


def write_video(path, images, rate):
    with open_video_writer(path, rate) as write:
        for image in images:
            write(image)


def count_params(tree):
    return sum(x.size for x in jax.tree.leaves(tree))


def assert_trees_close(actual, expected, atol=0.0):
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, rtol=0, atol=atol), actual, expected)
