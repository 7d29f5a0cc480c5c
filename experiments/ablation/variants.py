"""The papers' ablation tables, and the training data and settings of each row."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from types import ModuleType
from typing import Any

from experiments import finetune_hsi, train_rgbt
from mmft_jax.errors import InputError
from mmft_jax.modality import Modality

_FUSIONS_IN_PAPER_ORDER = ("add", "concat", "weighted", "self-attention", "concat-attention", "mmff-na", "mmff")


@dataclass(frozen=True, kw_only=True)
class Variant:
    """One row of a table."""

    name: str
    settings: dict[str, Any] = field(default_factory=dict)
    """Options of the training commands."""
    pretraining_data: list[Path] = field(default_factory=list)
    """The RGB data sets of step 1. If empty, the row has no step 1."""
    has_main_training: bool = True
    """Whether the row trains on the spectral or RGB-thermal data."""
    pretraining_variant: str | None = None
    """The name of the row whose step 1 is reused."""


@dataclass(frozen=True, kw_only=True)
class Ablation:
    """One table."""

    list_variants: Callable[[list[Path]], list[Variant]]
    """Returns the rows, for the RGB data set directories."""
    modality: Modality = Modality.SPECTRAL
    default_model: str = "mmft"
    training_command: ModuleType = finetune_hsi
    """The command that trains on data of `modality`."""
    has_pretraining: bool = True
    """Whether RGB data sets are used for step 1."""
    allows_cross_testing: bool = False
    """Whether two data sets without splits are each other's test data."""


def _list_channel_variants(rgb_directories: list[Path]) -> list[Variant]:
    # The paper's row for nine channels equals the row of its Table 2 for the weighted sum.
    return [
        Variant(
            name=f"{count}-channels",
            settings={"channels": count, "fusion": "weighted"},
            pretraining_data=rgb_directories,
        )
        for count in (6, 9, 12, 15)
    ]


def _list_fusion_variants(rgb_directories: list[Path]) -> list[Variant]:
    return [
        Variant(name=fusion, settings={"fusion": fusion}, pretraining_data=rgb_directories)
        for fusion in _FUSIONS_IN_PAPER_ORDER
    ]


def _list_training_variants(rgb_directories: list[Path]) -> list[Variant]:
    names = [f"rgb-{directory.absolute().name}" for directory in rgb_directories]
    if not names or len(set(names)) < len(names):
        raise InputError("mmft-3 compares training on RGB: --data must include RGB directories with distinct names")
    variants = [
        Variant(name=name, pretraining_data=[directory], has_main_training=False)
        for name, directory in zip(names, rgb_directories, strict=True)
    ]
    if len(rgb_directories) > 1:
        variants.append(Variant(name="rgb-together", pretraining_data=rgb_directories, has_main_training=False))
    variants.append(Variant(name="spectral-only", settings={"fusion": "mmff"}))
    variants.append(Variant(name="two-step", pretraining_data=rgb_directories[:1], pretraining_variant=names[0]))
    return variants


def _list_module_variants(_rgb_directories: list[Path]) -> list[Variant]:
    variants = [Variant(name=f"without-{module}", settings={"without": (module,)}) for module in ("fsem", "scaafm")]
    return [*variants, Variant(name="full")]


ABLATIONS = {
    "mmft-1": Ablation(list_variants=_list_channel_variants),
    "mmft-2": Ablation(list_variants=_list_fusion_variants),
    "mmft-3": Ablation(list_variants=_list_training_variants),
    "rgbt-3": Ablation(
        list_variants=_list_module_variants,
        modality=Modality.RGB_THERMAL,
        default_model="rgbt",
        training_command=train_rgbt,
        has_pretraining=False,
        allows_cross_testing=True,
    ),
}
