"""The training and validation videos of a training command."""

import hashlib
import logging
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from data_pipelines.datasets.selection import count_bands, find_training_videos, split_validation_videos
from data_pipelines.datasets.sequence import VideoSequence
from experiments.common.ignored_thermal import format_ignored_thermal
from experiments.training.options import TrainingOptions
from mmft_jax.errors import InputError
from mmft_jax.rgbt.config import RGBT_MODELS
from mmft_jax.rgbt_normalisation import RGBT_CHANNEL_COUNT
from mmft_jax.training.run_config import DataSummary

Sources = list[list[VideoSequence]]
"""The videos of each data set."""


@dataclass(frozen=True)
class TrainingData:
    """The videos of each `--data` directory, split for training and validation."""

    training: Sources
    validation: Sources
    weights: list[float]
    """The relative sampling frequency of each data set."""
    band_count_by_path: dict[Path, int]
    """Has an entry for each readable video."""

    @classmethod
    def read(cls, options: TrainingOptions, *, has_thermal: bool = False) -> "TrainingData":
        """Indexes `options.data`.

        Args:
            options: The command's options.
            has_thermal: Whether every video must be RGB-thermal. If False, thermal frames are ignored with a warning.
        """
        if options.tracked_frames is not None:
            raise InputError("--tracked-frames applies only to the box head of mmft-sam2")
        weights = options.parse_data_weights()
        training = []
        validation = []
        band_count_by_path: dict[Path, int] = {}
        ignored_thermal_names: list[str] = []

        def find_videos(directory: Path) -> list[VideoSequence]:
            videos = find_training_videos(directory, options.build_sensor(), has_thermal, ignored_thermal_names)
            band_counts = {video.path: RGBT_CHANNEL_COUNT for video in videos} if has_thermal else count_bands(videos)
            if not band_counts:
                raise InputError(f"no frame in {directory} can be read")
            band_count_by_path.update(band_counts)
            return videos

        for directory in options.data:
            videos = find_videos(directory)
            training_videos, validation_videos = (videos, []) if options.val_data else split_validation_videos(videos)
            training.append(training_videos)
            validation.append(validation_videos)
        if options.val_data:
            training_band_counts = set(band_count_by_path.values())
            validation[0] = find_videos(options.val_data)
            if other_counts := set(band_count_by_path.values()) - training_band_counts:
                raise InputError(f"{options.val_data} has videos of {min(other_counts)} bands, and --data has none")
        if ignored_thermal_names:
            message = format_ignored_thermal("this training command", ignored_thermal_names, list(RGBT_MODELS))
            logging.getLogger(__name__).warning(f"{message}, with train_rgbt")
        return cls(training, validation, weights, band_count_by_path)

    @property
    def band_counts(self) -> tuple[int, ...]:
        """The distinct band counts, in order of decreasing frequency."""
        return tuple(band_count for band_count, _ in Counter(self.band_count_by_path.values()).most_common())

    def select_representatives(self) -> list[VideoSequence]:
        """Returns the first video of each band count, so that a check of modalities need not open every video."""
        videos = {video.path: video for source in self.training + self.validation for video in source}
        representatives: dict[int, VideoSequence] = {}
        for path, band_count in self.band_count_by_path.items():
            representatives.setdefault(band_count, videos[path])
        return list(representatives.values())

    def group_by_band_count(self, sources: Sources) -> dict[int, tuple[Sources, list[float]]]:
        """Returns, for each band count, its videos of each data set and their fraction of that data set's weight."""
        groups: dict[int, tuple[Sources, list[float]]] = {}
        for band_count in self.band_counts:
            for source, weight in zip(sources, self.weights, strict=True):
                if videos := [video for video in source if self.band_count_by_path.get(video.path) == band_count]:
                    group_sources, group_weights = groups.setdefault(band_count, ([], []))
                    group_sources.append(videos)
                    group_weights.append(weight * (len(videos) / len(source)))
        return groups

    def summarise(self) -> tuple[DataSummary, ...]:
        """Returns the description of each data set that a run stores."""
        return tuple(
            DataSummary(weight, len(training), len(validation), compute_videos_digest(training + validation))
            for weight, training, validation in zip(self.weights, self.training, self.validation, strict=True)
        )


def compute_videos_digest(videos: list[VideoSequence]) -> str:
    """Returns a digest of the names, the sensor settings and the boxes of `videos`."""
    hasher = hashlib.sha256()
    for video in videos:
        sensor = video.sensor
        # These are hashed only if set, so that stored runs which predate them keep their digests and can resume.
        optional_settings = [setting for setting in (sensor.mosaic_area, sensor.band_axis) if setting]
        settings = (video.name, sensor.mosaic, sensor.band_order, *optional_settings)
        hasher.update(ascii(settings).encode() + video.boxes[video.visible_indices].tobytes())
    return hasher.hexdigest()[:16]
