"""Reads a label directory of `annotate` as one sequence for each target."""

import re
from dataclasses import dataclass, fields, replace
from functools import cached_property
from pathlib import Path

import numpy as np
from jaxtyping import Float, Int

from data_pipelines.datasets import layouts
from data_pipelines.datasets.label_manifest import Manifest
from data_pipelines.datasets.sequence import VideoSequence
from data_pipelines.io.label_files import Labels, read_label_file
from mmft_jax.errors import InputError

_TARGET_FILE = re.compile(r"target-([1-9]\d*)\.csv", re.ASCII)


def get_target_path(directory: Path, target: int) -> Path:
    """Returns the label file of the target whose number is `target`."""
    return directory / f"target-{target}.csv"


def list_targets(directory: Path) -> list[int]:
    """Returns the numbers of the targets that have a label file in `directory`, in increasing order."""
    return sorted(int(match[1]) for path in directory.glob("*.csv") if (match := _TARGET_FILE.fullmatch(path.name)))


@dataclass(frozen=True, kw_only=True)
class LabelledSequence(VideoSequence):
    """A sequence with an annotation row for each labelled frame. The other frames are neither present nor absent."""

    video_name: str
    """The name without the target's number."""
    labelled_frame_count: int
    """The length of the video when it was labelled."""

    @cached_property
    def labels(self) -> Labels:
        """The labels that are ground truth, in frame order."""
        if self.annotation is None:
            return {}
        if len(self.source) != self.labelled_frame_count:
            raise InputError(
                f"{self.annotation} labels {self.labelled_frame_count} frames, but {self.path} has {len(self.source)}"
            )
        labels = read_label_file(self.annotation, self.labelled_frame_count)
        return {index: label for index, label in labels.items() if label.is_ground_truth}

    @cached_property
    def annotation_boxes(self) -> Float[np.ndarray, "rows 4"]:
        return np.reshape([label.box or (np.nan,) * 4 for label in self.labels.values()], (-1, 4))

    @cached_property
    def labelled_indices(self) -> Int[np.ndarray, "rows"] | None:
        return np.array(list(self.labels), int) if self.annotation else None

    @cached_property
    def masks(self) -> None:
        """Any masks beside the frames may be of another object."""
        return None

    def describe_label_origins(self) -> list[str]:
        origins = [label.origin for label in self.labels.values()]
        if set(origins) <= {"person"}:
            return []
        return [
            f"a model set {len(origins) - origins.count('person')} of its {len(origins)} labels, and a person "
            f"accepted {origins.count('accepted')} of those, so scores against them favour that model"
        ]


def read_label_directory(directory: Path) -> list[VideoSequence]:
    """Returns a sequence for each target. Like the results of `track`, they are named NAME-N if there are several."""
    if not (targets := list_targets(directory)):
        return []
    manifest = Manifest.read(directory)
    video = manifest.open_sequence(directory)
    template = LabelledSequence(
        **{field.name: getattr(video, field.name) for field in fields(video)},
        video_name=video.name,
        labelled_frame_count=manifest.frame_count,
    )
    sequences: list[VideoSequence] = []
    for target in targets:
        name = f"{video.name}-{target}" if len(targets) > 1 else video.name
        annotation = get_target_path(directory, target)
        sequences.append(replace(template, name=name, video=name, annotation=annotation, layout=layouts.LABELS))
    return sequences


def drop_duplicate_videos(sequences: list[VideoSequence], notes: list[str]) -> list[VideoSequence]:
    """Resolves a video that is listed together with its label directory. An annotation of its own takes precedence.

    Args:
        sequences: The result of a directory walk.
        notes: Receives a line for each label file that is skipped.
    """
    labelled_paths = {sequence.path for sequence in sequences if isinstance(sequence, LabelledSequence)}
    annotated_paths = {each.path for each in sequences if each.annotation and not isinstance(each, LabelledSequence)}
    kept = []
    for sequence in sequences:
        if isinstance(sequence, LabelledSequence) and sequence.path in annotated_paths:
            notes.append(f"Skipped {sequence.annotation}: {sequence.path} has an annotation of its own.")
        elif sequence.annotation or sequence.path not in labelled_paths:
            kept.append(sequence)
    return kept
