"""Keeps a run in an object store, which has no locks, appends or atomic directory renames.

Training writes to a local staging directory, and the mirror copies whole files. A checkpoint counts once its commit
file exists, as in Orbax's own layout for buckets: that file is uploaded last and deleted first.
"""

import time
import uuid
from collections.abc import Collection, Iterator
from pathlib import Path

from mmft_jax.errors import InputError
from mmft_jax.system.storage import is_url, list_directory, path_exists, wrap_storage_errors

CHECKPOINTS = "checkpoints"
_COMMIT_FILE = "commit_success.txt"
_OWNER_FILE = ".owner"
_LOG_UPLOAD_INTERVAL_SECONDS = 60.0


def list_checkpoints(run_directory: Path) -> list[Path]:
    """Lists the directories of a run's complete checkpoints. A local one gets its numeric name by an atomic rename."""
    directories = [entry for entry in list_directory(run_directory / CHECKPOINTS) if entry.name.isdigit()]
    if not is_url(run_directory):
        return directories
    return [directory for directory in directories if path_exists(directory / _COMMIT_FILE)]


def _walk_files(path: Path) -> Iterator[Path]:
    if path.is_dir():
        for entry in list_directory(path):
            yield from _walk_files(entry)
    elif path.exists():
        yield path


class Mirror:
    """Copies between the run at the URL `remote` and the empty local directory `local`."""

    def __init__(self, remote: Path, local: Path) -> None:
        self._remote = remote
        self._local = local
        self._owner_token = uuid.uuid4().hex.encode()
        self._uploaded_versions: dict[Path, tuple[int, int]] = {}
        self._last_upload_time = time.monotonic()

    def download(self, file_names: Collection[str], skipped_items: Collection[str] = ()) -> None:
        """Downloads the complete checkpoints, and those of the top-level `file_names` that exist.

        Args:
            file_names: names of files in the run directory.
            skipped_items: items of each checkpoint that are not needed, such as `optimiser`.
        """
        sources = [self._remote / name for name in file_names]
        for checkpoint in list_checkpoints(self._remote):
            sources += [item for item in list_directory(checkpoint) if item.name not in skipped_items]
        with wrap_storage_errors(f"download {self._remote}"):
            for source in (file for path in sources for file in _walk_files(path)):
                target = self._local.joinpath(*source.parts[len(self._remote.parts) :])
                target.parent.mkdir(parents=True, exist_ok=True)
                target.write_bytes(source.read_bytes())

    def acquire(self) -> None:
        """Becomes the run's writer. The newest process wins, so a preempted one leaves no stale lock."""
        with wrap_storage_errors(f"write to {self._remote}"):
            (self._remote / _OWNER_FILE).write_bytes(self._owner_token)

    def upload_files(self) -> None:
        """Uploads the new and changed files outside `checkpoints/`: the base and the logs.

        Raises:
            InputError: if another process has called `acquire` since this one did.
            StorageError: if the object store fails.
        """
        with wrap_storage_errors(f"upload to {self._remote}, whose earlier checkpoints are intact"):
            self._check_owner()
            entries = [entry for entry in list_directory(self._local) if entry.name != CHECKPOINTS]
            for file in (file for entry in entries for file in _walk_files(entry)):
                version = _get_file_version(file)
                if self._uploaded_versions.get(file) != version:
                    self._upload_file(file)
                    self._uploaded_versions[file] = version
        self._last_upload_time = time.monotonic()

    def upload_files_if_due(self) -> None:
        """Calls `upload_files` at most once a minute, because each upload rewrites a log in full."""
        if time.monotonic() - self._last_upload_time >= _LOG_UPLOAD_INTERVAL_SECONDS:
            self.upload_files()

    def upload_checkpoint(self, step: int) -> None:
        """Calls `upload_files`, uploads the checkpoint of `step`, and deletes those that Orbax deleted locally."""
        self.upload_files()
        checkpoint = self._local / CHECKPOINTS / str(step)
        with wrap_storage_errors(f"upload step {step} to {self._remote}, whose earlier checkpoints are intact"):
            self._delete_checkpoint(checkpoint.name)  # the remains of an interrupted upload
            for file in _walk_files(checkpoint):
                if file != checkpoint / _COMMIT_FILE:
                    self._upload_file(file)
            self._check_owner()
            (self._remote / CHECKPOINTS / checkpoint.name / _COMMIT_FILE).write_bytes(b"")
            retained_names = {directory.name for directory in list_checkpoints(self._local)}
            for entry in list_directory(self._remote / CHECKPOINTS):
                if entry.name.isdigit() and entry.name not in retained_names:
                    self._delete_checkpoint(entry.name)

    def _check_owner(self) -> None:
        if (self._remote / _OWNER_FILE).read_bytes() != self._owner_token:
            raise InputError(f"another process has started training in {self._remote}, so this one stops")

    def _upload_file(self, file: Path) -> None:
        self._remote.joinpath(*file.relative_to(self._local).parts).write_bytes(file.read_bytes())

    def _delete_checkpoint(self, name: str) -> None:
        self._check_owner()
        directory = self._remote / CHECKPOINTS / name
        for file in sorted(_walk_files(directory), key=lambda file: file != directory / _COMMIT_FILE):
            file.unlink(missing_ok=True)


def _get_file_version(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_size, status.st_mtime_ns
