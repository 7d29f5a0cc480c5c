"""Finds the sequences under a path, by a directory walk that consults the table of layouts."""

import logging
import os
import re
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import numpy as np
from natsort import natsorted

from data_pipelines.datasets import labelled, layouts, prepared, sequence_files, splits
from data_pipelines.datasets.label_manifest import DIRECTORY_SUFFIX, MANIFEST
from data_pipelines.datasets.layouts import get_layout_table
from data_pipelines.datasets.output_detection import list_inputs
from data_pipelines.datasets.sequence import MASKS, VideoSequence
from data_pipelines.datasets.sequence_files import (
    build_directory_sequence,
    build_file_sequence,
    find_annotation,
    list_videos,
)
from data_pipelines.io.credentials import redact_credentials
from data_pipelines.io.directory_listing import DirectoryListing, read_names
from data_pipelines.io.frame_formats import FRAME_SUFFIXES
from data_pipelines.io.frame_sources import DirectorySource, open_frame_files
from data_pipelines.io.sensor import Sensor
from data_pipelines.io.video_sources import VIDEO_SUFFIXES, CameraSource, VideoSource
from mmft_jax import boxes
from mmft_jax.errors import InputError

_MAX_LOGGED_NOTES = 5
_MIN_ALIGNED_IOU = 0.5


def find_sequences(
    path_or_address: Path | str, sensor: Sensor | None = None, training: bool = False, notes: list[str] | None = None
) -> list[VideoSequence]:
    """Finds the sequences of a camera, a file, a sequence directory or a data set, each with a unique name.

    Args:
        path_or_address: A path, or a camera's number or address.
        sensor: Overrides what the layout implies.
        training: Whether to leave out a data set's other splits.
        notes: Receives a line for each image, video or directory that is skipped. By default they are logged.

    Raises:
        InputError: If there is no sequence, or the layout is ambiguous.
    """
    path = Path(os.path.abspath(path_or_address))  # noqa: PTH100  (resolving links would rename the sequences)
    skip_notes: list[str] = []
    if not path.is_dir() and (camera := CameraSource.from_address(str(path_or_address))) is not None:
        sequences = [VideoSequence(camera.path.name, camera, None, layout=layouts.CAMERA, video=camera.path.name)]
    elif not path.exists():
        raise InputError(f"{redact_credentials(str(path_or_address))} does not exist")
    elif (path / prepared.INDEX).exists():
        sequences = prepared.read_prepared_data(path)
    elif path.is_dir():
        sequences = _drop_preview_directories(_search_directory(list_inputs(path, skip_notes), skip_notes), skip_notes)
        sequences = labelled.drop_duplicate_videos(sequences, skip_notes)
        sequences = [sequence for sequence in sequences if not (training and sequence.split == "test")]
    elif path.suffix.lower() in VIDEO_SUFFIXES + FRAME_SUFFIXES:
        sequences = [_open_file(path)]
    else:
        raise InputError(f"{path} is neither a directory, a frame nor a video ({', '.join(VIDEO_SUFFIXES)})")
    if notes is None:
        _log_notes(skip_notes)
    else:
        notes += skip_notes
    if not sequences:
        description = "training sequences" if training else "sequences"
        raise InputError(f"{path} holds no {description}: expected directories of frames ({', '.join(FRAME_SUFFIXES)})")
    if sensor:
        sequences = [replace(sequence, sensor=sequence.sensor.apply_overrides(sensor)) for sequence in sequences]
    return _make_names_unique([target for each in sequences for target in sequence_files.split_identities(each)])


def _log_notes(notes: list[str]) -> None:
    for note in notes[:_MAX_LOGGED_NOTES]:
        logging.getLogger(__name__).warning(note)
    if remaining := notes[_MAX_LOGGED_NOTES:]:
        logging.getLogger(__name__).warning(f"Skipped {len(remaining)} more, which `mmft inspect` lists.")


def add_thermal(sequences: list[VideoSequence], path_or_address: Path | str) -> list[VideoSequence]:
    """Pairs each sequence with its thermal video from `path_or_address`: the only one, or that of its name."""
    by_name = {other.name.lower(): other.thermal or other for other in find_sequences(path_or_address)}
    is_one_video = len(sequences) == 1 or all(sequence.source == sequences[0].source for sequence in sequences)
    if is_one_video and len(by_name) == 1:
        by_name = dict.fromkeys((sequence.name.lower() for sequence in sequences), by_name.popitem()[1])
    paired_sequences = []
    for sequence in sequences:
        if (thermal := by_name.get(sequence.name.lower())) is None:
            raise InputError(
                f"{redact_credentials(str(path_or_address))} has no thermal sequence named {sequence.name}"
            )
        is_misaligned = _are_labels_misaligned(sequence, thermal)
        paired_sequences.append(replace(sequence, thermal=thermal, has_misaligned_labels=is_misaligned))
    return paired_sequences


def _are_labels_misaligned(visible: VideoSequence, thermal: VideoSequence) -> bool:
    """Returns whether the cameras' own JSON labels show that their fields of view differ."""
    if not all(camera.annotation and camera.annotation.suffix.lower() == ".json" for camera in (visible, thermal)):
        return False
    row_count = min(len(visible.annotation_boxes), len(thermal.annotation_boxes))
    pairs = np.stack([visible.annotation_boxes[:row_count], thermal.annotation_boxes[:row_count]])
    pairs = pairs[:, boxes.is_present(pairs).all(axis=0)]
    return bool(pairs.size and np.median(boxes.compute_iou(pairs[0], pairs[1])) < _MIN_ALIGNED_IOU)


def _open_file(path: Path) -> VideoSequence:
    """A directory's annotation, such as `groundtruth.txt`, belongs to its only video or time stack."""
    listing = list_inputs(path.parent)
    sequence = build_file_sequence(path, listing)
    videos = list_videos(listing)
    is_only_video = (
        videos == [path] and _are_previews(listing, video_count=1) and not listing.directories.keys() - {"gt"}
    )
    is_only_stack = not videos and listing.frames == [path.name]
    if sequence.annotation is None and (is_only_video or is_only_stack):
        return replace(sequence, annotation=find_annotation(listing))
    return sequence


def _search_directory(listing: DirectoryListing, notes: list[str]) -> list[VideoSequence]:
    """Returns the sequences in and below one directory."""
    if MANIFEST in listing.files:
        return labelled.read_label_directory(listing.path)
    cameras = sequence_files.find_labelled_cameras(listing)
    used_paths = [path for camera in cameras for path in (camera.path, camera.annotation) if path]
    stacks = sequence_files.find_annotated_stacks(listing)
    if used_names := {path.name.lower() for path in used_paths} | {name.lower() for name in stacks}:
        listing = listing.exclude_names(used_names)
    videos = [build_file_sequence(path, listing) for path in list_videos(listing)]
    own_sequence = sequence_files.find_nested_frames(listing)
    children = {name: list_inputs(path, notes) for name, path in _list_children(listing, own_sequence, notes).items()}
    if own_sequence is None and (
        own_sequence := sequence_files.find_band_directories(listing, list(children.values()))
    ):
        children = {name: child for name, child in children.items() if not child.frames}
    nested = splits.assign_by_directories(
        _search_children(children, notes, is_optional=bool(own_sequence or listing.frames))
    )
    others = [*cameras, *stacks.values(), *videos, *(_detect_listed_layout(sequence, listing) for sequence in nested)]

    is_data_set = not find_annotation(listing) and any(sequence.annotation for sequence in nested)
    if listing.frames and (own_sequence or is_data_set or (others and _are_previews(listing, len(videos)))):
        notes.append(f"Skipped {len(listing.frames)} image(s) in {listing.path}, such as {min(listing.frames)}.")
    elif own_sequence is None:
        own_sequence = sequence_files.find_own_frames(listing)
    if own_sequence:
        return _drop_auxiliary_sequences(own_sequence, listing, others, notes)
    if any(sequence.annotation for sequence in others) or not find_annotation(listing):
        # Replacement videos are reached twice: in their own directory, and instead of the videos that they replace.
        unique = {(each.path, each.name, each.layout is layouts.LABELS): each for each in others}
        return splits.assign_by_lists(listing, list(unique.values()))
    if len(others := sequence_files.pair_camera_videos(others)) > 1:
        notes.append(f"Skipped {find_annotation(listing)}: it could belong to any of {len(others)} sequences.")
        return others
    # The directory's annotation belongs to the one video in it, or stands alone.
    annotated = build_directory_sequence(listing, replace(listing, frames=[]))
    return [replace(annotated, source=others[0].source, thermal=others[0].thermal) if others else annotated]


def _search_children(
    children: dict[str, DirectoryListing], notes: list[str], is_optional: bool
) -> dict[str, list[VideoSequence]]:
    """With `is_optional`, the parent has frames itself, and an ambiguous subdirectory only adds a note."""
    sequences = {}
    for name, child in children.items():
        try:
            sequences[name] = _search_directory(child, notes)
        except InputError as error:
            if not is_optional or find_annotation(child):
                raise
            notes.append(f"Skipped {child.path}: {error}.")
    return sequences


def _are_previews(listing: DirectoryListing, video_count: int) -> bool:
    """Returns whether the images are thumbnails or figures: unnumbered, or no more than one for each video."""
    if len(listing.frames) == 1:
        return len(open_frame_files(listing.path, tuple(listing.frames))) == 1
    return len(listing.frames) <= video_count or not any(re.search(r"\d.*\.", name) for name in listing.frames)


def _drop_auxiliary_sequences(
    own_sequence: VideoSequence, listing: DirectoryListing, others: list[VideoSequence], notes: list[str]
) -> list[VideoSequence]:
    """Returns a directory's own sequence, and the others that are not its auxiliary data, such as depth maps."""
    suffixes = {name.rpartition(".")[2] for name in listing.frames}
    if (
        own_sequence.annotation is None
        and own_sequence.path == listing.path
        and len(suffixes) == len(listing.frames) > 1
    ):
        kept = [build_file_sequence(listing.path / name, listing) for name in natsorted(listing.frames)]
    else:
        kept = sequence_files.split_numbered_targets(own_sequence, listing)
        if isinstance(own_sequence.source, DirectorySource) and own_sequence.path == listing.path and len(suffixes) > 1:
            other_names = natsorted(set(listing.frames).difference(own_sequence.source.names))
            notes += [f"Skipped {listing.path / name}: the frames have another file type." for name in other_names]
    for other in others:
        is_video = isinstance(other.source, VideoSource)
        has_own_annotation = other.annotation not in (None, own_sequence.annotation)
        if isinstance(other.source, DirectorySource) and not other.source.names:
            continue
        if has_own_annotation or (is_video and own_sequence.annotation is None):
            kept.append(other)
        else:
            notes.append(
                f"Skipped {other.path}: it is inside the sequence {own_sequence.name}, and has no annotation itself."
            )
    return kept


def _list_children(listing: DirectoryListing, own_sequence: VideoSequence | None, notes: list[str]) -> dict[str, Path]:
    """Returns the subdirectories that may hold sequences, other than those of `own_sequence`."""
    names = natsorted(listing.directories) if listing.directories else []
    table = get_layout_table()
    children = {
        name: listing.directories[name]
        for name in names
        if name.endswith(DIRECTORY_SUFFIX)
        or not any(substring in name for substring in table.ignored_directory_substrings)
    }
    if own_sequence or listing.frames:
        used_paths = (own_sequence.path, own_sequence.thermal and own_sequence.thermal.path) if own_sequence else ()
        children = {name: path for name, path in children.items() if path not in used_paths and name != MASKS}
    if "gt" in children and (annotation := find_annotation(listing)) and annotation.parent == children["gt"]:
        del children["gt"]
    for primary_name, alternative_names in table.alternative_directories.items():
        primary = listing.directories.get(primary_name)
        if primary and (own_sequence or find_annotation(DirectoryListing.read(primary))):
            children = {name: path for name, path in children.items() if name not in alternative_names}
    if children and "list.txt" in listing.files:
        children = _apply_list(listing.files["list.txt"], children, notes)
    for find_replacements in table.replacement_finders:
        children |= find_replacements(listing.path)
    return children


def _apply_list(list_path: Path, children: dict[str, Path], notes: list[str]) -> dict[str, Path]:
    """Returns the directories that `list.txt` names. A list that names none has another use."""
    listed = {name: list_path.parent / name for name in read_names(list_path)}
    missing = [name for name, path in listed.items() if not path.is_dir()]
    if len(missing) == len(listed):
        return children
    if missing:
        raise InputError(f"{list_path} names {missing[0]!r}, which is not a directory there")
    top_directories = {list_path.parent / Path(name).parts[0] for name in listed if Path(name).parts}
    for path in natsorted(set(children.values()) - top_directories):
        unlisted = list_inputs(path)
        if unlisted.frames or unlisted.directories or list_videos(unlisted):
            notes.append(f"Skipped {path}: it is not in {list_path.name}.")
    return listed


def _detect_listed_layout(sequence: VideoSequence, parent: DirectoryListing) -> VideoSequence:
    """Sets the layout of a sequence without marker files, if its `parent` directory has a `list.txt`."""
    annotation = sequence.annotation
    if "list.txt" not in parent.files or sequence.layout is not layouts.DIRECTORY or not annotation:
        return sequence
    if annotation.parent.parent != parent.path or annotation.name.lower() != "groundtruth.txt":
        return sequence
    return replace(sequence, layout=get_layout_table().detect_listed_layout(sequence.path, annotation))


def _drop_preview_directories(sequences: list[VideoSequence], notes: list[str]) -> list[VideoSequence]:
    """Drops unannotated directories whose images are named after other sequences, as `inspect`'s are."""
    names = {sequence.name for sequence in sequences}
    kept = []
    for sequence in sequences:
        source = sequence.source
        is_candidate = (
            isinstance(source, DirectorySource) and sequence.layout is layouts.DIRECTORY and sequence.annotation is None
        )
        stems = (Path(name).stem for name in source.names) if isinstance(source, DirectorySource) else ()
        if is_candidate and all(stem in names and stem != sequence.name and not stem.isdecimal() for stem in stems):
            notes.append(f"Skipped {sequence.path}: its images are previews of the other sequences.")
        else:
            kept.append(sequence)
    return kept


def _make_names_unique(sequences: list[VideoSequence]) -> list[VideoSequence]:
    """Prefixes the sensor or split to names that would collide, also on a file system that ignores case."""
    sequences_by_name = defaultdict(list)
    for sequence in sequences:
        sequences_by_name[sequence.name.lower()].append(sequence)
    unique_sequences: dict[str, VideoSequence] = {}
    for sequence in sequences:
        if len(group := sequences_by_name[sequence.name.lower()]) > 1:
            common_parts = {sequence.name}.union(set.intersection(*(set(other.path.parts) for other in group)))
            parts = [part.lower() for part in sequence.path.parts if part not in common_parts]
            for prefix in get_layout_table().sensor_directory_prefixes:
                parts = [part.removeprefix(prefix) for part in parts]
            sequence = replace(sequence, name="-".join([*parts, sequence.name]))
        if (other := unique_sequences.setdefault(sequence.name.lower(), sequence)) is not sequence:
            raise InputError(f"{other.path} and {sequence.path} would both be named {sequence.name}")
    return list(unique_sequences.values())
