"""Finds the sequences of `track` and their targets, and checks that no result replaces an input."""

from dataclasses import replace
from pathlib import Path

import numpy as np
from jaxtyping import Bool

from data_pipelines.datasets.discovery import add_thermal, find_sequences
from data_pipelines.datasets.sequence import MASKS, VideoSequence
from data_pipelines.io.sensor import Sensor
from data_pipelines.io.video_sources import CameraSource
from experiments.tracking.config import TrackingConfig
from experiments.tracking.job import Job
from experiments.tracking.prompts import BoxPrompt, Target
from experiments.tracking.targets import check_prompts, find_mask_prompts
from mmft_jax import boxes
from mmft_jax.errors import InputError
from mmft_jax.modality import Modality
from mmft_jax.models.registry import get_default_model, get_modalities
from mmft_jax.rgbt_normalisation import RGBT_CHANNEL_COUNT


def find_input_sequences(
    source: str, sensor: Sensor, *, thermal: str | None, model: str | None, timeout: float
) -> list[VideoSequence]:
    """Finds the sequences of `source`, and pairs them with those of `thermal`.

    Args:
        source: A video file, a camera, a sequence or a directory of sequences.
        sensor: How to read its frames.
        thermal: The corresponding thermal source, if it is separate.
        model: The selected model, which must support `thermal`.
        timeout: The maximum wait in seconds for a camera's connection, and for each of its frames.
    """
    sequences = find_sequences(source, sensor)
    if thermal:
        if model and Modality.RGB_THERMAL not in get_modalities(model):
            default_model = get_default_model(Modality.RGB_THERMAL)
            raise InputError(f"{model} takes no thermal frames: omit `thermal`, or use `model={default_model}`")
        sequences = add_thermal(sequences, thermal)
    return [_configure_cameras(sequence, timeout) for sequence in sequences]


def _configure_cameras(sequence: VideoSequence, timeout: float) -> VideoSequence:
    thermal = sequence.thermal
    if thermal and isinstance(sequence.source, CameraSource) != isinstance(thermal.source, CameraSource):
        raise InputError(f"{sequence.path} and {thermal.path} cannot be paired: only one is a camera")
    if not isinstance(sequence.source, CameraSource):
        return sequence
    if thermal and isinstance(thermal.source, CameraSource):
        label = Path(f"thermal-{thermal.path}")  # otherwise two streams have the same label
        thermal = replace(thermal, source=replace(thermal.source, path=label, timeout=timeout))
    return replace(sequence, source=replace(sequence.source, timeout=timeout), thermal=thermal)


def create_job(
    sequence: VideoSequence, targets: list[Target], config: TrackingConfig, modalities: frozenset[Modality]
) -> Job:
    """Returns the job that tracks `targets`, or else the annotated targets of `sequence`.

    Args:
        sequence: The input. Its thermal frames are ignored if `modalities` excludes them.
        targets: The targets that `config` specifies, if any.
        config: The settings.
        modalities: The modalities that the model supports.

    Raises:
        InputError: If there is no target, a prompt does not fit the frames, or the model cannot track them.
    """
    if sequence.thermal and Modality.RGB_THERMAL not in modalities:
        sequence = replace(sequence, thermal=None)
    is_annotated = not targets
    has_row = None
    if targets:
        sequence = sequence.without_annotation()  # the target may not be the annotated one
    elif sequence.annotation is None:
        targets = _find_mask_targets(sequence, config)
    else:
        target, has_row = _find_annotated_target(sequence, config)
        targets = [target]
    sequence.check_thermal()
    job = Job(
        sequence=sequence,
        modality=choose_modality(sequence, config.model, modalities),
        targets=targets,
        is_annotated=is_annotated,
        has_row=has_row,
        has_overlay=config.overlay,
        has_masks=config.masks,
        max_frame_count=config.frames,
        thermal_transform=config.thermal_transform,
    )
    if not is_annotated:
        check_prompts(job)
    return job


def _find_mask_targets(sequence: VideoSequence, config: TrackingConfig) -> list[Target]:
    """Returns the targets in the first non-empty mask of a sequence that has no annotated box."""
    if config.first_mask == "auto":
        for index in range(len(sequence.masks or ())):
            if prompts := find_mask_prompts(sequence, index):
                return [Target(prompt.number, {index: prompt}) for prompt in prompts]
    raise InputError(
        f"{sequence.path} has no annotation file: specify the target with `box=x,y,w,h`, `point=x,y`, "
        "`first_mask=FILE` or `prompts=FILE`, or draw it on the page of `mmft annotate INPUT --out DIR`"
    )


def _find_annotated_target(
    sequence: VideoSequence, config: TrackingConfig
) -> tuple[Target, Bool[np.ndarray, "frames"] | None]:
    """Returns the target of the first annotated box, with that frame's mask if it applies, and the job's `has_row`."""
    frame_index, box = sequence.find_start()
    has_row = _select_existing_frames(sequence) if frame_index else None
    row_index = frame_index if has_row is None else int(has_row[:frame_index].sum())
    if config.masks and config.first_mask == "auto" and (prompts := find_mask_prompts(sequence, frame_index)):
        prompt = max(prompts, key=lambda prompt: float(boxes.compute_iou(prompt.box, box)))
        return Target(prompt.number, {row_index: prompt}), has_row
    return Target(1, {row_index: BoxPrompt(origin=str(sequence.annotation), box=box)}), has_row


def _select_existing_frames(sequence: VideoSequence) -> Bool[np.ndarray, "frames"] | None:
    """Returns which frames have a file if the annotation starts before the first file, and otherwise None."""
    visible_sequence = replace(sequence, thermal=None)
    if visible_sequence.has_frame(0):
        return None
    has_file = np.array([visible_sequence.has_frame(index) for index in range(len(sequence))])
    return has_file if has_file.sum() == len(sequence.source) else None  # scoring aligns such a result by file name


def choose_modality(sequence: VideoSequence, model: str | None, modalities: frozenset[Modality]) -> Modality:
    """Returns how `model`, which supports `modalities`, interprets `sequence`, or raises `InputError` if it cannot."""
    band_count = sequence.bands  # also checks that a frame can be decoded
    if sequence.modality in modalities:
        return sequence.modality
    if Modality.RGB_THERMAL not in modalities:
        raise InputError(f"{model} does not support the modality of {sequence.path}, which is {sequence.modality}")
    if band_count == RGBT_CHANNEL_COUNT:  # by selecting this model, the user declares the fourth band to be thermal
        return Modality.RGB_THERMAL
    raise InputError(
        f"{model} needs thermal frames, and {sequence.path} has none: set `thermal`. "
        "If it is set to the input itself, the greyscale frames are used as thermal frames"
    )


def check_inputs_preserved(sequences: list[VideoSequence], output_directory: Path, config: TrackingConfig) -> None:
    """Raises `InputError` if a result would replace an input, as for `clip.mp4` and its annotation `clip.txt`."""
    advice = "choose another `output_directory`"
    for sequence in sequences:
        input_paths = [sequence.path, sequence.annotation, *sequence.modality_annotation_paths]
        if sequence.thermal:
            input_paths.append(sequence.thermal.path)
        for suffix in (".txt", ".mp4") if config.overlay else (".txt",):
            result_path = output_directory / f"{sequence.name}{suffix}"
            if result_path.exists() and any(
                path and path.exists() and result_path.samefile(path) for path in input_paths
            ):
                raise InputError(f"the results would overwrite {result_path}, which is an input: {advice}")
        mask_directory = (output_directory / MASKS / sequence.name).resolve()
        if (
            config.masks
            and isinstance(config.first_mask, Path)
            and mask_directory in config.first_mask.resolve().parents
        ):
            raise InputError(f"the masks would overwrite {config.first_mask}, which is an input: move it, or {advice}")
        if sequence.is_video_file and output_directory.exists() and output_directory.samefile(sequence.path.parent):
            raise InputError(f"results beside {sequence.path} would be read as its annotation: {advice}")
