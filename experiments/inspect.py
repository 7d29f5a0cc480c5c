"""Reports how a path will be read.

mmft inspect my-videos --out inspection
mmft inspect visible.mp4 --thermal thermal.mp4
"""

from __future__ import annotations

from dataclasses import dataclass
from itertools import chain, count
from os.path import lexists
from pathlib import Path
from typing import TYPE_CHECKING

import tyro

from data_pipelines.io.credentials import redact_credentials
from experiments.common import cli
from mmft_jax.errors import InputError

if TYPE_CHECKING:  # `--help` does not import NumPy or OpenCV
    from data_pipelines.datasets.sequence import VideoSequence
    from experiments.inspection.diagnostics import Diagnosis

_COLUMNS = ["Sequence", "Layout", "Split", "Frames", "Size", "Bands", "Type", "Range", "Black to white"]
_COLUMNS += ["Boxes", "Visible"]
_MAX_DECODED_FRAMES = 2000
_MIN_DECODED_FRAMES_PER_SEQUENCE = 2


@dataclass(frozen=True, kw_only=True)
class Options(cli.SensorOptions):
    """Report how a file or a directory is read, and draw each first frame in false colour with its box."""

    input: tyro.conf.Positional[str]
    """A frame, a video file, a camera, a sequence or a data set."""
    out: Path = Path("inspection")
    """The output directory. It receives SEQUENCE.png, in the frame's own pixel coordinates."""
    thermal: str | None = None
    """The input's thermal video, as for track."""
    thermal_transform: cli.ThermalTransformOption = "auto"
    """The registration of the thermal frames, as for track."""
    pictures: int = 50
    """The maximum number of sequences to draw."""
    every_frame: bool = False
    """Decode every frame. By default, a sample is decoded if there are more than 2,000."""


def main(options: Options) -> None:
    """Prints a table of the sequences and their problems, and writes their first frames."""
    from data_pipelines.datasets.discovery import add_thermal, find_sequences
    from data_pipelines.datasets.thermal_registration import parse_thermal_transform
    from experiments.inspection.diagnostics import diagnose_sequence
    from experiments.reports.table import Table

    adjustments: list[str] = []
    sequences = find_sequences(options.input, options.build_sensor(), notes=adjustments)
    if options.thermal:
        sequences = add_thermal(sequences, options.thermal)
    thermal_transform = parse_thermal_transform(options.thermal_transform, sequences)
    columns = [*_COLUMNS, "Thermal transform"] if any(sequence.thermal for sequence in sequences) else _COLUMNS
    _check_output_directory(options.out, sequences)
    max_frame_count = _choose_max_frame_count(sequences, options.every_frame)
    rows = []
    problems = []
    image_paths = []
    is_sampled = False
    for index, sequence in enumerate(sequences):
        diagnosis = diagnose_sequence(sequence, max_frame_count, thermal_transform)
        if index < options.pictures and diagnosis.start_frame is not None:
            image_paths.append(_write_image(options.out, sequence, diagnosis))
        rows.append([diagnosis.cells.get(column) for column in columns])
        problems += [f"{sequence.name}: {problem}" for problem in diagnosis.problems]
        adjustments += [f"{sequence.name}: {adjustment}" for adjustment in diagnosis.adjustments]
        is_sampled |= diagnosis.is_sampled
    Table(f"{len(sequences)} sequence(s) in {redact_credentials(options.input)}", columns, rows).print()
    if problems or adjustments or is_sampled:
        summary = f"{len(problems)} problem(s) and {len(adjustments)} adjustment(s) found"
        summary += " in a sample of the frames: --every-frame decodes all" if is_sampled else ""
    else:
        summary = "No problem(s) found"
    messages = [cli.format_message(message, options) for message in [*adjustments, *problems]]
    cli.console.print(*messages, summary, sep="\n")
    if image_paths:
        cli.console.print(f"The first frames are in {options.out}")
    if not any(row[_COLUMNS.index(column)] for row in rows for column in ("Size", "Boxes")):
        raise InputError(redact_credentials(problems[-1]))


def _check_output_directory(output_directory: Path, sequences: list[VideoSequence]) -> None:
    from data_pipelines.io.video_sources import CameraSource

    cameras = [camera for sequence in sequences for camera in (sequence, sequence.thermal) if camera]
    paths = [camera.path.resolve() for camera in cameras if not isinstance(camera.source, CameraSource)]
    if any(output_directory.resolve() in (path, path.parent) for path in paths):
        raise InputError(f"images in {output_directory} could be read as frames: choose another --out")


def _choose_max_frame_count(sequences: list[VideoSequence], every_frame: bool) -> int | None:
    """Returns how many frames of each sequence to decode, or None for all."""
    try:
        if every_frame or sum(len(sequence.source) for sequence in sequences) <= _MAX_DECODED_FRAMES:
            return None
    except InputError:  # the sequence's diagnosis reports it
        pass
    return max(_MAX_DECODED_FRAMES // len(sequences), _MIN_DECODED_FRAMES_PER_SEQUENCE)


def _write_image(output_directory: Path, sequence: VideoSequence, diagnosis: Diagnosis) -> Path:
    """Writes NAME.png, or NAME.2.png and so on if a file that `inspect` did not write has that name."""
    from data_pipelines.datasets.output_detection import is_unedited_inspection_image, write_inspection_image
    from experiments.reports import overlay_rendering

    frame = diagnosis.start_frame
    assert frame is not None
    has_thermal = bool(sequence.thermal) and frame.shape[-1] == 4
    marks = [] if diagnosis.start_box is None else [("first box", diagnosis.start_box, overlay_rendering.GREEN)]
    renderer = overlay_rendering.OverlayRenderer.from_first_frame(frame, has_thermal, diagnosis.start_box)
    image = renderer.render_overlay(frame, marks, sequence.name, enlarge=False)[: len(frame)]  # without the legend
    suffixes = chain([".png"], (f".{number}.png" for number in count(2)))
    paths = (output_directory / f"{sequence.name}{suffix}" for suffix in suffixes)
    path = next(path for path in paths if not lexists(path) or is_unedited_inspection_image(path))
    if path.stem != sequence.name:
        diagnosis.adjustments.append(
            f"its image is {path}, because {sequence.name}.png was not written by inspect, or was edited"
        )
    output_directory.mkdir(parents=True, exist_ok=True)
    write_inspection_image(path, image)
    return path


if __name__ == "__main__":
    cli.run(Options, main)
