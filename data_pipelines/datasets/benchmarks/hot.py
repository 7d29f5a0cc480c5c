"""The Hyperspectral Object Tracking challenge (HOT)."""

import csv
import io
import re
from pathlib import Path

from data_pipelines.datasets.layout import SubmittedTrack, VideoIdentity
from data_pipelines.io.annotations import read_text, write_boxes
from data_pipelines.io.directory_listing import DirectoryListing
from data_pipelines.io.sensor import Sensor
from mmft_jax.system.atomic_write import write_text

# HOT names its sensor in the frame directory (2020), or up to two directories above it (2023 and later).
SENSORS = {
    "hsi": Sensor(mosaic=4, assumed=True),
    "hsi-vis": Sensor(mosaic=4, assumed=True),
    "hsi-nir": Sensor(mosaic=5, assumed=True),
    "hsi-rednir": Sensor(mosaic=4, band_order=tuple(range(15)), assumed=True),  # its sixteenth band is all zero
}
_SENSOR_NAME_BY_BAND_COUNT = {25: "nir", 15: "rednir"}


def find_updated_videos(directory: Path) -> dict[str, Path]:
    """Returns the videos in HOT 2026's `update/HSI-*/`, if `directory` is the `HSI-*/` whose videos they replace."""
    name = directory.name.lower()
    if name == "hsi" or name not in SENSORS:
        return {}
    update = DirectoryListing.read(directory.parent).directories.get("update")
    replacements = update and DirectoryListing.read(update).directories.get(name)
    return DirectoryListing.read(replacements).directories if replacements else {}


def read_attributes(frame_directory: Path) -> set[str]:
    """Returns the tags, such as `OCC`, in the sequence's `description.txt`."""
    path = frame_directory / "description.txt"
    return set(re.findall(r"\b[A-Z]{2,3}\b", read_text(path))) if path.exists() else set()


def get_entry_name(sequence: VideoIdentity) -> str:
    """Returns `SENSOR-VIDEO`. The band count identifies the sensor if no directory names it."""
    return f"{sequence.sensor_name or _SENSOR_NAME_BY_BAND_COUNT.get(sequence.bands, 'vis')}-{sequence.video}"


def write_submission(directory: Path, tracks: dict[str, SubmittedTrack], tracker_name: str) -> None:
    """Writes one text file for each video, as in 2023, and one CSV table of all videos, as in 2026."""
    (directory / "hot-2023").mkdir(exist_ok=True)
    table = io.StringIO()
    writer = csv.writer(table, lineterminator="\n")
    writer.writerow(["ID", "x", "y", "width", "height"])
    for name, track in tracks.items():
        write_boxes(directory / "hot-2023" / f"{name}.txt", track.boxes, separator="\t")
        writer.writerows([f"{name}_{number}", *box] for number, box in enumerate(track.boxes.tolist(), start=1))
    write_text(directory / "hot-2026.csv", table.getvalue())
