"""Builds the sequence that one directory or one file holds, from the names that benchmarks and people use."""

import re
from collections import defaultdict
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from natsort import natsorted

from data_pipelines.datasets import layouts
from data_pipelines.datasets.layouts import get_layout_table
from data_pipelines.datasets.output_detection import list_inputs
from data_pipelines.datasets.sequence import VideoSequence
from data_pipelines.io.annotation_formats import find_identities, is_anti_uav_label
from data_pipelines.io.band_directories import find_band_directory_files
from data_pipelines.io.directory_listing import DirectoryListing
from data_pipelines.io.frame_sources import open_frame_files
from data_pipelines.io.sensor import Sensor
from data_pipelines.io.video_sources import VIDEO_SUFFIXES, VideoSource
from mmft_jax.errors import InputError

# All names are in lower case, and in order of preference.
_COMMON_FRAME_DIRECTORIES = ("img", "imgs", "img1", "color", "images", "frames")
_VISIBLE_DIRECTORIES = ("visible", "v", "rgb", "color", "vis")
_THERMAL_DIRECTORIES = ("infrared", "i", "ir", "thermal", "tir", "lwir")
_CAMERA_NAMES = (_THERMAL_DIRECTORIES, _VISIBLE_DIRECTORIES)
_TEXT_SUFFIXES = (".txt", ".csv", ".tsv")
_COMMON_ANNOTATION_NAME = re.compile(r"(ground[-_ ]?truth.*|gt|b?boxes|annotations?|labels?)\.(txt|csv|tsv|json)")


def find_annotation(listing: DirectoryListing) -> Path | None:
    """Returns a directory's annotation, by a benchmark's name for it or else by a name that people use."""
    is_rgbt = not listing.directories.keys().isdisjoint(_THERMAL_DIRECTORIES)
    table = get_layout_table()
    if layout_annotation := listing.find_first_file(table.rgbt_annotation_files if is_rgbt else table.annotation_files):
        return layout_annotation
    if "gt" in listing.directories and (
        mot_table := DirectoryListing.read(listing.directories["gt"]).files.get("gt.txt")
    ):
        return mot_table
    names = sorted(filter(_COMMON_ANNOTATION_NAME.fullmatch, listing.files))
    names += [f"{listing.path.name.lower()}{suffix}" for suffix in (*_TEXT_SUFFIXES, ".json")]
    paths = (listing.files[name] for name in names if name in listing.files)
    named = next((path for path in paths if path.stat().st_size and _can_be_annotation(path)), None)
    return named or next(filter(None, (_find_camera_label(listing, names) for names in _CAMERA_NAMES)), None)


def _can_be_annotation(path: Path) -> bool:
    return path.suffix.lower() != ".json" or path.stem.lower().endswith("_label") or is_anti_uav_label(path)


def _find_camera_label(listing: DirectoryListing, camera_names: tuple[str, ...]) -> Path | None:
    """Returns the JSON label of one camera, such as `IR_label.json` or `infrared.json`."""
    endings = get_layout_table().camera_label_layouts
    names = (f"{name}{ending}" for name in camera_names for ending in endings)
    return next(filter(_can_be_annotation, (listing.files[name] for name in names if name in listing.files)), None)


def _get_camera_names(name: str) -> tuple[str, ...]:
    """Returns the synonyms of `name` if it names the visible or the thermal camera."""
    return next((names for names in _CAMERA_NAMES if name.lower() in names), ())


def _count_rows(annotation: Path | None) -> int | None:
    """Returns None without a row for each frame. An unreadable annotation is reported when its boxes are needed."""
    with suppress(InputError):
        if annotation and not (content := layouts.read_annotation(annotation)).labelled_frames:
            return len(content.rows)
    return None


def list_videos(listing: DirectoryListing) -> list[Path]:
    """Returns the video files, in natural order."""
    paths = [path for name, path in listing.files.items() if name.endswith(VIDEO_SUFFIXES)]
    return natsorted(paths) if len(paths) > 1 else paths  # `natsorted` is slow to start, also on an empty list


def build_file_sequence(path: Path, listing: DirectoryListing) -> VideoSequence:
    """Builds the sequence of a video, a time stack or a still. Its annotation has its stem, and is in `listing`."""
    paths = (listing.files.get(f"{path.stem.lower()}{suffix}") for suffix in (*_TEXT_SUFFIXES, ".json"))
    annotation = next((candidate for candidate in paths if candidate and _can_be_annotation(candidate)), None)
    if annotation and annotation.stem != path.stem and (same_case := annotation.with_stem(path.stem)).exists():
        annotation = same_case
    annotation = annotation or _find_camera_label(listing, _get_camera_names(path.stem))
    is_video = path.suffix.lower() in VIDEO_SUFFIXES
    source = VideoSource(path) if is_video else open_frame_files(path.parent, (path.name,))
    layout = layouts.VIDEO_FILE if is_video else layouts.TIME_STACK if len(source) > 1 else layouts.STILL
    return VideoSequence(path.stem, source, annotation, layout=layout, video=path.stem)


def find_annotated_stacks(listing: DirectoryListing) -> dict[str, VideoSequence]:
    """Returns the TIFF time stacks that have an annotation of their own stem, by file name."""
    stacks: dict[str, VideoSequence] = {}
    if ".tif" not in "/".join(listing.frames).lower():
        return stacks
    for name in listing.frames:
        if name.lower().endswith((".tif", ".tiff")) and any(
            f"{name.rpartition('.')[0].lower()}{suffix}" in listing.files for suffix in _TEXT_SUFFIXES
        ):
            sequence = build_file_sequence(listing.path / name, listing)
            if not _is_time_stack(sequence):  # a detector's labels, one file for each frame
                return {}
            stacks[name] = sequence
    return dict(natsorted(stacks.items()))


def _is_time_stack(sequence: VideoSequence) -> bool:
    """The pages of a TIFF without named axes are frames if the annotation has a row for each."""
    with suppress(InputError):
        return len(sequence.source) > 1 or len(sequence) > 1
    return False


def find_labelled_cameras(listing: DirectoryListing) -> list[VideoSequence]:
    """Returns a sequence for each camera, if cameras have their own labels. They are not aligned, so not paired."""
    if not any(name.endswith(".json") for name in listing.files):
        return []
    labels = [_find_camera_label(listing, names) for names in _CAMERA_NAMES]
    if not any(labels):
        return []
    cameras = {}
    for names, label in zip(_CAMERA_NAMES, labels, strict=True):
        if frames := listing.find_frame_directory(names):
            cameras[frames.path.name] = replace(build_directory_sequence(listing, frames), annotation=label)
        elif videos := [path for path in list_videos(listing) if path.stem.lower() in names]:
            cameras[videos[0].stem] = VideoSequence("", VideoSource(videos[0]), label)
        elif label and all(labels):
            cameras[label.stem.partition("_")[0]] = VideoSequence("", open_frame_files(listing.path, ()), label)
    layout = get_layout_table().get_camera_label_layout(next(filter(None, labels)))
    sequences = []
    for camera_name, sequence in cameras.items():
        name = f"{listing.path.name}-{camera_name.lower()}" if len(cameras) > 1 else listing.path.name
        sequences.append(replace(sequence, name=name, video=name, layout=layout))
    return sequences if any(sequence.annotation for sequence in sequences) else []


def pair_camera_videos(sequences: list[VideoSequence]) -> list[VideoSequence]:
    """Merges two video files such as `visible.mp4` and `thermal.mp4`. Any other `sequences` are returned unchanged."""
    by_camera = {_get_camera_names(each.name): each for each in sequences if each.is_video_file}
    if len(sequences) != 2 or by_camera.keys() != set(_CAMERA_NAMES):
        return sequences
    return [replace(by_camera[_VISIBLE_DIRECTORIES], thermal=by_camera[_THERMAL_DIRECTORIES])]


def find_nested_frames(listing: DirectoryListing) -> VideoSequence | None:
    """Returns the sequence whose frames are in subdirectories such as `img/`, or `visible/` and `infrared/`."""
    thermal_frames = listing.find_frame_directory(_THERMAL_DIRECTORIES)
    if thermal_frames and (visible_frames := listing.find_frame_directory(_VISIBLE_DIRECTORIES)):
        visible = build_directory_sequence(listing, visible_frames)
        thermal = replace(build_directory_sequence(listing, thermal_frames), annotation=visible.annotation)
        return replace(visible, thermal=thermal)
    frames = listing.find_frame_directory(_list_frame_directories())
    if frames and (list_videos(listing) or not (find_annotation(listing) or find_annotation(frames))):
        frames = list_inputs(frames.path)  # an output directory may have the name of a frame directory
    return build_directory_sequence(listing, frames) if frames and frames.frames else None


def find_band_directories(listing: DirectoryListing, children: list[DirectoryListing]) -> VideoSequence | None:
    """Returns the sequence that is stored as one subdirectory for each band or for each frame."""
    subdirectories = {child.path.name: child.frames for child in children if child.frames}
    if len(subdirectories) < 2 or any(find_annotation(child) for child in children if child.frames):
        return None
    names = find_band_directory_files(listing.path, subdirectories, _count_rows(find_annotation(listing)))
    return build_directory_sequence(listing, replace(listing, frames=list(names))) if names else None


def find_own_frames(listing: DirectoryListing) -> VideoSequence | None:
    """Returns the sequence whose frames are directly in the directory. That may be a sequence's `img/`."""
    name = listing.path.name.lower()
    table = get_layout_table()
    if not listing.frames and not (name in table.frame_directories and find_annotation(listing)):
        return None
    is_frame_directory = name in _list_frame_directories()
    primary_names = [primary for primary, others in table.alternative_directories.items() if name in others]
    if not (is_frame_directory or primary_names or _get_camera_names(name)):
        return build_directory_sequence(listing, listing)
    parent = list_inputs(listing.path.parent)
    if label := _find_camera_label(parent, _get_camera_names(name)):
        layout = table.get_camera_label_layout(label)
        return replace(build_directory_sequence(parent, listing), annotation=label, layout=layout)
    is_alternative = not parent.directories.keys().isdisjoint(primary_names)
    is_visible = name in _VISIBLE_DIRECTORIES and parent.find_frame_directory(_THERMAL_DIRECTORIES)
    if is_visible and (thermal_label := _find_camera_label(parent, _THERMAL_DIRECTORIES)):
        parent = parent.exclude_names({thermal_label.name.lower()})
    return build_directory_sequence(parent if is_frame_directory or is_alternative or is_visible else listing, listing)


def _list_frame_directories() -> tuple[str, ...]:
    return get_layout_table().frame_directories + _COMMON_FRAME_DIRECTORIES


def build_directory_sequence(listing: DirectoryListing, frames: DirectoryListing) -> VideoSequence:
    """Builds the sequence of the directory `listing`, which contains the directory `frames` or is the same."""
    # A false-colour or preview image among the frames must not become one: the commonest type is the video.
    names_by_type = defaultdict(list)
    for file in frames.frames:
        names_by_type[file.rpartition(".")[2].lower().replace("jpeg", "jpg").replace("tiff", "tif")].append(file)
    name_groups = sorted(names_by_type.values(), key=len, reverse=True) or [[]]
    if len(name_groups) > 1 and len(name_groups[1]) > 1:
        raise InputError(f"{frames.path} mixes frames of several types ({', '.join(names_by_type)}): keep one")
    annotation = find_annotation(frames) or find_annotation(listing)
    layout = get_layout_table().detect_layout(listing, frames.path, annotation)
    modality_paths = tuple(listing.files[name] for name in layout.modality_annotation_files if name in listing.files)
    sensor_directory = layout.find_sensor_directory(frames.path) if layout.sensors else None
    sensor_name = ""
    if sensor_directory and sensor_directory not in layout.frame_directories:
        sensor_name = sensor_directory.removeprefix(layout.sensor_directory_prefix)
    return VideoSequence(
        name=listing.path.name,
        source=open_frame_files(frames.path, tuple(name_groups[0])),
        annotation=annotation,
        sensor=layout.sensors[sensor_directory] if sensor_directory else Sensor(),
        modality_annotation_paths=modality_paths if len(modality_paths) == 2 else (),
        layout=layout,
        video=listing.path.name,
        sensor_name=sensor_name,
    )


def split_numbered_targets(sequence: VideoSequence, listing: DirectoryListing) -> list[VideoSequence]:
    """Returns the sequences NAME-1, NAME-2 and so on, if `listing` has several non-empty numbered annotations."""
    numbered_paths = sorted(
        (match[1], path)
        for pattern in get_layout_table().numbered_annotations
        for name, path in listing.files.items()
        if (match := pattern.match(name)) and path.stat().st_size
    )
    if len(numbered_paths) < 2:
        return [sequence]
    named_paths = [(f"{sequence.name}-{number}", path) for number, path in numbered_paths]
    return [replace(sequence, name=name, video=name, annotation=path) for name, path in named_paths]


def split_identities(sequence: VideoSequence) -> list[VideoSequence]:
    """Returns a sequence for each identity of a MOT table, named NAME-ID if there are several."""
    if (
        sequence.annotation is None
        or not sequence.layout.may_have_identities
        or get_layout_table().get_annotation_reader(sequence.annotation, sequence.layout)
        or not (identities := find_identities(sequence.annotation))
    ):
        return [sequence]
    targets = []
    for identity in identities:
        name = f"{sequence.name}-{identity}" if len(identities) > 1 else sequence.name
        thermal = sequence.thermal and replace(sequence.thermal, identity=identity)
        targets.append(replace(sequence, name=name, video=name, identity=identity, thermal=thermal))
    return targets
