"""Gradient orientation fields, which are similar in visible and thermal images of one scene."""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np
from jaxtyping import Bool, Complex64, Float32, Real

from data_pipelines.registration.geometry import Homography, Size, convert_to_grey, warp_image

Fields = Complex64[np.ndarray, "layers height width"]

_MIN_FINITE_FRACTION = 0.1
_MIN_RELATIVE_STD = 1e-6  # above the rounding error of a constant float32 frame
_MASK_KERNEL = np.ones((5, 5), np.uint8)
_STATIC_ENERGY_FLOOR = 0.03  # relative to the layer's mean squared gradient
_MOTION_ENERGY_FLOOR = 3.0
_OVERLAY_WINDOW = (11, 11)
_MIN_OVERLAY_CORRELATION = 0.8
_MAX_OVERLAY_FRACTION = 0.4


class LayerStack(NamedTuple):
    """One camera's video: layer 0 is the temporal median, and each other layer is a frame minus that median.

    The differences contain only motion, so borders, on-screen text and vignetting do not affect them.
    """

    layers: Float32[np.ndarray, "layers height width"]
    mask: Float32[np.ndarray, "height width"]
    """1 for a pixel that shows the scene, and 0 for one that is missing or padding."""

    def resize(self, size: Size) -> "LayerStack":
        layers = np.stack([cv2.resize(layer, size, interpolation=cv2.INTER_AREA) for layer in self.layers])
        return LayerStack(layers, cv2.resize(self.mask, size, interpolation=cv2.INTER_NEAREST_EXACT))

    def warp(self, homography: Homography, size: Size) -> "LayerStack":
        layers = np.stack([warp_image(layer, homography, size) for layer in self.layers])
        return LayerStack(layers, warp_image(self.mask, homography, size, is_mask=True))


def standardise_frame(
    frame: Real[np.ndarray, "rows columns *channels"], size: Size
) -> Float32[np.ndarray, "height width"] | None:
    """Returns `frame` in grey at `size`, with mean 0 and variance 1, or None if it is blank. NaN marks missing data."""
    grey = convert_to_grey(frame)
    is_finite = np.isfinite(grey)
    interpolation = cv2.INTER_AREA if grey.shape[1] > size[0] else cv2.INTER_LINEAR
    if is_finite.all():
        grey = cv2.resize(grey, size, interpolation=interpolation)
    else:
        # Normalised convolution, so that scattered dead pixels do not erase their neighbourhoods.
        total, weight = (
            cv2.resize(cv2.blur(image, (3, 3)), size, interpolation=interpolation)
            for image in (np.where(is_finite, grey, 0), is_finite.astype(np.float32))
        )
        grey = total / np.where(weight > 0.5, weight, np.nan)
    values = grey[np.isfinite(grey)].astype(np.float64)
    if values.size < _MIN_FINITE_FRACTION * grey.size or values.std() <= _MIN_RELATIVE_STD * abs(values.mean()):
        return None
    return (grey - float(values.mean())) / float(values.std())


def build_layer_stack(frames: Sequence[Float32[np.ndarray, "height width"]]) -> LayerStack:
    """Splits the results of `standardise_frame` into a static layer and, if there are several, motion layers."""
    video = np.stack(frames)
    is_missing = np.isnan(video)
    video[is_missing] = 0
    ordered = np.sort(video, axis=0)
    median = (ordered[len(video) // 2] + ordered[(len(video) - 1) // 2]) / 2
    differences = np.where(is_missing, 0, video - median)
    mask = (is_missing.mean(axis=0) < 0.5).astype(np.float32)
    max_padding_range = np.median(np.abs(np.diff(median[::4]))) + 1e-5
    mask[_detect_padding(np.ptp(median, axis=1) <= max_padding_range)] = 0
    mask[:, _detect_padding(np.ptp(median, axis=0) <= max_padding_range)] = 0
    # Of two frames, the second difference is the negative of the first.
    motion_layer_count = len(video) if len(video) > 2 else len(video) - 1
    return LayerStack(np.concatenate([median[None], differences[:motion_layer_count]]), mask)


def _detect_padding(is_uniform: Bool[np.ndarray, "lines"]) -> Bool[np.ndarray, "lines"]:
    """Returns whether each row or column belongs to a uniform band at an edge of the frame."""
    return np.logical_and.accumulate(is_uniform) | np.logical_and.accumulate(is_uniform[::-1])[::-1]


def compute_orientation_fields(stack: LayerStack) -> Fields:
    """Returns each layer's squared complex gradient, divided by the local gradient energy.

    Squaring doubles the angle, which removes the polarity of an edge. Subtracting the local mean removes smooth
    shading, such as vignetting.
    """
    mask = cv2.erode(stack.mask, _MASK_KERNEL, borderType=cv2.BORDER_CONSTANT, borderValue=(0,))
    fields = np.empty((*stack.layers.shape, 2), np.float32)
    for index, layer in enumerate(stack.layers):
        gradient_x = cv2.Sobel(layer, cv2.CV_32F, 1, 0) * mask
        gradient_y = cv2.Sobel(layer, cv2.CV_32F, 0, 1) * mask
        energy = gradient_x**2 + gradient_y**2
        floor = (_MOTION_ENERGY_FLOOR if index else _STATIC_ENERGY_FLOOR) * float(energy.mean())
        if index == 0:
            # In radiometric frames, the edges of text or a black border can exceed the scene's by orders of magnitude.
            floor = min(floor, float(np.median(energy[::3, ::3])))
        gain = 1 / (cv2.blur(energy, (5, 5)) + floor + 1e-9)
        field = cv2.merge([(gradient_x**2 - gradient_y**2) * gain, 2 * gradient_x * gradient_y * gain])
        fields[index] = field - cv2.blur(field, (9, 9))
    return fields.view(np.complex64)[..., 0] * mask


def mask_common_overlays(visible: LayerStack, thermal: LayerStack) -> tuple[LayerStack, LayerStack]:
    """Masks small regions that are nearly identical in both static layers.

    A recorder draws the same text at the same position on both videos, which would suggest that they are aligned.
    """
    visible_field, thermal_field = (
        compute_orientation_fields(stack._replace(layers=stack.layers[:1]))[0] for stack in (visible, thermal)
    )
    covariance = cv2.blur((visible_field * thermal_field.conj()).real, _OVERLAY_WINDOW)
    variance = cv2.blur(np.abs(visible_field) ** 2 + np.abs(thermal_field) ** 2, _OVERLAY_WINDOW) / 2
    is_identical = covariance > _MIN_OVERLAY_CORRELATION * variance + 1e-3
    overlay = cv2.dilate(is_identical.astype(np.uint8), np.ones(_OVERLAY_WINDOW, np.uint8))
    if overlay.mean() > _MAX_OVERLAY_FRACTION:
        return visible, thermal
    return visible._replace(mask=visible.mask * (1 - overlay)), thermal._replace(mask=thermal.mask * (1 - overlay))
