"""Runs the complete method on synthetic video, without any download.

mmft demo --out runs/demo

It writes RGB clips and hyperspectral clips with metamers, runs both training steps on `mmft-tiny`, and tracks
unseen clips with three models: the base alone on false colour, the result of step 1, and the result of step 2.
"""

import json
import shutil
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from experiments import finetune_hsi, pretrain_rgb
from experiments.common import cli
from mmft_jax.errors import InputError
from mmft_jax.system.atomic_write import write_text

if TYPE_CHECKING:  # `--help` does not import NumPy or OpenCV
    from data_pipelines.scoring import Evaluation

_MODEL = "mmft-tiny"
_TRACKER_NAMES = ("false-colour", "step-1", "step-2")
_DATA_LABEL = "generated data"
_PROTOCOL = "hot"
_OVERLAY_CLIP_COUNT = 4
_OVERLAY_FRAME_RATE = 12


@dataclass(frozen=True, kw_only=True)
class Options:
    """Generate videos, run both training steps, track unseen clips and score them."""

    out: Path = Path("runs/demo")
    """The output directory. The same command resumes it."""
    seed: int = 0
    """The seed of the clips and of training."""
    steps: int = 500
    """The number of training steps of step 2. Step 1 has a tenth as many."""
    clips: int = 24
    """The number of test clips. Ten times as many short clips are generated for training."""
    colour_only: bool = False
    """A control: reduce every cube to its false colour, so that step 2 cannot gain from spectra."""


def main(options: Options) -> None:
    """Runs every stage of the demo that is not finished, and writes the scores, a plot and an overlay."""
    from data_pipelines.datasets.discovery import find_sequences
    from data_pipelines.scoring import evaluate
    from experiments.tracking.config import TrackingConfig
    from experiments.tracking.console_output import ProgressListener
    from experiments.tracking.planner import track_sequences

    cli.check_seed(options.seed)
    if min(options.steps, options.clips) < 1:
        raise InputError(f"--steps and --clips must be at least 1, got {options.steps} and {options.clips}")
    _prepare_output_directory(options)
    _generate_data_sets(options)
    models = [_MODEL, *_train_models(options)]
    test_directory = options.out / "hsi" / "test"
    sequences = find_sequences(test_directory)
    result_directories = [options.out / "results" / name for name in _TRACKER_NAMES]
    for model, directory in zip(models, result_directories, strict=True):
        track_sequences(sequences, directory, TrackingConfig(model=str(model)), ProgressListener()).raise_failures()
    evaluation = evaluate(test_directory, result_directories, _PROTOCOL)
    data_label = f"{_DATA_LABEL}, colour only" if options.colour_only else _DATA_LABEL
    markdown = _write_scores(evaluation, options, data_label)
    _write_overlay(evaluation, options.out / "overlay.mp4", data_label)
    cli.console.print(f"\n{markdown}\nSee success.png and overlay.mp4 in {options.out}")


def _prepare_output_directory(options: Options) -> None:
    """Creates `options.out`. It raises `InputError` unless that is empty or has a demo with the same settings."""
    settings = {name: value for name, value in asdict(options).items() if name != "out"}
    settings_path = options.out / "demo.json"
    text = json.dumps({"data": _DATA_LABEL, **settings})
    if settings_path.exists() and (stored_text := settings_path.read_text()) != text:
        raise InputError(f"{options.out} holds a demo with other settings, {stored_text}: choose a new --out")
    if not settings_path.exists() and any(options.out.glob("[!.]*")):
        raise InputError(f"{options.out} holds other files: choose a new --out")
    options.out.mkdir(parents=True, exist_ok=True)
    settings_path.write_text(text)


def _generate_data_sets(options: Options) -> None:
    from data_pipelines.synthetic.clips import write_clips
    from data_pipelines.synthetic.config import ClipConfig

    data_sets = {
        "rgb": {"train": ClipConfig(clips=4 * options.clips, frames=4, stride=9, bands=3)},
        "hsi": {
            "train": ClipConfig(clips=10 * options.clips, frames=4, stride=9, colour_only=options.colour_only),
            "test": ClipConfig(clips=options.clips, frames=50, colour_only=options.colour_only),
        },
    }
    with cli.create_progress_bar() as progress:
        for name, splits in data_sets.items():
            if (options.out / name).exists():
                continue
            staging_directory = options.out / f".{name}.partial"
            shutil.rmtree(staging_directory, ignore_errors=True)
            for split, config in splits.items():
                task = progress.add_task(f"generating {name}/{split}", total=config.clips, note="")
                for _ in write_clips(staging_directory, split, config, options.seed):
                    progress.advance(task)
            staging_directory.rename(options.out / name)


def _train_models(options: Options) -> tuple[Path, Path]:
    """Returns the run directories of step 1 and step 2."""
    step_1_directory = options.out / "step-1"
    step_2_directory = options.out / "step-2"
    step_1_options = pretrain_rgb.Options(
        model=_MODEL,
        data=[options.out / "rgb"],
        out=step_1_directory,
        steps=max(options.steps // 10, 1),
        seed=options.seed,
    )
    step_2_options = finetune_hsi.Options(
        init=step_1_directory, data=[options.out / "hsi"], out=step_2_directory, steps=options.steps, seed=options.seed
    )
    pretrain_rgb.main(step_1_options)
    finetune_hsi.main(step_2_options)
    return step_1_directory, step_2_directory


def _write_scores(evaluation: "Evaluation", options: Options, data_label: str) -> str:
    """Writes `scores.json`, `scores.md` and the success plot, and returns the Markdown."""
    from experiments.reports.plots import write_success_plot
    from experiments.reports.table import Table

    scores = {name: evaluation.score(name) for name in _TRACKER_NAMES}
    summary = {
        name: {"auc": score.auc, "precision": score.precision, "protocol": _PROTOCOL, "data": data_label}
        for name, score in scores.items()
    }
    write_text(options.out / "scores.json", json.dumps(summary, indent=2) + "\n")
    clip_count = len(evaluation.sequences)
    markdown = Table(
        title=f"Scores on {data_label}: {clip_count} unseen clips, seed {options.seed}, {_PROTOCOL} protocol.",
        header=["Tracker", "AUC", "Precision"],
        rows=[[name, score.auc, score.precision] for name, score in scores.items()],
    ).format_markdown()
    write_text(options.out / "scores.md", markdown)
    write_success_plot(options.out / "success", scores, evaluation.protocol, f"Success on {data_label}")
    return markdown


def _write_overlay(evaluation: "Evaluation", path: Path, data_label: str) -> None:
    from experiments.reports.overlay_rendering import BLUE, GREEN, ORANGE, WHITE, OverlayRenderer
    from experiments.reports.video_writer import open_video_writer

    colours = dict(zip(_TRACKER_NAMES, (ORANGE, BLUE, GREEN), strict=True))
    with open_video_writer(path, rate=_OVERLAY_FRAME_RATE) as write_image:
        for number, clip in enumerate(list(evaluation.sequences.values())[:_OVERLAY_CLIP_COUNT], start=1):
            renderer = OverlayRenderer.from_sequence(clip)
            tracks = {name: evaluation.runs[name][0][clip.name].boxes for name in _TRACKER_NAMES}
            for index, frame in enumerate(clip):
                marks = [(name, boxes[index], colours[name]) for name, boxes in tracks.items()]
                marks.append(("truth", clip.boxes[index], WHITE))
                write_image(renderer.render_overlay(frame, marks, f"{data_label}: clip {number}, frame {index + 1}"))


if __name__ == "__main__":
    cli.run(Options, main)
