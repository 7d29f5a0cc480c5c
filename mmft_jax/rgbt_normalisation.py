"""The normalisation of RGB-thermal frames, whose channels are red, green, blue and thermal."""

from __future__ import annotations

from typing import NamedTuple

from jaxtyping import Float, Real

from mmft_jax.normalisation import (
    Normalisation,
    estimate_normalisation,
    estimate_visible_normalisation,
    normalise_pixels,
    update_normalisation,
)
from mmft_jax.types import AnyArray

RGBT_CHANNEL_COUNT = 4


class RgbtNormalisation(NamedTuple):
    """The two cameras have independent exposures, so each has its own normalisation."""

    visible: Normalisation
    thermal: Normalisation

    @property
    def fill(self) -> Float[AnyArray, "4"]:
        """The value of a pixel that is outside the frame or not finite, in the frame's units."""
        return self.visible.fill.__array_namespace__().concat([self.visible.fill, self.thermal.fill])

    @classmethod
    def estimate(cls, frame: Real[AnyArray, "height width 4"], box: Float[AnyArray, "4"] | None) -> RgbtNormalisation:
        """Applies `estimate_normalisation` to each modality of the first `frame`, around the target's `box`."""
        return cls(estimate_visible_normalisation(frame[..., :3], box), estimate_normalisation(frame[..., 3:], box))

    def update(self, frame: Real[AnyArray, "height width 4"], box: Float[AnyArray, "4"] | None) -> RgbtNormalisation:
        """Applies `update_normalisation` to each modality of the next `frame`, around the target's last `box`."""
        return RgbtNormalisation(
            visible=update_normalisation(self.visible, frame[..., :3], box),
            thermal=update_normalisation(self.thermal, frame[..., 3:], box),
        )

    def apply(self, pixels: Real[AnyArray, "*shape 4"]) -> Float[AnyArray, "*shape 4"]:
        """Applies `normalise_pixels` to each modality of `pixels`."""
        visible = normalise_pixels(pixels[..., :3], self.visible)
        thermal = normalise_pixels(pixels[..., 3:], self.thermal)
        return pixels.__array_namespace__().concat([visible, thermal], axis=-1)
