"""Registers the thermal camera of a sequence to its visible camera."""

import math
from contextlib import ExitStack, closing, suppress
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Literal, cast

import numpy as np

from data_pipelines.datasets.sequence import VideoSequence
from data_pipelines.io.frame_sources import RandomAccessSource
from data_pipelines.io.raw_frame import DamagedFrameError
from data_pipelines.io.video_sources import CameraSource, open_cameras
from data_pipelines.registration.estimation import MAX_PAIR_COUNT, FramePair, Registration, estimate_transform
from data_pipelines.registration.geometry import Homography, get_size, warp_thermal
from data_pipelines.registration.transform_files import read_transform
from mmft_jax.errors import InputError

ThermalTransform = Literal["auto", "none"] | Homography
"""Estimate the transform, only resize the thermal frames, or apply a homography from thermal to visible pixels."""

_MAX_DECODED_FRAME_COUNT = 120  # of a video file, which is decoded again for tracking


def parse_thermal_transform(text: str, sequences: list[VideoSequence]) -> ThermalTransform:
    """Returns `auto`, `none`, or the homography in the file that `text` names.

    Raises:
        InputError: If the file is missing or invalid, or none of `sequences` has thermal frames to apply it to.
    """
    if text in ("auto", "none"):
        return cast(ThermalTransform, text)
    if not Path(text).is_file():
        raise InputError(f"`thermal_transform` must be auto, none or a file with a 3x3 matrix, got {text!r}")
    if not any(sequence.thermal for sequence in sequences):
        raise InputError(f"`thermal_transform` is {text}, but the input has no thermal frames: set `thermal`")
    return read_transform(Path(text))


def register_thermal(sequence: VideoSequence, transform: ThermalTransform) -> tuple[VideoSequence, Registration | None]:
    """Estimates or applies the transform of the thermal camera.

    Args:
        sequence: The input. Up to `MAX_PAIR_COUNT` of its frame pairs are used.
        transform: The source of the homography.

    Returns:
        The sequence with registered frames, which is `sequence` itself if the plain resize applies, and the
        registration, which is None if `transform` is `none` or there is no thermal camera.

    Raises:
        InputError: If no frame pair is readable, a supplied homography leaves no thermal pixel in the visible frame,
            or the cameras' labels show a misalignment that remains uncorrected.
    """
    if sequence.thermal is None:
        return sequence, None
    registration: Registration | None
    if isinstance(transform, str):
        registration = estimate_transform(_sample_frame_pairs(sequence)) if transform == "auto" else None
        if sequence.has_misaligned_labels and (registration is None or registration.is_default):
            cause = "no transform could be estimated" if registration else "`thermal_transform` is none"
            raise InputError(
                f"the labelled boxes of {sequence.path} and {sequence.thermal.path} do not overlap, so the cameras are "
                f"not aligned, and {cause}: pass `thermal_transform=FILE`, or track each camera separately"
            )
    else:
        registration = _build_registration(sequence, transform)
    if registration is None or registration.is_default:
        return sequence, registration
    return replace(sequence, thermal_homography=registration.homography), registration


def _build_registration(sequence: VideoSequence, homography: Homography) -> Registration:
    ((visible, thermal),) = _read_leading_pairs(sequence, frame_count=1)
    if np.isnan(warp_thermal(np.ones(thermal.shape[:2]), homography, get_size(visible))).all():
        raise InputError(
            f"{sequence.path}: `thermal_transform` maps every thermal pixel outside the visible frame: "
            f"{homography.tolist()} must map thermal to visible pixel coordinates"
        )
    return Registration(
        homography=homography, visible_size=get_size(visible), thermal_size=get_size(thermal), confidence=None
    )


def _sample_frame_pairs(sequence: VideoSequence) -> list[FramePair]:
    """Returns pairs spread over a directory or over the start of a video file, or the first pair of two cameras."""
    assert sequence.thermal is not None
    pairs = []
    if all(isinstance(camera.source, RandomAccessSource) for camera in (sequence, sequence.thermal)):
        visible = replace(sequence, thermal=None)
        for index in np.unique(np.linspace(0, len(sequence) - 1, MAX_PAIR_COUNT, dtype=int)).tolist():
            with suppress(InputError):  # tracking reports it at that frame
                pairs.append((visible.read_frame(index), sequence.thermal.read_frame(index)))
    return pairs or _read_leading_pairs(sequence, min(max(len(sequence), 1), _MAX_DECODED_FRAME_COUNT))


def _read_leading_pairs(sequence: VideoSequence, frame_count: int) -> list[FramePair]:
    """Returns up to `MAX_PAIR_COUNT` evenly spaced pairs among the first `frame_count` readable ones."""
    assert sequence.thermal is not None
    pairs: list[FramePair] = []
    with ExitStack() as stack:
        if isinstance(sequence.source, CameraSource) and isinstance(sequence.thermal.source, CameraSource):
            # Separate connections would yield frames that are not simultaneous.
            visible, thermal = stack.enter_context(open_cameras([sequence.source, sequence.thermal.source])).cameras
            sequence = replace(sequence, source=visible, thermal=replace(sequence.thermal, source=thermal))
        frames = stack.enter_context(closing(sequence.iter_camera_frames()))
        readable_pairs = ((pair[0], pair[1]) for pair in frames if not isinstance(pair, DamagedFrameError))
        try:
            pairs.extend(islice(readable_pairs, 0, frame_count, math.ceil(frame_count / MAX_PAIR_COUNT)))
        except InputError:
            if not pairs:  # otherwise tracking reports it at that frame
                raise
    if not pairs:
        raise InputError(f"{sequence.path} has no readable pair of a visible and a thermal frame")
    return pairs
