"""Scores trackers' results on one benchmark."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from itertools import combinations
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float

from data_pipelines.datasets.layouts import get_layout_table
from data_pipelines.datasets.sequence import VideoSequence
from data_pipelines.io.annotations import read_boxes
from data_pipelines.scoring.attributes import find_attribute_table, find_attributes
from data_pipelines.scoring.ground_truth import (
    DEFAULT_PROTOCOLS,
    find_ground_truth,
    find_start_row,
    infer_protocol,
    load_ground_truth,
    select_annotated_rows,
)
from data_pipelines.scoring.long_term import score_long_term_runs
from data_pipelines.scoring.masks import score_mask_runs
from data_pipelines.scoring.records import Record, compute_mean_speed
from data_pipelines.scoring.result_files import RunFiles, find_results
from data_pipelines.scoring.subsets import Subset, select_subset
from mmft_jax.errors import InputError
from mmft_jax.evaluation import GroundTruth, Score, ScoringProtocol, mean_score
from mmft_jax.evaluation.long_term import LongTermScore
from mmft_jax.evaluation.metrics import compute_frame_metrics, summarise_metrics
from mmft_jax.evaluation.segmentation import MaskScore, average_mask_scores
from mmft_jax.evaluation.statistics import MIN_INTERVAL_SEQUENCE_COUNT, Bootstrap, Comparison
from mmft_jax.modality import Modality

StrPath = str | PathLike[str]


class SequenceScore(NamedTuple):
    """The result of one run on one sequence, with a row for each annotated frame."""

    boxes: Float[np.ndarray, "frames 4"]
    overlap: Float[np.ndarray, "frames"]
    score: Score
    result_boxes: Float[np.ndarray, "result_rows 4"]
    """All rows of the result, including those of unlabelled frames."""


@dataclass(frozen=True, kw_only=True)
class Evaluation:
    """The scores of one or more trackers on one benchmark."""

    protocol: ScoringProtocol
    sequences: dict[str, VideoSequence]
    truths: dict[str, GroundTruth]
    runs: dict[str, list[dict[str, SequenceScore]]]
    """For each tracker, the scores of each of its runs by sequence name."""
    speeds: dict[str, float | None]
    """Each tracker's frames per second, if its results have records."""
    attributes: dict[str, list[str]]
    """The sequence names of each attribute."""
    notes: list[str]
    """A line for each omission and assumption."""
    long_term_scores: dict[str, LongTermScore] = field(default_factory=dict)
    """Each tracker's scores over all its runs. It is empty unless the protocol is long-term."""
    mask_scores: dict[str, dict[str, MaskScore]] = field(default_factory=dict)
    """For each tracker whose masks are scored, its mean over runs by sequence name."""
    subset: Subset | None = None
    """None if the whole benchmark is scored."""

    @property
    def measures(self) -> tuple[str, ...]:
        """The fields of `Score` that the protocol reports."""
        return "auc", "precision", *self.protocol.extra_metrics

    @cached_property
    def ranking(self) -> list[str]:
        """The trackers by descending AUC, or by descending F-score if the protocol is long-term."""
        if self.long_term_scores:
            return sorted(self.runs, key=lambda tracker: -self.long_term_scores[tracker].f_score)
        return sorted(self.runs, key=lambda tracker: -self.score(tracker).auc)

    def score(self, tracker: str, sequences: Iterable[str] | None = None) -> Score:
        """Returns the mean over the runs of `tracker`, on the named `sequences` or by default on all."""
        return mean_score([run[name].score for name in sequences or self.sequences for run in self.runs[tracker]])

    def score_masks(self, tracker: str, sequences: Iterable[str] | None = None) -> MaskScore | None:
        """As `score`, for J and F. Returns None if the masks of `tracker` are not scored."""
        if tracker not in self.mask_scores:
            return None
        return average_mask_scores([self.mask_scores[tracker][name] for name in sequences or self.sequences])

    def compute_sequence_means(self, tracker: str, measure: str = "auc") -> Float[np.ndarray, "sequences"]:
        """Returns `measure` on each sequence, averaged over the runs of `tracker`."""
        values = [[getattr(run[name].score, measure) for name in self.sequences] for run in self.runs[tracker]]
        return np.mean(values, axis=0)

    def compute_run_means(self, tracker: str, measure: str = "auc") -> list[float]:
        """Returns `measure` for each run of `tracker`, averaged over the sequences."""
        run_scores = [mean_score([result.score for result in run.values()]) for run in self.runs[tracker]]
        return [float(getattr(score, measure)) for score in run_scores]

    def bootstrap(self, seed: int = 0) -> Bootstrap:
        """Returns the bootstrap over sequences, with the protocol's weights and the draws of `seed`."""
        first_run = self.runs[self.ranking[0]][0]
        return Bootstrap(np.array([first_run[name].score.weight for name in self.sequences], float), seed)

    def comparisons(self, bootstrap: Bootstrap, measure: str = "auc") -> dict[tuple[str, str], Comparison]:
        """Compares `measure` between every pair of trackers. The higher-ranked tracker is first in each key."""
        values = {tracker: self.compute_sequence_means(tracker, measure) for tracker in self.ranking}
        return {
            (better, worse): bootstrap.compare_scores(values[better], values[worse])
            for better, worse in combinations(values, 2)
        }

    def summary(self, seed: int = 0) -> dict[str, dict[str, Any]]:
        """Returns the content of `scores.json`. `seed` fixes the bootstrap's draws."""
        bootstrap = self.bootstrap(seed)
        comparisons = self.comparisons(bootstrap)

        def compute_measures(tracker: str, names: Iterable[str] | None = None) -> dict[str, Any]:
            score = self.score(tracker, names)
            mask_score = self.score_masks(tracker, names)
            measures = {measure: float(getattr(score, measure)) for measure in self.measures}
            return measures | (mask_score._asdict() if mask_score else {})

        def compute_intervals(tracker: str) -> dict[str, tuple[float, float] | None]:
            intervals = {
                measure: bootstrap.compute_interval(self.compute_sequence_means(tracker, measure))
                for measure in self.measures
            }
            if tracker in self.mask_scores:  # J&F weights sequences equally under every protocol
                values = np.array([score.j_and_f for score in self.mask_scores[tracker].values()])
                intervals["j_and_f"] = Bootstrap(np.ones(len(values)), seed).compute_interval(values)
            return intervals

        def summarise_tracker(tracker: str) -> dict[str, Any]:
            overall = self.score(tracker)
            run_means = {measure: self.compute_run_means(tracker, measure) for measure in self.measures}
            long_term = self.long_term_scores[tracker].get_measures() if self.long_term_scores else {}
            return compute_measures(tracker) | {
                **long_term,
                "protocol": self.protocol.name,
                "subset": self.subset._asdict() if self.subset else None,
                "frames_per_second": self.speeds[tracker],
                "intervals": compute_intervals(tracker),
                "runs": run_means,
                "spread": {
                    measure: float(np.std(means, ddof=1)) if len(means) > 1 else None
                    for measure, means in run_means.items()
                },
                "auc_against": {
                    worse: comparison._asdict()
                    for (better, worse), comparison in comparisons.items()
                    if better == tracker
                },
                "attributes": {tag: compute_measures(tracker, names) for tag, names in self.attributes.items()},
                "sequences": {name: compute_measures(tracker, [name]) for name in self.sequences},
                "success_curve": overall.success_curve.tolist(),
                "precision_curve": overall.precision_curve.tolist(),
                "normalised_precision_curve": overall.normalised_precision_curve.tolist(),
                "notes": self.notes,
            }

        return {tracker: summarise_tracker(tracker) for tracker in self.ranking}


def evaluate(
    truth: StrPath,
    results: StrPath | Iterable[StrPath],
    protocol: str | None = None,
    attributes: StrPath | None = None,
    *,
    sequences: Iterable[StrPath] | None = None,
    subset_name: str | None = None,
    ignore_masks: bool = False,
) -> Evaluation:
    """Scores result files against annotations. No frames are needed.

    Args:
        truth: A data set, or a directory of `SEQUENCE.txt` annotations.
        results: One or more directories of result files.
        protocol: hot, gtot, rgbt234, lasher, otb, got10k, lasot, long-term or a registered layout's. By default, the
            layout decides.
        attributes: A table with a row for each sequence. By default, `attributes.csv` in or beside `truth`.
        sequences: The subset to score: sequence names, or text files with one name on each line. By default, all.
        subset_name: The subset's name in the outputs. By default, the stem of its list file.
        ignore_masks: Whether to omit J and F, which are otherwise scored if the results and `truth` have masks.

    Raises:
        InputError: If a result is missing or has a wrong row count, or the protocol is unknown or cannot be inferred.
    """
    notes: list[str] = []
    all_sequences = find_ground_truth(Path(truth), notes)
    selected, subset = select_subset(all_sequences, sequences, subset_name)
    scoring_protocol = _resolve_protocol(protocol, Path(truth), all_sequences, notes)
    truths = {sequence.name: load_ground_truth(sequence, scoring_protocol, notes) for sequence in selected}
    notes += _describe_missing_metadata(list(truths.values()), scoring_protocol)
    directories = [Path(results)] if isinstance(results, str | PathLike) else list(map(Path, results))
    files_by_tracker = find_results(directories, selected, all_sequences, notes)
    speeds = {
        tracker: compute_mean_speed([record for run in runs for record in _load_records(run)])
        for tracker, runs in files_by_tracker.items()
    }

    def score_run(run: RunFiles) -> dict[str, SequenceScore]:
        return {
            sequence.name: score_sequence(
                read_boxes(run[sequence.name]),
                sequence,
                scoring_protocol,
                notes,
                ground_truth=truths[sequence.name],
                result_name=str(run[sequence.name]),
            )
            for sequence in selected
        }

    scores_by_tracker = {tracker: list(map(score_run, runs)) for tracker, runs in files_by_tracker.items()}
    long_term_scores = {
        tracker: score_long_term_runs(tracker, runs, selected, truths, notes)
        for tracker, runs in files_by_tracker.items()
        if scoring_protocol.is_long_term
    }
    mask_scores = {
        tracker: scores
        for tracker, runs in files_by_tracker.items()
        if not ignore_masks and (scores := score_mask_runs(tracker, runs, selected, notes))
    }
    if len(selected) < MIN_INTERVAL_SEQUENCE_COUNT:
        notes.append(f"No intervals are reported for fewer than {MIN_INTERVAL_SEQUENCE_COUNT} sequences.")
    default_attribute_table = find_attribute_table(Path(truth)) if len(all_sequences) > 1 else None
    return Evaluation(
        protocol=scoring_protocol,
        sequences={sequence.name: sequence for sequence in selected},
        truths=truths,
        runs=scores_by_tracker,
        speeds=speeds,
        attributes=find_attributes(selected, Path(attributes) if attributes else default_attribute_table),
        notes=list(dict.fromkeys(notes)),
        long_term_scores=long_term_scores,
        mask_scores=mask_scores,
        subset=subset,
    )


def _resolve_protocol(
    name: str | None, truth: Path, sequences: list[VideoSequence], notes: list[str]
) -> ScoringProtocol:
    protocols = get_layout_table().protocols
    if name:
        if name.lower() not in protocols:
            raise InputError(f"`protocol` must be one of {', '.join(protocols)}, got {name!r}")
        return protocols[name.lower()]
    if (protocol := infer_protocol(sequences)) is None:
        raise InputError(
            f"the files in {truth} fit several benchmarks: set `protocol` to one of {', '.join(protocols)}"
        )
    notes.append(f"The {protocol.name} protocol was inferred from the layout ({sequences[0].layout}).")
    return protocol


def _describe_missing_metadata(truths: list[GroundTruth], protocol: ScoringProtocol) -> list[str]:
    notes = []
    if protocol.use_both_annotations and (count := sum(len(truth.boxes) == 1 for truth in truths)):
        notes.append(
            f"{count} sequence(s) have one annotation, where the {protocol.name} protocol takes the better of two."
        )
    if protocol.clip_to_visible and (count := sum(truth.frame_size is None for truth in truths)):
        notes.append(
            f"{count} sequence(s) have neither frames nor a frame size in their metadata, so no box is clipped."
        )
    if protocol.invisible_is_miss and (count := sum(truth.covered is None for truth in truths)):
        notes.append(f"{count} sequence(s) have no absence flags, which the {protocol.name} protocol counts as misses.")
    return notes


def _load_records(run: RunFiles) -> list[Record]:
    """Raises `InputError` if an interrupted `track` has left an earlier model's results beside its own."""
    records = {path: record for path in run.values() if (record := Record.load_for_result(path))}
    first_path_by_band_count: dict[int, Path] = {}
    for path, record in records.items():
        first_path = first_path_by_band_count.setdefault(record.bands, path)
        if records[first_path].tracker != record.tracker:
            raise InputError(
                f"{first_path} and {path} come from different models or settings: finish the last track command"
            )
    return list(records.values())


def score_sequence(
    boxes: Float[np.ndarray, "frames 4"],
    sequence: VideoSequence,
    protocol: ScoringProtocol,
    notes: list[str],
    *,
    ground_truth: GroundTruth | None = None,
    result_name: str = "the result",
) -> SequenceScore:
    """Scores one result. It handles annotation strides, late starts, short videos and missing leading frames.

    Args:
        boxes: A row for each annotation row, for each tracked frame, or for each frame file.
        sequence: The annotated sequence that was tracked.
        protocol: The scoring rules.
        notes: Receives a line for each row range that is not scored.
        ground_truth: The value of `load_ground_truth`, if the caller has loaded it already.
        result_name: Identifies `boxes` in error messages.

    Raises:
        InputError: If the rows of `boxes` cannot be aligned with the annotation, or no frame can be scored.
    """
    if ground_truth is None:
        ground_truth = load_ground_truth(sequence, protocol, notes)
    track = select_annotated_rows(boxes, sequence)
    row_count = ground_truth.boxes.shape[1]
    if get_layout_table().short_results.get((sequence.video, row_count)) == len(track):
        notes.append(
            f"{sequence.name}: the first {len(track)} of its {row_count} boxes are scored, as in published results."
        )
        ground_truth = GroundTruth(ground_truth.boxes[:, : len(track)])
    elif len(track) > row_count and sequence.video in protocol.videos_with_long_results:
        notes.append(f"{sequence.name}: result rows after the first {row_count} are not scored, as in the toolkit.")
        track = track[:row_count]
    elif len(track) != row_count:
        raise InputError(f"{result_name} has {len(track)} boxes, but {sequence.annotation} has {row_count}")
    scored_track = track.copy()
    if protocol.first_frame == "truth" and (start_row := find_start_row(sequence)) < len(track):
        scored_track[start_row] = ground_truth.boxes[0, start_row]
    metrics = compute_frame_metrics(scored_track, ground_truth, protocol)
    try:
        return SequenceScore(track, metrics.overlap, summarise_metrics(metrics, protocol), boxes)
    except InputError as error:
        raise InputError(f"{sequence.annotation}: {error}") from None


def choose_protocol(sequences: list[VideoSequence]) -> ScoringProtocol:
    """Returns the protocol of the annotated sequences' layout, or of their modality if the layout does not decide."""
    annotated = [sequence for sequence in sequences if sequence.annotation]
    with suppress(InputError):  # a damaged annotation is reported when its sequence is scored
        if annotated and (protocol := infer_protocol(annotated)):
            return protocol
    is_spectral = any(sequence.modality is Modality.SPECTRAL for sequence in annotated)
    return DEFAULT_PROTOCOLS[Modality.SPECTRAL if is_spectral else Modality.RGB]
