"""Locates a model's files in a directory or on Hugging Face."""

import re
from pathlib import Path

from mmft_jax.config import SAM2
from mmft_jax.errors import InputError
from mmft_jax.system.storage import is_url, parse_path

PINNED_REVISIONS = {SAM2: "de431c4043854a71d8101e17995dfe596bf101a5"}
"""The commit of each default model, so that a change on the hub changes no result."""

_REPOSITORY = r"\w[\w.-]*/\w[\w.-]*"
_COMMIT = "[0-9a-f]{40}"
PINNED_NAME = f"{_REPOSITORY}@{_COMMIT}"
_HUB_URL = re.compile(rf"hf:/+(?P<name>{_REPOSITORY}(@[\w.-]+)?)(/(?P<file>.+))?")


def locate_file(source: str, file_name: str, remedy: str) -> Path:
    """Returns the path of one file of a model, which is downloaded if necessary.

    A cached file of a pinned model needs no network request. Other models follow their main branch.

    Args:
        source: a directory, a `gs://` URL, or a model's name on Hugging Face, which may end in `@REVISION`.
        file_name: the file's name in the model.
        remedy: the last sentence of the error message.

    Raises:
        InputError: if `source` is not a directory and the download fails.
    """
    if is_url(source) or Path(source).is_dir():
        return parse_path(source) / file_name
    import huggingface_hub

    repository, _, named_revision = source.partition("@")
    revision = named_revision or PINNED_REVISIONS.get(repository)
    if revision and re.fullmatch(_COMMIT, revision):  # `hf_hub_download` may make requests before it reads the cache
        cached_path = huggingface_hub.try_to_load_from_cache(repository, file_name, revision=revision)
        if isinstance(cached_path, str):
            return Path(cached_path)
    try:
        return Path(huggingface_hub.hf_hub_download(repository, file_name, revision=revision))
    except Exception as error:  # the hub's client raises its HTTP library's errors as well as its own
        raise InputError(
            f"{source} is not a local path, and could not be downloaded from Hugging Face "
            f"({type(error).__name__}). {remedy}"
        ) from error


def pin_revision(name: str, file_name: str) -> str:
    """Returns `OWNER/NAME@COMMIT` for the commit from which `locate_file` reads `file_name` of the hub model `name`.

    Raises:
        InputError: if `name` is not a model on Hugging Face, or the download fails.
    """
    snapshot_directory = locate_file(name, file_name, "Check the name and the connection").parent
    pinned_name = f"{name.partition('@')[0]}@{snapshot_directory.name}"
    if not re.fullmatch(PINNED_NAME, pinned_name):
        raise InputError(f"{name} is not a name on Hugging Face, such as {SAM2}")
    return pinned_name


def parse_hub_name(text: str) -> tuple[str, str | None] | None:
    """Parses `OWNER/NAME[@REVISION]` or `hf://OWNER/NAME[@REVISION][/FILE]`.

    Returns:
        The name with its revision, and the file's name or None. The result is None for any other `text`, and for the
        short form if OWNER is a local directory or NAME is a safetensors file, which indicate a mistyped path.
    """
    if match := _HUB_URL.fullmatch(text):
        return match["name"], match["file"]
    match = _HUB_URL.fullmatch(f"hf://{text}")
    if not match or match["file"] or text.startswith("/") or text.lower().endswith(".safetensors"):
        return None
    return None if Path(text).parent.exists() else (text, None)
