"""Estimates the transform between a thermal and a visible camera from their frames."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from jaxtyping import Real

from data_pipelines.registration.features import LayerStack, build_layer_stack, mask_common_overlays, standardise_frame
from data_pipelines.registration.geometry import (
    Homography,
    Size,
    build_resize,
    compute_mean_displacement,
    get_size,
    transform_points,
)
from data_pipelines.registration.refinement import Match, TileMatcher, round_to_tiles
from data_pipelines.registration.search import search_candidates
from mmft_jax.errors import InputError

FramePair = tuple[Real[np.ndarray, "height width 3"], Real[np.ndarray, "rows columns *channels"]]

MAX_PAIR_COUNT = 8
"""`estimate_transform` uses at most this many frame pairs."""

_FINE_PIXEL_COUNT = 320 * 240
_MEDIUM_PIXEL_COUNT = 160 * 128
_SEARCH_PIXEL_COUNT = 128 * 96
_ASPECT_RATIOS = (0.88, 1.0, 1.14)
_CANDIDATE_COUNTS = (8, 3, 1)  # in each round of refinement
_MIN_TOLERANCE = 5.0  # visible pixels
_TOLERANCE_FRACTION = 0.01  # of the visible frame's diagonal
_MIN_EVIDENCE = 2.0
_EARLY_EXIT_EVIDENCE = 5.0
_MIN_EVIDENCE_RATIO = 1.5


@dataclass(frozen=True, kw_only=True, eq=False)
class Registration:
    """The transform from a thermal camera to a visible camera."""

    homography: Homography
    """Maps thermal to visible pixel coordinates. (0, 0) is the top-left corner of the first pixel."""
    visible_size: Size
    """`(width, height)` of a visible frame."""
    thermal_size: Size
    """`(width, height)` of a thermal frame."""
    confidence: float | None = 1.0
    """Support for `homography` in the frames, from 0 to 1. It is no probability. Below 0.5 the evidence is too weak.
    None if `homography` was supplied instead of estimated."""

    @property
    def is_default(self) -> bool:
        """Whether `homography` is the plain resize of the thermal frame to the visible frame's size."""
        return np.array_equal(self.homography, build_resize(self.thermal_size, self.visible_size))

    def format_description(self) -> str:
        """Returns one line that relates the thermal camera to the plain resize.

        The offset is the position of the thermal frame's centre relative to the visible frame's, in visible pixels.
        A zoom above 1 means that the thermal camera has the narrower field of view.
        """
        confidence = "(supplied)" if self.confidence is None else f"(confidence {self.confidence:.2f})"
        if self.is_default:
            is_weak = self.confidence is not None and self.confidence < 0.5
            status = "assumed to be aligned: too little common structure" if is_weak else "aligned"
            return f"{status} {confidence}"
        points = np.array([[0.5, 0.5], [0, 0.5], [1, 0.5], [0.5, 0], [0.5, 1]]) * self.thermal_size
        centre, left, right, top, bottom = transform_points(self.homography, points)
        offset_x, offset_y = centre - np.divide(self.visible_size, 2)
        zoom_x, zoom_y = self.visible_size / np.linalg.norm([right - left, bottom - top], axis=1)
        zoom = f"{zoom_x:.2f}" if abs(zoom_x - zoom_y) < 0.015 else f"{zoom_x:.2f} x {zoom_y:.2f}"
        angle = np.degrees(np.arctan2(right[1] - left[1], right[0] - left[0]))
        rotation = f", rotation {angle:+.1f} degrees" if abs(angle) >= 0.5 else ""
        return f"offset ({offset_x:+z.1f}, {offset_y:+z.1f}) px, zoom {zoom}{rotation} {confidence}"


def estimate_transform(frame_pairs: Sequence[FramePair]) -> Registration:
    """Estimates the offset, zoom, aspect ratio and small rotation of a thermal camera relative to a visible one.

    Args:
        frame_pairs: Simultaneous `(visible, thermal)` frames of any dtype, unit and polarity, ideally spread over the
            video. Pairs with a blank frame, or of other sizes than the first pair, are skipped.

    Returns:
        The estimate, or exactly the plain resize if the evidence is weak or the cameras are already aligned: to
        within 5 px or 1% of the frame's diagonal on average, whichever is larger.

    Raises:
        InputError: If `frame_pairs` is empty, or a frame has neither 1 nor 3 channels.
    """
    if not frame_pairs:
        raise InputError("frame_pairs is empty: expected at least one pair of a visible and a thermal frame")
    visible_size, thermal_size = map(get_size, frame_pairs[0])
    homography = build_resize(thermal_size, visible_size)
    evidence = 0.0
    if stacks := _build_stacks(frame_pairs, round_to_tiles(visible_size, _FINE_PIXEL_COUNT)):
        # The aspect ratio that undoes the distortion of the plain resize, if both cameras have square pixels.
        native_aspect_ratio = homography[1, 1] / homography[0, 0]
        transform, evidence = _match_stacks(*stacks, visible_size, native_aspect_ratio)
        if transform is not None:
            homography = transform @ homography
    return Registration(
        homography=homography,
        visible_size=visible_size,
        thermal_size=thermal_size,
        confidence=evidence / (evidence + _MIN_EVIDENCE) if evidence > 0 else 0.0,
    )


def _build_stacks(frame_pairs: Sequence[FramePair], size: Size) -> tuple[LayerStack, LayerStack] | None:
    """Returns the visible and the thermal stack at `size`, or None if no pair is usable."""
    expected_sizes = list(map(get_size, frame_pairs[0]))
    selected_pairs = []
    for indices in np.array_split(np.arange(len(frame_pairs)), MAX_PAIR_COUNT):
        for pair in (frame_pairs[index] for index in indices):
            if list(map(get_size, pair)) != expected_sizes:
                continue
            visible, thermal = (standardise_frame(frame, size) for frame in pair)
            if visible is not None and thermal is not None:
                selected_pairs.append((visible, thermal))
                break
    if not selected_pairs:
        return None
    visible_frames, thermal_frames = zip(*selected_pairs, strict=True)
    return mask_common_overlays(build_layer_stack(visible_frames), build_layer_stack(thermal_frames))


def _match_stacks(
    visible: LayerStack, thermal: LayerStack, visible_size: Size, native_aspect_ratio: float
) -> tuple[Homography | None, float]:
    """Returns the correction to the plain resize in visible pixels, or None to keep it, and the evidence for that."""
    to_visible = build_resize(get_size(visible.mask), visible_size)
    tolerance = max(_MIN_TOLERANCE, _TOLERANCE_FRACTION * np.hypot(*visible_size))

    def convert_to_visible(match: Match) -> Homography:
        return to_visible @ match.transform @ np.linalg.inv(to_visible)

    def is_aligned(match: Match) -> bool:
        return compute_mean_displacement(convert_to_visible(match), visible_size) <= tolerance

    medium_matcher = TileMatcher(visible, thermal, round_to_tiles(visible_size, _MEDIUM_PIXEL_COUNT))
    default_match = medium_matcher.refine_transform(np.eye(3))
    default_evidence = default_match.evidence if is_aligned(default_match) else 0.0
    if default_evidence >= _EARLY_EXIT_EVIDENCE:
        return None, default_evidence

    aspect_ratios = list(_ASPECT_RATIOS)
    if min(abs(np.log(native_aspect_ratio / ratio)) for ratio in aspect_ratios) > 0.03:
        aspect_ratios.append(native_aspect_ratio)
    search_size = round_to_tiles(visible_size, _SEARCH_PIXEL_COUNT)
    candidates = search_candidates(visible, thermal, search_size, aspect_ratios, _CANDIDATE_COUNTS[0])
    matches = [default_match, *map(medium_matcher.refine_transform, candidates)]
    for candidate_count in _CANDIDATE_COUNTS[1:]:
        matches.sort(key=lambda match: -match.evidence)
        matches = [medium_matcher.refine_transform(match.transform) for match in matches[:candidate_count]]
    best_match = matches[0]
    fine_matcher = TileMatcher(visible, thermal, get_size(visible.mask))
    fine_match = fine_matcher.refine_transform(fine_matcher.refine_transform(best_match.transform).transform)
    evidence = (best_match.evidence + fine_match.evidence) / 2
    if is_aligned(fine_match):
        return None, max(evidence, default_evidence)
    if evidence < _MIN_EVIDENCE or best_match.evidence < _MIN_EVIDENCE_RATIO * default_evidence:
        return None, default_evidence
    return convert_to_visible(fine_match), evidence
