"""A layout that is defined here, without any change to `data_pipelines`."""

import json
from dataclasses import replace

import numpy as np
import pytest
from dataset_files import BOX, write_files, write_frames, write_sequence

from data_pipelines.datasets.discovery import find_sequences
from data_pipelines.datasets.layout import Layout, SparseAnnotation, SubmissionFormat
from data_pipelines.datasets.layouts import register_layout, unregister_layout
from data_pipelines.datasets.selection import find_training_videos
from data_pipelines.scoring import evaluate, submissions
from mmft_jax.evaluation import ScoringProtocol

CENTRE_ROW = "9 10 5 4 1 1\n"  # `BOX` as its centre and half-size; two more columns make it resemble a MOT table
RESULT = "4,6,10,8\n" * 2 + "7,6,10,8\n" * 2  # the second annotated frame has a centre error of 3 pixels


def read_centre_boxes(path):
    rows = np.loadtxt(path)
    return np.hstack([rows[:, :2] - rows[:, 2:4], 2 * rows[:, 2:4]])


def write_json_submission(directory, tracks, tracker_name):
    boxes_by_name = {name: track.boxes.tolist() for name, track in tracks.items()}
    (directory / f"{tracker_name}.json").write_text(json.dumps(boxes_by_name))


LAYOUT = Layout(
    name="Harbour",
    detect=lambda listing, annotation: "harbour.cfg" in listing.files,
    frame_directories=("shots",),
    annotation_files=("vessel.ann",),
    annotation_readers=dict.fromkeys(("vessel.ann", "groundtruth.txt"), read_centre_boxes),
    sparse_annotation=SparseAnnotation(stride=2),
    visibility_files={"fog.flags": False},
    protocol=ScoringProtocol(name="harbour", precision_threshold=2),
    read_attributes=lambda frame_directory: set((frame_directory.parent / "harbour.cfg").read_text().split()),
    submission=SubmissionFormat(
        name="harbour", write_files=write_json_submission, get_entry_name=lambda sequence: sequence.video.upper()
    ),
)


@pytest.fixture(autouse=True)
def data_directory(tmp_path):
    for name, tags in (("ferry", "WAVES"), ("tug", "WAVES NIGHT")):
        write_frames(tmp_path / "data" / name / "shots")
        write_files(tmp_path / "data" / name, {"harbour.cfg": tags, "vessel.ann": CENTRE_ROW * 2})
        write_files(tmp_path, {f"ours/{name}.txt": RESULT})
    register_layout(LAYOUT)
    yield tmp_path / "data"
    unregister_layout(LAYOUT)


def test_registered_layout_is_detected(data_directory):
    sequences = [(sequence.name, str(sequence.layout), len(sequence)) for sequence in find_sequences(data_directory)]
    assert sequences == [("ferry", "Harbour", 4), ("tug", "Harbour", 4)]


def test_registered_reader_and_stride_determine_boxes(data_directory):
    (sequence,) = find_sequences(data_directory / "tug")
    np.testing.assert_array_equal(sequence.boxes, [BOX, [np.nan] * 4] * 2)


def test_registered_visibility_file_selects_training_frames(data_directory):
    write_files(data_directory, {"tug/fog.flags": "1 0 0 0"})
    assert [video.visible_indices.tolist() for video in find_training_videos(data_directory)] == [[0, 2], [2]]


@pytest.mark.parametrize(("protocol", "expected_precision"), [(None, 0.5), ("harbour", 0.5), ("otb", 1)])
def test_registered_protocol_scores_results(data_directory, tmp_path, protocol, expected_precision):
    assert evaluate(data_directory, tmp_path / "ours", protocol).score("ours").precision == expected_precision


def test_registered_attributes_are_read(data_directory, tmp_path):
    assert evaluate(data_directory, tmp_path / "ours").attributes == {"NIGHT": ["tug"], "WAVES": ["ferry", "tug"]}


def test_registered_submission_is_written(data_directory, tmp_path):
    entries = [
        submissions.SubmissionEntry(sequence, np.array([BOX]), [0.1]) for sequence in find_sequences(data_directory)
    ]
    directory = submissions.write_submission(tmp_path / "ours", entries, None)
    assert json.loads((directory / "ours.json").read_text()) == {"FERRY": [BOX], "TUG": [BOX]}


def test_registered_reader_does_not_apply_to_other_layouts(tmp_path):
    write_sequence(tmp_path / "plain")
    assert find_sequences(tmp_path / "plain")[0].boxes.tolist() == [BOX] * 4


def test_duplicate_layout_name_raises_value_error():
    with pytest.raises(ValueError, match="name='HOT'"):
        register_layout(replace(LAYOUT, name="HOT"))
