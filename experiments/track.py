"""Tracks a target through each sequence of the input.

mmft track video.mp4 --box 120,80,40,60 --out results --overlay
mmft track video.mp4 --prompts prompts.csv --masks --out results
mmft track HOT/test --model runs/step-2 --out results
mmft track visible.mp4 --thermal thermal.mp4 --box 120,80,40,60 --out results
"""

from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Annotated, Literal, cast

import tyro

from experiments.common import cli
from experiments.tracking.model_options import ModelOptions
from mmft_jax.errors import InputError


@dataclass(frozen=True, kw_only=True)
class Options(ModelOptions, cli.SensorOptions):
    """Track a target, and write OUT/SEQUENCE.txt with one x,y,w,h row for each frame."""

    input: tyro.conf.Positional[str]
    """A video file, a directory of frames, a directory of such sequences, or a camera's number, device or URL."""
    out: Path
    """The output directory."""
    box: Annotated[list[str], tyro.conf.UseAppendAction, tyro.conf.arg(metavar="X,Y,W,H")] = field(default_factory=list)
    """The target in the first frame, in pixels. Repeat it for several targets. By default, the first annotated box."""
    point: Annotated[list[str], tyro.conf.UseAppendAction, tyro.conf.arg(metavar="X,Y")] = field(default_factory=list)
    """A pixel of the target in the first frame, instead of a box. Repeat it for several targets."""
    first_mask: Annotated[str, tyro.conf.arg(metavar="auto|none|FILE")] = "auto"
    """FILE is a PNG mask of the targets in the first frame. auto starts from the sequence's own masks/ directory if
    --masks is set or it has no annotated box, and none never does."""
    prompts: Annotated[Path | None, tyro.conf.arg(metavar="FILE")] = None
    """A CSV file with the header frame,target,x,y,w,h, counted from 1. A target's first row starts it, and its later
    rows correct it."""
    masks: bool = False
    """Also write OUT/masks/SEQUENCE/NNNNNN.png for each frame, with the target's number as palette index."""
    thermal: str | None = None
    """The corresponding thermal input: a video file, a camera, a directory of frames, or a directory of sequences
    with the same names. A sequence that contains both modalities does not need it."""
    thermal_transform: cli.ThermalTransformOption = "auto"
    """The registration of the thermal frames. auto estimates it from the video, none only resizes them, and FILE
    holds a 3x3 homography from thermal to visible pixels."""
    overlay: bool = False
    """Also write OUT/SEQUENCE.mp4, with the boxes, and with --masks the masks, drawn on the frames."""
    frames: int | None = None
    """The maximum number of frames of each sequence. Without it, a camera runs until Ctrl-C."""
    timeout: float = 10.0
    """The maximum time in seconds to wait for a camera's connection, and for each of its frames."""
    again: bool = False
    """Also track the sequences that OUT has finished with this model and these settings, and replace their results
    even if they were edited or are of another target. Results of another input are never replaced."""
    submission: Literal["hot", "rgbt", "got10k"] | None = None
    """The benchmark format to write into OUT/submission. By default, the layout of the data set determines it."""
    batch: int | None = None
    """The maximum number of targets in one network call. By default 8 on a GPU or TPU, and 1 on a CPU."""


def main(options: Options) -> None:
    """Tracks the input and prints each result. Failed sequences are raised together at the end."""
    from data_pipelines.datasets.thermal_registration import parse_thermal_transform
    from experiments.tracking.config import TrackingConfig
    from experiments.tracking.console_output import PrintingListener, print_summary
    from experiments.tracking.inputs import find_input_sequences
    from experiments.tracking.planner import track_sequences

    cli.check_seed(options.seed)
    cli.check_timeout(options.timeout)
    config = TrackingConfig(
        **options.get_model_arguments(),
        batch=options.batch,
        box=[_parse_numbers(text, 4, "--box takes four numbers, x,y,w,h") for text in options.box],
        point=[_parse_numbers(text, 2, "--point takes two numbers, x,y") for text in options.point],
        first_mask=_parse_first_mask(options.first_mask),
        prompts=options.prompts,
        masks=options.masks,
        frames=options.frames,
        overlay=options.overlay,
        again=options.again,
        submission=options.submission,
    )
    sequences = find_input_sequences(
        options.input, options.build_sensor(), thermal=options.thermal, model=options.model, timeout=options.timeout
    )
    config = replace(config, thermal_transform=parse_thermal_transform(options.thermal_transform, sequences))
    report = track_sequences(sequences, options.out, config, PrintingListener(options))
    print_summary(report)
    report.raise_failures()


def _parse_numbers(text: str, count: int, requirement: str) -> list[float]:
    with suppress(ValueError):
        if len(numbers := list(map(float, text.strip("()[] ").replace(",", " ").split()))) == count:
            return numbers
    raise InputError(f"{requirement}, got {text!r}")


def _parse_first_mask(text: str) -> Literal["auto", "none"] | Path:
    return cast(Literal["auto", "none"], text) if text in ("auto", "none") else Path(text)


if __name__ == "__main__":
    cli.run(Options, main)
