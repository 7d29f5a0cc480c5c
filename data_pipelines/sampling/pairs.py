"""Samples one template and search pair from a collection of videos."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
from jaxtyping import Float, Real

from data_pipelines.datasets.sequence import VideoSequence
from data_pipelines.sampling import augmentation
from mmft_jax import crop
from mmft_jax.crop import CropShape
from mmft_jax.errors import InputError
from mmft_jax.normalisation import Normalisation, estimate_normalisation, normalise_pixels, update_normalisation
from mmft_jax.pair import Pair, SamplingConfig

_MAX_CHANNEL_COUNT = 128  # OpenCV's limit for one resize

SampleFn = Callable[[np.random.Generator, int, int], Any]
"""Returns one example, from a random generator, the step and the example's index in the batch."""


def crop_with_opencv(
    frame: Real[np.ndarray, "height width channels"],
    window: Float[np.ndarray, "4"],
    size: int,
    fill: Float[np.ndarray, "channels"],
) -> Real[np.ndarray, "size size channels"]:
    """Computes `mmft_jax.crop.crop_and_resize` with OpenCV, which is faster on the host and keeps the frame's dtype.

    Args:
        frame: The source pixels.
        window: The region as `x, y, w, h`. It may extend past the frame.
        size: The side of the result.
        fill: The value of pixels that are outside the frame or not finite.
    """
    left, top, w, h = crop.floor_window(window).astype(int)
    height, width, channels = frame.shape
    if max(w, h) > 6 * size or channels > _MAX_CHANNEL_COUNT:  # reading four pixels for each is cheaper than padding
        pixels = crop.crop_and_resize(frame, window, size, fill)
        return (pixels if frame.dtype.kind == "f" else pixels.round()).astype(frame.dtype)
    y = np.clip([top, top + h], 0, height)
    x = np.clip([left, left + w], 0, width)
    region = frame[y[0] : y[1], x[0] : x[1]]
    if region.shape[:2] != (h, w):
        padded = np.tile(fill.astype(frame.dtype), (w, 1))[None].repeat(h, axis=0)
        padded[y[0] - top : y[1] - top, x[0] - left : x[1] - left][: len(region), : region.shape[1]] = region
        region = padded
    if frame.dtype.kind == "f":
        region = np.where(np.isfinite(region), region, fill)
    return cv2.resize(region, (size, size), interpolation=cv2.INTER_LINEAR).reshape(size, size, channels)


@dataclass(frozen=True)
class Sampler(ABC):
    """A pure function of a random generator, so that a seed and a step fix a batch."""

    sources: list[list[VideoSequence]]
    """The videos of each data set. Every video has a visible frame."""
    weights: list[float]
    """The relative probability of each data set."""
    sampling: SamplingConfig
    bands: int

    @abstractmethod
    def __call__(self, rng: np.random.Generator, step: int = 0, batch_index: int = 0) -> Any:
        """Returns example `batch_index` of the batch of `step`, as a named tuple of arrays."""

    def _sample_source(self, rng: np.random.Generator) -> list[VideoSequence]:
        return self.sources[rng.choice(len(self.sources), p=np.divide(self.weights, sum(self.weights)))]

    def _sample_video(self, rng: np.random.Generator) -> VideoSequence:
        videos = self._sample_source(rng)
        return videos[rng.integers(len(videos))]

    def _sample_search_index(self, video: VideoSequence, template_index: int, rng: np.random.Generator) -> int:
        """Avoids the template's own frame if possible, because matching the background would suffice there."""
        indices = video.visible_indices
        candidates = indices[(abs(indices - template_index) <= self.sampling.max_gap) & (indices != template_index)]
        if not candidates.size and video.labelled_indices is not None:  # the labels are further apart than `max_gap`
            position = np.searchsorted(indices, template_index)
            candidates = np.setdiff1d(indices[max(position - 1, 0) : position + 2], template_index)
        return rng.choice(candidates) if candidates.size else template_index


@dataclass(frozen=True)
class PairSampler(Sampler):
    """Samples a template crop and a search crop from RGB or spectral videos."""

    template: CropShape
    search: CropShape

    def __call__(self, rng: np.random.Generator, step: int = 0, batch_index: int = 0) -> Pair:
        config = self.sampling
        video = self._sample_video(rng)
        template_index = rng.choice(video.visible_indices)
        search_video = self._sample_video(rng) if rng.random() < config.absent else video
        is_present = search_video is video
        if is_present:
            search_index = self._sample_search_index(video, template_index, rng)
        else:
            search_index = rng.choice(search_video.visible_indices)
        template, template_box, template_normalisation = self._crop_target(
            video, template_index, self.template, video.boxes[template_index], previous=None
        )
        search, search_box, search_normalisation = self._crop_target(
            search_video,
            search_index,
            self.search,
            self._jitter_box(search_video.boxes[search_index], rng),
            previous=template_normalisation if is_present else None,
        )
        template, template_black, template_gain = _defer_scaling(template, template_normalisation)
        search, search_black, search_gain = _defer_scaling(search, search_normalisation)

        if rng.random() < config.grey:
            template = augmentation.convert_to_grey(template, video.modality)
            search = augmentation.convert_to_grey(search, search_video.modality)
        if rng.random() < config.shuffle_channels:
            template, search = augmentation.shuffle_channels(rng, template, search)
        if rng.random() < config.mirror:
            template = augmentation.mirror_image(template)
            search = augmentation.mirror_image(search)
            template_box = augmentation.mirror_boxes(template_box, edge_sum=1)
            search_box = augmentation.mirror_boxes(search_box, edge_sum=1)
        if not is_present:
            search_box[:] = 0
        brightness = augmentation.sample_brightness(rng, config.brightness_jitter)
        gains = (brightness * [template_gain, search_gain]).astype(np.float32)
        return Pair(template, gains[0], template_box, search, gains[1], search_box, template_black, search_black)

    def _jitter_box(self, box: Float[np.ndarray, "4"], rng: np.random.Generator) -> Float[np.ndarray, "4"]:
        """Imitates a tracker's inexact estimate of `box`."""
        size = augmentation.jitter_size(rng, box, self.sampling.scale_jitter)
        return augmentation.jitter_centre(rng, box, size, max_shift=self.sampling.centre_jitter * size.sum())

    def _crop_target(
        self, video: VideoSequence, index: int, shape: CropShape, crop_box: np.ndarray, previous: Normalisation | None
    ) -> tuple[np.ndarray, np.ndarray, Normalisation]:
        """Returns the crop, its label and its normalisation, which follows from `previous` as in tracking."""
        window = crop.floor_window(shape.compute_window(crop_box))
        box = video.boxes[index]
        normalisation = video.normalisation
        frame = self.read_frame(video, index, int(window[1] + window[3]) if normalisation.is_fixed else None)
        if frame.shape[-1] != self.bands:
            raise InputError(
                f"{video.path} has {frame.shape[-1]} bands, but the other videos of its sampler have {self.bands}"
            )
        if not normalisation.is_fixed:
            normalisation = (
                update_normalisation(previous, frame, box) if previous else estimate_normalisation(frame, box)
            )
        label = crop.frame_to_window(box, window).astype(np.float32)
        return self.crop_frame(frame, window, shape.size, normalisation.fill), label, normalisation

    def read_frame(
        self, video: VideoSequence, index: int, min_row_count: int | None
    ) -> Real[np.ndarray, "height width bands"]:
        """Decodes frame `index` of `video`. If `min_row_count` is set, decoding may stop after that many rows."""
        return video.read_frame(index, min_row_count)

    crop_frame = staticmethod(crop_with_opencv)


def _defer_scaling(pixels: np.ndarray, normalisation: Normalisation) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Returns a crop with the black level and the gain that the device applies to it."""
    if normalisation.correction.is_needed:
        return normalise_pixels(pixels, normalisation), np.zeros((), np.float32), np.ones((), np.float32)
    return pixels, normalisation.black, normalisation.gain


@dataclass(frozen=True)
class MixtureSampler:
    """Assigns each step to one of several samplers, since all pairs of a batch must have the same band count."""

    samplers: list[Sampler]

    def __call__(self, rng: np.random.Generator, step: int = 0, batch_index: int = 0) -> Any:
        weights = np.array([sum(sampler.weights) for sampler in self.samplers])
        sampler_index = np.random.default_rng(step).choice(len(weights), p=weights / weights.sum())
        return self.samplers[sampler_index](rng, step, batch_index)
