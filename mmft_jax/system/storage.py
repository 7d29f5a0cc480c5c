"""Paths that are local or in a Google Cloud Storage bucket. Free of JAX, so that commands can check their options."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from typing import cast

from mmft_jax.errors import InputError, StorageError

# `pathlib` collapses `gs://bucket` to `gs:/bucket`, so any number of slashes matches. One letter is a Windows drive.
_URL = re.compile(r"(?P<scheme>[a-z][a-z0-9+]+):(?:[/\\]+|$)(?P<location>.*)", re.IGNORECASE)
_MAX_CAUSE_LENGTH = 300


def is_url(path: str | PathLike[str]) -> bool:
    """Whether `path` starts with a URL scheme, also after `pathlib` has collapsed its slashes."""
    return _URL.fullmatch(os.fspath(path)) is not None


def require_local_path(path: str | PathLike[str], parameter: str) -> None:
    """Refuses a URL, which `pathlib` would take for a relative path under a directory such as `gs:`.

    Args:
        path: the value to check.
        parameter: its name, for the error message.

    Raises:
        InputError: if `path` is a URL. The message has only its scheme, because a URL may contain a password.
    """
    if match := _URL.fullmatch(os.fspath(path)):
        raise InputError(f"{parameter} must be a local path, but it is a {match['scheme']}:// URL")


def parse_path(path: str | PathLike[str]) -> Path:
    """Converts `path` to a `pathlib.Path`, or a `gs://` URL to an `epath.Path`, which has the same methods.

    Raises:
        InputError: if `path` is a URL with another scheme, or without a bucket.
    """
    match = _URL.fullmatch(os.fspath(path))
    if match is None:
        return Path(path)
    if match["scheme"].lower() != "gs" or not match["location"]:
        raise InputError(f"cannot use this {match['scheme']}:// URL: expected a local path or gs://BUCKET/PATH")
    from etils import epath  # local paths do not pay for the import

    return cast(Path, epath.Path(f"gs://{match['location']}"))


@contextmanager
def wrap_storage_errors(operation: str) -> Iterator[None]:
    """Converts the block's errors, other than `InputError`, to `StorageError("cannot <operation>: <cause>")`."""
    try:
        yield
    except InputError:
        raise
    except Exception as error:  # Orbax, TensorStore and gcsfs raise many types for corruption, full disks and access
        cause = str(error).partition("\n")[0][:_MAX_CAUSE_LENGTH] or type(error).__name__
        raise StorageError(f"cannot {operation}: {cause}") from error


def _clear_listing_cache(path: Path) -> None:
    """gcsfs caches listings without expiry, which would hide the checkpoints that another process writes."""
    backend = getattr(path, "_backend", None)  # `epath` has no public access to its file system
    if get_file_system := getattr(backend, "fs", None):
        get_file_system(path).invalidate_cache()


def list_directory(directory: Path) -> list[Path]:
    """Lists the entries of `directory`, sorted. A missing directory, such as an unused prefix, has none."""
    with wrap_storage_errors(f"list {directory}"):
        _clear_listing_cache(directory)
        try:  # a bucket may list a directory's own placeholder object
            return sorted(entry for entry in directory.iterdir() if entry != directory)
        except (FileNotFoundError, NotADirectoryError):
            return []


def path_exists(path: Path) -> bool:
    """`path.exists()`, with a bucket's authentication and network failures as `StorageError`."""
    with wrap_storage_errors(f"access {path}"):
        _clear_listing_cache(path)
        return path.exists()
