"""Groups the files of a sequence that has one directory for each band, or one for each frame."""

import re
from collections import Counter, defaultdict
from collections.abc import Hashable
from pathlib import Path
from typing import Any

from data_pipelines.io.band_files import BandGroups, are_wavelengths, create_groups
from data_pipelines.io.band_names import are_band_names, find_band_labels
from data_pipelines.io.frame_order import find_varying_numbers, sort_frame_names
from mmft_jax.errors import InputError

_AUXILIARY_DIRECTORY = re.compile(r"masks?|previews?|thumb(nail)?s?|.*false[-_ ]?colou?r", re.IGNORECASE)
_FRAME_DIRECTORY = re.compile(r"(frame|time|t)[-_ ]?\d+(\.\d+)?", re.IGNORECASE)


def group_directory_files(directory: Path, names: tuple[str, ...], row_count: int | None) -> BandGroups:
    """Returns the band files of each frame.

    Args:
        directory: The sequence directory.
        names: The result of `find_band_directory_files`.
        row_count: The row count of the annotation, or None if there is none.

    Raises:
        InputError: The files of the band directories cannot be paired.
    """
    subdirectories = defaultdict(list)
    for name in names:
        subdirectory, _, file_name = name.partition("/")
        subdirectories[subdirectory].append(file_name)
    if _are_band_directories(subdirectories, row_count):
        return _group_band_directories(directory, subdirectories)
    return _group_frame_directories(subdirectories)


def _are_band_directories(subdirectories: dict[str, list[str]], row_count: int | None) -> bool:
    if are_band_names(subdirectories):
        return True
    if not all(map(str.isdecimal, subdirectories)):
        return False
    file_names = max(subdirectories.values(), key=len)
    if row_count == len(file_names) != len(subdirectories):
        return True
    numbers = sorted(map(int, subdirectories))
    has_longer_counter = len(Path(file_names[0]).stem) > max(map(len, subdirectories))
    is_tie = row_count in (None, 1, len(file_names)) and not are_band_names(Path(name).stem for name in file_names)
    return is_tie and has_longer_counter and (are_wavelengths(numbers) or row_count == len(file_names))


def _identify_bands(stems: list[str]) -> tuple[list[Any], bool]:
    """Returns a sort key for each of `stems`, which name the bands of one frame, and whether they are wavelengths."""
    for kind in ("wavelength", "index", "name"):
        values = [[label.value for label in find_band_labels(stem) if label.kind == kind][-1:] for stem in stems]
        if all(values) and len({value[0] for value in values}) == len(stems):
            return [value[0] for value in values], kind != "index"
    numbers = find_varying_numbers(stems)
    return [number[-1] if number else 0 for number in numbers], False


def _group_band_directories(directory: Path, subdirectories: dict[str, list[str]]) -> BandGroups:
    """Pairs files by the numbers in their names, or by position where each band has a numbering of its own."""
    bands, has_wavelengths = _identify_bands(list(subdirectories))
    listings = {subdirectory: sort_frame_names(names) for subdirectory, names in subdirectories.items()}
    keys: dict[str, list[Any]] = {name: find_varying_numbers(listing) for name, listing in listings.items()}
    longest = max(listings, key=lambda name: len(listings[name]))
    key_counts = Counter(key for listing in keys.values() for key in set(listing))
    shares_numbering = all(len(set(listing)) == len(listing) for listing in keys.values()) and (
        2 * sum(count == len(listings) for count in key_counts.values()) >= len(keys[longest])
    )
    has_equal_counts = len(set(map(len, listings.values()))) == 1
    if has_equal_counts and not (shares_numbering and len({listing[0] for listing in keys.values()}) == 1):
        keys = {name: list(range(len(listing))) for name, listing in listings.items()}
    elif not shares_numbering:
        raise InputError(f"the band directories of {directory} differ in their file counts and in their numbering")
    frame_names: dict[Hashable, str] = dict(zip(keys[longest], listings[longest], strict=True))
    frames: dict[str, dict[Any, str]] = defaultdict(dict)
    for band, (subdirectory, listing) in zip(bands, listings.items(), strict=True):
        for key, name in zip(keys[subdirectory], listing, strict=True):
            frames[frame_names.setdefault(key, name)][band] = f"{subdirectory}/{name}"
    return create_groups(frames, has_wavelengths=has_wavelengths)


def _group_frame_directories(subdirectories: dict[str, list[str]]) -> BandGroups:
    frames: dict[str, dict[Any, str]] = {}
    _, has_wavelengths = _identify_bands([Path(name).stem for name in max(subdirectories.values(), key=len)])
    for subdirectory, names in subdirectories.items():
        bands, _ = _identify_bands([name.rpartition(".")[0] for name in names])
        files = {band: f"{subdirectory}/{name}" for band, name in zip(bands, names, strict=True)}
        frames[subdirectory] = files if len(files) > 1 else {}  # a single file does not show which number is its band
    return create_groups(frames, has_wavelengths=has_wavelengths)


def find_band_directory_files(
    directory: Path, subdirectories: dict[str, list[str]], row_count: int | None
) -> tuple[str, ...] | None:
    """Returns the relative file names if `subdirectories` hold one sequence, split by band or by frame; else None.

    Args:
        directory: The sequence directory.
        subdirectories: The frame file names in each subdirectory that has no annotation, by its name on disk.
        row_count: The row count of the annotation in `directory`, or None if it has none.
    """
    subdirectories = {
        name: files for name, files in subdirectories.items() if files and not _AUXILIARY_DIRECTORY.fullmatch(name)
    }
    if len(subdirectories) < 2:
        return None
    has_band_names = are_band_names(subdirectories)
    if not has_band_names and len({re.sub(r"[\d.]+", "#", name.lower()) for name in subdirectories}) > 1:
        return None
    suffixes = Counter(name.rpartition(".")[2].lower() for files in subdirectories.values() for name in files)
    suffix = suffixes.most_common(1)[0][0]  # files of another type are previews
    subdirectories = {
        name: matching_files
        for name, files in subdirectories.items()
        if (matching_files := [file for file in files if file.lower().endswith(suffix)])
    }
    names = tuple(f"{subdirectory}/{name}" for subdirectory, files in subdirectories.items() for name in files)
    longest_listing = max(subdirectories.values(), key=len)
    if _are_band_directories(subdirectories, row_count):
        is_explicit = has_band_names and all(re.search(r"band|nm", name, re.IGNORECASE) for name in subdirectories)
        has_similar_counts = min(map(len, subdirectories.values())) >= 0.9 * len(longest_listing) - 1
        if not (is_explicit or has_similar_counts or row_count == len(longest_listing)):
            return None
    else:
        are_frames = (
            row_count == len(subdirectories)
            or all(map(_FRAME_DIRECTORY.fullmatch, subdirectories))
            or are_band_names(name.rpartition(".")[0] for name in longest_listing)
            or (row_count is not None and len(subdirectories) < row_count < 2 * len(subdirectories))
        )
        if not are_frames or row_count == len(names) or row_count == len(longest_listing) != len(subdirectories):
            return None
        if not (groups := _group_frame_directories(subdirectories)).is_mostly_complete() or len(groups.bands) < 2:
            return None
    sample = BandGroups({name: {0: f"{name}/{max(files)}"} for name, files in subdirectories.items()}, [0])
    return names if sample.is_single_channel(directory) else None
