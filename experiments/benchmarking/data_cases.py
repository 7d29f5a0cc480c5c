"""Workloads that load training pairs from files, on one core."""

import itertools
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from data_pipelines.datasets.selection import find_annotated_videos
from data_pipelines.datasets.sequence import VideoSequence
from data_pipelines.io.frame_sources import DirectorySource
from data_pipelines.sampling.batches import BatchSource
from data_pipelines.sampling.pairs import PairSampler
from experiments.benchmarking import opencv_baseline
from experiments.benchmarking.harness import Workload
from mmft_jax.config import TransTConfig
from mmft_jax.pair import SamplingConfig

_BATCH_SIZE = 16


@dataclass(frozen=True)
class OpenCvPairSampler(PairSampler):
    """Samples the same pairs as `PairSampler`, but decodes and crops them with `opencv_baseline`."""

    def read_frame(self, video: VideoSequence, index: int, min_row_count: int | None) -> np.ndarray:
        assert isinstance(video.aligned_source, DirectorySource)
        return opencv_baseline.read_frame(video.path / video.aligned_source.files[index], video.sensor.mosaic)

    crop_frame = staticmethod(opencv_baseline.crop_frame)


def create_loading_workload(
    sampler_class: type[PairSampler], data_directory: Path, config: TransTConfig, seed: int
) -> Workload:
    """Creates a workload whose step loads one batch.

    Args:
        sampler_class: The sampler to time.
        data_directory: Directory of annotated videos.
        config: Defines the template and search crops.
        seed: Seed of the sampler.
    """
    cv2.setNumThreads(1)
    videos = find_annotated_videos(data_directory, skip_video_files=True)
    sampler = sampler_class([videos], [1.0], SamplingConfig(), videos[0].bands, config.template, config.search)
    batches = BatchSource(sampler, _BATCH_SIZE, 1, seed)
    batch_indices = itertools.count()

    def run_step() -> int:
        return len(batches[next(batch_indices)].search)

    first_batch = batches[0]
    return Workload(outputs={"templates": first_batch.template, "searches": first_batch.search}, run_step=run_step)
