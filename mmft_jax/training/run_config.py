"""A run's `config.json`: its schema, strict decoding, and the differences between two configs."""

import json
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from typing import Any, Generic

import msgspec

from mmft_jax.config import ConfigT, ModelConfig, Sam2Config, TransTConfig
from mmft_jax.errors import InputError
from mmft_jax.rgbt.config import RgbtConfig
from mmft_jax.training.recipes import Recipe, Stage

FORMAT = 1

CONFIG_TYPES: dict[str, Any] = {
    "transt": ModelConfig[TransTConfig],
    "sam2": ModelConfig[Sam2Config],
    "rgbt": RgbtConfig,
}
"""The type to which each kind of model config is decoded. `register_family` adds entries."""


@dataclass(frozen=True)
class DataSummary:
    """One training data set. `digest` covers its video names and boxes but not its path, so it may be moved."""

    weight: float
    training_videos: int
    validation_videos: int
    digest: str


@dataclass(frozen=True)
class RunConfig(Generic[ConfigT]):
    """The settings that determine a run's result. The device and worker counts do not, and are not stored."""

    stage: Stage
    model: ConfigT
    recipe: Recipe
    seed: int
    precision: str
    data: tuple[DataSummary, ...]
    start: str
    """A digest of the pretrained weights that the run started from."""
    format: int = FORMAT


def encode_config(config: RunConfig) -> bytes:
    """Encodes `config` as indented JSON."""
    return msgspec.json.format(msgspec.json.encode(config))


def decode_config(data: bytes, source: object) -> RunConfig:
    """Decodes the content of a `config.json`. A missing key takes its default, if it has one.

    Args:
        data: the JSON text.
        source: the file's path, for error messages.

    Raises:
        InputError: if `data` is invalid, has another format, or has an unknown key at any depth.
    """
    try:
        stored = msgspec.json.decode(data, type=dict)
        if stored.get("format") != FORMAT:
            raise ValueError(f"its format is {stored.get('format')}, and this release reads {FORMAT}")
        # Format 1 stores no kind for an RGB-thermal model.
        kind = "rgbt" if stored["stage"] == "train_rgbt" else stored["model"]["base"]["kind"]
        config = msgspec.convert(stored, RunConfig[CONFIG_TYPES[kind]])  # type: ignore[valid-type]
    except KeyError as error:
        raise InputError(f"cannot read {source}: missing key or unknown base kind {error}") from error
    except (msgspec.MsgspecError, ValueError, TypeError) as error:
        raise InputError(f"cannot read {source}: {error}") from error
    # msgspec ignores a dataclass's unknown keys, so a misspelt or renamed field would load its default.
    if unknown_keys := list(_find_unknown_keys(stored, msgspec.to_builtins(config))):
        raise InputError(
            f"cannot read {source}: unknown key {', '.join(unknown_keys)}. "
            "Correct its spelling, or upgrade mmft-jax if a later release wrote the file"
        )
    return config


def _find_unknown_keys(stored: Any, decoded: Any, key_path: str = "") -> Iterator[str]:
    if isinstance(stored, dict):
        for key, value in stored.items():
            if key in decoded:
                yield from _find_unknown_keys(value, decoded[key], _join_keys(key_path, key))
            else:
                yield _join_keys(key_path, key)
    elif isinstance(stored, list):
        for index, value in enumerate(stored):
            yield from _find_unknown_keys(value, decoded[index], f"{key_path}[{index}]")


def describe_differences(stored: RunConfig, requested: RunConfig) -> list[str]:
    """Returns one line for each setting whose value in `requested` is not that in `stored`."""
    # On a decoded dataclass, `to_builtins` alone omits the fields whose key was missing.
    return list(_compare_values(msgspec.to_builtins(asdict(stored)), msgspec.to_builtins(asdict(requested))))


def _compare_values(stored: Any, requested: Any, key_path: str = "") -> Iterator[str]:
    if isinstance(stored, dict) and isinstance(requested, dict):
        for key in stored | requested:
            yield from _compare_values(stored.get(key), requested.get(key), _join_keys(key_path, key))
    elif stored != requested:
        yield f"{key_path} was {json.dumps(stored)} and is now {json.dumps(requested)}"


def _join_keys(key_path: str, key: str) -> str:
    return f"{key_path}.{key}" if key_path else key
