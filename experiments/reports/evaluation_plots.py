"""The plots of an evaluation."""

import re
from pathlib import Path

from data_pipelines.scoring import Evaluation
from experiments.reports import plots

_MAX_FILE_LABEL_LENGTH = 50


def write_overall_plots(directory: Path, evaluation: Evaluation) -> list[Path]:
    """Writes the plots of all scored sequences of `evaluation` to `directory`, and returns the PNG files' paths."""
    subtitle = evaluation.subset.label if evaluation.subset else None
    protocol = evaluation.protocol
    scores = {tracker: evaluation.score(tracker) for tracker in evaluation.ranking}
    if evaluation.long_term_scores:
        long_term_scores = {tracker: evaluation.long_term_scores[tracker] for tracker in scores}
        plots.write_precision_recall_plot(directory / "precision-recall", long_term_scores, subtitle)
    plots.write_success_plot(directory / "success", scores, protocol, subtitle=subtitle)
    plots.write_precision_plot(directory / "precision", scores, protocol, subtitle)
    plots.write_normalised_precision_plot(directory / "normalised-precision", scores, protocol, subtitle)
    if evaluation.attributes:
        aucs = {
            tracker: {tag: evaluation.score(tracker, names).auc for tag, names in evaluation.attributes.items()}
            for tracker in scores
        }
        plots.write_radar_plot(directory / "radar", aucs, protocol, subtitle)
    stems = ("precision-recall", "success", "precision", "normalised-precision", "radar")
    return [path for stem in stems if (path := directory / f"{stem}.png").exists()]


def write_attribute_plots(directory: Path, evaluation: Evaluation) -> list[Path]:
    """Writes a success plot for each attribute of `evaluation` to `directory`, and returns the PNG files' paths.

    A tracker has the same line style in every plot.
    """
    subtitle = evaluation.subset.label if evaluation.subset else None
    stems: list[str] = []
    for attribute, names in evaluation.attributes.items():
        directory.mkdir(exist_ok=True)
        stems.append(_choose_stem(attribute, stems))
        scores = {tracker: evaluation.score(tracker, names) for tracker in evaluation.ranking}
        title = f"Success: {attribute} ({len(names)} sequence{'s' if len(names) > 1 else ''})"
        plots.write_success_plot(directory / stems[-1], scores, evaluation.protocol, title, subtitle)
    return [directory / f"{stem}.png" for stem in stems]


def _choose_stem(attribute: str, used_stems: list[str]) -> str:
    """Returns a file name without separators or dots that differs from `used_stems`, also if case is ignored."""
    stem = "success-" + re.sub(r"\W+", "-", attribute)[:_MAX_FILE_LABEL_LENGTH].strip("-")
    while stem.lower() in map(str.lower, used_stems):
        stem += f"-{len(used_stems) + 1}"
    return stem
