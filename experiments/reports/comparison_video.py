"""Writes a video of one sequence with every tracker's box, in the line styles of the plots."""

import math
from pathlib import Path

import cv2
import matplotlib
import numpy as np
import PIL.Image
import PIL.ImageDraw
import PIL.ImageFont
from jaxtyping import Float

from data_pipelines.scoring import Evaluation
from experiments.reports.frame_reading import read_frames
from experiments.reports.overlay_rendering import Image, OverlayRenderer
from experiments.reports.plots import Style, assign_styles
from experiments.reports.video_writer import open_video_writer
from mmft_jax import boxes
from mmft_jax.errors import InputError

_TRUTH_LABEL = "Ground truth"
_TRUTH_STYLE = Style(line_style="-", colour="white")
_MIN_PANEL_SIDE = 640
_FONT_PATH = Path(matplotlib.get_data_path()) / "fonts" / "ttf" / "DejaVuSans.ttf"
_DASH_PATTERNS = {"--": (5, 3), ":": (1, 2), "-.": (5, 2, 1, 2)}  # drawn and skipped lengths, in line widths


def write_comparison_video(path: Path, evaluation: Evaluation, name: str) -> None:
    """Writes one sequence from its start frame, with the ground truth and each tracker's first run.

    Unlabelled frames are included if every result has a row for them.

    Args:
        path: The MP4 file.
        evaluation: The scored results.
        name: A sequence that has frames. Damaged frames are skipped, and the others keep their times.

    Raises:
        InputError: If no frame is readable.
    """
    sequence = evaluation.sequences[name]
    sequence.check_row_count()
    runs = [evaluation.runs[tracker][0][name] for tracker in evaluation.ranking]
    row_indices = sequence.find_row_indices(len(sequence))

    def expand_to_frames(rows: Float[np.ndarray, "rows ..."]) -> Float[np.ndarray, "frames ..."]:
        values = np.full((len(sequence), *rows.shape[1:]), np.nan)
        values[row_indices[: len(rows)]] = rows
        return values

    has_all_frames = all(len(run.result_boxes) == len(sequence) for run in runs)
    tracks = [run.result_boxes if has_all_frames else expand_to_frames(run.boxes) for run in runs]
    frame_boxes = np.stack([sequence.boxes, *tracks], axis=1)
    overlaps = np.column_stack([expand_to_frames(run.overlap) for run in runs])
    start_index = sequence.start_index or 0
    candidate_indices = range(len(sequence)) if has_all_frames else row_indices.tolist()
    indices = dict.fromkeys(index for index in candidate_indices if index >= start_index)
    styles = [_TRUTH_STYLE, *assign_styles(evaluation.ranking).values()]
    footer = [evaluation.subset.label] if evaluation.subset else []
    frame_rate = sequence.source.frame_rate
    renderer = None
    with open_video_writer(path, frame_rate) as write_image:
        for index, frame in read_frames(sequence, indices):
            true_box = sequence.boxes[index]
            if renderer is None:
                renderer = OverlayRenderer.from_first_frame(frame, bool(sequence.thermal), true_box)
                canvas = _Canvas(frame.shape[:2], [_TRUTH_LABEL, *evaluation.ranking], styles)
            images = renderer.render_modalities(frame, true_box)
            panels = np.hstack([canvas.draw_panel(image, frame_boxes[index]) for image in images])
            captions = [f"Frame {index + 1}, {name}. [IoU], {evaluation.protocol.name} protocol", *footer]
            legend = canvas.draw_legend(panels.shape[1], [math.nan, *overlaps[index]], captions)
            write_image(np.vstack([panels, legend]), (index - start_index) / frame_rate)
        if renderer is None:
            raise InputError(f"{sequence.path} has no readable frame for a video")


class _Canvas:
    """Draws boxes and their legend at a size that follows the frame's. The legend's size is constant."""

    def __init__(self, frame_shape: tuple[int, ...], labels: list[str], styles: list[Style]) -> None:
        self._labels = labels
        self._styles = styles
        self._scale = max(_MIN_PANEL_SIDE / max(frame_shape), 1)
        self._line_width = round(self._scale * max(frame_shape) / 320)
        self._font = PIL.ImageFont.truetype(_FONT_PATH, 7 * self._line_width)
        self._label_width = max(map(self._font.getlength, labels))

    def draw_panel(self, image: Image, frame_boxes: Float[np.ndarray, "labels 4"]) -> Image:
        """Draws a box for each label on `image`. Earlier labels are on top, and the ground truth is thinner."""
        panel = PIL.Image.fromarray(cv2.resize(image, None, fx=self._scale, fy=self._scale))
        draw = PIL.ImageDraw.Draw(panel)
        margin = 2 * self._line_width  # an edge outside the frame is clipped to an invisible position
        for box, style in reversed(list(zip(frame_boxes, self._styles, strict=True))):
            if boxes.is_present(box):
                corners = self._scale * (box[:2] + box[2:] * np.array([[0, 0], [1, 0], [1, 1], [0, 1]]))
                corners = corners.clip(-margin, np.add(panel.size, margin))
                for start, end in zip(corners, np.roll(corners, -1, axis=0), strict=True):
                    self._draw_line(draw, start, end, style)
        return np.asarray(panel)

    def draw_legend(self, width: int, overlaps: list[float], captions: list[str]) -> Image:
        """Draws each label with its line style and its IoU, in as many columns as fit `width`, and then `captions`."""
        unit = self._line_width
        line_height = 10 * unit
        entry_width = self._label_width + 48 * unit
        column_count = max(int(width // entry_width), 1)
        line_count = math.ceil(len(self._labels) / column_count)
        legend = PIL.Image.new("RGB", (width, (line_count + len(captions)) * line_height + 2 * unit))
        draw = PIL.ImageDraw.Draw(legend)
        for index, (label, style, overlap) in enumerate(zip(self._labels, self._styles, overlaps, strict=True)):
            line_index, column_index = divmod(index, column_count)
            x = 3 * unit + column_index * entry_width
            y = unit + (line_index + 0.5) * line_height
            self._draw_line(draw, np.array([x, y]), np.array([x + 15 * unit, y]), style)
            text = label if math.isnan(overlap) else f"{label} [{overlap:.2f}]"
            draw.text((x + 18 * unit, y), text, "white", self._font, anchor="lm")
        for line_index, caption in enumerate(captions, start=line_count):
            draw.text((3 * unit, unit + (line_index + 0.5) * line_height), caption, "silver", self._font, anchor="lm")
        return np.asarray(legend)

    def _draw_line(
        self, draw: PIL.ImageDraw.ImageDraw, start: Float[np.ndarray, "2"], end: Float[np.ndarray, "2"], style: Style
    ) -> None:
        length = max(math.dist(start, end), 1)
        offsets = np.array([0, length])
        if pattern := _DASH_PATTERNS.get(style.line_style):
            offsets = self._line_width * np.cumsum([0, *pattern * math.ceil(length / sum(pattern))])[:-1]
        width = self._line_width // 2 if style is _TRUTH_STYLE else 3 * self._line_width // 2
        for dash in offsets.reshape(-1, 2):
            if dash[0] < length:
                points = start + np.minimum(dash, length)[:, None] / length * (end - start)
                draw.line(points.ravel().tolist(), style.colour, width)
