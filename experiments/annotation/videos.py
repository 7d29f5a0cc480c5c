"""Selects the videos that the page offers, and describes one for its label directory."""

import re
from collections import defaultdict
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np

from data_pipelines.datasets.label_manifest import CameraEntry, Manifest
from data_pipelines.datasets.labelled import LabelledSequence
from data_pipelines.datasets.sequence import Frame, VideoSequence
from data_pipelines.io.raw_frame import DamagedFrameError
from data_pipelines.io.sensor import Sensor
from data_pipelines.io.video_sources import CameraSource
from mmft_jax.errors import InputError

_THUMBNAIL_SIDE = 4
_THUMBNAIL_TOLERANCE = 0.02  # of the largest value: decoders and band orders may differ slightly


def select_videos(sequences: list[VideoSequence]) -> list[VideoSequence]:
    """Returns each video of `sequences` once, with the frames that `track --box` reads and without annotations.

    Raises:
        InputError: If a sequence is a camera.
    """
    targets_by_path = defaultdict(list)
    for sequence in sequences:
        if isinstance(sequence.source, CameraSource):
            raise InputError(f"{sequence.path} is a camera, and annotate reads only files: record a video first")
        targets_by_path[sequence.path].append(sequence)
    videos = []
    for first, *others in targets_by_path.values():
        name = re.sub(r"-\d+$", "", first.name) if others else first.name
        if isinstance(first, LabelledSequence):
            name = first.video_name
        videos.append(replace(first.without_annotation(), name=name))
    return videos


def read_first_frame(video: VideoSequence) -> Frame:
    """Returns the first readable frame of `video`, or raises `InputError` if there is none."""
    with closing(video.iter_frames_or_errors()) as frames:
        if (frame := next((frame for frame in frames if not isinstance(frame, DamagedFrameError)), None)) is None:
            raise InputError(f"{video.path} has no readable frame")
    return frame


def build_manifest(video: VideoSequence, directory: Path) -> Manifest:
    """Returns the manifest of `video` for the label `directory`."""
    frame = read_first_frame(replace(video, thermal=None))
    height, width, band_count = frame.shape
    intensity = np.where(np.isfinite(frame), frame, 0).mean(axis=-1, dtype=np.float64)
    thumbnail = cv2.resize(intensity, (_THUMBNAIL_SIDE, _THUMBNAIL_SIDE), interpolation=cv2.INTER_AREA)
    return Manifest(
        frame_count=len(video),
        frame_shape=(height, width, band_count),
        thumbnail=[float(f"{value:.5g}") for value in thumbnail.flat],
        thermal_homography=None
        if video.thermal_homography is None
        else list(map(tuple, video.thermal_homography.tolist())),
        camera=CameraEntry.from_sequence(video, directory),
        thermal_camera=CameraEntry.from_sequence(video.thermal, directory) if video.thermal else None,
    )


def check_same_video(stored: Manifest, current: Manifest, directory: Path) -> None:
    """Raises `InputError` unless the labels in `directory`, whose manifest is `stored`, apply to `current`."""
    stored_path = stored.camera.find_path(directory)
    tolerance = _THUMBNAIL_TOLERANCE * np.abs(stored.thumbnail).max(initial=0)
    if stored.camera.is_other_file(Path(current.camera.path), directory):
        difference = "is another video with the same name"
    elif stored.camera.sensor != current.camera.sensor:
        difference = f"was read with {_describe_sensor(stored.camera.sensor)}"
    elif stored.thermal_camera and not current.thermal_camera:
        difference = f"was read with `thermal={stored.thermal_camera.path}`"
    elif (stored.frame_count, stored.frame_shape) != (current.frame_count, current.frame_shape):
        difference = (
            f"had {stored.frame_count} frames of shape {stored.frame_shape}, "
            f"not {current.frame_count} of shape {current.frame_shape}"
        )
    elif len(stored.thumbnail) != len(current.thumbnail) or not np.allclose(
        stored.thumbnail, current.thumbnail, rtol=0, atol=tolerance
    ):
        difference = "had another first frame"
    else:
        return
    raise InputError(
        f"{directory} holds the labels of {stored_path or stored.camera.path}, which {difference}: "
        "repeat the earlier input and options, or choose another `output_directory`"
    )


def _describe_sensor(sensor: Sensor) -> str:
    options = [
        f"`{name}={','.join(map(str, np.atleast_1d(value)))}`"
        for name, value in vars(sensor).items()
        if value and name != "assumed"
    ]
    return " and ".join(options) or "no sensor option"
