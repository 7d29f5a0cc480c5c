"""Training settings: the papers' for `mmft` and `rgbt`, and our own for the small models. Free of JAX."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Literal, TypeAlias

from mmft_jax.errors import InputError
from mmft_jax.pair import SamplingConfig

Stage: TypeAlias = Literal["train_base", "pretrain_rgb", "finetune_hsi", "train_rgbt"]

EPOCH = 1000
RGBT_CYCLES = 500
"""A cycle of `rgbt` is one step on each training video."""


@dataclass(frozen=True)
class Recipe:
    """Training hyperparameters. `drop_at` and `warmup` are fractions of `steps`, so the schedule scales with it."""

    steps: int
    learning_rate: float
    drop_at: float | None
    """When the learning rate is divided by 10. None selects cosine decay."""
    warmup: float = 0.0
    batch_size: int = 32
    weight_decay: float = 1e-4
    optimiser: Literal["adamw", "muon", "sgd"] = "adamw"
    """SGD has a momentum of 0.9."""
    rate_scales: tuple[tuple[str, float], ...] = ()
    """Pairs of a module name and the factor on its learning rate."""
    clip_norm: float | None = None
    checkpoint_every: int = EPOCH
    """Steps between validations, each of which saves a checkpoint."""
    validation_batches: int = 32
    sampling: SamplingConfig = SamplingConfig()

    def __post_init__(self) -> None:
        for name in ("steps", "learning_rate", "batch_size", "checkpoint_every", "validation_batches"):
            if not 0 < getattr(self, name) < float("inf"):
                raise InputError(f"{name.replace('_', ' ')} must be above 0, not {getattr(self, name)}")

    def scale_to_steps(self, steps: int) -> "Recipe":
        """Returns the recipe for a run of `steps` updates. A short run validates more often, on fewer batches."""
        checkpoint_every = min(self.checkpoint_every, max(steps // 4, 50), steps)
        validation_batches = min(self.validation_batches, max(checkpoint_every // 8, 1))
        return replace(self, steps=steps, checkpoint_every=checkpoint_every, validation_batches=validation_batches)


_TINY_ADAPTER = Recipe(
    steps=300,
    learning_rate=3e-4,
    drop_at=None,
    warmup=0.05,
    batch_size=16,
    clip_norm=5.0,
    checkpoint_every=250,
    validation_batches=12,
    sampling=SamplingConfig(scale_jitter=0.15, centre_jitter=0.4, brightness_jitter=0.1, grey=0.0, mirror=0.5),
)

_SAM2_ADAPTER = replace(
    _TINY_ADAPTER,
    steps=5 * EPOCH,
    learning_rate=1e-4,
    batch_size=8,
    sampling=replace(_TINY_ADAPTER.sampling, centre_jitter=0.25, absent=0.05),
)

BOX_HEAD_RECIPE = Recipe(
    steps=400, learning_rate=3e-3, drop_at=None, warmup=0.05, batch_size=256, weight_decay=1.0, checkpoint_every=50
)
"""For `mmft-sam2` without an adapter. The weight decay is high because a few videos give few independent examples."""

RECIPES: dict[tuple[str, Stage], Recipe] = {
    ("mmft", "train_base"): Recipe(
        steps=1000 * EPOCH, learning_rate=1e-4, drop_at=0.5, batch_size=38, rate_scales=(("backbone", 0.1),)
    ),
    ("mmft", "pretrain_rgb"): Recipe(steps=100 * EPOCH, learning_rate=1e-4, drop_at=60 / 100),
    ("mmft", "finetune_hsi"): Recipe(steps=30 * EPOCH, learning_rate=1e-5, drop_at=20 / 30),
    ("mmft-sam2", "pretrain_rgb"): _SAM2_ADAPTER,
    ("mmft-sam2", "finetune_hsi"): replace(_SAM2_ADAPTER, rate_scales=(("band_reduction", 25.0),)),
    ("mmft-tiny", "train_base"): Recipe(
        steps=22 * EPOCH,
        learning_rate=1.5e-3,
        drop_at=None,
        warmup=0.015,
        weight_decay=0.03,
        optimiser="muon",
        clip_norm=20.0,
        sampling=SamplingConfig(scale_jitter=0.2, centre_jitter=0.5, mirror=0.5, shuffle_channels=0.3, absent=0.06),
    ),
    ("mmft-tiny", "pretrain_rgb"): _TINY_ADAPTER,
    ("mmft-tiny", "finetune_hsi"): replace(_TINY_ADAPTER, steps=1000, rate_scales=(("band_reduction", 25.0),)),
    ("rgbt", "train_rgbt"): Recipe(
        steps=RGBT_CYCLES * 50,  # on GTOT; `train_rgbt` counts the videos
        learning_rate=1e-3,
        drop_at=1.0,
        batch_size=8,
        weight_decay=5e-4,
        optimiser="sgd",
        clip_norm=10.0,
        sampling=SamplingConfig(max_gap=10**6, scale_jitter=0.05, centre_jitter=0.1, brightness_jitter=0.0, grey=0.0),
    ),
    ("rgbt-lite", "train_rgbt"): Recipe(
        steps=6 * EPOCH,
        learning_rate=1e-3,
        drop_at=None,
        warmup=0.02,
        batch_size=6,
        weight_decay=0.03,
        optimiser="muon",
        rate_scales=(("gain", 3.0),),
        clip_norm=10.0,
        checkpoint_every=500,
        sampling=SamplingConfig(
            scale_jitter=0.15,
            centre_jitter=0.35,
            brightness_jitter=0.4,
            mirror=0.5,
            shuffle_channels=0.2,
            grey=0.1,
            grey_thermal=0.3,
            blank=0.12,
            blur=0.25,
            loose_boxes=0.5,
        ),
    ),
}


def select_recipes(model_names: Collection[str]) -> dict[tuple[str, Stage], Recipe]:
    """Returns the entries of `RECIPES` for the models in `model_names`."""
    return {(name, stage): recipe for (name, stage), recipe in RECIPES.items() if name in model_names}
