"""GTOT, RGBT210, RGBT234 and LasHeR."""

from pathlib import Path

import numpy as np
from jaxtyping import Float

from data_pipelines.datasets.layout import SubmittedTrack
from data_pipelines.io.annotation_formats import read_ground_truth
from data_pipelines.io.annotations import write_boxes
from mmft_jax import boxes
from mmft_jax.evaluation import PROTOCOLS, ScoringProtocol


def read_corner_boxes(path: Path) -> Float[np.ndarray, "rows 4"]:
    """Reads GTOT's rows of `x1, y1, x2, y2` as `x, y, w, h`."""
    return boxes.points_to_xywh(read_ground_truth(path).rows.reshape(-1, 2, 2))


def resolve_protocol(protocols: set[ScoringProtocol], annotation_pairs: list[tuple[Path, ...]]) -> ScoringProtocol:
    """Distinguishes LasHeR, which repeats one annotation in all of a video's files, from RGBT234.

    Args:
        protocols: Those of the sequences' layouts.
        annotation_pairs: The visible and the thermal annotation of each sequence that has both.
    """
    are_identical = all(
        np.array_equal(read_ground_truth(visible).rows, read_ground_truth(thermal).rows, equal_nan=True)
        for visible, thermal in annotation_pairs
    )
    has_init_file = PROTOCOLS["lasher"] in protocols or any(
        visible.with_name("init.txt").exists() for visible, _ in annotation_pairs
    )
    return PROTOCOLS["lasher" if are_identical and has_init_file else "rgbt234"]


def write_submission(directory: Path, tracks: dict[str, SubmittedTrack], tracker_name: str) -> None:
    """Writes `TRACKER_VIDEO.txt` files of four corners, which the benchmarks' toolkits read."""
    (directory / "rgbt").mkdir(exist_ok=True)
    for name, track in tracks.items():
        x, y, w, h = track.boxes.T
        corners = np.column_stack([x, y, x + w, y, x + w, y + h, x, y + h])
        write_boxes(directory / "rgbt" / f"{tracker_name}_{name}.txt", corners, separator=" ")
