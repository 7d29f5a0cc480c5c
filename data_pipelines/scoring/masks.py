"""Scores a tracker's mask files against a data set's masks, with DAVIS's J and F."""

import re
from pathlib import Path

import numpy as np
from jaxtyping import Float
from natsort import natsorted

from data_pipelines.datasets.sequence import MASKS, VideoSequence
from data_pipelines.io.directory_listing import DirectoryListing
from data_pipelines.io.frame_sources import DirectorySource
from data_pipelines.io.mask_files import LabelMap, read_label_map
from data_pipelines.scoring.records import Record, encode_path
from data_pipelines.scoring.result_files import RunFiles
from mmft_jax import boxes
from mmft_jax.errors import InputError
from mmft_jax.evaluation import segmentation
from mmft_jax.evaluation.segmentation import MaskScore


def score_mask_runs(
    tracker: str, runs: list[RunFiles], sequences: list[VideoSequence], notes: list[str]
) -> dict[str, MaskScore]:
    """Returns the score of each sequence by name, averaged over `runs`. It is empty if either side has no masks.

    Args:
        tracker: The tracker's name, for messages.
        runs: Its result files. The masks of `STEM.txt` are in `masks/STEM` beside it.
        sequences: The annotated sequences.
        notes: Receives a line for each omission.

    Raises:
        InputError: If only some results have masks, or masks are unreadable or do not match the frames.
    """
    directories = {path: _find_mask_directory(path) for run in runs for path in run.values()}
    missing_directories = [directory for directory in directories.values() if not directory.is_dir()]
    if len(missing_directories) == len(directories):
        return {}
    if unmasked_names := [sequence.name for sequence in sequences if sequence.masks is None]:
        notes.append(
            f"J and F are not scored: {len(unmasked_names)} sequence(s) have no ground-truth masks, such as "
            f"{unmasked_names[0]}."
        )
        return {}
    try:
        if stale_directories := [directory for path, directory in directories.items() if _is_stale(directory, path)]:
            raise InputError(f"{stale_directories[0]} is from an earlier run than the boxes: run track with --masks")
        if missing_directories:
            raise InputError(f"{missing_directories[0]} is missing, but other results of {tracker} have masks")
        return {
            sequence.name: segmentation.average_mask_scores(
                [_score_sequence(directories[run[sequence.name]], sequence, notes) for run in runs]
            )
            for sequence in sequences
        }
    except InputError as error:
        raise InputError(f"{error}; `ignore_masks=True` scores only the boxes") from error


def _find_mask_directory(result_path: Path) -> Path:
    """Targets that were tracked together have the results `STEM-1.txt`, `STEM-2.txt`, ... and one `masks/STEM`."""
    directory = result_path.parent / MASKS / result_path.stem
    match = re.fullmatch(r"(.+)-\d+", result_path.stem)
    if directory.is_dir() or not match or result_path.with_stem(match[1]).exists():
        return directory
    return common_directory if (common_directory := directory.with_name(match[1])).is_dir() else directory


def _is_stale(directory: Path, result_path: Path) -> bool:
    """Returns whether `track` replaced the result `result_path`, but not its masks in `directory`."""
    record = Record.load_for_result(result_path)
    key = encode_path(directory.relative_to(result_path.parent).as_posix())
    return bool(record and directory.is_dir() and key in record.previous_outputs.keys() - record.outputs.keys())


def _score_sequence(directory: Path, sequence: VideoSequence, notes: list[str]) -> MaskScore:
    """Scores the frames that have a ground-truth mask, between the start frame and the last frame, both excluded."""
    start_index, first_box = sequence.find_start()
    path_pairs = _pair_mask_paths(directory, sequence, start_index)
    labelled_pairs = [(path, true_path) for path, true_path in path_pairs if true_path.is_file()]
    scored_pairs = [pair for pair in labelled_pairs if pair not in (path_pairs[0], path_pairs[-1])]
    if not scored_pairs:
        raise InputError(f"{sequence.path / MASKS} has no mask between the first and the last frame")
    if unlabelled_count := len(path_pairs) - len(labelled_pairs):
        notes.append(f"{sequence.name}: J and F omit {unlabelled_count} frame(s) without a ground-truth mask.")
    first_labels = read_label_map(path_pairs[0][0])
    first_true_labels = read_label_map(labelled_pairs[0][1])
    if not first_true_labels.any():
        raise InputError(f"{labelled_pairs[0][1]} has no object: every pixel is background or void")
    target_index = _find_target_index(first_labels, first_box)
    true_target_index = _find_target_index(first_true_labels, first_box)
    if not np.isin(first_true_labels, (0, true_target_index)).all():
        notes.append(f"{sequence.name}: its masks have several objects, and J and F score object {true_target_index}.")
    region_similarities = []
    boundary_accuracies = []
    for path, true_path in scored_pairs:
        mask = read_label_map(path) == target_index
        truth = read_label_map(true_path) == true_target_index
        if mask.shape != truth.shape:
            raise InputError(f"{path} has height and width {mask.shape}, but {true_path} has {truth.shape}")
        region_similarities.append(segmentation.compute_region_similarity(mask, truth))
        boundary_accuracies.append(segmentation.compute_boundary_accuracy(mask, truth))
    return segmentation.summarise_mask_metrics(np.array(region_similarities), np.array(boundary_accuracies))


def _pair_mask_paths(directory: Path, sequence: VideoSequence, start_index: int) -> list[tuple[Path, Path]]:
    """Returns the predicted and the ground-truth path of each frame from `start_index` on that has a prediction.

    Like a result file's rows, the PNG files in `directory` belong to the tracked frames or to the frame files.
    """
    source = sequence.source
    aligned_source = sequence.aligned_source
    true_masks = sequence.masks
    assert isinstance(source, DirectorySource) and isinstance(aligned_source, DirectorySource)
    assert isinstance(true_masks, DirectorySource)
    mask_names = natsorted(name for name in DirectoryListing.read(directory).frames if name.lower().endswith(".png"))
    if len(mask_names) not in (len(aligned_source), len(source)):
        raise InputError(f"{directory} has {len(mask_names)} masks, but {sequence.path} has {len(source)} frames")
    frame_names = aligned_source.files if len(mask_names) == len(aligned_source) else source.files
    mask_name_by_frame = dict(zip(frame_names, mask_names, strict=True))
    return [
        (directory / mask_name_by_frame[frame_name], true_masks.path / true_name)
        for frame_name, true_name in zip(
            aligned_source.files[start_index:], true_masks.names[start_index:], strict=True
        )
        if frame_name in mask_name_by_frame
    ]


def _find_target_index(labels: LabelMap, box: Float[np.ndarray, "4"]) -> int:
    """Returns the index of the object whose enclosing box has the highest IoU with `box`, or 1 if there is none."""

    def compute_overlap(index: int) -> float:
        points = np.argwhere(labels == index)[:, ::-1]
        return float(boxes.compute_iou(boxes.points_to_xywh(np.concatenate([points, points + 1.0])), box))

    return max(np.unique(labels[labels > 0]).tolist(), key=compute_overlap, default=1)
