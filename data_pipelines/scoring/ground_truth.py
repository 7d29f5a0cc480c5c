"""Finds and loads a benchmark's ground truth, and infers its protocol."""

from pathlib import Path

import numpy as np
from jaxtyping import Float

from data_pipelines.datasets.discovery import find_sequences
from data_pipelines.datasets.layouts import get_layout_table, read_annotation
from data_pipelines.datasets.output_detection import list_inputs
from data_pipelines.datasets.sequence import UnexpectedMosaicError, VideoSequence
from data_pipelines.datasets.sequence_files import split_identities
from data_pipelines.io.frame_sources import DirectorySource
from data_pipelines.scoring import lasot
from mmft_jax.errors import InputError
from mmft_jax.evaluation import PROTOCOLS, GroundTruth, ScoringProtocol
from mmft_jax.modality import Modality

DEFAULT_PROTOCOLS = {
    Modality.RGB: PROTOCOLS["otb"],
    Modality.RGB_THERMAL: PROTOCOLS["otb"],
    Modality.SPECTRAL: PROTOCOLS["hot"],
}
"""For sequences whose layout has no protocol."""


def find_ground_truth(path: Path, notes: list[str]) -> list[VideoSequence]:
    """Finds the annotated sequences under `path`, without a training split.

    Args:
        path: A data set, or a directory of `SEQUENCE.txt` files, such as `annos` of LaSOT's toolkit.
        notes: Receives a line for each kind of sequence that is omitted.

    Raises:
        InputError: If no sequence has more than a first box.
    """
    listing = list_inputs(path) if path.is_dir() else None
    text_paths = sorted(file for name, file in listing.files.items() if name.endswith(".txt")) if listing else []
    try:
        sequences = lasot.find_toolkit_sequences(path) or find_sequences(path, notes=notes)
    except InputError:
        if not text_paths or (listing and any(map(_has_inputs, listing.directories.values()))):
            raise
        frameless = (VideoSequence(file.stem, DirectorySource(path, ()), file, video=file.stem) for file in text_paths)
        sequences = [target for sequence in frameless for target in split_identities(sequence)]
    for reason, is_scorable in (
        ("of the training split", lambda sequence: sequence.split != "train"),
        ("with no annotation", lambda sequence: sequence.annotation is not None),
        ("with only a first box", lambda sequence: len(sequence.annotation_boxes) > 1),
    ):
        kept = list(filter(is_scorable, sequences))
        if 0 < len(kept) < len(sequences):
            example = next(sequence for sequence in sequences if not is_scorable(sequence))
            notes.append(f"Left out: {len(sequences) - len(kept)} sequence(s) {reason}, such as {example.name}.")
        sequences = kept or sequences
    if len(sequences[0].annotation_boxes) <= 1:
        is_benchmark = sequences[0].labelled_indices is None
        advice = "its benchmark's own server has the rest" if is_benchmark else "label more frames"
        raise InputError(f"{sequences[0].annotation} has only the first box: {advice}")
    return sequences


def _has_inputs(directory: Path) -> bool:
    listing = list_inputs(directory)
    return bool(listing.frames or listing.files or any(map(_has_inputs, listing.directories.values())))


def infer_protocol(sequences: list[VideoSequence]) -> ScoringProtocol | None:
    """Returns the protocol of the sequences' layouts or modality, or None if several protocols are possible."""
    layouts = {sequence.layout for sequence in sequences}
    protocols = {layout.protocol for layout in layouts}
    resolvers = {layout.resolve_protocol for layout in layouts}
    if len(resolvers) == 1 and (resolve_protocol := resolvers.pop()):
        annotation_pairs = [paths for sequence in sequences if (paths := sequence.modality_annotation_paths)]
        return resolve_protocol(set(filter(None, protocols)), annotation_pairs)
    if None in protocols and protocols <= {None, DEFAULT_PROTOCOLS[Modality.RGB]} and all(map(len, sequences)):
        try:
            return DEFAULT_PROTOCOLS[sequences[0].modality]
        except UnexpectedMosaicError:  # scoring needs no bands, so the mosaic need not be declared
            return DEFAULT_PROTOCOLS[Modality.SPECTRAL]
    return protocols.pop() if len(protocols) == 1 else None


def load_ground_truth(sequence: VideoSequence, protocol: ScoringProtocol, notes: list[str]) -> GroundTruth:
    """Loads a row for each annotated frame. Rows past the last frame are omitted.

    Args:
        sequence: An annotated sequence.
        protocol: Decides whether both modalities' annotations, visibility labels and the frame size are loaded.
        notes: Receives a line for each range of rows that is not scored.
    """
    notes += [f"{sequence.name}: {line}." for line in sequence.describe_label_origins()]
    paths = sequence.modality_annotation_paths if protocol.use_both_annotations else ()
    annotations = [
        sequence.annotation_boxes if path == sequence.annotation else read_annotation(path, sequence.layout).rows
        for path in paths
    ]
    if len({len(rows) for rows in annotations}) > 1:
        raise InputError(f"{paths[0]} has {len(annotations[0])} boxes, and {paths[1]} has {len(annotations[1])}")
    rows = np.array(annotations or [sequence.annotation_boxes])
    if 0 < (frame_count := len(sequence)) < rows.shape[1]:
        notes.append(
            f"{sequence.name}: {rows.shape[1] - frame_count} annotation row(s) past the last frame are left out."
        )
        rows = rows[:, :frame_count]
    if start_row := find_start_row(sequence):
        notes.append(f"{sequence.name}: scoring starts at row {start_row + 1}, the first with a box and a frame.")
        rows[:, : start_row + 1 if protocol.first_frame == "left out" else start_row] = np.nan
    if protocol.invisible_is_miss and (visibility := lasot.read_visibility(sequence)) is not None:
        row_indices = sequence.find_row_indices(len(sequence.boxes))
        return GroundTruth(rows, visibility[row_indices] | (np.arange(len(row_indices)) < start_row))
    if not protocol.clip_to_visible:
        return GroundTruth(rows)
    # A protocol that the caller has named needs its benchmark's metadata, even if that layout was not detected.
    candidates = (sequence.layout, *get_layout_table().layouts)
    layout = next((layout for layout in candidates if layout.protocol == protocol), sequence.layout)
    labels = sequence.read_labels(layout.scored_frames_file) if layout.scored_frames_file else None
    assert sequence.annotation is not None
    frame_size = layout.read_frame_size(sequence.annotation) if layout.read_frame_size else None
    is_visible = None if labels is None else labels[sequence.find_row_indices(len(sequence.boxes))] > 0
    return GroundTruth(rows, is_visible, frame_size or _read_first_frame_size(sequence))


def find_start_row(sequence: VideoSequence) -> int:
    """Returns the annotation row at which `track` starts. It is the first frame of every protocol."""
    if not (start_index := sequence.start_index):
        return 0
    return int(np.searchsorted(sequence.find_row_indices(len(sequence.boxes)), start_index))


def select_annotated_rows(
    track: Float[np.ndarray, "frames ..."], sequence: VideoSequence
) -> Float[np.ndarray, "rows ..."]:
    """Returns the rows of `track` that correspond to those of `load_ground_truth`, or all if no rule fits their count.

    `track` may have a row for each annotation row, for each tracked frame, or for each frame file. If the annotation's
    rows state their frames, it must have a row for each frame.
    """
    if (indices := sequence.labelled_indices) is not None:
        if len(track) <= indices[-1] or len(sequence) not in (0, len(track)):
            raise InputError(
                f"the result of {sequence.name} has {len(track)} boxes, but needs one for each of its "
                f"{len(sequence.boxes)} frames, including those that {sequence.annotation} does not label"
            )
        return track[indices]
    source = sequence.source
    aligned_source = sequence.aligned_source
    if len(track) == len(sequence.annotation_boxes):
        return track[: len(sequence) or None]
    if sequence.get_annotation_stride(len(track)) > 1 and len(sequence) in (0, len(track)):
        return track[sequence.find_row_indices(len(track))]
    if sequence.identity is not None and not len(sequence):  # a MOT table ends with its last box
        return track[: len(sequence.annotation_boxes)]
    if (
        isinstance(source, DirectorySource)
        and isinstance(aligned_source, DirectorySource)
        and len(track) == len(source) != len(aligned_source)
    ):
        box_by_file = dict(zip(source.files, track, strict=True))
        return np.array([box_by_file.get(name, np.full(track.shape[1:], np.nan)) for name in aligned_source.files])
    return track


def _read_first_frame_size(sequence: VideoSequence) -> tuple[float, float] | None:
    if not len(sequence):
        return None
    frames = (frame for frame in sequence.iter_frames_or_errors() if isinstance(frame, np.ndarray))
    return next(((frame.shape[1], frame.shape[0]) for frame in frames), None)
