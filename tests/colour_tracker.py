"""A tracker that segments by exact colour, and a video in which its answers are known."""

from dataclasses import dataclass
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
import PIL.Image

from mmft_jax import boxes
from mmft_jax.tracking.interface import AbstractTracker

FRAME_COUNT = 6
COLOURS = {"red": (200, 0, 0), "green": (0, 200, 0)}
_ROWS = {"red": 4, "green": 24}


class ColourOutput(NamedTuple):
    box: jnp.ndarray
    score: jnp.ndarray
    lost: jnp.ndarray
    mask: jnp.ndarray


class ColourState(NamedTuple):
    colour: jnp.ndarray
    mask: jnp.ndarray
    correction_count: jnp.ndarray


@dataclass(frozen=True)
class ColourTracker(AbstractTracker):
    """Follows the colour at the centre of the prompt. Its score is 0.5, plus 0.1 for each correction."""

    @property
    def predicts_masks(self):
        return True

    def crop_template(self, frame, box):
        x, y = boxes.compute_centre(box).astype(int)
        return ColourState(frame[y, x], (frame == frame[y, x]).all(axis=-1), jnp.zeros(()))

    def start(self, params, template, key=None):
        return template

    def merge_states(self, previous, restarted):
        return restarted._replace(correction_count=previous.correction_count + 1)

    def crop_search(self, state, frame):
        return (frame == state.colour).all(axis=-1)

    def advance(self, params, state, search):
        state = state._replace(mask=search)
        return state, self.get_prompt_output(state)

    def get_prompt_output(self, state):
        score = 0.5 + 0.1 * state.correction_count
        return ColourOutput(boxes.mask_to_xywh(state.mask), score, ~state.mask.any(), state.mask)

    def segment_point(self, params, frame, point):
        x, y = point.astype(int)
        return (frame == frame[y, x]).all(axis=-1)

    def paste_mask(self, output, height, width):
        return np.asarray(output.mask)


def get_box(colour, index):
    return [4 + 3 * index, _ROWS[colour], 12, 10]


def draw_labels(index, **numbers):
    """Returns frame `index` with the number of each named colour on its object, a box without one corner."""
    labels = np.zeros((40, 48), np.uint8)
    for colour, number in numbers.items():
        x, y, width, height = get_box(colour, index)
        labels[y : y + height, x : x + width] = number
        labels[y : y + 3, x : x + 3] = 0
    return labels


def write_frames(directory):
    directory.mkdir(parents=True)
    palette = np.array([(20, 30, 60), *COLOURS.values()], np.uint8)
    for index in range(FRAME_COUNT):
        PIL.Image.fromarray(palette[draw_labels(index, red=1, green=2)]).save(directory / f"{index + 1:03d}.png")
