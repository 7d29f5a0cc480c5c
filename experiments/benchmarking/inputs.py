"""Synthetic inputs, which are identical for all implementations of a case."""

from collections.abc import Iterator
from itertools import cycle
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, UInt8

from data_pipelines.synthetic.clips import generate_clip, generate_rgbt_clip
from data_pipelines.synthetic.config import ClipConfig
from mmft_jax.config import ModelConfig
from mmft_jax.pair import Pair

_FRAME_COUNT = 8


class Clip(NamedTuple):
    frames: UInt8[np.ndarray, "frames height width bands"]
    initial_box: Float[np.ndarray, "4"]

    def cycle_frames(self) -> Iterator[UInt8[np.ndarray, "height width bands"]]:
        """Iterates indefinitely from the second frame, forwards and then backwards, so that motion is continuous."""
        return cycle([*self.frames[1:], *self.frames[-2::-1]])


def make_clip(*, bands: int, frame_size: tuple[int, int], seed: int) -> Clip:
    """Generates an RGB clip if `bands` is 3, and otherwise a hyperspectral one. `frame_size` is `(width, height)`."""
    width, height = frame_size
    config = ClipConfig(frames=_FRAME_COUNT, bands=bands, width=width, height=height)
    rendered_frames = list(generate_clip(config, np.random.default_rng(seed)))
    return Clip(np.stack([rendered.frame for rendered in rendered_frames]), rendered_frames[0].box.astype(np.float32))


def make_rgbt_clip(*, frame_size: tuple[int, int], seed: int) -> Clip:
    """Generates an RGB-thermal clip without outages. `frame_size` is `(width, height)`."""
    width, height = frame_size
    config = ClipConfig(frames=_FRAME_COUNT, width=width, height=height, thermal=True, outages=0)
    frame_pairs = list(generate_rgbt_clip(config, np.random.default_rng(seed)))
    frames = [np.dstack([visible.frame, thermal.frame[..., 0]]) for visible, thermal in frame_pairs]
    first_visible, _ = frame_pairs[0]
    return Clip(np.stack(frames), first_visible.box.astype(np.float32))


def make_batch(config: ModelConfig, *, batch_size: int, seed: int) -> Pair:
    """Generates RGB pairs of noise, since the cost of a training step does not depend on the image content."""
    rng = np.random.default_rng(seed)

    def make_crops(side: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        boxes = rng.uniform(0.2, 0.4, (batch_size, 4)).astype(np.float32)
        pixels = rng.integers(0, 256, (batch_size, side, side, 3), np.uint8)
        gains = np.full(batch_size, 1 / 255, np.float32)
        return pixels, gains, boxes

    return Pair(*make_crops(config.base.template.size), *make_crops(config.base.search.size))
