"""Recognises the files that this package's commands wrote, which are never part of a data set."""

import hashlib
import json
import re
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import PIL.Image
import PIL.PngImagePlugin
from jaxtyping import UInt8

from data_pipelines.datasets.layouts import get_layout_table
from data_pipelines.io.digests import compute_digest
from data_pipelines.io.directory_listing import DirectoryListing
from mmft_jax.system.atomic_write import write_atomically

_INSPECTION_KEY = "mmft-inspect"  # of a PNG text chunk that holds a digest of the pixels
_PNG_PREFIX_BYTE_COUNT = 64
_TRACK_DIRECTORIES = ("records", "confidence", "source_frames", "submission")
_OUTPUT_FIELDS = ("outputs", "previous_outputs")
_REPORT_ENTRIES = ("success.png", "precision.png", "radar.png", "overlay.mp4", "tables")
_OVERLAY_SUFFIXES = (".mp4", ".webm")


def write_inspection_image(path: Path, image: UInt8[np.ndarray, "height width 3"]) -> None:
    """Writes an RGB image as a PNG that is marked as `inspect`'s."""
    metadata = PIL.PngImagePlugin.PngInfo()
    metadata.add_text(_INSPECTION_KEY, hashlib.sha256(image.tobytes()).hexdigest())
    with write_atomically(path) as partial_path:
        PIL.Image.fromarray(image).save(partial_path, format="PNG", pnginfo=metadata)


def _is_inspection_image(path: Path) -> bool:
    with suppress(OSError), path.open("rb") as file:
        return _INSPECTION_KEY.encode() in file.read(_PNG_PREFIX_BYTE_COUNT)
    return False


def is_unedited_inspection_image(path: Path) -> bool:
    """Returns whether `path` still has the pixels that `write_inspection_image` wrote."""
    if _is_inspection_image(path):
        with suppress(OSError), PIL.Image.open(path) as image:
            return image.info.get(_INSPECTION_KEY) == hashlib.sha256(image.tobytes()).hexdigest()
    return False


def _read_json_object(path: Path) -> dict[str, Any]:
    """Returns the JSON object in `path`, or an empty one if the file is missing or holds anything else."""
    with suppress(OSError, ValueError):
        if isinstance(content := json.loads(path.read_bytes()), dict):
            return content
    return {}


def list_inputs(directory: Path, notes: list[str] | None = None) -> DirectoryListing:
    """Lists `directory` without the outputs of `track`, `evaluate`, `inspect`, `ablate`, `demo` and training.

    Args:
        directory: It may hold inputs and outputs side by side.
        notes: Receives a line for each video that is only presumed to be an overlay.
    """
    listing = DirectoryListing.read(directory, get_layout_table().non_frame_files)
    if "config.json" in listing.files and {"stage", "recipe"} <= _read_json_object(listing.files["config.json"]).keys():
        return DirectoryListing(directory)
    output_names: set[str] = set()
    if "records" in listing.directories:
        output_names |= _find_track_outputs(listing, [] if notes is None else notes)
    if "scores.json" in listing.files and not listing.files.keys().isdisjoint(("success.pdf", "report.html")):
        output_names.update(_REPORT_ENTRIES)
    listing = listing.exclude_names(output_names) if output_names else listing
    if any(name.endswith(".txt") for name in listing.files):  # no frame of an annotated sequence is opened
        return listing
    png_names = [name for name in listing.frames if name.endswith(".png")]
    if png_names and any(_is_inspection_image(directory / name) for name in (min(png_names), max(png_names))):
        return listing.exclude_names({name.lower() for name in png_names if _is_inspection_image(directory / name)})
    return listing


def _find_track_outputs(listing: DirectoryListing, notes: list[str]) -> set[str]:
    names: set[str] = set()
    for record_path in sorted(listing.directories["records"].glob("*.json")):
        record = _read_json_object(record_path)
        if not {"tracker", "result"} <= record.keys():
            continue
        names.update(_TRACK_DIRECTORIES)
        if any(key.startswith("masks/") for field in _OUTPUT_FIELDS for key in record.get(field, ())):
            names.add("masks")
        stem = record_path.stem.lower()
        result_path = listing.files.get(f"{stem}.txt")
        # A result that the user has edited since is the user's file.
        is_result = result_path is not None and record["result"] == compute_digest(result_path.read_bytes())
        if is_result:
            names.add(f"{stem}.txt")
        # The results NAME-1 and NAME-2 of several targets have one overlay, NAME.mp4.
        stems = [stem, re.sub(r"-\d+$", "", stem)] if record.get("overlay") else [stem]
        candidates = (f"{candidate}{suffix}" for candidate in stems for suffix in _OVERLAY_SUFFIXES)
        if (video_name := next(filter(listing.files.__contains__, candidates), None)) is None:
            continue
        if record.get("overlay"):
            names.add(video_name)
        elif is_result and not record.get("outputs"):  # release 0.3.0 forgot the overlay of an earlier result
            names.add(video_name)
            notes.append(f"Skipped {listing.files[video_name]}: it has the name of the overlay of a result beside it.")
    return names
