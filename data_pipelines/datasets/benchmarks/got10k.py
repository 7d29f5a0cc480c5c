"""GOT-10k."""

import re
import zipfile
from contextlib import suppress
from pathlib import Path

import numpy as np

from data_pipelines.datasets.layout import SubmittedTrack
from data_pipelines.io.annotation_formats import read_ground_truth
from data_pipelines.io.annotations import read_text
from mmft_jax.errors import InputError
from mmft_jax.system.atomic_write import write_atomically

_METADATA_FILE = "meta_info.ini"


def is_listed_video(frame_directory: Path, annotation: Path) -> bool:
    """Distinguishes GOT-10k from VOT, which also has `list.txt`. A test video has no labels, and only a first box."""
    if frame_directory != annotation.parent:
        return False
    if frame_directory.name.lower().startswith("got-10k") or annotation.with_name(_METADATA_FILE).exists():
        return True
    with suppress(InputError):  # a malformed annotation is reported when its boxes are needed
        return len(read_ground_truth(annotation).rows) == 1
    return False


def read_frame_size(annotation: Path) -> tuple[float, float] | None:
    """Returns the width and height in the `meta_info.ini` beside `annotation`, if there is one."""
    path = annotation.with_name(_METADATA_FILE)
    if path.exists() and (match := re.search(r"resolution\W+(\d+)\W+(\d+)", read_text(path))):
        return float(match[1]), float(match[2])
    return None


def write_submission(directory: Path, tracks: dict[str, SubmittedTrack], tracker_name: str) -> None:
    """Writes the archive for the evaluation server, with each video's boxes and frame times."""
    with (
        write_atomically(directory / "got10k.zip") as partial_path,
        zipfile.ZipFile(partial_path, "w", zipfile.ZIP_DEFLATED) as archive,
    ):
        for name, track in tracks.items():
            for ending, rows, number_format in (("001", track.boxes, "%.3f"), ("time", track.seconds, "%.6f")):
                with archive.open(f"{name}/{name}_{ending}.txt", "w") as member:
                    np.savetxt(member, rows, fmt=number_format, delimiter=",")
