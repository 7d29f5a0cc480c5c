"""Tracking with SAM 2.1 as pure functions. Each modality has its own memory, and all store the same fused mask."""

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jaxtyping import ArrayLike, Bool, Float, PRNGKeyArray, Real

from mmft_jax import boxes, crop, spectra
from mmft_jax.bases.protocol import Features
from mmft_jax.bases.sam2 import masks
from mmft_jax.bases.sam2.memory import MemoryBank
from mmft_jax.bases.sam2.network import Sam2
from mmft_jax.config import Sam2Config
from mmft_jax.mmft.adaptive_bands import fit_view_projection
from mmft_jax.mmft.band_reduction import project_bands
from mmft_jax.mmft.box_head import BOX_FEATURE_COUNT
from mmft_jax.mmft.crop_tracker import CropTracker, Search, State, Template, crop_pixels, get_frame_size
from mmft_jax.mmft.mask_tracking.appearance import (
    CellFeatures,
    compute_cell_features,
    fit_appearance,
    update_appearance,
)
from mmft_jax.mmft.mask_tracking.box_features import compute_box_features
from mmft_jax.mmft.mask_tracking.box_model import (
    BoxEstimate,
    Match,
    estimate_box,
    fit_box_model,
    match_template,
    update_box_model,
)
from mmft_jax.mmft.mask_tracking.leak_guard import (
    MaskSummary,
    create_leak_guard,
    is_rigid,
    is_trusted_mask,
    limit_size,
    select_region,
    update_leak_guard,
)
from mmft_jax.mmft.mask_tracking.motion import create_motion, update_motion
from mmft_jax.mmft.mask_tracking.presence import (
    INITIAL_EVIDENCE,
    is_detection,
    is_overlapping,
    is_target,
    update_usual_evidence,
)
from mmft_jax.mmft.mask_tracking.prompts import compute_prompt_windows, erode_mask, score_point_masks, select_first_mask
from mmft_jax.mmft.mask_tracking.rules import MaskRules
from mmft_jax.mmft.mask_tracking.search_region import (
    compute_search_window,
    create_search_region,
    update_search_region,
)
from mmft_jax.mmft.mask_tracking.selection import Candidate, fuse_candidates, measure_information, select_candidate
from mmft_jax.mmft.mask_tracking.state import MaskEstimate, MaskMemory
from mmft_jax.modality import Modality
from mmft_jax.types import AnyArray, Params

Box = Float[Array, "4"]

_MAX_USUAL_SCALE = 1.5  # in a more enlarged window, features are not comparable with those in the memory
_MIN_INFORMATION = 0.5
_REMOVED_LOGIT = -8.0


class _Observation(NamedTuple):
    """The network's results for one frame. Except for `candidate`, each has a leading axis of modalities."""

    features: Features
    cells: CellFeatures
    tokens: Float[Array, "modalities width"]
    information: Float[Array, "modalities"]
    modality_weights: Float[Array, "modalities"]
    candidate: Candidate


@dataclass(frozen=True)
class MaskTracker(CropTracker[Sam2, MaskMemory, MaskEstimate]):
    """Tracks by segmentation. `State.box` is the last known position, and its size lags that of the reported box."""

    rules: MaskRules = MaskRules()

    @property
    def predicts_masks(self) -> bool:
        return True

    @property
    def _config(self) -> Sam2Config:
        return self.network.base.config  # type: ignore[attr-defined]

    def compute_template_window(self, box: Box) -> Box:
        size = jnp.maximum(box[2:], self.rules.min_target_side)
        return self._config.search.compute_window(boxes.resize_box(box, size))

    def compute_search_window(self, state: State[MaskMemory], frame_size: Float[Array, "2"]) -> Box:
        target_window = self.compute_template_window(state.box.at[:2].add(state.memory.motion.offset))
        return compute_search_window(state.memory.region, target_window, frame_size, self._config, self.rules)

    def start(self, params: Params, template: Template, key: PRNGKeyArray | None = None) -> State[MaskMemory]:
        """Segments the target in `template` unless that has a mask, and stores the mask. `key` is unused."""
        network, base = self.bind_network(params)
        sizes = base.config.sizes
        views = self._split_modalities(template.pixels)
        features = jax.vmap(network.encode)(views)
        proposed_masks, tokens = jax.vmap(lambda x: base.select_initial_mask(x, template.box_in_crop))(features)
        mask = select_first_mask(proposed_masks, views, template)
        view_projection = None
        if base.config.adaptive_bands and views.shape[-1] > spectra.RGB_CHANNEL_COUNT and not network.adapter:
            view_projection = fit_view_projection(views[0], erode_mask(mask))
            features = self._encode_views(params, views, view_projection)
        entries = jax.vmap(lambda x, token: base.encode_memory(x, mask, token))(features, tokens)
        cells = jax.vmap(compute_cell_features)(features)

        box = template.box
        window = crop.floor_window(self.compute_template_window(box))
        mask_box = crop.window_to_frame(masks.compute_bounding_box(mask), window)
        memory = MaskMemory(
            bank=jax.vmap(lambda entry: MemoryBank.from_first_frame(entry, sizes.frames, sizes.pointers))(entries),
            appearance=jax.vmap(lambda x: fit_appearance(x, mask))(cells),
            box_model=fit_box_model(cells.combined, window, box, mask_box),
            leak_guard=create_leak_guard(mask_box[2:], mask.mean() * window[2] ** 2),
            motion=create_motion(),
            usual_evidence=jnp.float32(INITIAL_EVIDENCE),
            region=create_search_region(),
            mask_box=mask_box,
            box_features=jnp.zeros(BOX_FEATURE_COUNT),
            view_projection=view_projection,
            prompt_output=MaskEstimate(box, jnp.ones(()), lost=jnp.zeros((), bool), mask=mask > 0, window=window),
        )
        return State(box, template.normalisation, memory)

    def advance(
        self, params: Params, state: State[MaskMemory], search: Search
    ) -> tuple[State[MaskMemory], MaskEstimate]:
        """Selects a mask for `search`, decides whether it is the target, and learns from it if it is reliable."""
        config = self._config
        rules = self.rules
        memory = state.memory
        window = crop.floor_window(search.window)
        is_usual_scale = window[2] < _MAX_USUAL_SCALE * self.compute_template_window(state.box)[2]
        observation = self._observe(params, memory, search.pixels, window, is_usual_scale)
        candidate = observation.candidate
        is_trusted = is_trusted_mask(memory.leak_guard, candidate, rules)
        logits, match, is_limited = self._limit_mask(memory, observation, window, is_trusted)
        mask = logits > config.edge
        candidate_box = _compute_mask_box(logits, window, config)

        is_detected = is_detection(candidate, candidate_box, rules)
        is_nearby = is_overlapping(candidate_box, memory.mask_box) | is_overlapping(candidate_box, memory.expected_box)
        is_present = is_detected & is_target(
            candidate, memory.usual_evidence, lost_count=memory.region.lost_count, is_nearby=is_nearby, rules=rules
        )
        mask_box = jnp.where(is_present, candidate_box, memory.mask_box)
        estimate = estimate_box(memory.box_model, mask_box, match, rules)
        box = boxes.clip_to_frame(jnp.where(is_present, estimate.box, state.box), search.frame_size, 1.0)

        summary = MaskSummary(mask_box[2:], mask.mean() * window[2] ** 2, candidate.predicted_iou, match.correlation)
        leak_guard, may_store = update_leak_guard(
            memory.leak_guard, summary, is_present=is_present, is_trusted=is_trusted, is_limited=is_limited, rules=rules
        )
        may_store &= is_present & is_usual_scale & (candidate.predicted_iou > config.remember_above)
        should_store = may_store & (observation.information > _MIN_INFORMATION)
        cells = observation.cells.combined
        memory = self._store_mask(params, memory, observation, logits, should_store)._replace(
            box_model=update_box_model(
                memory.box_model, cells, window, estimate, is_present=is_present, is_reliable=should_store
            ),
            leak_guard=leak_guard,
            motion=update_motion(
                memory.motion,
                memory.mask_box,
                mask_box,
                is_doubtful=~may_store & is_rigid(leak_guard, rules),
                has_jumped=is_present & ~is_nearby,
                rules=rules,
            ),
            usual_evidence=update_usual_evidence(memory.usual_evidence, candidate, may_store),
            region=update_search_region(memory.region, is_present, is_detected & ~is_usual_scale, candidate_box),
            mask_box=mask_box,
            box_features=compute_box_features(memory.box_model, estimate, summary, mask_box, state.box[2:]),
        )
        size = jnp.maximum(state.box[2:] + config.size_rate * (box[2:] - state.box[2:]), config.min_side)
        score = jnp.where(is_present, _compute_score(candidate, estimate), 0)
        network, _ = self.bind_network(params)
        reported_box = jnp.where(is_present, network.refine_box(box, memory.box_features), box)
        output = MaskEstimate(reported_box, score, lost=~is_present, mask=is_present & mask, window=window)
        return State(boxes.resize_box(box, size), search.normalisation, memory), output

    def _observe(
        self, params: Params, memory: MaskMemory, pixels: Array, window: Box, is_usual_scale: Array
    ) -> _Observation:
        """Applies the network to each modality of `pixels`, and fuses the best mask of each."""
        _, base = self.bind_network(params)
        views = self._split_modalities(pixels)
        features = self._encode_views(params, views, memory.view_projection)
        cells = jax.vmap(compute_cell_features)(features)
        select = partial(
            select_candidate,
            previous_box=crop.frame_to_window(memory.expected_box, window),
            should_trim=is_usual_scale,
            config=self._config,
            rules=self.rules,
        )
        proposals = jax.vmap(base.propose_masks)(memory.bank, features)
        candidates, tokens = jax.vmap(select)(proposals, cells, memory.appearance)
        information = measure_information(views)
        candidate, modality_weights = fuse_candidates(candidates, information)
        return _Observation(features, cells, tokens, information, modality_weights, candidate)

    def _limit_mask(
        self, memory: MaskMemory, observation: _Observation, window: Box, is_trusted: Array
    ) -> tuple[Array, Match, Array]:
        """Cuts a mask that has grown implausibly to the part that matches the template.

        Returns:
            The mask's logits at the crop's resolution, the template match, and whether the mask was cut.
        """
        logits = masks.upsample_logits(observation.candidate.logits)
        full_box = _compute_mask_box(logits, window, self._config)
        size = limit_size(memory.leak_guard, full_box[2:], is_trusted, self.rules)
        is_limited = (size < full_box[2:]).any()
        initial_box = select_region(full_box, size, memory.expected_box)
        cells = observation.cells.combined
        match = match_template(memory.box_model, cells, window, initial_box, observation.modality_weights)
        kept_box = crop.frame_to_window(select_region(full_box, size, match.box), window)
        region = masks.rasterise_box(kept_box, len(logits))
        return jnp.where(is_limited & (region == 0), jnp.minimum(logits, _REMOVED_LOGIT), logits), match, is_limited

    def _store_mask(
        self, params: Params, memory: MaskMemory, observation: _Observation, logits: Array, should_store: Array
    ) -> MaskMemory:
        """Adds the mask `logits` to the memory bank and the appearance model of each modality that `should_store`."""
        _, base = self.bind_network(params)
        probabilities = jax.nn.sigmoid(logits)
        mask = logits > self._config.edge
        entries = jax.vmap(lambda features, token: base.encode_memory(features, probabilities, token))(
            observation.features, observation.tokens
        )
        bank = jax.vmap(MemoryBank.add_entry)(memory.bank, entries, should_store)
        appearance = jax.vmap(update_appearance, in_axes=(0, 0, None, 0))(
            memory.appearance, observation.cells, mask, self.rules.appearance_rate * should_store
        )
        return memory._replace(bank=bank, appearance=appearance)

    def merge_states(self, previous: State[MaskMemory], restarted: State[MaskMemory]) -> State[MaskMemory]:
        """Keeps the earlier prompt's frame, and the later frames unless the track was on another object."""
        old = previous.memory
        new = restarted.memory
        is_same_object = (old.region.lost_count > 0) | is_overlapping(old.mask_box, new.mask_box)
        bank = jax.vmap(MemoryBank.merge, in_axes=(0, 0, None))(new.bank, old.bank, is_same_object)
        recent = jax.tree.map(partial(jnp.where, is_same_object), old.appearance.recent, old.appearance.first)
        return restarted._replace(memory=new._replace(bank=bank, appearance=new.appearance._replace(recent=recent)))

    def get_prompt_output(self, state: State[MaskMemory]) -> MaskEstimate:
        return state.memory.prompt_output

    def segment_point(
        self, params: Params, frame: Real[AnyArray, "height width channels"], point: Float[ArrayLike, "2"]
    ) -> Bool[Array, "height width"]:
        network, base = self.bind_network(params)
        frame = jnp.asarray(frame)
        point = jnp.asarray(point, jnp.float32)

        def segment_window(window: Box) -> tuple[Array, Array]:
            normalisation = self.estimate_normalisation(frame, boxes.resize_box(window, window[2:] / 4))
            views = self._split_modalities(crop_pixels(frame, window, base.search_shape.size, normalisation))
            view = views[jnp.argmax(measure_information(views) > _MIN_INFORMATION)]
            proposals = base.decode_prompt(network.encode(view), (point - window[:2]) / window[2:])
            return proposals.masks[1:], proposals.predicted_ious[1:]

        windows = compute_prompt_windows(point, get_frame_size(frame))
        logits, predicted_ious = lax.map(segment_window, windows)
        scores = score_point_masks(logits, predicted_ious, windows)
        scale_index, mask_index = jnp.unravel_index(scores.argmax(), scores.shape)
        logits = masks.upsample_logits(logits[scale_index, mask_index])
        mask = (logits > 0) & (masks.rasterise_box(masks.compute_bounding_box(logits), len(logits)) > 0.5)
        return crop.paste(mask, windows[scale_index], *frame.shape[:2])

    def paste_mask(self, output: MaskEstimate, height: int, width: int) -> Bool[np.ndarray, "height width"]:
        """Resizes `output.mask` to its window in a frame of `height` by `width` pixels."""
        return crop.paste(np.asarray(output.mask), np.asarray(output.window), height, width)

    def _split_modalities(self, pixels: Array) -> Float[Array, "modalities size size channels"]:
        if self.modality != Modality.RGB_THERMAL:
            return pixels[None]
        return jnp.stack([pixels[..., :3], pixels[..., 3:].repeat(3, axis=-1)])

    def _encode_views(self, params: Params, views: Array, view_projection: Array | None) -> Features:
        network, _ = self.bind_network(params)
        if view_projection is not None:
            views = project_bands(views, view_projection).clip(0, 1)
        return jax.vmap(network.encode)(views)


def _compute_mask_box(logits: Array, window: Box, config: Sam2Config) -> Box:
    return crop.window_to_frame(masks.compute_bounding_box(logits - config.edge), window)


def _compute_score(candidate: Candidate, estimate: BoxEstimate) -> Float[Array, ""]:
    """Returns the geometric mean of three signs of a good box, whose errors differ."""
    overlap = boxes.compute_iou(estimate.padded_mask_box, estimate.match.box)
    return jnp.cbrt(jnp.stack([candidate.confidence, overlap, candidate.similarities[0]]).clip(0.01, 1).prod())
