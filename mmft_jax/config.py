"""Configs of the MMFT models. Free of JAX, so that commands and data workers can read them.

Field names are keys of the `config.json` of stored runs, and must not be renamed.
"""

from dataclasses import dataclass
from typing import Generic, Literal, Protocol, TypeVar

from mmft_jax.crop import CropShape
from mmft_jax.errors import InputError

SAM2 = "facebook/sam2.1-hiera-tiny"
"""The default checkpoint, by its name on Hugging Face."""


@dataclass(frozen=True)
class ResNetConfig:
    """A ResNet truncated after its third stage, at stride 8. The defaults are ResNet-50's."""

    bottleneck: bool = True
    stem: int = 64
    widths: tuple[int, ...] = (64, 128, 256)
    depths: tuple[int, ...] = (3, 4, 6)


@dataclass(frozen=True)
class TransTConfig:
    """The TransT base. The defaults are the published tracker's."""

    kind: Literal["transt"] = "transt"
    backbone: ResNetConfig = ResNetConfig()
    template: CropShape = CropShape(size=128, context=1.0)
    search: CropShape = CropShape(size=256, context=3.0)
    width: int = 256
    heads: int = 8
    layers: int = 4
    ffn_width: int = 2048
    dropout: float = 0.1
    token_relative_boxes: bool = False
    """Whether a box's centre is relative to its token instead of the crop's corner. TransT's attention values have
    no position encoding, and a small backbone's receptive field is too small to infer a token's position."""
    foreground_bias: float = 0.0
    """Added to the foreground's log-odds when tracking. The loss weighs foreground 16 times as much as background,
    which saturates the probability of every likely token, so that the Hann window alone would select among them."""
    window_influence: float = 0.49
    """The weight of the Hann window in a token's score."""
    size_rate: float = 1.0
    """Rate at which the box size is updated towards the predicted size in each frame."""
    min_side: float = 10.0
    """Minimum width and height of a box, in pixels."""
    lost_below: float = 0.5
    """The foreground probability below which the target is reported as lost."""


@dataclass(frozen=True)
class HieraConfig:
    """SAM 2.1's backbone. The first four tuples have one entry for each stage. The defaults are Hiera-T's."""

    widths: tuple[int, ...] = (96, 192, 384, 768)
    depths: tuple[int, ...] = (1, 2, 7, 2)
    heads: tuple[int, ...] = (1, 2, 4, 8)
    windows: tuple[int, ...] = (8, 4, 14, 7)
    global_blocks: tuple[int, ...] = (5, 7, 9)
    position_side: int = 7


@dataclass(frozen=True)
class Sam2Sizes:
    """The layer sizes that a SAM 2.1 checkpoint determines."""

    backbone: HieraConfig = HieraConfig()
    width: int = 256
    decoder_heads: int = 8
    decoder_ffn_width: int = 2048
    fuser_width: int = 1024
    memory_width: int = 64
    memory_layers: int = 4
    memory_ffn_width: int = 2048
    frames: int = 7
    """Number of frames whose features are in the memory bank, including the first."""
    pointers: int = 16
    """Number of frames whose object pointers are in the memory bank."""


@dataclass(frozen=True)
class Sam2Config:
    """The SAM 2.1 base, and the hyperparameters of `MaskTracker`."""

    kind: Literal["sam2"] = "sam2"
    sizes: Sam2Sizes = Sam2Sizes()
    search: CropShape = CropShape(size=320, context=3.0)
    adaptive_bands: bool = True
    """Whether a model without an adapter fits its view to the target's spectra on the first frame."""
    edge: float = -1.0
    """The logit threshold of a mask. At 0, uncertain masks are too small, and confident ones are unchanged."""
    least_fit: float = 0.4
    """The IoU with the initial box below which the first mask is replaced by that box."""
    agreement: float = 0.5
    """In mask selection, the weight of the IoU with the previous mask, relative to the predicted IoU."""
    remember_above: float = 0.5
    """The predicted IoU above which a mask is stored in the memory bank."""
    size_rate: float = 0.3
    """Rate at which the size that defines the crop is updated towards the box size in each frame."""
    widening: float = 1.15
    """Factor by which the search region grows in each frame without the target."""
    widest: float = 4.0
    """Maximum total factor by which the search region grows."""
    min_side: float = 8.0
    """Minimum side of `State.box`, in pixels."""
    box_head_width: int = 0
    """Hidden units of the trained `BoxHead`, or 0 for a model without one."""

    def __post_init__(self) -> None:
        if self.search.size % 32 or not 64 <= self.search.size <= 1024:
            raise InputError(f"`crop_size` must be a multiple of 32 from 64 to 1024, got {self.search.size}")

    @property
    def template(self) -> CropShape:
        return self.search


@dataclass(frozen=True)
class AdapterConfig:
    """The modules that MMFT adds to its base: the band reduction and the fusion. The defaults are the paper's."""

    bands: int = 16
    channels: int = 9
    """Output channels of the band reduction: three for each view (Table 1)."""
    reduction_width: int = 32
    fusion: str = "mmff"
    """A name in `mmft_jax.mmft.fusions.FUSIONS`, or `module:Class` of a custom fusion."""
    heads: int = 8
    head_split: tuple[int, ...] | None = None
    """Number of heads that read the fused feature, and then each view. None uses the fusion's default."""
    mlp_ratio: int = 4
    dropout: float = 0.1
    other_bands: tuple[int, ...] = ()
    """The band counts of further sensors. Only the first layers of the band reduction are specific to each."""

    def __post_init__(self) -> None:
        if self.bands < 1:
            raise InputError(f"`bands` must be at least 1, got {self.bands}")
        if self.channels not in (6, 9, 12, 15):
            raise InputError(f"`channels` must be 6, 9, 12 or 15, got {self.channels}")

    @property
    def band_counts(self) -> tuple[int, ...]:
        """The band count of every sensor."""
        return self.bands, *self.other_bands

    @property
    def views(self) -> int:
        """Number of three-channel views."""
        return self.channels // 3


class BaseConfig(Protocol):
    """The config of a base: a frozen dataclass, whose fields are stored in the `config.json` of a run."""

    @property
    def kind(self) -> str:
        """The key of the model's family. It must be a field, so that it is stored."""

    @property
    def template(self) -> CropShape:
        """Size and context of the template crop."""

    @property
    def search(self) -> CropShape:
        """Size and context of the search crop."""


BaseConfigT = TypeVar("BaseConfigT", bound=BaseConfig)


@dataclass(frozen=True)
class ModelConfig(Generic[BaseConfigT]):
    """An MMFT model: a base, and optionally an adapter."""

    name: str
    base: BaseConfigT
    adapter: AdapterConfig | None
    """If None, the base is applied to the false-colour view."""

    @property
    def kind(self) -> str:
        """The key of the model's family."""
        return self.base.kind


class NamedConfig(Protocol):
    """The attributes that the config of every model has."""

    @property
    def name(self) -> str:
        """The model name, as passed to `load`."""

    @property
    def kind(self) -> str:
        """The key of the model's family."""


ConfigT = TypeVar("ConfigT", bound=NamedConfig)


MODELS: dict[str, ModelConfig] = {
    "mmft-sam2": ModelConfig("mmft-sam2", Sam2Config(), AdapterConfig()),
    "mmft": ModelConfig("mmft", TransTConfig(), AdapterConfig()),
    "mmft-tiny": ModelConfig(
        "mmft-tiny",
        TransTConfig(
            backbone=ResNetConfig(bottleneck=False, stem=16, widths=(32, 48, 64), depths=(1, 1, 1)),
            template=CropShape(size=48, context=1.0),
            search=CropShape(size=96, context=3.0),
            width=64,
            heads=4,
            layers=2,
            ffn_width=128,
            dropout=0.0,
            token_relative_boxes=True,
            foreground_bias=-2.8,
            window_influence=0.3,
            size_rate=0.4,
        ),
        AdapterConfig(reduction_width=16, mlp_ratio=2, dropout=0.0),
    ),
}
