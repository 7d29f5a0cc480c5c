"""TFDS builders for GOT-10k, HOT and the RGB-thermal sets. They write ArrayRecord, and need no TensorFlow."""

import shutil
from collections.abc import Callable, Iterator
from contextlib import redirect_stdout
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import msgspec
import numpy as np
import tensorflow_datasets as tfds

from data_pipelines.datasets import prepared
from data_pipelines.datasets.sequence import VideoSequence
from data_pipelines.io.frame_sources import DirectorySource
from data_pipelines.io.raw_frame import DamagedFrameError
from data_pipelines.io.warn_once import warn_once
from mmft_jax.errors import InputError
from mmft_jax.modality import Modality
from mmft_jax.system.atomic_write import write_atomically

_STREAMS = ("frame", "thermal", "mask")


class _LocalInfo(tfds.core.DatasetInfo):
    def initialize_from_bucket(self) -> None:
        """Does nothing. TFDS would query Google Cloud Storage for a data set of this name."""


class _VideoBuilder(tfds.core.GeneratorBasedBuilder, skip_registration=True):  # type: ignore[call-arg]
    """A record for each frame, in order. The streams hold encoded files, and are empty where a video has none."""

    VERSION = tfds.core.Version(f"{prepared.FORMAT}.0.0")

    def __init__(self, videos: list[VideoSequence], data_dir: Path, on_video: Callable[[], object]) -> None:
        self._videos = videos
        self._on_video = on_video
        super().__init__(data_dir=data_dir, file_format="array_record")

    def _info(self) -> tfds.core.DatasetInfo:
        features = {
            "video": tfds.features.Text(),
            "index": tfds.features.Scalar(np.int64),
            "box": tfds.features.Tensor(shape=(4,), dtype=np.float32),
            "visible": tfds.features.Scalar(np.bool_),
            **{stream: tfds.features.Text() for stream in _STREAMS},
        }
        return _LocalInfo(
            builder=self,
            description=self.__doc__,
            features=tfds.features.FeaturesDict(features),
            disable_shuffling=True,
        )

    def _split_generators(self, dl_manager: object) -> dict[str, Any]:
        return {prepared.SPLIT: enumerate(self._generate_examples())}

    def _generate_examples(self) -> Iterator[dict[str, Any]]:
        for video in self._videos:
            streams = _get_streams(video)
            visible = set(video.visible_indices.tolist())
            for index, box in enumerate(video.boxes.astype(np.float32)):
                files = {
                    name: _pack_or_skip_frame(streams[name], index) if name in streams else b"" for name in _STREAMS
                }
                yield {"video": video.name, "index": index, "box": box, "visible": index in visible, **files}
            self._on_video()


class Got10k(_VideoBuilder, skip_registration=True):  # type: ignore[call-arg]
    """RGB tracking videos, such as GOT-10k's training split."""


class Hot(_VideoBuilder, skip_registration=True):  # type: ignore[call-arg]
    """Hyperspectral tracking videos, such as HOT's training split."""


class Rgbt(_VideoBuilder, skip_registration=True):  # type: ignore[call-arg]
    """RGB-thermal tracking videos, such as those of GTOT, RGBT234, LasHeR or VTUAV."""


_BUILDERS = {Modality.RGB: Got10k, Modality.SPECTRAL: Hot, Modality.RGB_THERMAL: Rgbt}


def _get_streams(video: VideoSequence) -> dict[str, DirectorySource]:
    sources = (video.aligned_source, video.thermal and video.thermal.aligned_source, video.masks)
    return {name: source for name, source in zip(_STREAMS, sources, strict=True) if isinstance(source, DirectorySource)}


def _pack_or_skip_frame(source: DirectorySource, index: int) -> bytes:
    try:
        return prepared.pack_frame(source, index)
    except DamagedFrameError as error:
        warn_once(f"skipping a frame: {error}")
        return b""


def write_prepared_data(videos: list[VideoSequence], out: Path, on_video: Callable[[], object] = lambda: None) -> Path:
    """Writes a TFDS data set and then its index, without which the directory is not read as prepared data.

    Args:
        videos: The training videos, from frame directories.
        out: The output directory. It may hold only the remains of an interrupted call.
        on_video: Called after each video.

    Returns:
        The directory of the TFDS data set.

    Raises:
        InputError: If `videos` are prepared already, `out` holds other files, or thermal frames cannot be paired.
    """
    if not isinstance(videos[0].source, DirectorySource):
        raise InputError(f"{videos[0].path.parent} is prepared already")
    builder_class = _BUILDERS[next((video for video in videos if video.thermal), videos[0]).modality]
    if any(path.name != builder_class.name for path in out.glob("[!.]*")) or any(out.glob("*/[0-9]*.0.0")):
        raise InputError(f"{out} holds other files: choose a new `out`")
    for video in videos:
        video.check_thermal()
    for unfinished in out.glob(f"{builder_class.name}/incomplete.*"):  # of a process that was killed
        shutil.rmtree(unfinished)
    builder = builder_class(videos, out.absolute(), on_video)
    download_config = tfds.download.DownloadConfig(try_download_gcs=False)
    tfds.disable_progress_bar()
    with (
        TemporaryDirectory() as download_directory,
        redirect_stdout(None),
    ):  # TFDS reports downloads, but there are none
        builder.download_and_prepare(download_dir=download_directory, download_config=download_config)
    entries = [
        prepared.VideoEntry(
            name=video.name,
            sensor=video.sensor,
            boxes=video.boxes.tolist(),
            visible=video.visible_indices.tolist(),
            streams=list(_get_streams(video)),
            pictures=video.source.has_image_files,
            labelled=None if video.labelled_indices is None else video.labelled_indices.tolist(),
        )
        for video in videos
    ]
    directory = Path(builder.data_dir)
    with write_atomically(out / prepared.INDEX) as partial_path:
        index = prepared.Index(directory.relative_to(out.absolute()).as_posix(), entries)
        partial_path.write_bytes(msgspec.msgpack.encode(index))
    return directory
