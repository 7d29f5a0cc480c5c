"""The video that shows a job's boxes and masks on its frames."""

from data_pipelines.datasets.sequence import Frame
from data_pipelines.io.mask_files import LabelMap
from data_pipelines.io.raw_frame import DamagedFrameError
from experiments.reports.overlay_rendering import ORANGE, TARGET_COLOURS, WHITE, Colour, Mark, OverlayRenderer
from experiments.reports.video_writer import WriteImage
from experiments.tracking.job import Job
from experiments.tracking.prompts import Target
from mmft_jax.tracking.live import Result


class OverlayWriter:
    """Writes one video frame for each result row. A damaged frame is replaced with the nearest readable one."""

    def __init__(self, job: Job, write_image: WriteImage) -> None:
        self._job = job
        self._write_image = write_image
        self._renderer: OverlayRenderer | None = None
        self._frame: Frame | None = None
        self._written_count = 0

    def write_row(
        self,
        index: int,
        frame: Frame | DamagedFrameError,
        results: list[Result],
        label_map: LabelMap | None,
        seconds: float | None,
    ) -> None:
        """Writes row `index`, and any earlier rows that had no readable frame.

        Args:
            index: The index of the result row.
            frame: Its frame.
            results: The result of each target.
            label_map: The targets' masks, if they are drawn.
            seconds: The presentation time, or None for a constant frame rate.
        """
        sequence = self._job.sequence
        if not isinstance(frame, DamagedFrameError):
            self._frame = frame
        if self._frame is None:
            return
        if self._renderer is None or index == self._job.start_index:
            box = next((result.box for _, result in self._list_started(index, results)), None)
            self._renderer = OverlayRenderer.from_first_frame(self._frame, bool(sequence.thermal), box)
        for row_index in range(self._written_count, index + 1):
            marks = self._build_marks(row_index, results) if row_index >= self._job.start_index else []
            masks = []
            if label_map is not None and row_index == index:
                masks = [(label_map == target.number, _get_colour(target)) for target in self._job.targets]
            caption = f"{sequence.name}, frame {row_index + 1}"
            self._write_image(self._renderer.render_overlay(self._frame, marks, caption, masks=masks), seconds)
        self._written_count = index + 1

    def _list_started(self, index: int, results: list[Result]) -> list[tuple[Target, Result]]:
        pairs = zip(self._job.targets, results, strict=True)
        return [(target, result) for target, result in pairs if target.start_index <= index]

    def _build_marks(self, index: int, results: list[Result]) -> list[Mark]:
        marks = [("truth", box, WHITE) for box in self._job.ground_truth_boxes[index : index + 1]]
        for target, (box, score, lost) in self._list_started(index, results):
            label = "track" if len(results) == 1 else f"target {target.number}"
            marks.append((f"{label} lost", box, ORANGE) if lost else (f"{label} {score:.2f}", box, _get_colour(target)))
        return marks


def _get_colour(target: Target) -> Colour:
    return TARGET_COLOURS[(target.number - 1) % len(TARGET_COLOURS)]
