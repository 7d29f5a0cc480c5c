"""Packs a data set's training split into a few large files.

mmft prepare GOT-10k --out prepared/got10k
"""

from dataclasses import dataclass
from pathlib import Path

import tyro

from experiments.common import cli


@dataclass(frozen=True, kw_only=True)
class Options(cli.SensorOptions):
    """Write a training split as a TFDS data set in ArrayRecord files. Training takes OUT as --data."""

    input: tyro.conf.Positional[Path]
    """GOT-10k, HOT, an RGB-thermal data set, or any other directory that training reads."""
    out: Path
    """The output directory."""


def main(options: Options) -> None:
    """Writes the prepared data set."""
    from data_pipelines.datasets.selection import find_annotated_videos
    from data_pipelines.datasets.tfds_builders import write_prepared_data

    videos = find_annotated_videos(options.input, options.build_sensor(), skip_video_files=True)
    with cli.create_progress_bar() as progress:
        task = progress.add_task("preparing", total=len(videos), note="")
        data_set_directory = write_prepared_data(videos, options.out, lambda: progress.advance(task))
    cli.console.print(f"{len(videos)} videos of {sum(map(len, videos))} frames are in {data_set_directory}")
    cli.console.print(f"Train on them with --data {options.out}")


if __name__ == "__main__":
    cli.run(Options, main)
