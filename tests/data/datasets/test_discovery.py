"""Which files become sequences, and the benchmarks' special cases."""

import json
import shutil

import cv2
import numpy as np
import pytest
import tifffile
from conftest import ROOT
from dataset_files import BOX, IMAGE, ROW, write_files, write_frames, write_sequence, write_video

from data_pipelines.datasets.discovery import find_sequences
from data_pipelines.datasets.output_detection import write_inspection_image
from data_pipelines.datasets.selection import find_training_videos
from data_pipelines.scoring import evaluate, submissions
from mmft_jax import InputError

STORED_RESULTS = ROOT / "tests/stored/results-format-1"


def list_names(path, **options):
    return sorted(sequence.name for sequence in find_sequences(path, **options))


def write_submission(data_directory, output_directory):
    entries = [
        submissions.SubmissionEntry(s, np.array([BOX] * 4, float), [0.1] * 4) for s in find_sequences(data_directory)
    ]
    return submissions.write_submission(output_directory, entries, None)


def test_videos_are_discovered_beside_subdirectories_and_thumbnails(tmp_path):
    for name in ("a", "b", "more/c"):
        write_video(tmp_path / f"{name}.mp4")
    cv2.imwrite(str(tmp_path / "thumb.jpg"), IMAGE)
    notes = []
    assert list_names(tmp_path, notes=notes) == ["a", "b", "c"]
    assert "thumb.jpg" in notes[0]
    write_sequence(tmp_path / "d")
    assert list_names(tmp_path) == ["a", "b", "c", "d"]


def test_directory_annotation_belongs_to_video_and_not_thumbnail(tmp_path):
    write_video(tmp_path / "a.mp4")
    write_sequence(tmp_path, numbers=[1])
    assert [(sequence.path.name, len(sequence.boxes)) for sequence in find_sequences(tmp_path)] == [("a.mp4", 4)]


def test_unannotated_video_inside_sequence_is_reported(tmp_path, caplog):
    write_sequence(tmp_path / "a")
    write_video(tmp_path / "a/preview.mp4")
    assert list_names(tmp_path) == ["a"]
    assert "preview.mp4" in caplog.text


def test_training_skips_video_files_beside_frame_directories(tmp_path, caplog):
    write_sequence(tmp_path / "a")
    write_video(tmp_path / "b.mp4")
    assert [video.name for video in find_training_videos(tmp_path)] == ["a"]
    assert "b.mp4" in caplog.text


def test_annotated_time_stacks_are_separate_sequences(tmp_path):
    for name in "ab":
        tifffile.imwrite(tmp_path / f"{name}.tif", np.stack([IMAGE[..., 0]] * 4), imagej=True, metadata={"axes": "TYX"})
        write_files(tmp_path, {f"{name}.txt": ROW * 4})
    assert [(s.name, len(s), len(s.boxes)) for s in find_sequences(tmp_path)] == [("a", 4, 4), ("b", 4, 4)]


def test_band_directories_are_one_sequence(tmp_path):
    for band in range(5):
        write_frames(tmp_path / f"band{band}", image=IMAGE[..., 0])
    write_files(tmp_path, {"groundtruth.txt": ROW * 4})
    assert [(len(sequence), sequence.bands) for sequence in find_sequences(tmp_path)] == [(4, 5)]


def test_format_1_results_and_overlays_are_not_inputs(tmp_path):
    write_video(tmp_path / "clip.mp4")
    write_files(tmp_path, {"clip.txt": ROW * 4})
    shutil.copytree(STORED_RESULTS, tmp_path / "results")
    write_video(tmp_path / "results/clip.mp4")
    assert [(s.path, s.annotation) for s in find_sequences(tmp_path)] == [
        (tmp_path / "clip.mp4", tmp_path / "clip.txt")
    ]


def test_user_videos_beside_results_are_inputs(tmp_path):
    shutil.copytree(STORED_RESULTS, tmp_path, dirs_exist_ok=True)
    write_video(tmp_path / "other.mp4")
    assert list_names(tmp_path) == ["other"]


def test_reports_runs_and_inspection_images_are_not_inputs(tmp_path):
    write_video(tmp_path / "a.mp4")
    write_files(tmp_path, {f"report/{name}": "" for name in ("scores.json", "report.html", "success.png")})
    write_files(tmp_path, {"run/config.json": json.dumps({"stage": "", "recipe": {}}), "run/logs/1.png": ""})
    write_files(tmp_path, {"release-0.3-inspection/a.png": ""})
    (tmp_path / "images").mkdir()
    write_inspection_image(tmp_path / "images/deleted-sequence.png", IMAGE)
    assert list_names(tmp_path) == ["a"]


@pytest.mark.parametrize("frame_directory", [".", "color", "imgs"])
def test_vot_is_not_got10k(tmp_path, frame_directory):
    for name in "ab":
        write_frames(tmp_path / "vot" / name / frame_directory)
        write_files(tmp_path, {f"vot/{name}/groundtruth.txt": "4,6,14,6,14,14,4,14\n" * 4, f"r/{name}.txt": ROW * 4})
    write_files(tmp_path, {"vot/list.txt": "a\nb\n"})
    assert evaluate(tmp_path / "vot", tmp_path / "r").protocol.name == "otb"
    assert write_submission(tmp_path / "vot", tmp_path) is None


def test_got10k_test_split_has_submission(tmp_path):
    for name in "ab":
        write_sequence(tmp_path / "test" / name, ROW)
    write_files(tmp_path, {"test/list.txt": "a\nb\n"})
    assert (write_submission(tmp_path / "test", tmp_path) / "got10k.zip").exists()


def test_hot_2026_validation_split_has_submission(tmp_path):
    for directory in ("HSI-VIS/a", "HSI-NIR/a", "HSI-VIS-FalseColor_25/a"):
        write_sequence(tmp_path / "validation" / directory)
    directory = write_submission(tmp_path / "validation", tmp_path)
    assert sorted(path.name for path in (directory / "hot-2023").iterdir()) == ["nir-a.txt", "vis-a.txt"]


def test_skipped_submission_is_reported(tmp_path, caplog):
    for split in ("validation", "ranking"):
        write_sequence(tmp_path / split / "HSI-VIS/a")
    assert write_submission(tmp_path, tmp_path) is None
    assert "one split at a time" in caplog.text


@pytest.mark.parametrize("root", [".", "training", "training/HSI-NIR"])
def test_hot_2026_updates_replace_videos(tmp_path, root):
    for directory in ("HSI-NIR/a", "HSI-NIR/b", "update/HSI-NIR/a"):
        write_sequence(tmp_path / "training" / directory)
    paths = [
        video.path.relative_to(tmp_path / "training").as_posix() for video in find_training_videos(tmp_path / root)
    ]
    assert sorted(paths) == ["HSI-NIR/b", "update/HSI-NIR/a"]


def test_missing_path_error_has_no_password():
    with pytest.raises(InputError) as error:
        find_sequences("gs://user:secret@bucket/clip")
    assert "secret" not in str(error.value)
