"""The mask directory of one sequence. Like a file, it is written, identified and replaced as a whole."""

import shutil
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from data_pipelines.io.digests import compute_digest
from data_pipelines.io.mask_files import LabelMap, write_label_map
from experiments.common.output_files import compute_file_digest

_FILE_MANAGER_FILES = (".DS_Store", "Thumbs.db")  # created by browsing the directory


def _get_file_name(index: int) -> str:
    return f"{index + 1:06d}.png"


class MaskWriter:
    """Writes one PNG file for each result row into the new directory `directory`."""

    def __init__(self, directory: Path) -> None:
        directory.mkdir(parents=True)
        self._directory = directory
        self._shape: tuple[int, ...] | None = None
        self._written_count = 0

    def write_row(self, index: int, label_map: LabelMap | None) -> None:
        """Writes row `index`. If `label_map` is None the mask is empty, and is written once the frame size is known."""
        if label_map is not None:
            self._shape = label_map.shape
        if self._shape is None:
            return
        for row_index in range(self._written_count, index + 1):
            row = label_map if row_index == index and label_map is not None else np.zeros(self._shape, np.uint8)
            path = self._directory / _get_file_name(row_index)
            try:
                write_label_map(path, row)
            except OSError as error:
                raise OSError(f"cannot write {path}: {error.strerror or error}") from error
        self._written_count = index + 1


def _list_entries(directory: Path) -> list[Path]:
    return sorted(path for path in directory.iterdir() if path.name not in _FILE_MANAGER_FILES)


def compute_directory_digest(directory: Path) -> str:
    """Returns a digest of the names and the contents of the files in `directory`."""
    return compute_digest([(path.name, compute_file_digest(path)) for path in _list_entries(directory)])


def find_foreign_entry(directory: Path, row_count: int) -> Path | None:
    """Returns an entry of `directory` that is not one of the masks of `row_count` result rows, if there is one."""
    mask_names = set(map(_get_file_name, range(row_count)))
    return next((path for path in _list_entries(directory) if path.name not in mask_names or not path.is_file()), None)


def replace_directory(staged_directory: Path, directory: Path) -> None:
    """Replaces `directory` with `staged_directory`, so that it never holds masks of both."""
    directory.parent.mkdir(exist_ok=True)
    with TemporaryDirectory(prefix=".partial-", dir=directory.parent) as name:
        new_directory = Path(shutil.move(staged_directory, Path(name, "new")))  # possibly across file systems
        previous_directory = Path(name, "previous")
        try:
            if directory.exists():
                directory.rename(previous_directory)
            new_directory.rename(directory)
        finally:
            if previous_directory.exists() and not directory.exists():  # interrupted between the renames
                previous_directory.rename(directory)
