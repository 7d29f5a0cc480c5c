"""The tables of an evaluation."""

from dataclasses import replace
from typing import Any

from data_pipelines.scoring import Evaluation
from experiments.reports.table import Cell, Table

_METRIC_LABELS = {
    "auc": "AUC",
    "precision": "Precision",
    "normalised_precision": "Normalised precision",
    "normalised_precision_auc": "Normalised precision AUC",
    "success_50": "SR 0.50",
    "success_75": "SR 0.75",
}
_LONG_TERM_LABELS = {
    "f_score": "F-score",
    "tracking_precision": "Tracking precision",
    "tracking_recall": "Tracking recall",
}
_LONG_TERM_DETAIL_LABELS = {"confidence_threshold": "Threshold", "absent_flagged": "Absent flagged"}
_MASK_LABELS = {"j_and_f": "J&F", "j_mean": "J", "f_mean": "F"}
_BREAKDOWN_METRIC_LABELS = {"auc": "AUC", "precision": "precision", "j_and_f": "J&F"}
_COMPARED_COLUMNS = (*_LONG_TERM_LABELS.values(), *_METRIC_LABELS.values(), *_MASK_LABELS.values())
_COMPARISON_COLUMNS = ("Tracker", "Against", "Difference", "95% from", "95% to", "p", "Wins", "Losses")


def build_tables(evaluation: Evaluation, summary: dict[str, dict[str, Any]]) -> dict[str, Table]:
    """Builds the overall, comparison, attribute and sequence tables.

    Args:
        evaluation: The scored results.
        summary: The value of `evaluation.summary()`, which is keyed by tracker name.

    Returns:
        The tables that have rows, by the stem of their file names.
    """
    protocol_label = f"{evaluation.protocol.name} protocol"
    frame_counts = {name: ground_truth.boxes.shape[1] for name, ground_truth in evaluation.truths.items()}
    sequence_counts = {attribute: len(names) for attribute, names in evaluation.attributes.items()}
    tables = {
        "overall": _build_overall_table(evaluation, summary),
        "comparisons": _build_table(
            title=f"Differences in AUC, paired by sequence, {protocol_label}",
            rows=[
                dict(zip(_COMPARISON_COLUMNS, [tracker, other_tracker, *comparison.values()], strict=True))
                for tracker, scores in summary.items()
                for other_tracker, comparison in scores["auc_against"].items()
            ],
            decimals={"p": 4},
        ),
        "attributes": _build_breakdown_table(
            f"By attribute, {protocol_label}", ("Attribute", "Sequences"), summary, "attributes", sequence_counts
        ),
        "sequences": _build_breakdown_table(
            f"By sequence, {protocol_label}", ("Sequence", "Frames"), summary, "sequences", frame_counts
        ),
    }
    subset_label = evaluation.subset.label if evaluation.subset else None
    return {name: replace(table, subset_label=subset_label) for name, table in tables.items() if table.rows}


def _build_table(title: str, rows: list[dict[str, Cell]], decimals: dict[str, int]) -> Table:
    """Builds a table from `rows` of cells by column name. Columns without any value are omitted."""
    header = [column for column in next(iter(rows), ()) if any(row[column] is not None for row in rows)]
    return Table(title, header, [[row[column] for column in header] for row in rows], decimals)


def _build_breakdown_table(
    title: str, first_columns: tuple[str, str], summary: dict[str, dict[str, Any]], key: str, counts: dict[str, int]
) -> Table:
    """Builds a row for each attribute or sequence in `counts`, from the entry `key` of each tracker's summary."""
    metrics = [metric for metric in _BREAKDOWN_METRIC_LABELS if any(metric in scores for scores in summary.values())]
    score_columns = [f"{tracker} {_BREAKDOWN_METRIC_LABELS[metric]}" for tracker in summary for metric in metrics]
    rows: list[list[Cell]] = [
        [name, count, *(scores[key][name].get(metric) for scores in summary.values() for metric in metrics)]
        for name, count in counts.items()
    ]
    table = Table(title, [*first_columns, *score_columns], rows)
    for metric_index in range(len(metrics)):
        table = table.compare_columns(range(len(first_columns) + metric_index, len(table.header), len(metrics)))
    return table


def _build_overall_table(evaluation: Evaluation, summary: dict[str, dict[str, Any]]) -> Table:
    """Builds a table with one row for each tracker."""

    def build_row(tracker: str, scores: dict[str, Any]) -> dict[str, Cell]:
        run_count = len(scores["runs"]["auc"])
        auc_low, auc_high = scores["intervals"]["auc"] or (None, None)
        return {
            "Tracker": tracker,
            **{label: scores.get(metric) for metric, label in (_LONG_TERM_LABELS | _LONG_TERM_DETAIL_LABELS).items()},
            **{_METRIC_LABELS[metric]: scores[metric] for metric in evaluation.measures},
            **{label: scores.get(metric) for metric, label in _MASK_LABELS.items()},
            "AUC 95% from": auc_low,
            "AUC 95% to": auc_high,
            "Seeds": run_count if run_count > 1 else None,
            "AUC deviation": scores["spread"]["auc"],
            "Precision deviation": scores["spread"]["precision"],
            "Frames/s": scores["frames_per_second"],
        }

    rows = [build_row(tracker, scores) for tracker, scores in summary.items()]
    title = f"{len(evaluation.sequences)} sequence(s), {evaluation.protocol.name} protocol"
    return _build_table(title, rows, decimals={"Frames/s": 1}).compare_rows(_COMPARED_COLUMNS)
