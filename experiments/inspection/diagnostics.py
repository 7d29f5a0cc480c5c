"""Diagnoses one sequence: its properties, the input that `track` would refuse, and the input that it would adjust."""

from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, field, replace
from itertools import islice

import numpy as np
import PIL.ExifTags
import PIL.Image
from jaxtyping import Float

from data_pipelines.datasets.sequence import Frame, UnexpectedMosaicError, VideoSequence
from data_pipelines.datasets.thermal_registration import ThermalTransform, register_thermal
from data_pipelines.io.frame_sources import DirectorySource, RandomAccessSource
from data_pipelines.io.raw_frame import DamagedFrameError, RawFrame
from data_pipelines.io.video_sources import CameraSource
from experiments.reports.table import Cell
from mmft_jax import boxes
from mmft_jax.errors import InputError
from mmft_jax.normalisation import estimate_normalisation
from mmft_jax.tracking.live import check_box

_MIN_RELIABLE_BOX_SIDE = 3
_MAX_LISTED_DAMAGED_FRAMES = 10


@dataclass
class Diagnosis:
    """The findings for one sequence."""

    cells: dict[str, Cell]
    """Its row of the table, by column."""
    problems: list[str] = field(default_factory=list)
    """What `track` refuses, and what may make its result wrong."""
    adjustments: list[str] = field(default_factory=list)
    """Where the input is not read as one file and one annotation row for each frame, with its stored values."""
    start_frame: Frame | None = None
    start_box: Float[np.ndarray, "4"] | None = None
    is_sampled: bool = False
    """Whether some frames were not decoded."""

    @contextmanager
    def record_errors(self) -> Iterator[None]:
        """Records an input error as a problem, once, so that the other checks still run."""
        try:
            yield
        except (InputError, OSError) as error:
            if str(error) not in self.problems:
                self.problems.append(str(error))


def diagnose_sequence(
    sequence: VideoSequence, max_frame_count: int | None, thermal_transform: ThermalTransform
) -> Diagnosis:
    """Runs `track`'s checks.

    Args:
        sequence: The input.
        max_frame_count: The maximum number of frames to check, or None for all.
        thermal_transform: The registration of the thermal frames, if there are any.
    """
    diagnosis = Diagnosis({"Sequence": sequence.name, "Layout": str(sequence.layout), "Split": sequence.split})
    start_index = 0
    if sequence.annotation is None:
        diagnosis.problems.append("it has no annotation file, so track needs --box x,y,w,h")
    else:
        with diagnosis.record_errors():
            diagnosis.cells |= {"Boxes": len(sequence.annotation_boxes), "Visible": len(sequence.visible_indices)}
            if sequence.start_index is not None:
                start_index = sequence.start_index
                diagnosis.start_box = sequence.boxes[start_index]
            sequence.find_start()
            _check_annotation(sequence, diagnosis)
        if diagnosis.start_box is None:
            sequence = sequence.without_annotation()
    try:
        sequence.check_thermal()
    except InputError as error:
        diagnosis.problems.append(str(error))
        sequence = replace(sequence, thermal=None)  # the visible frames can still be shown
    with diagnosis.record_errors():
        diagnosis.cells["Frames"] = len(sequence)
        try:
            frame = _read_frame(sequence, start_index)
        except UnexpectedMosaicError as error:
            diagnosis.problems.append(f"{error}. It is shown as a mosaic here")
            sequence = replace(sequence, sensor=replace(sequence.sensor, mosaic=error.cell, assumed=False))
            frame = _read_frame(sequence, start_index)
        diagnosis.start_frame = frame
        _check_values(sequence, frame, diagnosis)
        if not isinstance(sequence.source, CameraSource):
            _describe_files(sequence, start_index, diagnosis)
            _check_later_frames(sequence, frame, start_index, max_frame_count, diagnosis)
    if sequence.thermal and diagnosis.start_frame is not None:
        with diagnosis.record_errors():
            _register_start_frame(sequence, start_index, thermal_transform, diagnosis)
    if diagnosis.start_box is not None and diagnosis.start_frame is not None:
        with diagnosis.record_errors():
            height, width, _ = diagnosis.start_frame.shape
            check_box(diagnosis.start_box, width=width, height=height)
            if diagnosis.start_box[2:].min() < _MIN_RELIABLE_BOX_SIDE:
                diagnosis.problems.append(f"the first box, {diagnosis.start_box.tolist()}, is only a few pixels wide")
    return diagnosis


def _read_frame(sequence: VideoSequence, index: int) -> Frame:
    with closing(sequence.iter_frames_or_errors()) as frames:
        frame = next(islice(frames, index, None), None)
    if frame is None:
        raise InputError(f"{sequence.path} ends before frame {index + 1}, which has the first box")
    if isinstance(frame, DamagedFrameError):
        raise frame
    return frame


def _register_start_frame(
    sequence: VideoSequence, start_index: int, thermal_transform: ThermalTransform, diagnosis: Diagnosis
) -> None:
    sequence, registration = register_thermal(sequence, thermal_transform)
    diagnosis.cells["Thermal transform"] = registration.format_description() if registration else "none"
    if sequence.thermal_homography is not None:
        rows = [[float(f"{value:z.6g}") for value in row] for row in sequence.thermal_homography]
        diagnosis.adjustments.append(f"its thermal frames are warped with the homography {rows}")
        diagnosis.start_frame = _read_frame(sequence, start_index)


def _check_annotation(sequence: VideoSequence, diagnosis: Diagnosis) -> None:
    assert sequence.annotation is not None
    frame_count = len(sequence)
    row_count = len(sequence.annotation_boxes)
    if row_count > frame_count > 0:
        diagnosis.problems.append(
            f"{sequence.annotation} has {row_count} boxes for {frame_count} frames: the last ones are ignored"
        )
    if sequence.identity is not None:
        diagnosis.adjustments.append(f"its boxes are identity {sequence.identity} of the MOT table")
    diagnosis.adjustments += sequence.describe_layout_rules()
    if sequence.start_index:
        diagnosis.adjustments.append(
            f"tracking starts at frame {sequence.start_index + 1}, the first with a box and a file, which is drawn"
        )
    present_boxes = sequence.boxes[boxes.is_present(sequence.boxes)]
    if tiny_count := int((present_boxes[1:, 2:].min(axis=1) < 1).sum()):
        diagnosis.problems.append(f"{tiny_count} later box(es) have a side below one pixel")


def _check_values(sequence: VideoSequence, frame: Frame, diagnosis: Diagnosis) -> None:
    height, width, band_count = frame.shape
    finite_values = frame[np.isfinite(frame)]
    cell_size = sequence.sensor.mosaic
    is_mosaic = cell_size and band_count > 3 and (sequence.source.has_image_files or band_count == cell_size**2)
    bands = f"{band_count} ({cell_size}×{cell_size} mosaic)" if is_mosaic else str(band_count)
    diagnosis.cells |= {
        "Size": f"{width}×{height}",
        "Bands": "RGB and thermal" if sequence.thermal else bands,
        "Type": str(frame.dtype),
    }
    if finite_values.size:
        diagnosis.cells["Range"] = f"{finite_values.min():g} to {finite_values.max():g}"
    if missing_count := frame.size - finite_values.size:
        diagnosis.adjustments.append(f"{missing_count} values of the first frame are no-data or not finite, and filled")
    if not finite_values.size or finite_values.min() == finite_values.max():
        diagnosis.problems.append("the first frame is blank")
        return
    is_stuck = ~(np.fmax.reduce(frame, axis=(0, 1)) > np.fmin.reduce(frame, axis=(0, 1)))
    if is_stuck.any():
        diagnosis.problems.append(
            f"band(s) {np.flatnonzero(is_stuck).tolist()} are stuck at one value (counted from 0)"
        )
    if not sequence.thermal and not (normalisation := estimate_normalisation(frame, diagnosis.start_box)).is_fixed:
        black = float(normalisation.black)
        diagnosis.cells["Black to white"] = f"{black:g} to {black + 1 / float(normalisation.gain):g}"
        if outlier_bands := np.flatnonzero(~normalisation.exposure.is_regular & ~is_stuck).tolist():
            diagnosis.adjustments.append(f"band(s) {outlier_bands} are on another scale than the others, and rescaled")


def _describe_files(sequence: VideoSequence, start_index: int, diagnosis: Diagnosis) -> None:
    source = sequence.aligned_source
    if not isinstance(source, DirectorySource) or not isinstance(sequence.source, DirectorySource):
        return
    file_count = len(sequence.source.names)
    raw_frame = source.read(start_index)
    if len(set(source.files)) < len(source):
        diagnosis.adjustments.append(f"its {len(source)} frames are the pages of {file_count} time stack(s)")
    elif file_count > len(source) and source.get_image_path(start_index) is None and _is_grouped(source, raw_frame):
        diagnosis.adjustments.append(f"its {file_count} band files are grouped into {len(source)} frames")
    elif file_count > len(source):
        diagnosis.adjustments.append(f"only {source.files[0]} to {source.files[-1]} have boxes, and are tracked")
    if missing_count := sum(not sequence.has_frame(index) for index in range(len(source))):
        effect = "keep their rows" if replace(sequence, thermal=None).has_frame(0) else "get no result rows"
        diagnosis.problems.append(f"{missing_count} file(s) are missing from the numbering, and {effect}")
    if raw_frame.valid_bands is not None and not raw_frame.valid_bands.all() and not sequence.sensor.band_order:
        bad_bands = np.flatnonzero(~raw_frame.valid_bands).tolist()
        diagnosis.adjustments.append(f"band(s) {bad_bands} are marked as bad, and left out (counted from 0)")
    if image_path := source.get_image_path(start_index):
        with suppress(OSError), PIL.Image.open(image_path) as image:
            if (orientation := image.getexif().get(PIL.ExifTags.Base.Orientation)) in range(2, 9):
                diagnosis.adjustments.append(f"frames are turned upright from EXIF orientation {orientation}")


def _is_grouped(source: DirectorySource, raw_frame: RawFrame) -> bool:
    """Returns whether there are about as many files for each frame as the frame has bands."""
    return raw_frame.array.ndim == 3 and len(source.names) > len(source) * raw_frame.array.shape[-1] / 2


def _check_later_frames(
    sequence: VideoSequence, start_frame: Frame, start_index: int, max_frame_count: int | None, diagnosis: Diagnosis
) -> None:
    diagnosis.is_sampled = max_frame_count is not None and len(sequence) > max_frame_count
    damaged_count = 0
    for index, frame in _iterate_frames(sequence, max_frame_count if diagnosis.is_sampled else None):
        if isinstance(frame, DamagedFrameError):
            if sequence.has_frame(index):
                damaged_count += 1
                if damaged_count <= _MAX_LISTED_DAMAGED_FRAMES:
                    diagnosis.problems.append(str(frame))
        elif index > start_index and frame.shape[-1] != start_frame.shape[-1]:
            raise InputError(f"frame {index + 1} has {frame.shape[-1]} bands, unlike the first")
    if damaged_count > _MAX_LISTED_DAMAGED_FRAMES:
        diagnosis.problems.append(f"{damaged_count - _MAX_LISTED_DAMAGED_FRAMES} more frames are damaged")


def _iterate_frames(
    sequence: VideoSequence, sample_count: int | None
) -> Iterator[tuple[int, Frame | DamagedFrameError]]:
    """Yields every frame, or `sample_count` frames: evenly spaced ones, or the first ones of a video file."""
    if sample_count is None or not all(
        isinstance(camera.source, RandomAccessSource) for camera in (sequence, sequence.thermal) if camera
    ):
        yield from enumerate(islice(sequence.iter_frames_or_errors(), sample_count))
        return
    for index in np.linspace(0, len(sequence) - 1, sample_count, dtype=int).tolist():
        try:
            yield index, sequence.read_frame(index)
        except DamagedFrameError as error:
            yield index, error
