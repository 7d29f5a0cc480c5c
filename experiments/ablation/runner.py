"""Trains each row of an ablation with the training commands, then tracks and scores it."""

import json
import os
from collections import defaultdict
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np

import mmft_jax
from data_pipelines.datasets.discovery import find_sequences
from data_pipelines.datasets.sequence import VideoSequence
from data_pipelines.scoring import evaluate
from experiments import pretrain_rgb
from experiments.ablation.options import Options
from experiments.ablation.variants import ABLATIONS, Ablation, Variant
from experiments.common import cli
from experiments.reports.table import Cell, Table
from experiments.tracking.config import TrackingConfig
from experiments.tracking.console_output import PrintingListener, print_summary
from experiments.tracking.job import Job
from experiments.tracking.planner import track_sequences
from mmft_jax.errors import InputError
from mmft_jax.flop_count import count_multiply_adds
from mmft_jax.modality import Modality
from mmft_jax.models.registry import get_modalities
from mmft_jax.system.atomic_write import write_text

_COST_COLUMN_DECIMALS = {"Parameters (M)": 3, "Multiply-adds (G)": 3, "Frames/s": 1}


class _Trial(NamedTuple):
    """A test set, and the data that each row trains on after any step 1."""

    name: str
    training_directories: list[Path]
    test_directory: Path


def run_ablation(options: Options) -> Table:
    """Runs every row, writes `scores.json` and `table.{csv,md,tex}` to `options.out`, and returns the table."""
    ablation = ABLATIONS[options.table]
    if options.model and ablation.modality not in get_modalities(options.model):
        raise InputError(f"{options.model} is not a model of the table {options.table}")
    data_sets = {directory: find_sequences(directory, options.build_sensor()) for directory in options.data}
    rgb_directories = []
    if ablation.has_pretraining:
        rgb_directories = [path for path, sequences in data_sets.items() if sequences[0].modality is Modality.RGB]
    main_data_sets = {path: sequences for path, sequences in data_sets.items() if path not in rgb_directories}
    trials = _plan_trials(main_data_sets, options.test, ablation)
    variants = ablation.list_variants(rgb_directories)
    if ablation.has_pretraining and not rgb_directories:
        cli.console.print("No --data directory is RGB, so no row has a step 1")
    cells: dict[str, dict[str, Cell]] = {variant.name: {} for variant in variants}
    scores = {}
    for trial in trials:
        is_cross_test = trial.training_directories != trials[0].training_directories
        summaries = _run_trial(trial, variants, options, run_name=f"for-{trial.name}" if is_cross_test else "trained")
        prefix = f"{trial.name} " if len(trials) > 1 else ""
        for name, summary in summaries.items():
            scores[prefix + name] = summary
            cells[name] |= _build_cells(summary, prefix)
    score_columns = [column for column in cells[variants[0].name] if column not in _COST_COLUMN_DECIMALS]
    columns = [*score_columns, *_COST_COLUMN_DECIMALS]
    test_directories = ", ".join(str(trial.test_directory) for trial in trials)
    table = Table(
        title=f"{options.table} with {options.model or ablation.default_model}, on {test_directories}",
        header=["Row", *columns],
        rows=[[name, *map(row.get, columns)] for name, row in cells.items()],
        decimals=_COST_COLUMN_DECIMALS,
    ).compare_rows(score_columns)
    write_text(options.out / "scores.json", json.dumps(scores, indent=2) + "\n")
    table.write(options.out / "table")
    return table


def _plan_trials(
    data_sets: dict[Path, list[VideoSequence]], test_directories: list[Path], ablation: Ablation
) -> list[_Trial]:
    directories = list(data_sets)
    if not directories:
        raise InputError("--data must include a directory of hyperspectral or RGB-thermal videos")
    if not test_directories:
        test_directories = [split for path in directories for split in _find_test_splits(path, data_sets[path])]
    if test_directories:
        names = [directory.absolute().name for directory in test_directories]
        if len(set(names)) < len(names):
            names = [f"{number}-{name}" for number, name in enumerate(names, start=1)]
        return [_Trial(name, directories, test) for name, test in zip(names, test_directories, strict=True)]
    names = [directory.absolute().name for directory in directories]
    if not ablation.allows_cross_testing or len(names) != 2 or names[0] == names[1]:
        raise InputError(f"{directories[0]} has no annotated test split: specify the test data with --test")
    return [_Trial(test.absolute().name, [training], test) for test, training in (directories, directories[::-1])]


def _find_test_splits(root: Path, sequences: list[VideoSequence]) -> list[Path]:
    """Returns the subdirectories of `root` that contain only fully annotated test videos."""
    sequences_by_subdirectory = defaultdict(list)
    for sequence in sequences:
        parts = sequence.path.relative_to(os.path.abspath(root)).parts  # noqa: PTH100
        sequences_by_subdirectory[parts[0] if parts else ""].append(sequence)
    return [
        root / name
        for name, group in sequences_by_subdirectory.items()
        if name != group[0].video and all(map(_is_annotated_test_video, group))
    ]


def _is_annotated_test_video(sequence: VideoSequence) -> bool:
    return sequence.split == "test" and sequence.annotation is not None and len(sequence.annotation_boxes) > 1


def _run_trial(trial: _Trial, variants: list[Variant], options: Options, run_name: str) -> dict[str, dict[str, Any]]:
    """Returns each row's evaluation summary, with its parameter and multiply-add counts."""
    result_directories = [options.out / "results" / trial.name / variant.name for variant in variants]
    costs = {}
    for variant, result_directory in zip(variants, result_directories, strict=True):
        cli.console.print(f"\nRow {variant.name}, for {trial.name}")
        run_directory = _train_variant(variant, trial, options, run_name)
        sequences = find_sequences(trial.test_directory, options.build_sensor())
        config = TrackingConfig(model=str(run_directory), precision=options.precision, seed=options.seed)
        report = track_sequences(sequences, result_directory, config, PrintingListener(options))
        print_summary(report)
        report.raise_failures()
        first_job = next(result.job for result in report.results if result.job.sequence.name == sequences[0].name)
        costs[variant.name] = _count_costs(first_job)
        jax.clear_caches()
    summaries = evaluate(trial.test_directory, result_directories, options.protocol).summary(options.seed)
    return {name: summary | costs[name] for name, summary in summaries.items()}


def _train_variant(variant: Variant, trial: _Trial, options: Options, run_name: str) -> Path:
    """Returns the directory of the row's last run. A finished run is not trained again."""
    runs_directory = options.out / "runs"
    schedule: dict[str, Any] = {
        "batch_size": options.batch_size,
        "learning_rate": options.learning_rate,
        "checkpoint_every": options.checkpoint_every,
        "accumulation": options.accumulation,
        "precision": options.precision,
        "workers": options.workers,
        "seed": options.seed,
    }
    model_settings: dict[str, Any] = variant.settings | {"base_weights": options.base_weights}
    if options.model:
        model_settings["model"] = options.model
    if variant.pretraining_data:  # the sensor options do not apply to RGB data
        step_1_directory = runs_directory / (variant.pretraining_variant or variant.name) / "step-1"
        step_1_options = pretrain_rgb.Options(
            data=variant.pretraining_data,
            out=step_1_directory,
            steps=options.pretrain_steps or options.steps,
            **schedule,
            **model_settings,
        )
        pretrain_rgb.main(step_1_options)
        if not variant.has_main_training:
            return step_1_directory
        model_settings = {"init": step_1_directory}
    command = ABLATIONS[options.table].training_command
    training_options = command.Options(
        data=trial.training_directories,
        out=runs_directory / variant.name / run_name,
        steps=options.steps,
        mosaic=options.mosaic,
        mosaic_area=options.mosaic_area,
        band_order=options.band_order,
        band_axis=options.band_axis,
        **schedule,
        **model_settings,
    )
    command.main(training_options)
    return training_options.out


def _count_costs(job: Job) -> dict[str, int]:
    """Counts the parameters of the job's model, and its multiply-adds for one frame without any online update."""
    tracker, params = mmft_jax.load(job.model.name, job.sequence.bands, modality=job.modality)
    frame = np.zeros((64, 64, job.sequence.bands), np.uint8)
    state = jax.eval_shape(tracker.init, params, frame, np.array([16.0, 16, 32, 32]))
    return {
        "parameters": sum(leaf.size for leaf in jax.tree.leaves(params)),
        "multiply_adds": count_multiply_adds(tracker.step, params, state, frame),
    }


def _build_cells(summary: dict[str, Any], prefix: str) -> dict[str, Cell]:
    """Returns a row's cells by column name. The names of the score columns start with `prefix`."""
    interval = summary["intervals"]["auc"]
    return {
        f"{prefix}AUC": summary["auc"],
        f"{prefix}95% interval": f"{interval[0]:.2f} to {interval[1]:.2f}" if interval else None,
        f"{prefix}Precision ({summary['protocol']})": summary["precision"],
        "Parameters (M)": summary["parameters"] / 1e6,
        "Multiply-adds (G)": summary["multiply_adds"] / 1e9,
        "Frames/s": summary["frames_per_second"],
    }
