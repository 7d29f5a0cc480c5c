"""Crops and normalises RGB-thermal frames into the network's input, for NumPy and JAX arrays.

A frame has four channels: red, green, blue and thermal.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from jaxtyping import Float, Int, Real

from mmft_jax import boxes, crop
from mmft_jax.rgbt_normalisation import RGBT_CHANNEL_COUNT, RgbtNormalisation
from mmft_jax.types import AnyArray

_FILL_GRID_SIZE = 16


class View(NamedTuple):
    """The network's input from one frame. No shape depends on the frame's size."""

    pixels: Float[AnyArray, "*n size size 4"]
    window: Float[AnyArray, "*n 4"]
    """The cropped region, in pixels of the frame."""


class RgbtPair(NamedTuple):
    """A training example: two views of one video, of which the first provides the template."""

    views: View
    boxes: Float[AnyArray, "*batch 2 4"]
    """The target, in the frames' pixels."""
    domain: Int[AnyArray, "*batch"]
    """The video's index among the training videos."""
    batch_index: Int[AnyArray, "*batch"]
    """The pair's index in its batch."""
    seed: Int[AnyArray, "*batch"]
    """Seed of the boxes that are sampled from the views."""


@dataclass(frozen=True)
class ViewConfig:
    """The geometry of a view. FSEM attends globally, so training and tracking must use the same one."""

    size: int
    """The side in pixels."""
    span: float
    """The side as a multiple of the target's size."""
    stretch: float
    """1 resizes each axis so that the target is square, and 0 keeps the frame's proportions."""

    def compute_window(self, box: Float[AnyArray, "4"]) -> Float[AnyArray, "4"]:
        """Returns the integer pixel region around `box`."""
        xp = box.__array_namespace__()
        sides = xp.ceil(self.span * box[2:] ** self.stretch * xp.sqrt(box[2] * box[3]) ** (1 - self.stretch))
        return xp.concat([xp.round(boxes.compute_centre(box) - sides / 2), sides])

    def crop_view(
        self,
        frame: Real[AnyArray, "height width 4"],
        box: Float[AnyArray, "4"],
        normalisation: RgbtNormalisation,
        crop_fn: Callable[..., AnyArray] = crop.crop_and_resize,
    ) -> View:
        """Crops and normalises a view. Its fill is the mean of its part inside the frame, so it follows the lighting.

        Args:
            frame: The source pixels.
            box: The box on which the view is centred, in pixels.
            normalisation: The frame's normalisation.
            crop_fn: An implementation of `crop_and_resize`.
        """
        xp = box.__array_namespace__()
        window = self.compute_window(box)
        coarse_crop = crop.crop_and_resize(
            frame, window, _FILL_GRID_SIZE, xp.full(RGBT_CHANNEL_COUNT, xp.nan, xp.float32)
        )
        black = xp.stack([normalisation.visible.black] * 3 + [normalisation.thermal.black])
        gain = xp.stack([normalisation.visible.gain] * 3 + [normalisation.thermal.gain])
        coarse_crop = xp.clip(coarse_crop, black, black + 1 / gain)  # a hot spot must not set the fill
        is_inside = xp.isfinite(coarse_crop)
        fill = xp.where(is_inside, coarse_crop, 0).sum(axis=(0, 1)) / xp.maximum(is_inside.sum(axis=(0, 1)), 1)
        return View(normalisation.apply(crop_fn(frame, window, self.size, fill.astype(xp.float32))), window)
