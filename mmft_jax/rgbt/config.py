"""Configs of the RGB-thermal models. The defaults are the paper's, or RT-MDNet's where the paper gives no value.

Field names are keys of the `config.json` of stored runs, and must not be renamed.
"""

from dataclasses import dataclass
from typing import Literal

from mmft_jax.config import ResNetConfig
from mmft_jax.rgbt.views import ViewConfig

RESNET_18 = ResNetConfig(bottleneck=False, depths=(2, 2, 2))


@dataclass(frozen=True, kw_only=True)
class BoxSamplerConfig:
    """A distribution of random boxes around a reference box."""

    count: int
    """Number of boxes to sample."""
    shape: Literal["gaussian", "uniform"]
    """Distribution of the noise on the translation, the log scale and the log aspect ratio."""
    translation: float
    """Maximum shift along each axis, in units of the mean of the reference box's width and height."""
    scale: float
    """Maximum factor by which the size grows or shrinks."""
    aspect: float = 1.0
    """Maximum factor by which the width is multiplied and the height divided, or the reverse."""
    overlap: tuple[float, float] = (0.0, 1.0)
    """Minimum and maximum IoU with the reference box."""


@dataclass(frozen=True, kw_only=True)
class OnlineUpdateConfig:
    """The hyperparameters of one online update of the classifier."""

    iterations: int
    """Number of SGD iterations."""
    learning_rate: float
    """Learning rate of fc4 and fc5. That of fc6 is ten times as high."""
    positives: int = 32
    """Number of positives in each SGD iteration."""
    negatives: int = 96
    """Number of highest-scoring negatives selected from `pool` candidates in each SGD iteration."""
    pool: int = 1024
    """Number of negatives that are scored for hard-negative mining in each SGD iteration."""


@dataclass(frozen=True, kw_only=True)
class RefinerConfig:
    """How the output of the refiner network is filtered. Lengths are fractions of the box size."""

    centre_error: float = 0.02
    """Assumed standard deviation of the classifier's centre estimate."""
    size_drift: float = 0.04
    """Assumed standard deviation of the size change per frame."""
    doubtful_gain: float = 0.5
    """Factor on the size correction in a frame that is not confident. The centre is then not corrected."""
    memory_rate: float = 0.1
    """Rate at which confident frames update the moving average of the reference grid."""


@dataclass(frozen=True, kw_only=True)
class LoopConfig:
    """The hyperparameters of online tracking (Section 4.1).

    A frame is confident (the paper's "success") if its score passes both `found_above` and `sure_share`. The fields
    after `found_above` are extensions for `rgbt-lite`, and their defaults disable them.
    """

    first_positives: BoxSamplerConfig = BoxSamplerConfig(
        count=500, shape="gaussian", translation=0.1, scale=1.2, overlap=(0.7, 1.0)
    )
    """Positive samples of the first frame."""
    first_negatives: BoxSamplerConfig = BoxSamplerConfig(
        count=5000, shape="uniform", translation=1.0, scale=2.0, aspect=1.1, overlap=(0.0, 0.5)
    )
    """Negative samples of the first frame."""
    first_lesson: OnlineUpdateConfig = OnlineUpdateConfig(iterations=50, learning_rate=1e-4)
    """The classifier's training on the first frame."""
    candidates: BoxSamplerConfig = BoxSamplerConfig(count=256, shape="gaussian", translation=0.6, scale=1.05)
    """The boxes that are scored in each frame."""
    lost_translation: float = 1.4
    """Replaces `candidates.translation` after a frame that is not confident."""
    best: int = 5
    """Number of top-ranked candidates from which the box and the score are computed."""
    positives: BoxSamplerConfig = BoxSamplerConfig(
        count=50, shape="gaussian", translation=0.1, scale=1.2, overlap=(0.7, 1.0)
    )
    """Positive samples stored for each confident frame."""
    negatives: BoxSamplerConfig = BoxSamplerConfig(
        count=200, shape="uniform", translation=1.5, scale=1.2, overlap=(0.0, 0.3)
    )
    """Negative samples stored for each confident frame."""
    long_term: int = 100
    """Number of frames whose positives are stored."""
    short_term: int = 20
    """Number of frames whose negatives are stored, and whose positives a short-term update uses."""
    lesson: OnlineUpdateConfig = OnlineUpdateConfig(iterations=15, learning_rate=3e-4)
    """Each long-term or short-term update of the classifier."""
    interval: int = 10
    """Number of frames between long-term updates."""
    lost_interval: int = 3
    """Minimum number of frames between any update and a following short-term update."""
    regression: BoxSamplerConfig = BoxSamplerConfig(
        count=1000, shape="uniform", translation=0.3, scale=1.5, aspect=1.1, overlap=(0.6, 1.0)
    )
    """Training samples of the ridge box regressor."""
    min_side: float = 5.0
    """Minimum width and height of a box, in pixels."""
    found_above: float = 0.0
    """Logit at or below which the target is reported as lost."""
    sure_share: float = 0.0
    """Fraction of the moving average score that a confident frame must exceed. It prevents training on an occluder."""
    score_rate: float = 0.0
    """Update rate of the moving average score."""
    hold_below: float | None = None
    """Logit below which the previous box is kept. None always moves the box."""
    surprise_cost: float = 0.0
    """Weight of the motion cost, which penalises a candidate's distance from the predicted position."""
    rivals: int = 0
    """Number of a frame's negatives that are replaced by the highest-scoring candidates away from the target."""


@dataclass(frozen=True, kw_only=True)
class RgbtConfig:
    """The architecture, the offline training samples and the online hyperparameters of an RGB-thermal model."""

    name: str
    streams: Literal["vgg-m", "resnet-18"] = "vgg-m"
    """The backbone of both modalities."""
    canvas: ViewConfig = ViewConfig(size=331, span=331 / 107, stretch=1.0)
    """Geometry of the view that is cropped from each frame."""
    channels: int = 512
    """Number of output channels of each stream. The fused feature map has twice as many."""
    fsem: bool = True
    """Whether the network includes FSEM."""
    scaafm: bool = True
    """Whether the network includes SCAAFM."""
    fusion: str | None = None
    """The fusion that replaces SCAAFM, as `module:Class` or a name in `FUSIONS`. `scaafm` is then False."""
    hidden: int = 512
    """Width of fc4 and fc5."""
    dropout: float = 0.5
    """Dropout rate after fc4 and fc5."""
    refiner: RefinerConfig | None = None
    """If set, an offline-trained network refines boxes, instead of ridge regression fitted on the first frame."""
    fc6: Literal["stored", "solved"] = "stored"
    """Source of each video's fc6 in offline training: a trainable table, or ridge regression on the template frame."""
    domains: int = 0
    """Number of rows in the fc6 table: one for each training video."""
    positives: BoxSamplerConfig = BoxSamplerConfig(
        count=64, shape="gaussian", translation=0.1, scale=1.2, aspect=1.1, overlap=(0.7, 1.0)
    )
    """Positive samples of offline training. `count` is the total over eight frames."""
    negatives: BoxSamplerConfig = BoxSamplerConfig(
        count=196, shape="gaussian", translation=1.0, scale=1.2, aspect=1.1, overlap=(0.0, 0.5)
    )
    """Negative samples of offline training. `count` is the total over eight frames."""
    loop: LoopConfig = LoopConfig()
    """The hyperparameters of online tracking."""

    @property
    def kind(self) -> str:
        """The key of the model's family."""
        return "rgbt"


_LITE_LOOP = LoopConfig(
    first_positives=BoxSamplerConfig(count=200, shape="gaussian", translation=0.15, scale=1.2, overlap=(0.7, 1.0)),
    first_negatives=BoxSamplerConfig(
        count=1500, shape="uniform", translation=1.5, scale=1.4, aspect=1.1, overlap=(0.0, 0.35)
    ),
    first_lesson=OnlineUpdateConfig(iterations=20, learning_rate=1e-3, pool=384, negatives=64),
    candidates=BoxSamplerConfig(count=512, shape="gaussian", translation=1.0, scale=1.03),
    lost_translation=1.8,
    positives=BoxSamplerConfig(count=12, shape="gaussian", translation=0.15, scale=1.2, overlap=(0.7, 1.0)),
    negatives=BoxSamplerConfig(count=64, shape="uniform", translation=1.5, scale=1.2, overlap=(0.0, 0.3)),
    lesson=OnlineUpdateConfig(iterations=4, learning_rate=1e-3, pool=256, negatives=64),
    interval=3,
    lost_interval=3,
    found_above=-1.0,
    sure_share=0.75,
    score_rate=0.03,
    hold_below=-3.0,
    surprise_cost=1.4,
    rivals=16,
)

RGBT_MODELS = {
    "rgbt": RgbtConfig(name="rgbt"),
    "rgbt-lite": RgbtConfig(
        name="rgbt-lite",
        streams="resnet-18",
        canvas=ViewConfig(size=176, span=4.0, stretch=0.5),
        channels=96,
        hidden=256,
        dropout=0.0,
        refiner=RefinerConfig(),
        fc6="solved",
        positives=BoxSamplerConfig(
            count=128, shape="gaussian", translation=0.15, scale=1.2, aspect=1.1, overlap=(0.65, 1.0)
        ),
        negatives=BoxSamplerConfig(
            count=768, shape="uniform", translation=1.5, scale=1.4, aspect=1.1, overlap=(0.0, 0.35)
        ),
        loop=_LITE_LOOP,
    ),
}
