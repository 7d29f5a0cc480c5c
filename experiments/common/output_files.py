"""Writes a command's files into a directory without replacing any file that the command did not write."""

import hashlib
import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import msgspec

from mmft_jax.errors import InputError
from mmft_jax.system.atomic_write import write_atomically

_MAX_LISTED_MESSAGES = 5


def compute_file_digest(path: Path) -> str | None:
    """Returns a digest of the content of `path`, or None if it is not a regular file."""
    if not path.is_file():
        return None
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:16]


def list_files(directory: Path) -> list[str]:
    """Returns the relative paths of all files below `directory`, with forward slashes."""
    return sorted(path.relative_to(directory).as_posix() for path in directory.rglob("*") if path.is_file())


def shorten_messages(messages: list[str]) -> list[str]:
    """Returns the first few of `messages`, followed by the count of the others."""
    omitted_count = len(messages) - _MAX_LISTED_MESSAGES
    return [*messages[:_MAX_LISTED_MESSAGES], f"and {omitted_count} more"] if omitted_count > 0 else messages


@contextmanager
def create_staging_directory(output_directory: Path) -> Iterator[Path]:
    """Yields a temporary hidden directory in `output_directory`, which is created if necessary."""
    output_directory.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(prefix=".partial-", dir=output_directory) as name:
        try:
            yield Path(name)
        except OSError as error:  # the message names the file that the user expects
            raise OSError(str(error).replace(name, str(output_directory))) from error


def move_file(staged_path: Path, path: Path) -> None:
    """Replaces `path` with `staged_path` atomically, also across file systems."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with write_atomically(path) as partial_path:
        shutil.move(staged_path, partial_path)


@dataclass(frozen=True)
class Manifest:
    """A hidden file in `directory` with the digest of each file that `command` wrote there."""

    directory: Path
    command: str

    @property
    def path(self) -> Path:
        return self.directory / f".mmft-{self.command}.json"

    def adopt_files(self, names: Iterable[str]) -> None:
        """Lists existing files as the command's own. It is for directories written before manifests existed."""
        if digests := {name: [digest] for name in names if (digest := compute_file_digest(self.directory / name))}:
            self._write_digests(digests)

    def check_files(self, staging_directory: Path) -> None:
        """Raises `InputError` if `publish_files` would replace a file that the command did not write."""
        digests = self._read_digests()
        for name in list_files(staging_directory):
            path = self.directory / name
            own_digests = [*digests.get(name, []), compute_file_digest(staging_directory / name)]
            if os.path.lexists(path) and compute_file_digest(path) not in own_digests:
                raise InputError(
                    f"{path} was not written by {self.command}, or was edited since: move it, or choose another --out"
                )

    def publish_files(self, staging_directory: Path, remove_stale: bool = False) -> None:
        """Moves every file of `staging_directory` to the same relative path in `directory`.

        Args:
            staging_directory: The new files.
            remove_stale: Whether to delete the command's earlier, unedited files that have no new version.
        """
        self.check_files(staging_directory)
        digests = self._read_digests()
        new_digests = {name: [compute_file_digest(staging_directory / name)] for name in list_files(staging_directory)}
        # Both versions are listed during the moves, so that a killed process leaves no unlisted file.
        self._write_digests(digests | {name: digests.get(name, []) + new for name, new in new_digests.items()})
        for name in new_digests:
            move_file(staging_directory / name, self.directory / name)
        if remove_stale:
            for name in digests.keys() - new_digests.keys():
                is_inside = (self.directory / name).resolve().is_relative_to(self.directory.resolve())
                if is_inside and compute_file_digest(self.directory / name) in digests.pop(name):
                    (self.directory / name).unlink()
        self._write_digests(digests | new_digests)

    def _read_digests(self) -> dict[str, list]:
        try:
            return msgspec.json.decode(self.path.read_bytes(), type=dict[str, list[str]])
        except (OSError, msgspec.MsgspecError):
            return {}

    def _write_digests(self, digests: dict[str, list]) -> None:
        with write_atomically(self.path) as partial_path:
            partial_path.write_bytes(msgspec.json.encode(digests))
