"""Decoded frames in a temporary file, which the operating system keeps in memory as far as it can."""

import shutil
import tempfile
import threading
from collections.abc import Hashable
from functools import cache
from typing import NamedTuple

import numpy as np

_MAX_BYTES = 16 * 2**30
_MAX_FREE_SPACE_FRACTION = 0.25


class _Entry(NamedTuple):
    offset: int
    shape: tuple[int, ...]
    dtype: np.dtype


class FrameCache:
    """A thread-safe store of up to `max_bytes` of arrays. It evicts nothing, since training samples uniformly."""

    def __init__(self, max_bytes: int) -> None:
        self.is_full = False
        self._max_bytes = max_bytes
        self._byte_count = 0
        self._entries: dict[Hashable, _Entry] = {}
        self._file = tempfile.TemporaryFile(prefix="mmft-frames-", buffering=0)  # noqa: SIM115
        self._lock = threading.Lock()

    def read_array(self, key: Hashable) -> np.ndarray | None:
        """Returns a copy of the array of `key`, or None."""
        with self._lock:
            if (entry := self._entries.get(key)) is None:
                return None
            array = np.empty(entry.shape, entry.dtype)
            self._file.seek(entry.offset)
            self._file.readinto(array.data)
        return array

    def add_array(self, key: Hashable, array: np.ndarray) -> None:
        """Stores the contiguous `array` under `key`, or sets `is_full` if there is no space for it."""
        with self._lock:
            if key in self._entries:
                return
            self._file.seek(self._byte_count)
            try:
                fits = self._byte_count + array.nbytes <= self._max_bytes
                is_stored = fits and self._file.write(array.data) == array.nbytes
            except OSError:  # another process has filled the disk
                is_stored = False
            if is_stored:
                self._entries[key] = _Entry(self._byte_count, array.shape, array.dtype)
                self._byte_count += array.nbytes
            self.is_full |= not is_stored

    def close(self) -> None:
        """Deletes the file. Reads then return None, and no array may be added."""
        with self._lock:
            self._entries = {}
            self._file.close()


@cache
def get_frame_cache() -> FrameCache:
    """Returns the cache of this process. Its file is deleted when the process ends."""
    return create_frame_cache()


def create_frame_cache() -> FrameCache:
    """Returns a cache that may fill a fraction of the temporary directory's free space."""
    free_bytes = shutil.disk_usage(tempfile.gettempdir()).free
    return FrameCache(min(int(_MAX_FREE_SPACE_FRACTION * free_bytes), _MAX_BYTES))
