"""Coarse exhaustive search over zoom, aspect ratio and offset, by FFT correlation of orientation fields."""

from collections.abc import Iterable

import cv2
import numpy as np
from jaxtyping import Float32

from data_pipelines.registration.features import Fields, LayerStack, compute_orientation_fields
from data_pipelines.registration.geometry import (
    Homography,
    Size,
    build_resize,
    build_translation,
    compute_mean_displacement,
    get_size,
)

_SCALES = 1.06 ** np.arange(-10, 11)  # 0.56 to 1.79
_MAX_OFFSET_FRACTION = 0.33
_MIN_CANDIDATE_DISTANCE = 2.5  # pixels of the search grid
_MAX_LAYER_COUNT = 4
_WHITENING_EXPONENT = 0.8


def search_candidates(
    visible: LayerStack, thermal: LayerStack, size: Size, aspect_ratios: Iterable[float], candidate_count: int
) -> list[Homography]:
    """Returns distinct transforms from the grid of `thermal` to that of `visible`, in order of decreasing correlation.

    Args:
        visible: The visible video.
        thermal: The thermal video, at the size of `visible`.
        size: Size of the search grid.
        aspect_ratios: Ratios of horizontal to vertical scale to search.
        candidate_count: Max number of transforms to return.
    """
    max_offset = np.ceil(_MAX_OFFSET_FRACTION * np.array(size)).astype(int)
    padded_size = (cv2.getOptimalDFTSize(size[0] + max_offset[0]), cv2.getOptimalDFTSize(size[1] + max_offset[1]))
    visible = visible._replace(layers=visible.layers[:_MAX_LAYER_COUNT])
    thermal = thermal._replace(layers=thermal.layers[:_MAX_LAYER_COUNT])
    visible_spectra = _compute_spectra(compute_orientation_fields(visible.resize(size)), padded_size)
    peaks = []
    for scale in _SCALES:
        scaled_size = np.rint(scale * np.array(size)).astype(int)
        fields = compute_orientation_fields(thermal.resize((scaled_size[0], scaled_size[1])))
        for aspect_ratio in aspect_ratios:
            width, height = np.rint(scaled_size * aspect_ratio ** np.array([0.5, -0.5])).astype(int).tolist()
            left = (padded_size[0] - width) // 2
            top = (padded_size[1] - height) // 2
            spectra = _compute_spectra(fields, padded_size, scaled_size=(width, height))
            # Element `max_offset` of the cropped surface is the offset 0.
            scores = np.roll(_correlate_spectra(visible_spectra, spectra), max_offset[::-1], axis=(0, 1))
            _, score, _, location = cv2.minMaxLoc(scores[: 2 * max_offset[1] + 1, : 2 * max_offset[0] + 1])
            offset = location - max_offset + (left, top) - np.subtract(padded_size, size) // 2
            peaks.append((score, build_translation(*offset) @ build_resize(size, (width, height))))
    candidates: list[Homography] = []
    for _, transform in sorted(peaks, key=lambda peak: -peak[0]):
        distances = (compute_mean_displacement(transform @ np.linalg.inv(other), size) for other in candidates)
        if len(candidates) < candidate_count and all(distance > _MIN_CANDIDATE_DISTANCE for distance in distances):
            candidates.append(transform)
    to_search_grid = build_resize(get_size(visible.mask), size)
    return [np.linalg.inv(to_search_grid) @ transform @ to_search_grid for transform in candidates]


def _compute_spectra(
    fields: Fields, padded_size: Size, scaled_size: Size | None = None
) -> list[Float32[np.ndarray, "height width 2"]]:
    """Returns the DFT of each field, resized to `scaled_size` and centred by padding or cropping to `padded_size`."""
    width, height = scaled_size or get_size(fields[0])
    left = (padded_size[0] - width) // 2
    top = (padded_size[1] - height) // 2
    spectra = []
    for field in fields[..., None].view(np.float32):
        cropped = cv2.resize(field, (width, height))[max(-top, 0) :, max(-left, 0) :][
            : padded_size[1], : padded_size[0]
        ]
        padded = np.zeros((*padded_size[::-1], 2), np.float32)
        padded[max(top, 0) :, max(left, 0) :][:height, :width] = cropped
        spectra.append(cv2.dft(padded))
    return spectra


def _correlate_spectra(
    visible_spectra: list[np.ndarray], thermal_spectra: list[np.ndarray]
) -> Float32[np.ndarray, "height width"]:
    """Returns the sum of the static and the motion correlation at each circular offset, each as a z-score."""
    products = [
        cv2.mulSpectrums(visible, thermal, 0, conjB=True)
        for visible, thermal in zip(visible_spectra, thermal_spectra, strict=True)
    ]
    z_scores = []
    for group in filter(None, (products[:1], products[1:])):
        spectrum = sum(group[1:], group[0])
        # Partial whitening keeps long straight edges, which match at many offsets, from dominating.
        gain = (np.abs(spectrum.view(np.complex64)) + 1e-6) ** -_WHITENING_EXPONENT
        surface = cv2.idft((spectrum.view(np.complex64) * gain).view(np.float32))[..., 0]
        z_scores.append(surface / (surface.std() + 1e-6))
    return np.sum(z_scores, axis=0)
