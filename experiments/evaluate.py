"""Scores result files against a benchmark's annotations.

mmft evaluate --truth HOT/test --results results/ours results/theirs --out report
"""

import json
from base64 import b64encode
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import tyro

from experiments.common import cli
from experiments.common.output_files import Manifest, create_staging_directory
from mmft_jax.errors import InputError
from mmft_jax.system.atomic_write import write_text

if TYPE_CHECKING:
    from data_pipelines.datasets.sequence import VideoSequence
    from data_pipelines.scoring import Evaluation

_RELEASE_0_3_FILES = (
    "scores.json",
    "report.html",
    *(f"{name}.{suffix}" for name in ("success", "precision", "radar") for suffix in ("png", "pdf")),
    *(
        f"tables/{name}.{suffix}"
        for name in ("overall", "comparisons", "attributes", "sequences")
        for suffix in ("csv", "tex")
    ),
)


@dataclass(frozen=True, kw_only=True)
class Options(cli.SensorOptions):
    """Score trackers, and write scores.json, tables, plots and report.html."""

    truth: Path
    """A data set, or its annotations alone. Frames are used only to illustrate the report."""
    results: Annotated[list[list[Path]], tyro.conf.UseAppendAction, tyro.conf.arg(metavar="DIR [DIR ...]")]
    """A directory with one tracker's result files, or with a subdirectory for each tracker. NAME/seed-N are runs of
    the tracker NAME."""
    out: Path
    """The output directory."""
    protocol: Literal[cli.ProtocolName, "long-term"] | None = None
    """By default, the layout of --truth determines it. long-term adds VOT's tracking precision, recall and F-score,
    from the boxes and the confidence files."""
    attributes: Path | None = None
    """A table of 0 and 1 with a row for each sequence. By default, attributes.csv in or beside --truth."""
    sequences: Annotated[list[str] | None, tyro.conf.arg(metavar="NAME|FILE [NAME|FILE ...]")] = None
    """Score only these sequences: names, or text files with one name on each line. Every output is marked as a
    subset."""
    subset_name: str | None = None
    """The subset's name in the outputs. By default, the stem of its list file."""
    ignore_masks: bool = False
    """Do not score J and F. By default they are scored if the results and --truth have masks."""
    videos: Annotated[list[str] | None, tyro.conf.arg(metavar="all|NAME|FILE [NAME|FILE ...]")] = None
    """Write videos/NAME.mp4 with every tracker's box, for all scored sequences or for those named."""
    seed: int = 0
    """The seed of the bootstrap."""


def main(options: Options) -> None:
    """Scores the results, writes the report and prints its tables."""
    from data_pipelines.scoring import evaluate
    from experiments.reports import evaluation_plots, evaluation_tables, html_report

    cli.check_seed(options.seed)
    if not (result_directories := list(chain.from_iterable(options.results))):
        raise InputError("--results requires a directory of result files")
    evaluation = evaluate(
        options.truth,
        result_directories,
        options.protocol,
        options.attributes,
        sequences=options.sequences,
        subset_name=options.subset_name,
        ignore_masks=options.ignore_masks,
    )
    sensor = options.build_sensor()
    report_sequences = {
        name: replace(sequence, sensor=sequence.sensor.apply_overrides(sensor))
        for name, sequence in evaluation.sequences.items()
    }
    evaluation = replace(evaluation, sequences=report_sequences)
    video_sequences = _select_video_sequences(list(report_sequences.values()), options.videos)
    summary = evaluation.summary(options.seed)
    tables = evaluation_tables.build_tables(evaluation, summary)
    manifest = Manifest(options.out, "evaluate")
    if not manifest.path.exists() and _has_unlisted_report(options.out):
        manifest.adopt_files(_RELEASE_0_3_FILES)
    with create_staging_directory(options.out) as directory:
        (directory / "tables").mkdir()
        write_text(directory / "scores.json", json.dumps(summary, indent=2) + "\n")
        for name, table in tables.items():
            table.write(directory / "tables" / name)
        plot_paths = evaluation_plots.write_overall_plots(directory, evaluation)
        attribute_plot_paths = evaluation_plots.write_attribute_plots(directory / "attributes", evaluation)
        html_report.write_report(directory / "report.html", evaluation, tables, plot_paths, attribute_plot_paths)
        if video_sequences:
            manifest.check_files(directory)  # a conflict is reported before the videos are encoded
            _write_videos(directory / "videos", evaluation, video_sequences)
        manifest.publish_files(directory, remove_stale=True)
    for table in reversed(tables.values()):  # the overall table is last, so that it remains visible
        table.print()
    notes = [cli.format_message(note, options) for note in evaluation.notes]
    cli.console.print(*notes, f"See {options.out / 'report.html'}", sep="\n")


def _select_video_sequences(sequences: list["VideoSequence"], entries: list[str] | None) -> list["VideoSequence"]:
    """Returns the sequences that --videos names, or raises `InputError` if one has no frames."""
    from data_pipelines.scoring.subsets import select_sequences

    if entries is None:
        return []
    selected = sequences if entries in ([], ["all"]) else select_sequences(sequences, entries, "videos")
    if frameless := [sequence for sequence in selected if not len(sequence)]:
        raise InputError(f"--videos requires frames, but {frameless[0].annotation} has none")
    return selected


def _write_videos(directory: Path, evaluation: "Evaluation", sequences: list["VideoSequence"]) -> None:
    from experiments.reports.comparison_video import write_comparison_video

    directory.mkdir()
    with cli.create_progress_bar() as progress:
        task = progress.add_task("writing videos", total=len(sequences), note="")
        for sequence in sequences:
            progress.update(task, note=sequence.name)
            write_comparison_video(directory / f"{sequence.name}.mp4", evaluation, sequence.name)
            progress.advance(task)


def _has_unlisted_report(directory: Path) -> bool:
    """Whether `directory` has a report of release 0.3.0, which wrote no manifest. Its page embeds its plot."""
    page_path = directory / "report.html"
    plot_path = directory / "success.png"
    return page_path.is_file() and plot_path.is_file() and b64encode(plot_path.read_bytes()) in page_path.read_bytes()


if __name__ == "__main__":
    cli.run(Options, main)
