"""The input's videos, of which one is open at a time."""

import threading
from dataclasses import replace
from pathlib import Path

import numpy as np

from data_pipelines.datasets.label_manifest import DIRECTORY_SUFFIX, MANIFEST, Manifest
from data_pipelines.datasets.sequence import VideoSequence
from data_pipelines.datasets.thermal_registration import ThermalTransform, register_thermal
from experiments.annotation.model_worker import ModelWorker
from experiments.annotation.session import Session
from experiments.tracking.model_options import ModelOptions
from mmft_jax.errors import InputError


class Workspace:
    """Opens the first of `videos` that can be opened, or raises the `InputError` of the first.

    Args:
        videos: The result of `select_videos`.
        output_directory: Receives a label directory for each video.
        model_options: The model selection.
        thermal_transform: The registration of the thermal frames. If None, the stored one, or else `auto`.
    """

    session: Session
    open_index: int

    def __init__(
        self,
        videos: list[VideoSequence],
        output_directory: Path,
        model_options: ModelOptions,
        thermal_transform: ThermalTransform | None = None,
    ) -> None:
        self.videos = videos
        self._output_directory = output_directory
        self._thermal_transform = thermal_transform
        self._worker = ModelWorker(model_options)
        self._lock = threading.Lock()
        errors = []
        for index, video in enumerate(videos):
            try:
                self.session = self._create_session(video)
            except InputError as error:
                errors.append(error)
            else:
                self.open_index = index
                return
        raise errors[0]

    def open_video(self, index: int) -> Session:
        """Returns the session of video `index`. The previous one is closed, unless this raises `InputError`."""
        if not 0 <= index < len(self.videos):
            raise InputError(f"the input has {len(self.videos)} videos, and none with index {index}")
        with self._lock:
            if index != self.open_index:
                session = self._create_session(self.videos[index])
                self.session.close()
                self.session = session
                self.open_index = index
            return self.session

    def close(self) -> None:
        """Ends tracking, and unlocks the labels."""
        with self._lock:
            self.session.close()
        self._worker.close()

    def _create_session(self, video: VideoSequence) -> Session:
        if video.name.startswith("."):
            raise InputError(f"the label directory of {video.path} would be hidden: rename it without the leading dot")
        video.check_thermal()
        directory = self._output_directory / f"{video.name}{DIRECTORY_SUFFIX}"
        transform = (
            _read_stored_transform(video, directory) if self._thermal_transform is None else self._thermal_transform
        )
        registered_video, _ = register_thermal(replace(video, thermal_homography=None), transform)
        return Session(registered_video, directory, self._worker)


def _read_stored_transform(video: VideoSequence, directory: Path) -> ThermalTransform:
    """Returns the transform in the label `directory` if it is for the thermal camera of `video`, and else `auto`."""
    if not (video.thermal and (directory / MANIFEST).exists()):
        return "auto"
    manifest = Manifest.read(directory)
    if manifest.thermal_camera is None or manifest.thermal_camera.is_other_file(video.thermal.path, directory):
        return "auto"
    return np.array(manifest.thermal_homography) if manifest.thermal_homography else "none"
