"""Writes results in the formats that benchmarks' servers and toolkits accept."""

import logging
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from data_pipelines.datasets.layout import SubmissionFormat, SubmittedTrack
from data_pipelines.datasets.layouts import get_layout_table
from data_pipelines.datasets.sequence import VideoSequence
from mmft_jax.errors import InputError

_LOGGER = logging.getLogger(__name__)


class SubmissionEntry(NamedTuple):
    """A sequence and its result."""

    sequence: VideoSequence
    boxes: Float[np.ndarray, "frames 4"]
    seconds: list[float]


def write_submission(output_directory: Path, entries: list[SubmissionEntry], submission: str | None) -> Path | None:
    """Writes `output_directory/submission`, and logs the cause whenever a benchmark's sequence is not in it.

    Args:
        output_directory: The results directory. Its name is the tracker's name.
        entries: The tracked sequences. A training split is omitted, unless there is no other.
        submission: The name of the format. If None, each sequence's layout decides.

    Returns:
        The submission directory, or None if nothing was written.

    Raises:
        InputError: If `submission` is set, and is unknown or two videos have the same name.
    """
    formats = get_layout_table().submission_formats
    if submission and submission not in formats:
        raise InputError(f"`submission` must be one of {', '.join(formats)}, got {submission!r}")
    entries = [entry for entry in entries if entry.sequence.split != "train"] or entries
    groups: dict[SubmissionFormat, list[SubmissionEntry]] = defaultdict(list)
    omitted_names = []
    for entry in entries:
        if submission_format := formats[submission] if submission else entry.sequence.layout.submission:
            groups[submission_format].append(entry)
        else:
            omitted_names.append(entry.sequence.name)
    if groups and omitted_names:
        _LOGGER.warning(
            f"The submission omits {len(omitted_names)} sequence(s) of no benchmark, such as {omitted_names[0]}."
        )
    directory = None
    for submission_format, group in groups.items():
        tracks = {
            submission_format.get_entry_name(entry.sequence): SubmittedTrack(entry.boxes, entry.seconds)
            for entry in group
        }
        if len(tracks) < len(group):
            cause = "a submission cannot hold two videos of one name: track one split at a time"
            if submission:
                raise InputError(cause)
            _LOGGER.warning(f"No {submission_format.name} submission was written, because {cause}.")
        elif not submission and len(group) == 1 and group[0].sequence.split is None:  # it would replace a complete one
            _LOGGER.warning(
                f"No submission was written for a single sequence: `submission={submission_format.name}` writes one."
            )
        else:
            directory = output_directory / "submission"
            directory.mkdir(exist_ok=True)
            submission_format.write_files(directory, tracks, output_directory.resolve().name)
    return directory
