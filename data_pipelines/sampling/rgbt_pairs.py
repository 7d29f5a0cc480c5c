"""Samples two views of one RGB-thermal video."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from jaxtyping import Float

from data_pipelines.datasets.sequence import VideoSequence
from data_pipelines.datasets.thermal_synthesis import synthesise_thermal
from data_pipelines.sampling import augmentation
from data_pipelines.sampling.pairs import Sampler, crop_with_opencv
from mmft_jax.modality import Modality
from mmft_jax.normalisation import estimate_visible_normalisation, make_eight_bit_normalisation
from mmft_jax.rgbt.views import RgbtPair, View, ViewConfig
from mmft_jax.rgbt_normalisation import RgbtNormalisation

_VISIBLE_CHANNELS = slice(0, 3)
_THERMAL_CHANNEL = 3


@dataclass(frozen=True)
class RgbtPairSampler(Sampler):
    """A video without thermal frames needs masks, from which a thermal channel is synthesised for each pair."""

    canvas: ViewConfig
    one_video_per_step: bool
    """For multi-domain training: each step has one video, and each cycle visits all videos in a new order."""

    @cached_property
    def _domain_by_video_id(self) -> dict[int, int]:
        return {id(video): index for index, video in enumerate(video for source in self.sources for video in source)}

    def __call__(self, rng: np.random.Generator, step: int = 0, batch_index: int = 0) -> RgbtPair:
        video = self._select_video_for_step(step) if self.one_video_per_step else self._sample_video(rng)
        template_index = rng.choice(video.visible_indices)
        indices = [template_index, self._sample_search_index(video, template_index, rng)]
        targets = video.boxes[indices]
        if rng.random() < self.sampling.loose_boxes:
            targets = augmentation.perturb_annotation(rng, targets)
        views = self._crop_views(video, indices, [self._jitter_box(box, rng) for box in targets], rng)
        pixels, windows = map(np.stack, zip(*views, strict=True))
        self._augment_pixels(pixels, rng)
        if rng.random() < self.sampling.mirror:
            pixels = augmentation.mirror_image(pixels)
            targets = augmentation.mirror_boxes(targets, edge_sum=2 * windows[:, 0] + windows[:, 2])
        domain, index, seed = np.array(
            [self._domain_by_video_id[id(video)], batch_index, rng.integers(2**31)], np.int32
        )
        return RgbtPair(View(pixels, windows.astype(np.float32)), targets.astype(np.float32), domain, index, seed)

    def _select_video_for_step(self, step: int) -> VideoSequence:
        videos = self._sample_source(np.random.default_rng(step))
        cycle, position = divmod(step, len(videos))
        return videos[np.random.default_rng(cycle).permutation(len(videos))[position]]

    def _jitter_box(self, box: Float[np.ndarray, "4"], rng: np.random.Generator) -> Float[np.ndarray, "4"]:
        """Imitates a tracker's inexact estimate of `box`."""
        size = augmentation.jitter_size(rng, box, self.sampling.scale_jitter, max_deviations=2)
        window_size = self.canvas.compute_window(np.concatenate([box[:2], size]))[2:]
        max_shift = 2 * self.sampling.centre_jitter * window_size / self.canvas.span
        return augmentation.jitter_centre(rng, box, size, max_shift)

    def _crop_views(
        self, video: VideoSequence, indices: list[int], crop_boxes: list[np.ndarray], rng: np.random.Generator
    ) -> list[View]:
        frames = [video.read_frame(index) for index in indices]
        if video.thermal:
            first = RgbtNormalisation.estimate(frames[0], video.boxes[indices[0]])
            normalisations = [first, first.update(frames[1], video.boxes[indices[1]])]
            return [
                self.canvas.crop_view(frame, box, normalisation, crop_with_opencv)
                for frame, box, normalisation in zip(frames, crop_boxes, normalisations, strict=True)
            ]
        # The mask is cropped as the fourth channel, so that only the view has to be synthesised.
        frames = [np.dstack([frame, video.read_mask(index)]) for frame, index in zip(frames, indices, strict=True)]
        visible = estimate_visible_normalisation(frames[0][..., _VISIBLE_CHANNELS], video.boxes[indices[0]])
        normalisation = RgbtNormalisation(visible, thermal=make_eight_bit_normalisation(fill=np.zeros(1, np.float32)))
        views = [
            self.canvas.crop_view(frame, box, normalisation, crop_with_opencv)
            for frame, box in zip(frames, crop_boxes, strict=True)
        ]
        masked_images = [(view.pixels[..., _VISIBLE_CHANNELS], view.pixels[..., _THERMAL_CHANNEL]) for view in views]
        for view, thermal_image in zip(views, synthesise_thermal(rng, masked_images), strict=True):
            view.pixels[..., _THERMAL_CHANNEL] = 2 * thermal_image
        return views

    def _augment_pixels(self, pixels: Float[np.ndarray, "2 size size 4"], rng: np.random.Generator) -> None:
        """Modifies `pixels`."""
        config = self.sampling
        visible = pixels[..., _VISIBLE_CHANNELS]
        thermal = pixels[..., _THERMAL_CHANNEL:]
        if rng.random() < config.shuffle_channels:
            (visible[:],) = augmentation.shuffle_channels(rng, visible)
        if rng.random() < config.grey:
            visible[:] = augmentation.convert_to_grey(visible, Modality.RGB)
        visible *= augmentation.sample_brightness(rng, config.brightness_jitter, np.float32)[:, None, None, None]
        for image in pixels:
            if rng.random() < config.blur:
                image[:] = augmentation.blur_image(rng, image)
        if rng.random() < config.grey_thermal:
            thermal[:] = augmentation.convert_to_grey(visible, Modality.RGB)[..., :1]
        elif rng.random() < config.blank:
            first_blank_view = rng.integers(2)
            channels = visible if rng.random() < 0.5 else thermal
            channels[first_blank_view:] = augmentation.sample_blank_image(rng, channels.shape[1:])
