"""Groups files that hold one band each into frames: by a label in their names."""

import re
from collections import defaultdict
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any, Literal

import numpy as np
from jaxtyping import Real

from data_pipelines.io.band_names import BandLabel, find_band_labels
from data_pipelines.io.frame_formats import decode_frame
from data_pipelines.io.frame_order import sort_frame_names
from data_pipelines.io.limits import check_frame_shape
from data_pipelines.io.raw_frame import DamagedFrameError, RawFrame
from mmft_jax.errors import InputError

_MIN_WAVELENGTH_NM = 300
_MIN_COMPLETE_FRACTION = 0.6
_DECISIVE_DIFFERENCE_RATIO = 0.75
_SAMPLED_FRAME_COUNT = 4
_EXPLICIT_LABEL = re.compile(r"band|nm|^[a-z_ -]{3,}$", re.IGNORECASE)


@dataclass(frozen=True)
class BandGroups:
    """The files of each frame, by band."""

    frames: dict[str, dict[Any, str]]
    """By frame name, in frame order: the relative file name of each band that exists."""
    bands: list[Any]
    """The keys of a complete frame, in band order."""
    has_wavelengths: bool = False
    """Whether `bands` are wavelengths."""
    evidence: Literal["explicit", "abbreviated", "number"] = "explicit"
    """How the names mark the bands: as `band3`, `450nm` or `NIR`; as `b3` or `ch3`; or with a bare number."""
    unlabelled_names: tuple[str, ...] = ()

    def is_mostly_complete(self) -> bool:
        """Returns whether most combinations of frame and band have a file."""
        file_count = sum(map(len, self.frames.values()))
        return file_count >= _MIN_COMPLETE_FRACTION * len(self.frames) * len(self.bands)

    def is_single_channel(self, directory: Path) -> bool:
        """Returns whether a sample of the files is grey. One file is not enough: a colour video may start black."""
        frames = list(self.frames.values())
        for index in {0, len(frames) // 2, len(frames) - 1}:
            try:
                if _read_plane(directory / max(frames[index].values())) is None:
                    return False
            except DamagedFrameError:
                continue
        return True

    def get_first_file(self, frame_name: str) -> str:
        """Returns the file of the lowest band of `frame_name`, or `frame_name` itself if it has no file."""
        files = self.frames.get(frame_name)
        return files[min(files)] if files else frame_name

    def read_frame(self, directory: Path, frame_name: str) -> RawFrame:
        """Returns the cube of `frame_name`. Raises `DamagedFrameError` if a band is missing or damaged."""
        files = self.frames.get(frame_name, {})
        origin = directory / self.get_first_file(frame_name)
        if len(files) < len(self.bands):
            raise DamagedFrameError(origin, f"only {len(files)} of its {len(self.bands)} band files exist")
        planes: list[np.ndarray] = []
        for band in self.bands:
            path = directory / files[band]
            if (plane := _read_plane(path)) is None:
                raise InputError(f"{path} is named as one band of a frame, but has several channels")
            check_frame_shape((len(self.bands), *plane.shape), origin)
            if planes and plane.shape != planes[0].shape:
                raise InputError(
                    f"{path} has the shape {plane.shape}, and {files[self.bands[0]]} has {planes[0].shape}: "
                    "the bands of a frame must be registered and of one size"
                )
            planes.append(plane)
        wavelengths = np.array(self.bands, float) if self.has_wavelengths else None
        return RawFrame(np.moveaxis(np.stack(planes), 0, -1), origin, True, wavelengths)


def may_be_band_files(names: tuple[str, ...]) -> bool:
    """Returns False in constant time for the usual frame names, from a sample of `names`."""
    return any(_find_file_labels(name) for name in names[:2] + names[-1:])


def group_band_files(directory: Path, names: tuple[str, ...], row_count: int | None) -> BandGroups | None:
    """Returns the band files of each frame, or None if each of `names` is a frame.

    Args:
        directory: The directory that `names` are relative to.
        names: File names, in any order.
        row_count: The row count of the annotation, or None if there is none.

    Raises:
        InputError: The files may be bands or frames, and neither `row_count` nor their content decides.
    """
    groups = _group_by_label(names)
    if groups is None or not _confirm_groups(directory, groups, len(names), row_count):
        return None
    if len(groups.unlabelled_names) > 1:  # a single one is a preview
        raise InputError(f"{directory} has one file for each band, but {groups.unlabelled_names[0]} names no band")
    return groups


def _find_file_labels(name: str) -> list[BandLabel]:
    """A bare number is a candidate only after another number, and without the padding of a frame counter."""
    stem = name.rpartition(".")[0]
    return [
        label
        for label in find_band_labels(stem)
        if label.kind != "number"
        or (re.search(r"\d", stem[: label.start]) and not re.fullmatch(r"0\d{3}", stem[label.start :]))
    ]


def _group_by_label(names: tuple[str, ...]) -> BandGroups | None:
    """Groups by the first kind of label that varies among files whose names are otherwise equal."""
    labels = {name: _find_file_labels(name) for name in names}
    for kind in ("wavelength", "index", "name", "number"):
        for position in (-1, 0):
            frames: dict[str, dict[Any, str]] = defaultdict(dict)
            unlabelled_names = []
            label_text = ""
            for name in sorted(names):
                if not (candidates := [label for label in labels[name] if label.kind == kind]):
                    unlabelled_names.append(name)
                    continue
                label = candidates[position]
                label_text = max(label_text, name[label.start : label.end], key=len)
                files = frames[_remove_labels(name, label, labels[name])]
                if files.setdefault(label.value, name) != name:
                    unlabelled_names.append(name)
            if len(unlabelled_names) > len(names) / 2:
                continue
            evidence: Any = "explicit" if _EXPLICIT_LABEL.search(label_text) else "abbreviated"
            evidence = "number" if kind == "number" else evidence
            groups = create_groups(
                frames,
                has_wavelengths=kind in ("wavelength", "name"),
                evidence=evidence,
                unlabelled_names=tuple(unlabelled_names),
            )
            if len(groups.bands) > 1 and (groups.is_mostly_complete() or evidence == "explicit"):
                return groups
    return None


def _remove_labels(name: str, label: BandLabel, labels: list[BandLabel]) -> str:
    """Returns the frame name. A wavelength may come with a second label of the band, as in `f1_band03_450nm`."""
    removed = [other for other in labels if other.kind != "number"] if label.kind == "wavelength" else [label]
    for other in reversed(removed):
        name = f"{name[: other.start]}*{name[other.end :]}"
    return name


def create_groups(frames: dict[str, dict[Any, str]], **options: Any) -> BandGroups:
    """Returns `frames` with the frames and the bands sorted. `options` are further fields of `BandGroups`."""
    bands = sorted({band for files in frames.values() for band in files})
    return BandGroups({name: frames[name] for name in sort_frame_names(list(frames))}, bands, **options)


def _confirm_groups(directory: Path, groups: BandGroups, file_count: int, row_count: int | None) -> bool:
    """Returns whether `groups` are frames, from the annotation, the names and, if those do not decide, the content."""
    frame_count = len(groups.frames)
    is_explicit = groups.evidence == "explicit"
    if frame_count == 1:
        return is_explicit and row_count in (None, 1) and groups.is_single_channel(directory)
    if row_count == file_count and not is_explicit:
        return False
    if groups.evidence == "number" and row_count != frame_count and not _are_band_numbers(groups.bands):
        return False
    if not groups.is_single_channel(directory):
        if is_explicit and row_count != file_count:
            raise InputError(f"{directory} has files that are named as single bands, but have several channels")
        return False
    if is_explicit and not groups.is_mostly_complete():
        if row_count == file_count:
            return False
        raise InputError(f"{directory} has files that are named as bands, but their names do not match up into frames")
    if groups.evidence != "number" or row_count == frame_count:
        return True
    name = max(next(iter(groups.frames.values())).values(), key=len)
    *_, counter, band_number = re.findall(r"\d+", name.rpartition(".")[0])
    if len(groups.bands) > frame_count and len(band_number) > max(len(counter), 2) and groups.bands[0] <= 1:
        return False  # clip_1_001
    band_difference, sequence_difference = _measure_differences(directory, groups)
    if sequence_difference < _DECISIVE_DIFFERENCE_RATIO * band_difference:
        return False
    has_frame_counter = counter.startswith("0") and (len(counter) > len(band_number) or are_wavelengths(groups.bands))
    if has_frame_counter or band_difference < _DECISIVE_DIFFERENCE_RATIO * sequence_difference:
        return True
    raise InputError(
        f"{directory} holds either {frame_count} frames of {len(groups.bands)} bands, or {file_count} frames: the last "
        f"number in {name} may count either. Name bands as in frame001_band1, number frames with one counter, "
        "or add an annotation with one row for each frame"
    )


def _are_band_numbers(numbers: list[Any]) -> bool:
    is_consecutive = numbers[0] <= 1 and numbers[-1] - numbers[0] == len(numbers) - 1
    return is_consecutive or are_wavelengths(numbers)


def are_wavelengths(numbers: list[Any]) -> bool:
    """Returns whether the sorted `numbers` are plausible wavelengths in nm, and not a counter."""
    return numbers[0] >= _MIN_WAVELENGTH_NM and all(later - earlier > 1 for earlier, later in pairwise(numbers))


def _read_plane(path: Path) -> Real[np.ndarray, "height width"] | None:
    """Returns the only channel of the file at `path`, or None if it has channels that differ."""
    array = decode_frame(path).array.squeeze()
    if array.ndim == 3 and array.shape[-1] == 3 and (array == array[..., :1]).all():
        return array[..., 0]
    return array if array.ndim == 2 else None


def _measure_differences(directory: Path, groups: BandGroups) -> tuple[float, float]:
    """Returns the mean absolute difference from a group's first file to the previous group's first, and to its last.

    Bands make the first difference smaller, since both files show one band. Consecutive frames make the second smaller.
    """
    first_band = groups.bands[0]
    last_band = groups.bands[-1]
    pairs = list(pairwise(groups.frames.values()))
    differences = np.zeros(2)
    for previous, current in pairs[:: max(len(pairs) // _SAMPLED_FRAME_COUNT, 1)]:
        try:
            names = (current[first_band], previous[first_band], previous[last_band])
            planes = np.array([_read_plane(directory / name) for name in names], float)
            differences += np.nan_to_num(np.abs(planes[1:] - planes[0])).mean(axis=(1, 2))
        except (KeyError, ValueError, DamagedFrameError):  # a file is missing, damaged or of another size
            continue
    return differences[0], differences[1]
