"""Chooses the window of the next frame, also while the target is lost.

The window first grows around the last position. Later, every other frame searches one tile of the whole frame. A
candidate in an enlarged window is too coarse to be verified, so the next frame probes it at the usual scale.
"""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array
from jaxtyping import Bool, Float, Int

from mmft_jax import boxes
from mmft_jax.config import Sam2Config
from mmft_jax.mmft.mask_tracking.rules import MaskRules

_FIRST_TILE_INDEX = 6  # among the searches since the target was lost
_TILE_OVERLAP = 0.25
_REPEATED_PROBE_INTERVAL = 8


class SearchRegion(NamedTuple):
    lost_count: Int[Array, ""]
    """Number of consecutive frames without the target."""
    search_index: Int[Array, ""]
    """As `lost_count`, without the probes."""
    is_probe: Bool[Array, ""]
    probe_centre: Float[Array, "2"]


def create_search_region() -> SearchRegion:
    """Returns the state of a target that is present."""
    return SearchRegion(jnp.zeros((), jnp.int32), jnp.zeros((), jnp.int32), jnp.zeros((), bool), jnp.zeros(2))


def update_search_region(
    region: SearchRegion, is_present: Bool[Array, ""], should_probe: Bool[Array, ""], candidate_box: Float[Array, "4"]
) -> SearchRegion:
    """Advances `region` by one frame. If `should_probe`, the next window is centred on `candidate_box`.

    A candidate at the position of the last probe is probed again only occasionally.
    """
    centre = boxes.compute_centre(candidate_box)
    has_probed = region.lost_count > region.search_index
    is_rejected = has_probed & (abs(centre - region.probe_centre) < candidate_box[2:]).all()
    is_probe = should_probe & ~is_present & (~is_rejected | (region.search_index % _REPEATED_PROBE_INTERVAL == 0))
    return SearchRegion(
        lost_count=jnp.where(is_present, 0, region.lost_count + 1),
        search_index=jnp.where(is_present, 0, region.search_index + ~region.is_probe),
        is_probe=is_probe,
        probe_centre=jnp.where(is_probe, centre, region.probe_centre),
    )


def _compute_tile_centre(index: Array, side: Array, frame_size: Array) -> Array:
    """Returns the centre of a tile in a row-major grid that covers the frame. `index` wraps around."""
    free_size = jnp.maximum(frame_size - side, 0)
    counts = 1 + jnp.ceil(free_size / ((1 - _TILE_OVERLAP) * side)).astype(jnp.int32)
    grid_position = jnp.stack([index, index // counts[0]]) % counts
    return frame_size / 2 + (grid_position / jnp.maximum(counts - 1, 1) - 0.5) * free_size


def compute_search_window(
    region: SearchRegion,
    target_window: Float[Array, "4"],
    frame_size: Float[Array, "2"],
    config: Sam2Config,
    rules: MaskRules,
) -> Float[Array, "4"]:
    """Returns the next window in pixels, from `target_window`, the usual one around the last known position."""
    covering_scale = frame_size.max() / target_window[2]
    scale = jnp.minimum(config.widening**region.search_index, jnp.clip(covering_scale, 1, config.widest))
    is_tile = (region.search_index >= _FIRST_TILE_INDEX) & (region.search_index % 2 == 1)
    scale = jnp.where(is_tile, jnp.clip(covering_scale, 1, rules.tile_scale), scale)
    side = jnp.ceil(target_window[2] * jnp.where(region.is_probe, 1, scale))

    # The enlarged window moves into the frame, as far as it can while it contains the usual one.
    centre = boxes.compute_centre(target_window)
    free_size = jnp.maximum(frame_size - side, 0)
    max_shift = (side - target_window[2]) / 2
    shift = jnp.clip(centre, (frame_size - free_size) / 2, (frame_size + free_size) / 2) - centre
    centre += jnp.clip(shift, -max_shift, max_shift)
    centre = jnp.where(is_tile, _compute_tile_centre(region.search_index // 2, side, frame_size), centre)
    centre = jnp.where(region.is_probe, region.probe_centre, centre)
    return jnp.concatenate([centre - side / 2, jnp.stack([side, side])])
