"""The public `Tracker`, which tracks with an MMFT network of any family."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from jax import Array
from jaxtyping import ArrayLike, Bool, Float, PRNGKeyArray, Real

from mmft_jax.mmft.box_tracker import BoxTracker
from mmft_jax.mmft.crop_tracker import CropTracker, Search, State, Template
from mmft_jax.mmft.network import MMFT
from mmft_jax.modality import Modality
from mmft_jax.models.mmft import MmftFamily
from mmft_jax.models.registry import FAMILIES
from mmft_jax.tracking.interface import AbstractTracker, TrackerOutput
from mmft_jax.types import AnyArray, Params


@dataclass(frozen=True)
class Tracker(AbstractTracker[State, Template, Search, TrackerOutput]):
    """Delegates to the tracker of the network's family. `AbstractTracker` documents the methods.

    Args:
        network: The network. If its base belongs to no registered family, that base must implement `Base`.
        bands: The channel count that frames must have, or None for any.
        modality: What the channels of the frames measure. None means RGB or spectral.
    """

    network: MMFT
    bands: int | None = None
    modality: Modality | None = None

    @cached_property
    def _delegate(self) -> CropTracker:
        for family in FAMILIES.values():
            if isinstance(family, MmftFamily) and isinstance(self.network.base, family.base_network):
                family.check_modality(self.modality)
                return family.tracker_type(self.network, self.bands, self.modality)
        return BoxTracker(self.network, self.bands, self.modality)

    def crop_template(self, frame: Real[AnyArray, "height width channels"], box: Float[ArrayLike, "4"]) -> Template:
        return self._delegate.crop_template(frame, box)

    def start(self, params: Params, template: Template, key: PRNGKeyArray | None = None) -> State:
        return self._delegate.start(params, template, key)

    def crop_search(self, state: State, frame: Real[AnyArray, "height width channels"]) -> Search:
        return self._delegate.crop_search(state, frame)

    def advance(self, params: Params, state: State, search: Search) -> tuple[State, TrackerOutput]:
        return self._delegate.advance(params, state, search)

    def attach_mask(self, template: Template, mask: Bool[ArrayLike, "height width"]) -> Template:
        return self._delegate.attach_mask(template, mask)

    def merge_states(self, previous: State, restarted: State) -> State:
        return self._delegate.merge_states(previous, restarted)

    @property
    def predicts_masks(self) -> bool:
        return self._delegate.predicts_masks

    def segment_point(
        self, params: Params, frame: Real[AnyArray, "height width channels"], point: Float[ArrayLike, "2"]
    ) -> Bool[Array, "height width"]:
        return self._delegate.segment_point(params, frame, point)

    def get_prompt_output(self, state: State) -> TrackerOutput:
        return self._delegate.get_prompt_output(state)

    def paste_mask(self, output: TrackerOutput, height: int, width: int) -> Bool[np.ndarray, "height width"]:
        return self._delegate.paste_mask(output, height, width)
