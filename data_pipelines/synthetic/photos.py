"""Backgrounds, textures and segmented sprites from real videos, for more realistic clips."""

from functools import lru_cache
from pathlib import Path

import cv2
import numpy as np

from data_pipelines.datasets.sequence import MASKS, VideoSequence
from data_pipelines.io.frame_sources import DirectorySource
from data_pipelines.io.sensor import Sensor, read_frame
from data_pipelines.synthetic.textures import Mask, Texture
from mmft_jax.errors import InputError
from mmft_jax.modality import Modality

_MIN_SPRITE_SIDE = 16


@lru_cache(maxsize=2048)
def _read_image(path: Path) -> np.ndarray:
    return read_frame(path, Sensor())


class Photos:
    """Eight-bit RGB videos. Those with a `masks/` directory, of one PNG named after each frame, provide sprites."""

    def __init__(self, videos: list[VideoSequence]) -> None:
        sources = []
        for video in videos:
            if video.read_frame(0).dtype != np.uint8 or video.modality is not Modality.RGB:
                raise InputError(f"{video.path} is not eight-bit colour, which `photos` must be")
            if not isinstance(video.source, DirectorySource):
                raise InputError(f"{video.path} is prepared data: `photos` must be the raw directory")
            if len(video.source) != len(video.source.names):
                raise InputError(f"{video.path} has band files or a time stack: `photos` needs one file for each frame")
            sources.append(video.source)
        self._frame_paths = [[source.path / name for name in source.files] for source in sources]

    def sample_patch(self, rng: np.random.Generator, height: int, width: int, zoom: float) -> Texture:
        """Returns a region of a random frame, resized to `height` and `width` from up to `zoom` times that size."""
        paths = self._frame_paths[rng.integers(len(self._frame_paths))]
        photo = _read_image(paths[rng.integers(len(paths))])
        scale = min(zoom ** rng.uniform(-0.3, 1), photo.shape[0] / height, photo.shape[1] / width)
        h = max(int(height * scale), 1)
        w = max(int(width * scale), 1)
        y = rng.integers(photo.shape[0] - h + 1)
        x = rng.integers(photo.shape[1] - w + 1)
        return _resize_to_float(photo[y : y + h, x : x + w], height, width)

    def sample_segmented_sprites(self, rng: np.random.Generator, size: float, count: int) -> list[tuple[Texture, Mask]]:
        """Returns up to `count` successive poses of one object, each about `size` pixels across."""
        paths = self._frame_paths[rng.integers(len(self._frame_paths))]
        start_index = rng.integers(len(paths))
        stretch = np.exp(rng.normal(0, 0.25))
        poses = []
        for path in paths[start_index :: rng.integers(1, 4)][:count]:
            if not (mask_path := path.parent / MASKS / f"{path.stem}.png").exists():
                continue
            mask = np.where(_read_image(mask_path)[..., 0] > 0, np.uint8(255), np.uint8(0))
            x, y, w, h = cv2.boundingRect(mask)
            if min(w, h) >= _MIN_SPRITE_SIDE and mask[y : y + h, x : x + w].mean() > 64:
                aspect = np.sqrt(w / h) * stretch
                shape = (max(round(size / aspect), 4), max(round(size * aspect), 4))
                region = np.s_[y : y + h, x : x + w]
                poses.append(
                    (_resize_to_float(_read_image(path)[region], *shape), _resize_to_float(mask[region], *shape))
                )
        return poses


def _resize_to_float(image: np.ndarray, height: int, width: int) -> np.ndarray:
    return cv2.resize(image, (width, height), interpolation=cv2.INTER_AREA).astype(np.float32) / 255
