"""Training examples and their sampling config. Data workers build them, so this module is free of JAX."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

from jaxtyping import Float, Real

from mmft_jax.types import AnyArray


class Pair(NamedTuple):
    """A template and a search crop, or a batch of them.

    Crops keep their frames' unit and dtype, which makes batches small: `(crop - black) * gain` is 0 for black and 1
    for white. A black level of None is 0. Boxes are `x, y, w, h` as fractions of their crop. An empty search box
    means that the target is absent.
    """

    template: Real[AnyArray, "*batch template_size template_size channels"]
    template_gain: Float[AnyArray, "*batch"]
    template_box: Float[AnyArray, "*batch 4"]
    search: Real[AnyArray, "*batch search_size search_size channels"]
    search_gain: Float[AnyArray, "*batch"]
    search_box: Float[AnyArray, "*batch 4"]
    template_black: Float[AnyArray, "*batch"] | None = None
    search_black: Float[AnyArray, "*batch"] | None = None


@dataclass(frozen=True)
class SamplingConfig:
    """How pairs are sampled and augmented. The defaults are TransT's."""

    max_gap: int = 100
    """Maximum number of frames between the template and the search frame."""
    scale_jitter: float = 0.25
    """Standard deviation of the logarithm of the search box's width, and of its height."""
    centre_jitter: float = 0.75
    """Maximum shift of the search window along an axis, in units of the box's width plus height."""
    brightness_jitter: float = 0.2
    grey: float = 0.05
    """Probability that both crops are converted to grey."""
    mirror: float = 0.0
    """Probability that both crops are mirrored."""
    shuffle_channels: float = 0.0
    """Probability that both crops get the same random permutation of their channels."""
    absent: float = 0.0
    """Probability that the search crop comes from another video, which trains the model to report an absent target."""
    grey_thermal: float = 0.0
    """RGB-thermal only, like the fields below: probability that the visible image's grey replaces the thermal one."""
    blank: float = 0.0
    """Probability that one modality shows only noise, in the second view or in both."""
    blur: float = 0.0
    """Probability that a view is blurred."""
    loose_boxes: float = 0.0
    """Probability that both boxes get the same perturbation, which trains the model to follow the initial box."""
