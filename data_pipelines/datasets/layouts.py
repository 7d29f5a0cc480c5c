"""The table of data set layouts. Other modules read a benchmark's rules from here, and never test its name."""

import re
from collections.abc import Iterable
from functools import cache
from pathlib import Path

from data_pipelines.datasets.benchmarks import got10k, hot, otb, rgbt, vtuav
from data_pipelines.datasets.layout import AnnotationReader, Layout, SparseAnnotation, SubmissionFormat
from data_pipelines.io.annotation_formats import Annotation, read_ground_truth
from data_pipelines.io.directory_listing import DirectoryListing
from mmft_jax.evaluation import PROTOCOLS

_RGBT_SUBMISSION = SubmissionFormat(name="rgbt", write_files=rgbt.write_submission)

# The layout of a directory that no other matches. OTB has no marker file, so its rules are here.
DIRECTORY = Layout(
    name="folder",
    annotation_files=("groundtruth_rect.txt", "groundtruth.txt"),
    numbered_annotation=re.compile(r"groundtruth_rect\.(\d+)\.txt"),
    trim_frames=otb.trim_frames,
)
VIDEO_FILE = Layout(name="video", is_video_file=True)
TIME_STACK = Layout(name="time stack")
STILL = Layout(name="still")
CAMERA = Layout(name="camera")
PREPARED = Layout(name="prepared", may_have_identities=False)
LABELS = Layout(name="annotate", may_have_identities=False)

# In order of precedence.
_LAYOUTS = [
    DIRECTORY,
    VIDEO_FILE,
    TIME_STACK,
    STILL,
    CAMERA,
    PREPARED,
    LABELS,
    Layout(
        name="HOT",
        sensors=hot.SENSORS,
        sensor_directory_prefix="hsi-",
        frame_directories=("hsi",),
        alternative_frame_directories=("hsi-falsecolor", "rgb"),
        ignored_directory_substrings=("-falsecolor",),
        find_replacements=hot.find_updated_videos,
        annotation_files=("groundtruth_rect.txt", "init_rect.txt"),
        protocol=PROTOCOLS["hot"],
        read_attributes=hot.read_attributes,
        submission=SubmissionFormat(name="hot", write_files=hot.write_submission, get_entry_name=hot.get_entry_name),
    ),
    Layout(
        name="GTOT",
        marker_files=("groundtruth_v.txt",),
        annotation_files=("visible.txt", "init.txt", "groundtruth_v.txt"),  # a converted copy may have the first
        is_rgb_thermal=True,
        modality_annotation_files=("groundtruth_v.txt", "groundtruth_i.txt"),
        annotation_readers=dict.fromkeys(("groundtruth_v.txt", "groundtruth_i.txt"), rgbt.read_corner_boxes),
        protocol=PROTOCOLS["gtot"],
        submission=_RGBT_SUBMISSION,
    ),
    Layout(
        name="RGBT234 or LasHeR",
        marker_files=("visible.txt",),
        annotation_files=("visible.txt",),
        is_rgb_thermal=True,
        modality_annotation_files=("visible.txt", "infrared.txt"),
        protocol=PROTOCOLS["rgbt234"],
        resolve_protocol=rgbt.resolve_protocol,
        # The benchmark's own video is one frame shorter than its annotation, and so are published results.
        short_results={("orangeman1", 921): 920},
        submission=_RGBT_SUBMISSION,
    ),
    Layout(
        name="VTUAV",
        marker_files=("rgb.txt",),
        non_frame_files=(vtuav.OFFSETS_FILE,),
        annotation_files=("rgb.txt",),
        is_rgb_thermal=True,
        modality_annotation_files=("rgb.txt", "ir.txt"),
        sparse_annotation=SparseAnnotation(
            stride=vtuav.STRIDE, find_offset=vtuav.find_offset, describe_rows=vtuav.describe_rows
        ),
        protocol=PROTOCOLS["rgbt234"],
        resolve_protocol=rgbt.resolve_protocol,
    ),
    Layout(
        name="RGBT210 or LasHeR",
        marker_files=("init.txt",),
        annotation_files=("init.txt",),
        is_rgb_thermal=True,
        protocol=PROTOCOLS["lasher"],
        resolve_protocol=rgbt.resolve_protocol,
        submission=_RGBT_SUBMISSION,
    ),
    Layout(
        name="GOT-10k",
        marker_files=("cover.label",),
        detect_listed=got10k.is_listed_video,
        annotation_files=("groundtruth.txt",),
        may_have_identities=False,
        visibility_files={"absence.label": False, "cover.label": True},
        protocol=PROTOCOLS["got10k"],
        scored_frames_file="cover.label",
        read_frame_size=got10k.read_frame_size,
        submission=SubmissionFormat(name="got10k", write_files=got10k.write_submission),
    ),
    Layout(
        name="LaSOT",
        marker_files=("full_occlusion.txt",),
        annotation_files=("groundtruth.txt",),
        may_have_identities=False,
        visibility_files={"full_occlusion.txt": False, "out_of_view.txt": False},
        protocol=PROTOCOLS["lasot"],
    ),
    Layout(
        name="Anti-UAV",
        marker_files=("ir_label.json",),
        camera_label_endings=("_label.json", ".json"),
        note="Anti-UAV's cameras are not aligned, so each is a sequence of its own",
        protocol=PROTOCOLS["otb"],
    ),
    Layout(
        name="VOT",
        marker_files=("sequence", "camera_motion.tag", "camera_motion.label"),
        detect_listed=lambda frame_directory, annotation: frame_directory.name.lower() == "color",
        annotation_files=("groundtruth.txt",),
        protocol=PROTOCOLS["otb"],
    ),
    Layout(
        name="MOT",
        detect=lambda listing, annotation: (
            annotation is not None and annotation.parent == listing.directories.get("gt")
        ),
    ),
]


def _concatenate(groups: Iterable[Iterable[str]]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(name for group in groups for name in group))


class LayoutTable:
    """The registered layouts, and their global fields merged once, since the walk reads them in every directory."""

    def __init__(self, layouts: Iterable[Layout]) -> None:
        self.layouts = layouts = tuple(layouts)
        self.frame_directories = _concatenate(layout.frame_directories for layout in layouts)
        self.ignored_directory_substrings = _concatenate(layout.ignored_directory_substrings for layout in layouts)
        self.non_frame_files = _concatenate(layout.non_frame_files for layout in layouts)
        self.sensor_directory_prefixes = _concatenate([layout.sensor_directory_prefix] for layout in layouts)
        rgbt_files = _concatenate(layout.annotation_files for layout in layouts if layout.is_rgb_thermal)
        other_files = _concatenate(layout.annotation_files for layout in layouts if not layout.is_rgb_thermal)
        self.annotation_files = other_files + rgbt_files
        self.rgbt_annotation_files = rgbt_files + other_files
        self.camera_label_layouts = {ending: layout for layout in layouts for ending in layout.camera_label_endings}
        self.numbered_annotations = [layout.numbered_annotation for layout in layouts if layout.numbered_annotation]
        self.replacement_finders = [layout.find_replacements for layout in layouts if layout.find_replacements]
        self.alternative_directories = {
            name: layout.alternative_frame_directories for layout in layouts for name in layout.frame_directories
        }
        self.visibility_files = {name: value for layout in layouts for name, value in layout.visibility_files.items()}
        self.short_results = {key: count for layout in layouts for key, count in layout.short_results.items()}
        self.protocols = PROTOCOLS | {
            layout.protocol.name.lower(): layout.protocol for layout in layouts if layout.protocol
        }
        self.submission_formats = {layout.submission.name: layout.submission for layout in layouts if layout.submission}
        self._marker_files = frozenset(name for layout in layouts for name in layout.marker_files)
        self._all_candidates = [layout for layout in layouts if layout.marker_files or layout.sensors or layout.detect]
        self._markerless_candidates = [layout for layout in layouts if layout.sensors or layout.detect]
        self._readers_of_distinctive_files = {
            name: reader
            for layout in layouts
            for name, reader in layout.annotation_readers.items()
            if name in layout.marker_files + layout.modality_annotation_files
        }

    def detect_layout(self, listing: DirectoryListing, frame_directory: Path, annotation: Path | None) -> Layout:
        """Returns the first layout that matches the sequence directory `listing`, or else `DIRECTORY`."""
        has_marker_file = not self._marker_files.isdisjoint(listing.files)
        for layout in self._all_candidates if has_marker_file else self._markerless_candidates:
            if layout.matches_directory(listing, frame_directory, annotation):
                return layout
        return DIRECTORY

    def detect_listed_layout(self, frame_directory: Path, annotation: Path) -> Layout:
        """Returns the layout of a sequence that has no marker file, but whose parent directory has a `list.txt`."""
        for layout in self.layouts:
            if layout.detect_listed and layout.detect_listed(frame_directory, annotation):
                return layout
        return DIRECTORY

    def get_camera_label_layout(self, label: Path) -> Layout:
        """Returns the layout in whose `camera_label_endings` the name of `label` ends."""
        return next(
            layout for ending, layout in self.camera_label_layouts.items() if label.name.lower().endswith(ending)
        )

    def get_annotation_reader(self, path: Path, layout: Layout) -> AnnotationReader | None:
        """Returns `layout`'s reader for `path`, or that of a layout which the file's name identifies, or None."""
        name = path.name.lower()
        return layout.annotation_readers.get(name) or self._readers_of_distinctive_files.get(name)


@cache
def get_layout_table() -> LayoutTable:
    """Returns the table of all registered layouts."""
    return LayoutTable(_LAYOUTS)


def register_layout(layout: Layout) -> None:
    """Adds `layout` to the table. Layouts that were registered earlier take precedence in detection.

    Raises:
        ValueError: If a layout with the same name is registered.
    """
    if any(other.name == layout.name for other in _LAYOUTS):
        raise ValueError(f"a layout with name={layout.name!r} is registered already")
    _LAYOUTS.append(layout)
    get_layout_table.cache_clear()


def unregister_layout(layout: Layout) -> None:
    """Reverses `register_layout(layout)`."""
    _LAYOUTS.remove(layout)
    get_layout_table.cache_clear()


def read_annotation(path: Path, layout: Layout = DIRECTORY, identity: int | None = None) -> Annotation:
    """Reads one target's boxes, in pixels.

    Args:
        path: The annotation file.
        layout: The layout of its sequence, which may have its own reader for the file.
        identity: The target in a MOT table.

    Raises:
        InputError: If the file is malformed or ambiguous.
    """
    reader = get_layout_table().get_annotation_reader(path, layout)
    return Annotation(reader(path)) if reader else read_ground_truth(path, identity)
