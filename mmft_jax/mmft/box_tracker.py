"""Tracking with a base that predicts boxes, such as TransT, as pure functions (Section 3.4)."""

from dataclasses import dataclass

from jaxtyping import PRNGKeyArray

from mmft_jax import crop
from mmft_jax.bases.protocol import Base, MemoryT
from mmft_jax.mmft.crop_tracker import CropTracker, Search, State, Template
from mmft_jax.tracking.interface import Estimate
from mmft_jax.types import Params


@dataclass(frozen=True)
class BoxTracker(CropTracker[Base[MemoryT], MemoryT, Estimate]):
    """Tracks with any network whose base implements `Base`."""

    def start(self, params: Params, template: Template, key: PRNGKeyArray | None = None) -> State[MemoryT]:
        """Computes the base's memory of `template`. `key` is unused."""
        network, base = self.bind_network(params)
        memory = base.remember(network.encode(template.pixels), template.box_in_crop)
        return State(template.box, template.normalisation, memory)

    def advance(self, params: Params, state: State[MemoryT], search: Search) -> tuple[State[MemoryT], Estimate]:
        """Locates the target in `search`, and converts its box to pixels of the frame."""
        network, base = self.bind_network(params)
        memory, estimate = base.locate(state.memory, network.encode(search.pixels))
        estimate = estimate._replace(box=crop.window_to_frame(estimate.box, search.window))
        box = base.settle(state.box, estimate, search.frame_size)
        return State(box, search.normalisation, memory), estimate._replace(box=box)
