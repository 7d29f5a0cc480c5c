"""Writes `report.html`: one file without scripts, with the tables, the plots, and each sequence's IoU and frames."""

import base64
import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import cv2
import jinja2
import numpy as np
from jaxtyping import Float

from data_pipelines.scoring import Evaluation
from data_pipelines.scoring.ground_truth import find_start_row
from experiments.reports import plots
from experiments.reports.frame_reading import read_frames
from experiments.reports.overlay_rendering import Image, OverlayRenderer
from experiments.reports.table import Table
from mmft_jax import boxes
from mmft_jax.errors import InputError
from mmft_jax.system.atomic_write import write_text

_WORST_SEQUENCE_COUNT = 5
_MAX_PATH_POINTS = 300
_THUMBNAILS_PER_SEQUENCE = 6
_MAX_THUMBNAIL_WIDTH = 400
_THUMBNAIL_JPEG_QUALITY = 70
_MAX_SEQUENCES_WITH_THUMBNAILS = 60
_DASH_ARRAYS = {"-": "none", "--": "7 4", ":": "2 3", "-.": "7 3 2 3"}


def write_report(
    path: Path,
    evaluation: Evaluation,
    tables: dict[str, Table],
    plot_paths: list[Path],
    attribute_plot_paths: list[Path],
) -> None:
    """Writes the HTML report.

    Args:
        path: The output file.
        evaluation: The scored results.
        tables: The value of `build_tables`.
        plot_paths: The PNG files to embed below the overall table.
        attribute_plot_paths: Those to embed below the attribute table.
    """
    trackers = evaluation.ranking
    names = list(evaluation.sequences)
    aucs = {tracker: evaluation.compute_sequence_means(tracker) for tracker in trackers}
    worst_indices = {
        tracker: np.argsort(aucs[tracker], kind="stable")[:_WORST_SEQUENCE_COUNT].tolist() for tracker in trackers
    }
    indices_by_mean_auc = np.argsort(np.mean(list(aucs.values()), axis=0), kind="stable").tolist()
    # To limit the file size, thumbnails go to each tracker's worst sequences, then to those with the lowest mean AUC.
    thumbnail_indices = {index for indices in worst_indices.values() for index in indices}
    other_indices = [index for index in indices_by_mean_auc if index not in thumbnail_indices]
    thumbnail_indices.update(other_indices[: max(_MAX_SEQUENCES_WITH_THUMBNAILS - len(thumbnail_indices), 0)])

    def build_section(index: int) -> dict[str, Any]:
        runs = {tracker: evaluation.runs[tracker][0][names[index]] for tracker in trackers}
        return {
            "index": index,
            "name": names[index],
            "frame_count": max(len(run.overlap) for run in runs.values()),
            "svg_paths": {tracker: _format_svg_path(run.overlap) for tracker, run in runs.items()},
            "thumbnails": list(_build_thumbnails(evaluation, names[index])) if index in thumbnail_indices else [],
        }

    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent), autoescape=True, trim_blocks=True, lstrip_blocks=True
    )
    styles = plots.assign_styles(trackers)
    text = environment.get_template("report.html.jinja").render(
        evaluation=evaluation,
        tables=tables,
        plots=_encode_plots(plot_paths),
        attribute_plots=_encode_plots(attribute_plot_paths),
        styles={tracker: (style.colour, _DASH_ARRAYS[style.line_style]) for tracker, style in styles.items()},
        names=names,
        aucs=aucs,
        worst_indices=worst_indices,
        sections=[build_section(index) for index in indices_by_mean_auc],
        has_seeds=any(len(runs) > 1 for runs in evaluation.runs.values()),
    )
    write_text(path, text)


def _encode_plots(paths: list[Path]) -> dict[str, str]:
    return {path.stem: _encode_data_url("png", path.read_bytes()) for path in paths}


def _encode_data_url(image_format: str, data: bytes) -> str:
    return f"data:image/{image_format};base64,{base64.b64encode(data).decode()}"


def _format_svg_path(overlap: Float[np.ndarray, "frames"]) -> str:
    """Returns a path in a 1000×100 view box. Each point is the minimum of its frames, so that no loss is hidden."""
    start_indices = np.unique(np.linspace(0, len(overlap), _MAX_PATH_POINTS, endpoint=False).astype(int))
    x_values = 1000 * start_indices / max(len(overlap) - 1, 1)
    y_values = 100 - 100 * np.fmin.reduceat(overlap, start_indices)
    commands = []
    is_new_segment = True
    for x, y in zip(x_values.tolist(), y_values.tolist(), strict=True):
        is_absent = math.isnan(y)
        if not is_absent:
            commands.append(f"M{x:.0f} {y:.0f}h0" if is_new_segment else f"L{x:.0f} {y:.0f}")
        is_new_segment = is_absent
    return "".join(commands)


def _build_thumbnails(evaluation: Evaluation, name: str) -> Iterator[dict[str, Any]]:
    """Yields evenly spaced frames with their boxes. Scoring needs no frames, so an error becomes a note."""
    sequence = evaluation.sequences[name]
    ground_truth_boxes = evaluation.truths[name].boxes[0]
    runs = {tracker: evaluation.runs[tracker][0][name] for tracker in evaluation.ranking}
    row_count = min(len(run.boxes) for run in runs.values())
    if not len(sequence):
        return
    try:
        sequence.check_row_count()
        frame_indices = sequence.find_row_indices(len(sequence))[:row_count].tolist()
        rows = np.linspace(find_start_row(sequence), len(frame_indices) - 1, _THUMBNAILS_PER_SEQUENCE, dtype=int)
        row_by_index = {frame_indices[row]: row for row in rows.tolist() if 0 <= row < len(frame_indices)}
        renderer = None
        for index, frame in read_frames(sequence, row_by_index):
            row = row_by_index[index]
            renderer = renderer or OverlayRenderer.from_first_frame(frame, bool(sequence.thermal))
            height, width, _ = frame.shape
            row_boxes = {None: ground_truth_boxes[row]} | {tracker: run.boxes[row] for tracker, run in runs.items()}
            yield {
                "index": index,
                "size": (width, height),
                "image": _encode_thumbnail(renderer.render_modalities(frame)[0]),
                "boxes": {key: box.round(1).tolist() for key, box in row_boxes.items() if boxes.is_present(box)},
            }
    except InputError as error:
        yield {"error": str(error)}


def _encode_thumbnail(image: Image) -> str:
    scale = min(_MAX_THUMBNAIL_WIDTH / image.shape[1], 1)
    thumbnail = cv2.resize(image, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
    _, jpeg = cv2.imencode(".jpg", thumbnail[..., ::-1], [cv2.IMWRITE_JPEG_QUALITY, _THUMBNAIL_JPEG_QUALITY])
    return _encode_data_url("jpeg", jpeg.tobytes())
