"""Success, precision, normalised precision, precision-recall and attribute plots, as PDF and PNG."""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import cycle, product
from pathlib import Path
from typing import Any, NamedTuple

import matplotlib
import matplotlib.ticker
import numpy as np
from matplotlib.figure import Figure
from numpy.typing import ArrayLike

from mmft_jax.evaluation import Score, ScoringProtocol
from mmft_jax.evaluation.long_term import LongTermScore
from mmft_jax.evaluation.metrics import ERROR_THRESHOLDS, NORMALISED_ERROR_THRESHOLDS, NORMALISED_PRECISION_THRESHOLD
from mmft_jax.system.atomic_write import write_atomically

# Okabe and Ito's palette for colour-blind readers. Further trackers repeat it with another line style.
_COLOURS = ("#d55e00", "#0072b2", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#7f7f7f")
_LINE_STYLES = ("-", "--", ":", "-.")
_MAX_INSET_LEGEND_ENTRIES = 8
# Tracker names must not be parsed as mathtext, and publishers reject Type 3 fonts.
_RC_PARAMS: Any = {"text.parse_math": False, "text.usetex": False, "pdf.fonttype": 42}


class Style(NamedTuple):
    line_style: str
    colour: str


class _Curve(NamedTuple):
    score: float
    """Is shown in the legend, and determines its order."""
    x_values: ArrayLike
    y_values: ArrayLike


def assign_styles(trackers: list[str]) -> dict[str, Style]:
    """Assigns a line style and a colour to each name in `trackers`, by its index."""
    return dict(zip(trackers, cycle(map(Style._make, product(_LINE_STYLES, _COLOURS)))))


def write_success_plot(
    stem: Path,
    scores: dict[str, Score],
    protocol: ScoringProtocol,
    title: str = "Success",
    subtitle: str | None = None,
) -> None:
    """Writes a plot of success rate against overlap threshold.

    Args:
        stem: Output path without the suffixes `.pdf` and `.png`.
        scores: Scores by tracker name.
        protocol: The protocol that produced `scores`.
        title: Title of the plot.
        subtitle: A second line of the title.
    """
    curves = {name: _Curve(score.auc, protocol.iou_thresholds, score.success_curve) for name, score in scores.items()}
    with _open_axes(stem, title, subtitle) as axes:
        _plot_curves(axes, curves, legend_title=f"AUC, {protocol.name} protocol")
        axes.set(xlabel="Overlap threshold", ylabel="Success rate", xlim=(0, 1), ylim=(0, 1.01))


def write_precision_plot(
    stem: Path, scores: dict[str, Score], protocol: ScoringProtocol, subtitle: str | None = None
) -> None:
    """Writes a plot of precision against centre error threshold.

    Args:
        stem: Output path without the suffixes `.pdf` and `.png`.
        scores: Scores by tracker name.
        protocol: The protocol that produced `scores`.
        subtitle: A second line of the title.
    """
    curves = {name: _Curve(score.precision, ERROR_THRESHOLDS, score.precision_curve) for name, score in scores.items()}
    threshold = protocol.precision_threshold
    x_max = min(5 * threshold, ERROR_THRESHOLDS[-1])
    with _open_axes(stem, "Precision", subtitle) as axes:
        _plot_curves(axes, curves, legend_title=f"At {threshold} px, {protocol.name} protocol")
        axes.axvline(threshold, color="black", linewidth=0.5)
        axes.set(xlabel="Centre error threshold (px)", ylabel="Precision", xlim=(0, x_max), ylim=(0, 1.01))


def write_normalised_precision_plot(
    stem: Path, scores: dict[str, Score], protocol: ScoringProtocol, subtitle: str | None = None
) -> None:
    """Writes a plot of precision against the threshold on the centre error, as a fraction of the true box's size.

    Args:
        stem: Output path without the suffixes `.pdf` and `.png`.
        scores: Scores by tracker name.
        protocol: The protocol that produced `scores`.
        subtitle: A second line of the title.
    """
    curves = {
        name: _Curve(score.normalised_precision, NORMALISED_ERROR_THRESHOLDS, score.normalised_precision_curve)
        for name, score in scores.items()
    }
    with _open_axes(stem, "Normalised precision", subtitle) as axes:
        _plot_curves(axes, curves, legend_title=f"At {NORMALISED_PRECISION_THRESHOLD}, {protocol.name} protocol")
        axes.axvline(NORMALISED_PRECISION_THRESHOLD, color="black", linewidth=0.5)
        axes.set(xlabel="Normalised centre error threshold", ylabel="Precision")
        axes.set(xlim=(0, NORMALISED_ERROR_THRESHOLDS[-1]), ylim=(0, 1.01))


def write_precision_recall_plot(stem: Path, scores: dict[str, LongTermScore], subtitle: str | None = None) -> None:
    """Writes a plot of tracking precision against tracking recall, with a marker at each maximum F-score.

    Args:
        stem: Output path without the suffixes `.pdf` and `.png`.
        scores: Scores by tracker name.
        subtitle: A second line of the title.
    """
    curves = {name: _Curve(score.f_score, score.recall_curve, score.precision_curve) for name, score in scores.items()}
    with _open_axes(stem, "Long-term", subtitle) as axes:
        _plot_curves(axes, curves, legend_title="F-score, long-term protocol")
        for score, style in zip(scores.values(), assign_styles(list(scores)).values(), strict=True):
            axes.plot(score.tracking_recall, score.tracking_precision, marker="o", color=style.colour)
        axes.set(xlabel="Tracking recall", ylabel="Tracking precision", xlim=(0, 1), ylim=(0, 1.01))


def write_radar_plot(
    stem: Path, aucs: dict[str, dict[str, float]], protocol: ScoringProtocol, subtitle: str | None = None
) -> None:
    """Writes a radar plot of AUC by attribute, with the same scale on all axes.

    Args:
        stem: Output path without the suffixes `.pdf` and `.png`.
        aucs: AUC by tracker name and then by attribute.
        protocol: The protocol that produced `aucs`.
        subtitle: A second line of the title.
    """
    attributes = list(next(iter(aucs.values())))
    angles = np.linspace(0, 2 * np.pi, len(attributes) + 1)
    values = np.array([list(attribute_aucs.values()) for attribute_aucs in aucs.values()])
    title = f"AUC by attribute, {protocol.name} protocol"
    with _open_axes(stem, title, subtitle, height=5.5, projection="polar") as axes:
        lines = []
        for row, (line_style, colour) in zip(values, assign_styles(list(aucs)).values(), strict=True):
            lines += axes.plot(angles, [*row, row[0]], linestyle=line_style, color=colour, marker="o", markersize=3)
        axes.set(theta_zero_location="N", theta_direction=-1)
        axes.set_xticks(angles[:-1], attributes)
        axes.set_ylim(max(np.floor(10 * values.min() - 0.5) / 10, 0), min(np.ceil(10 * values.max() + 0.1) / 10, 1))
        axes.yaxis.set_major_locator(matplotlib.ticker.MultipleLocator(0.1))
        axes.set_rlabel_position(180 / len(attributes))
        axes.tick_params(axis="y", labelsize=8, labelcolor="dimgray")
        axes.legend(lines, list(aucs), loc="upper center", bbox_to_anchor=(0.5, -0.07), ncols=3, frameon=False)


@contextmanager
def _open_axes(
    stem: Path, title: str, subtitle: str | None, *, height: float = 4.2, projection: str | None = None
) -> Iterator[Any]:
    """Yields the axes of a new figure, which is saved as PDF and PNG on exit."""
    with matplotlib.rc_context(_RC_PARAMS):
        figure = Figure(figsize=(5.5, height), dpi=150, layout="constrained")
        axes = figure.add_subplot(projection=projection)
        axes.set_title(f"{title}\n{subtitle}" if subtitle else title)
        yield axes
        for suffix in (".pdf", ".png"):
            with write_atomically(stem.with_suffix(suffix)) as temporary_path:
                figure.savefig(temporary_path, bbox_inches="tight")


def _plot_curves(axes: Any, curves: dict[str, _Curve], *, legend_title: str) -> None:
    tracker_styles = assign_styles(list(curves))
    ranked_names = sorted(curves, key=lambda name: -curves[name].score)
    lines = []
    for name in ranked_names:
        line_style, colour = tracker_styles[name]
        curve = curves[name]
        lines += axes.plot(curve.x_values, curve.y_values, linestyle=line_style, color=colour, linewidth=2)
    axes.grid(alpha=0.3)
    labels = [f"{name} [{curves[name].score:.3f}]" for name in ranked_names]
    if len(lines) > _MAX_INSET_LEGEND_ENTRIES:
        axes.legend(lines, labels, title=legend_title, loc="upper left", bbox_to_anchor=(1, 1))
    else:
        axes.legend(lines, labels, title=legend_title, loc="best")
