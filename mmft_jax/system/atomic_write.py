"""Atomic file writes: a reader sees the previous content or the complete new content."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from mmft_jax.system.storage import is_url, wrap_storage_errors


@contextmanager
def write_atomically(path: Path) -> Iterator[Path]:
    """Yields a hidden temporary path with the suffix of `path`, and renames it to `path` if the block succeeds.

    Raises:
        OSError: if writing or renaming fails. The message names `path`, which a full disk's own error does not.
    """
    temporary_path = path.with_name(f".partial-{os.getpid()}-{path.name}")
    try:
        yield temporary_path
        temporary_path.replace(path)
    except OSError as error:
        raise OSError(f"cannot write {path}: {error.strerror or error}") from error
    finally:
        temporary_path.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    """Atomically writes `text` to the local file `path` as UTF-8, without translating line ends."""
    with write_atomically(path) as temporary_path:
        temporary_path.write_text(text, encoding="utf-8", errors="replace", newline="")


def write_bytes(path: Path, data: bytes) -> None:
    """Atomically writes `data` to `path`, a result of `parse_path`. An object store's uploads are atomic already."""
    if is_url(path):
        with wrap_storage_errors(f"write {path}"):
            path.write_bytes(data)
        return
    with write_atomically(path) as temporary_path:
        temporary_path.write_bytes(data)
