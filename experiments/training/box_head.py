"""Fine-tunes `mmft-sam2` on a few videos, by training its box head on recorded tracks."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

import jax
import numpy as np

from data_pipelines.datasets.selection import find_annotated_videos, split_validation_videos
from data_pipelines.datasets.sequence import VideoSequence
from data_pipelines.datasets.thermal_registration import register_thermal
from experiments.common import cli, runtime
from experiments.training.datasets import compute_videos_digest
from experiments.training.options import TrainingOptions
from experiments.training.recorded_tracks import Clip, RecordedTrack, plan_clips, record_track, select_learnable_rows
from experiments.training.runner import show_progress
from mmft_jax.config import ModelConfig, Sam2Config
from mmft_jax.errors import InputError
from mmft_jax.evaluation import score
from mmft_jax.initialisation import init_params
from mmft_jax.mmft.box_head import BOX_HEAD, BoxExample, BoxHead, BoxHeadObjective
from mmft_jax.mmft.mask_tracker import MaskTracker
from mmft_jax.mmft.network import build
from mmft_jax.modality import Modality
from mmft_jax.models.sam2 import SAM2_FAMILY
from mmft_jax.tracking.live import LiveTracker
from mmft_jax.training import loop, multihost
from mmft_jax.training.recipes import BOX_HEAD_RECIPE, Recipe
from mmft_jax.training.run_config import DataSummary, RunConfig
from mmft_jax.training.run_directory import Run
from mmft_jax.types import Params
from mmft_jax.weights.serialisation import compute_params_digest

_HEAD_WIDTH = 16
_VALIDATION_FRACTION = 0.25
_MIN_LEARNABLE_IOU = 0.2
_CPU_FRAME_COUNT = 2000
_ACCELERATOR_FRAME_COUNT = 40_000


def train_box_head(options: TrainingOptions, base_weights: Path | None) -> None:
    """Trains the box head of `mmft-sam2` in `options.out`, or resumes the run there, and prints its gain.

    Args:
        options: The command's options.
        base_weights: The source of SAM 2.1's weights, or None for the default.
    """
    weights = options.parse_data_weights()
    sources = [find_annotated_videos(directory, options.build_sensor()) for directory in options.data]
    if options.val_data:
        training_sources = sources
        validation_videos = find_annotated_videos(options.val_data, options.build_sensor())
    else:
        splits = [split_validation_videos(videos, _VALIDATION_FRACTION) for videos in sources]
        training_sources = [training for training, _ in splits]
        validation_videos = [video for _, validation in splits for video in validation]
    default_frame_count = _CPU_FRAME_COUNT if jax.default_backend() == "cpu" else _ACCELERATOR_FRAME_COUNT
    frame_count = options.tracked_frames or default_frame_count
    validation_frame_count = int(_VALIDATION_FRACTION * frame_count) if validation_videos else 0
    video_count = sum(map(len, training_sources))
    training_clips = [
        plan_clips(videos, max((frame_count - validation_frame_count) * len(videos) // video_count, 1))
        for videos in training_sources
    ]
    validation_clips = plan_clips(validation_videos, max(validation_frame_count, 1))
    for directory, clips in zip(options.data, training_clips, strict=True):
        if not clips:
            raise InputError(f"no training video in {directory} has a box in two or more frames")

    untrained, frozen, _ = SAM2_FAMILY.load_pretrained(
        SAM2_FAMILY.strip_config(SAM2_FAMILY.models["mmft-sam2"]), base_weights
    )
    model = replace(untrained, base=replace(untrained.base, box_head_width=_HEAD_WIDTH))
    recipe = options.override_recipe(BOX_HEAD_RECIPE)
    precision = runtime.choose_precision(options.precision)
    summaries = tuple(
        DataSummary(weight, len(clips), len(validation_clips), _compute_clips_digest(clips + validation_clips))
        for weight, clips in zip(weights, training_clips, strict=True)
    )
    config = RunConfig("finetune_hsi", model, recipe, options.seed, precision, summaries, compute_params_digest(frozen))
    run = Run(options.out)
    if multihost.is_leader():
        with run.open(config):  # refuses an unusable directory before the videos are tracked
            pass
    if not run.has_step(recipe.steps):
        *training_tracks, validation_tracks = _record_tracks(
            untrained, frozen, precision, [*training_clips, validation_clips]
        )
        if not any(len(track.is_lost) for track in validation_tracks):
            training_tracks, validation_tracks = _hold_out_ends(training_tracks)
        _train_on_tracks(run, config, frozen, _create_sampler(training_tracks, weights), validation_tracks)
    if multihost.is_leader():
        _print_result(run)


def _compute_clips_digest(clips: list[Clip]) -> str:
    return f"{compute_videos_digest([clip.video for clip in clips])}-{sum(len(clip.indices) for clip in clips)}"


def _record_tracks(
    model: ModelConfig[Sam2Config], params: Params, precision: str, clip_groups: list[list[Clip]]
) -> list[list[RecordedTrack]]:
    network = build(model, precision)
    params = jax.device_put(params)
    with cli.create_progress_bar() as progress_bar:
        frame_count = sum(len(clip.indices) for clips in clip_groups for clip in clips)
        cli.console.print(f"Tracking {frame_count} frames of {sum(map(len, clip_groups))} videos with {model.name}")
        task_id = progress_bar.add_task("tracking", total=frame_count, note="")

        def record_clip(clip: Clip) -> RecordedTrack:
            video: VideoSequence = register_thermal(clip.video, "auto")[0]
            video.check_thermal()
            tracker = MaskTracker(network, modality=Modality.RGB_THERMAL if video.thermal else None)
            progress_bar.update(task_id, note=video.name)
            report_frame = partial(progress_bar.advance, task_id)
            return record_track(LiveTracker(tracker, params), clip._replace(video=video), report_frame)

        return [[record_clip(clip) for clip in clips] for clips in clip_groups]


def _hold_out_ends(sources: list[list[RecordedTrack]]) -> tuple[list[list[RecordedTrack]], list[RecordedTrack]]:
    """Splits each track into a training part and, at its end, a validation part."""

    def find_split_index(track: RecordedTrack) -> int:
        return int((1 - _VALIDATION_FRACTION) * len(track.is_lost))

    training = [[track.select_rows(slice(find_split_index(track))) for track in tracks] for tracks in sources]
    return training, [track.select_rows(slice(find_split_index(track), None)) for tracks in sources for track in tracks]


def _create_sampler(sources: list[list[RecordedTrack]], weights: list[float]) -> tuple[BoxExample, np.ndarray]:
    """Returns all examples and their probabilities, which are equal for the videos of one source."""
    examples = []
    probabilities = []
    for tracks, weight in zip(sources, weights, strict=True):
        for track in tracks:
            examples.append(select_learnable_rows(track, _MIN_LEARNABLE_IOU))
            row_count = len(examples[-1].box)
            probabilities += [weight / len(tracks) / max(row_count, 1)] * row_count
    if not probabilities:
        raise InputError("the tracker overlaps too few annotated boxes to train on: check the annotations with inspect")
    return BoxExample(*map(np.concatenate, zip(*examples, strict=True))), np.array(probabilities) / sum(probabilities)


def _iter_batches(
    examples: BoxExample, probabilities: np.ndarray, recipe: Recipe, seed: int, start_step: int
) -> Iterator[BoxExample]:
    for step in range(start_step, recipe.steps):
        rows = np.random.default_rng([seed, step]).choice(len(probabilities), recipe.batch_size, p=probabilities)
        host_rows = rows[jax.process_index() :: jax.process_count()]
        yield BoxExample(*(array[host_rows] for array in examples))


def _train_on_tracks(
    run: Run,
    config: RunConfig,
    frozen: Params,
    sampler: tuple[BoxExample, np.ndarray],
    validation_tracks: list[RecordedTrack],
) -> None:
    apply_head = jax.jit(BoxHead(_HEAD_WIDTH).apply)

    def compute_validation_auc(params: Params) -> dict[str, float]:
        aucs = []
        for (box, features, expected_box), is_lost in validation_tracks:
            if len(box):
                refined_box = np.where(is_lost[:, None], box, apply_head({"params": params[BOX_HEAD]}, box, features))
                initial_row = expected_box[:1]  # the protocol takes the first row as the initial box
                aucs.append(score(np.r_[initial_row, refined_box], np.r_[initial_row, expected_box], "otb").auc)
        return {"val_auc": float(np.mean(aucs))}

    objective = BoxHeadObjective(_HEAD_WIDTH)
    params = init_params(objective, jax.random.key(config.seed))
    batches = partial(_iter_batches, *sampler, config.recipe, config.seed)
    with show_progress(config.stage, config.recipe) as report_progress:
        loop.train(
            run, config, objective, params, frozen, batches, evaluate=compute_validation_auc, report=report_progress
        )


def _print_result(run: Run) -> None:
    auc_by_step = {row["step"]: row["val_auc"] for row in run.read_metrics() if "val_auc" in row}
    best_step = max(auc_by_step, key=lambda step: (auc_by_step[step], step))
    cli.console.print(f"Validation AUC: {auc_by_step[0]:.3f} before training, and {auc_by_step[best_step]:.3f} after")
    if best_step == 0:
        cli.console.print("No checkpoint was better, so the run tracks as the untrained model does")
    cli.console.print(f"The run is in {run.path}")
