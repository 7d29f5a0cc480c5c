"""Builds a sequence's targets from the settings or from its mask files, and checks their prompts."""

from collections import defaultdict
from contextlib import closing
from pathlib import Path

import numpy as np

from data_pipelines.datasets.sequence import VideoSequence
from data_pipelines.io.frame_sources import DirectorySource
from data_pipelines.io.mask_files import MAX_TARGET_NUMBER
from data_pipelines.io.raw_frame import DamagedFrameError
from experiments.tracking.config import TrackingConfig
from experiments.tracking.job import Job
from experiments.tracking.prompt_files import PromptRow, read_prompts
from experiments.tracking.prompts import BoxPrompt, MaskPrompt, PointPrompt, Prompt, Target
from mmft_jax.errors import InputError


def build_specified_targets(config: TrackingConfig) -> list[Target]:
    """Returns the targets of `config.box`, `point`, `first_mask` and `prompts`, in order of their numbers.

    Raises:
        InputError: If a file is invalid, a target has different prompts in one frame, or a correction is not a box.
    """
    first_prompts: list[Prompt] = [BoxPrompt(origin="`box`", box=np.array(box, dtype=float)) for box in config.box]
    first_prompts += [PointPrompt(origin="`point`", x=x, y=y) for x, y in config.point]
    rows = [PromptRow(0, number, prompt) for number, prompt in enumerate(first_prompts, start=1)]
    if isinstance(config.first_mask, Path):
        if not (mask_prompts := MaskPrompt.read_all(config.first_mask)):
            raise InputError(f"the mask {config.first_mask} is empty: every pixel is background")
        rows += [PromptRow(0, prompt.number, prompt) for prompt in mask_prompts]
    if config.prompts:
        rows += read_prompts(config.prompts)

    prompts_by_number: dict[int, dict[int, Prompt]] = defaultdict(dict)
    for index, number, prompt in sorted(rows, key=lambda row: (row.target_number, row.frame_index)):
        prompts = prompts_by_number[number]
        if (other := prompts.setdefault(index, prompt)).fingerprint != prompt.fingerprint:
            raise InputError(
                f"{prompt.origin}: target {number} already has another prompt in frame {index + 1}, from {other.origin}"
            )
        if len(prompts) > 1 and not isinstance(prompt, BoxPrompt):
            raise InputError(f"{prompt.origin}: a point can only start a target, so this correction needs w and h")
    if config.masks and len(prompts_by_number) > MAX_TARGET_NUMBER:
        raise InputError(f"`masks` supports up to {MAX_TARGET_NUMBER} targets, got {len(prompts_by_number)}")
    return [Target(number, prompts) for number, prompts in prompts_by_number.items()]


def find_mask_prompts(sequence: VideoSequence, index: int) -> list[MaskPrompt]:
    """Returns a prompt for each target in the mask file of frame `index` of `sequence`, if that file exists."""
    masks = sequence.masks
    if not isinstance(masks, DirectorySource) or len(masks) != len(sequence):
        return []
    path = masks.path / masks.names[index]
    return MaskPrompt.read_all(path) if path.exists() else []


def check_prompts(job: Job) -> None:
    """Raises `InputError` for a prompt that does not fit the frames of `job`, which tracking would report late."""
    if job.is_live:  # the trackers check the prompts on a sample frame, before the recording starts
        return
    with closing(job.sequence.iter_frames_or_errors()) as frames:
        height, width = next(frame for frame in frames if not isinstance(frame, DamagedFrameError)).shape[:2]
    for target in job.targets:
        for index, prompt in target.prompts.items():
            try:
                prompt.check_frame_size(width, height)
            except InputError as error:
                raise InputError(f"{prompt.origin}: {error}") from error
            if index and index >= job.frame_count > 0:
                raise InputError(
                    f"{prompt.origin}: frame {index + 1} is after the last frame of {job.sequence.path}, "
                    f"{job.frame_count}"
                )
        if job.max_frame_count and target.start_index >= job.max_frame_count:
            raise InputError(
                f"{target.first_prompt.origin}: target {target.number} first appears in frame "
                f"{target.start_index + 1}, but tracking ends at `frames={job.max_frame_count}`"
            )
