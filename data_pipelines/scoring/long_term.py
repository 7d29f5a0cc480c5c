"""Scores a tracker's result and confidence files under the long-term protocol."""

from pathlib import Path

import numpy as np

from data_pipelines.datasets.sequence import VideoSequence
from data_pipelines.io.annotations import read_boxes
from data_pipelines.scoring.confidence_files import find_confidence_file, get_confidence_path, read_confidence
from data_pipelines.scoring.ground_truth import find_start_row, select_annotated_rows
from data_pipelines.scoring.result_files import RunFiles
from mmft_jax.errors import InputError
from mmft_jax.evaluation import GroundTruth
from mmft_jax.evaluation.long_term import LongTermScore, LongTermTrack, score_long_term


def score_long_term_runs(
    tracker: str,
    runs: list[RunFiles],
    sequences: list[VideoSequence],
    truths: dict[str, GroundTruth],
    notes: list[str],
) -> LongTermScore:
    """Scores all runs of one tracker together.

    Args:
        tracker: The tracker's name, for messages.
        runs: Its result files, whose row counts `score_sequence` has accepted.
        sequences: The annotated sequences.
        truths: The value of `load_ground_truth` by sequence name.
        notes: Receives a line if the tracker has no confidence files.

    Raises:
        InputError: If a confidence file is invalid, or only some results have one.
    """
    confidence_paths = {path: find_confidence_file(path) for run in runs for path in run.values()}
    if not any(confidence_paths.values()):
        notes.append(f"{tracker} has no confidence files, so each of its boxes has confidence 1.")
    elif missing_paths := [path for path, confidence_path in confidence_paths.items() if confidence_path is None]:
        raise InputError(
            f"{missing_paths[0]} has no confidence file, such as {get_confidence_path(missing_paths[0])}, but other "
            f"results of {tracker} have one"
        )
    tracks = [
        _load_track(run[sequence.name], confidence_paths[run[sequence.name]], sequence, truths[sequence.name])
        for run in runs
        for sequence in sequences
    ]
    return score_long_term(tracks)


def _load_track(
    result_path: Path, confidence_path: Path | None, sequence: VideoSequence, truth: GroundTruth
) -> LongTermTrack:
    """Returns the annotated rows after the start row. A row that the visibility labels exclude has no target."""
    boxes = read_boxes(result_path)
    confidence = read_confidence(confidence_path, len(boxes)) if confidence_path else np.ones(len(boxes))
    rows = select_annotated_rows(np.column_stack([boxes, confidence]), sequence)
    is_visible = np.isin(sequence.find_row_indices(len(sequence.boxes)), sequence.visible_indices)
    scored = slice(find_start_row(sequence) + 1, len(rows))
    if not is_visible[scored].any():
        raise InputError(f"{sequence.annotation}: the target is not visible after its first frame")
    true_boxes = np.where(is_visible[scored, None], truth.boxes[0, scored], np.nan)
    return LongTermTrack(rows[scored, :4], rows[scored, 4], true_boxes)
