"""Writes synthetic clips.

mmft generate --out data/spectral --clips 40
mmft generate --out data/rgb --bands 3
mmft generate --out data/rgbt --thermal
"""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from data_pipelines.synthetic.config import ClipConfig
from experiments.common import cli


@dataclass(frozen=True, kw_only=True)
class Options(ClipConfig):
    """Write seeded synthetic clips: hyperspectral with metamers, RGB, or RGB-thermal."""

    out: Path
    """Directory of the data set. The clips are written to OUT/SPLIT."""
    split: Literal["train", "val", "test"] = "train"
    """Different splits have different clips, even with the same seed."""
    photos: Path | None = None
    """RGB videos from which backgrounds and objects are cropped, instead of procedural ones. Requires --bands 3 or
    --thermal."""
    seed: int = 0
    """The same seed and options produce identical clips."""


def main(options: Options) -> None:
    """Writes the clips of one split."""
    from data_pipelines.datasets.selection import find_training_videos
    from data_pipelines.synthetic.clips import write_clips
    from data_pipelines.synthetic.photos import Photos

    cli.check_seed(options.seed)
    photos = Photos(find_training_videos(options.photos, skip_video_files=True)) if options.photos else None
    with cli.create_progress_bar() as progress:
        task = progress.add_task(f"generating {options.out.name}/{options.split}", total=options.clips, note="")
        for _ in write_clips(options.out, options.split, options, options.seed, photos):
            progress.advance(task)


if __name__ == "__main__":
    cli.run(Options, main)
