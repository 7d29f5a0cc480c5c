"""The state and the output of `MaskTracker`."""

from typing import NamedTuple

from jax import Array
from jaxtyping import Bool, Float

from mmft_jax.bases.sam2.memory import MemoryBank
from mmft_jax.mmft.mask_tracking.appearance import (
    Appearance,
)
from mmft_jax.mmft.mask_tracking.box_model import (
    BoxModel,
)
from mmft_jax.mmft.mask_tracking.leak_guard import (
    LeakGuard,
)
from mmft_jax.mmft.mask_tracking.motion import Motion
from mmft_jax.mmft.mask_tracking.search_region import (
    SearchRegion,
)

Box = Float[Array, "4"]


class MaskEstimate(NamedTuple):
    """The fields of `Estimate`, and the target's mask."""

    box: Box
    score: Float[Array, ""]
    lost: Bool[Array, ""]
    mask: Bool[Array, "size size"]
    window: Box
    """The region of the frame that `mask` covers, in pixels."""


class MaskMemory(NamedTuple):
    """The part of the state that is specific to `MaskTracker`."""

    bank: MemoryBank
    """With a leading axis of modalities."""
    appearance: Appearance
    """With a leading axis of modalities."""
    box_model: BoxModel
    leak_guard: LeakGuard
    motion: Motion
    usual_evidence: Float[Array, ""]
    region: SearchRegion
    mask_box: Box
    """Bounding box of the last mask in which the target was present, in pixels."""
    box_features: Float[Array, "features"]
    """The input of the box head in the last frame."""
    view_projection: Float[Array, "bands 3"] | None
    """The band reduction that was fitted on the first frame, if any."""
    prompt_output: MaskEstimate
    """The output for the first frame, or for the last corrected one."""

    @property
    def expected_box(self) -> Box:
        """Where the mask is expected in the next frame."""
        return self.mask_box.at[:2].add(self.motion.offset)
