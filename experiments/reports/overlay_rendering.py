"""Renders frames as RGB images with boxes, masks and labels."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np
from jaxtyping import Bool, Float, UInt8

from data_pipelines.datasets.sequence import Frame, VideoSequence
from mmft_jax import boxes, spectra
from mmft_jax.errors import InputError
from mmft_jax.normalisation import Normalisation, estimate_normalisation, normalise_pixels, update_normalisation
from mmft_jax.rgbt_normalisation import RgbtNormalisation

Colour = tuple[int, int, int]
Image = UInt8[np.ndarray, "height width 3"]
Mark = tuple[str, Float[np.ndarray, "4"], Colour]
ColouredMask = tuple[Bool[np.ndarray, "height width"], Colour]

# After Okabe and Ito's colours for colour-blind readers, with a brighter green for dark videos.
ORANGE: Colour = (230, 159, 0)
BLUE: Colour = (86, 180, 233)
GREEN: Colour = (0, 200, 140)
WHITE: Colour = (255, 255, 255)
TARGET_COLOURS = (GREEN, BLUE, (204, 121, 167), (240, 228, 66))

_MIN_ENLARGED_SIDE = 480
_LINE_HEIGHT = 18
_MASK_OPACITY = 0.4
_MAX_COORDINATE = 2**20  # OpenCV's drawing functions take 32-bit integers


@dataclass
class OverlayRenderer:
    """Renders a sequence's frames with the trackers' normalisation, which adapts to the exposure on each call."""

    normalisation: Normalisation | RgbtNormalisation

    @classmethod
    def from_sequence(cls, sequence: VideoSequence) -> "OverlayRenderer":
        """Initialises on the first readable annotated frame of `sequence`, or else on its first readable frame."""
        for index, frame in enumerate(sequence.iter_frames_or_errors()):
            box = sequence.boxes[index] if sequence.annotation and index < len(sequence.boxes) else None
            if not isinstance(frame, InputError) and (box is None or boxes.is_present(box)):
                return cls.from_first_frame(frame, bool(sequence.thermal), box)
        return cls.from_first_frame(next(iter(sequence)), bool(sequence.thermal))

    @classmethod
    def from_first_frame(
        cls, frame: Frame, thermal: bool, box: Float[np.ndarray, "4"] | None = None
    ) -> "OverlayRenderer":
        """Initialises on `frame` around the target's `box`. If `thermal` is set, the fourth channel is thermal."""
        box = box if box is not None and boxes.is_present(box) else None
        return cls(RgbtNormalisation.estimate(frame, box) if thermal else estimate_normalisation(frame, box))

    def render_modalities(self, frame: Frame, box: Float[np.ndarray, "4"] | None = None) -> list[Image]:
        """Returns `frame` in false colour, then its thermal channel if it has one. `box` is the target, if known."""
        is_target_known = box is not None and boxes.is_present(box)
        if isinstance(self.normalisation, RgbtNormalisation):
            if is_target_known:
                self.normalisation = self.normalisation.update(frame, box)
            return list(map(_render_false_colour, (frame[..., :3], frame[..., 3:]), self.normalisation))
        if is_target_known:
            self.normalisation = update_normalisation(self.normalisation, frame, box)
        return [_render_false_colour(frame, self.normalisation)]

    def render_overlay(
        self, frame: Frame, marks: list[Mark], caption: str, enlarge: bool = True, masks: Sequence[ColouredMask] = ()
    ) -> Image:
        """Draws `marks` on the images of `frame`, side by side, above a legend with their labels and `caption`.

        If `enlarge` is set, a small frame is enlarged by an integer factor. Each of `masks` tints its pixels.
        """
        box = next((box for _, box, _ in marks if boxes.is_present(box)), None)
        images = zip(self.render_modalities(frame, box), (caption, "thermal"), strict=False)
        scale = math.ceil(_MIN_ENLARGED_SIDE / max(frame.shape[:2])) if enlarge else 1
        return np.hstack([_draw_marks(_draw_masks(image, masks), marks, text, scale) for image, text in images])


def _render_false_colour(frame: Frame, normalisation: Normalisation) -> Image:
    if frame.dtype.kind == "f":
        frame = np.where(np.isfinite(frame), frame, normalisation.fill)
    pixels = normalise_pixels(frame, normalisation)
    return cv2.convertScaleAbs(pixels @ spectra.make_false_colour_matrix(frame.shape[-1]), alpha=255)


def _draw_masks(image: Image, masks: Sequence[ColouredMask]) -> Image:
    for mask, colour in masks:
        image[mask] = np.rint((1 - _MASK_OPACITY) * image[mask] + _MASK_OPACITY * np.array(colour))
    return image


def _draw_marks(image: Image, marks: list[Mark], caption: str, scale: int) -> Image:
    image = cv2.resize(image, None, fx=scale, fy=scale)
    legend = np.zeros((2 * _LINE_HEIGHT + 6, image.shape[1], 3), np.uint8)

    def draw_text(text: str, x: int, line: int, colour: Colour) -> int:
        """Returns the x coordinate for the next text on the line."""
        text = text.encode(errors="replace").decode()
        cv2.putText(legend, text, (x, line * _LINE_HEIGHT - 2), cv2.FONT_HERSHEY_SIMPLEX, 0.45, colour, 1, cv2.LINE_AA)
        return x + cv2.getTextSize(text, cv2.FONT_HERSHEY_SIMPLEX, 0.45, 1)[0][0] + 14

    x = 6
    for label, box, colour in marks:
        x = draw_text(label, x, 1, colour)
        if boxes.is_present(box):
            corners = scale * np.stack([box[:2], box[:2] + box[2:]])
            top_left, bottom_right = corners.clip(-_MAX_COORDINATE, _MAX_COORDINATE).round().astype(int).tolist()
            cv2.rectangle(image, top_left, bottom_right, colour, 1 if colour == WHITE else 2)
    draw_text(caption, 6, 2, WHITE)
    return np.concatenate([image, legend])
