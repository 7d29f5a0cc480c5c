"""Label directories of `annotate` as data sets. The files are written by hand in format 1, which must stay readable."""

import json

import cv2
import numpy as np
import pytest

from data_pipelines.datasets.discovery import find_sequences
from data_pipelines.datasets.selection import find_training_videos
from data_pipelines.io.label_files import Label, read_label_file, write_label_file
from data_pipelines.scoring.evaluation import evaluate
from mmft_jax import InputError

FRAME_COUNT = 8
HEADER = "frame,x,y,w,h,origin,confidence\n"
ROWS = """2,4.0,5.0,10.0,8.0,person,
3,5.5,5.0,10.0,8.0,model,0.9
4,,,,,model,0.1
5,nan,nan,nan,nan,person,
7,8.0,5.0,10.0,8.0,accepted,0.4
"""


def write_data_set(root, name="clip"):
    """Writes `root/frames`, whose pixels equal the frame index, and returns its label directory in `root/labels`."""
    (root / "frames").mkdir(parents=True)
    files = [f"{100 + index}.png" for index in range(FRAME_COUNT)]
    for index, file in enumerate(files):
        cv2.imwrite(str(root / "frames" / file), np.full((24, 32, 3), (255, 0, index), np.uint8))
    directory = root / "labels" / f"{name}.labels"
    directory.mkdir(parents=True)
    camera = {"kind": "files", "path": str(root / "frames"), "relative_path": "../../frames", "sensor": {}}
    manifest = {
        "format": 1,
        "frame_count": FRAME_COUNT,
        "frame_shape": [24, 32, 3],
        "thumbnail": [85] * 16,
        "thermal_homography": None,
        "camera": camera | {"files": files},
        "thermal_camera": None,
    }
    (directory / "mmft-annotate.json").write_text(json.dumps(manifest))
    (directory / "target-1.csv").write_text(HEADER + ROWS)
    return directory


@pytest.mark.parametrize("name", ["clip", "test", "a-FalseColor"])
def test_training_reads_only_the_frames_with_a_box(tmp_path, name):
    (video,) = find_training_videos(write_data_set(tmp_path, name).parent)
    assert video.name == name
    assert video.visible_indices.tolist() == [1, 2, 6]
    assert video.boxes[2].tolist() == [5.5, 5, 10, 8]
    assert video.read_frame(6)[0, 0, 0] == 6


@pytest.mark.parametrize(("false_alarm_index", "expected_precision"), [(3, 1), (5, 1), (4, 2 / 3)])
def test_only_a_reviewed_absence_penalises_a_box(tmp_path, false_alarm_index, expected_precision):
    labels = write_data_set(tmp_path).parent
    result = np.full((FRAME_COUNT, 4), np.nan)
    result[[1, 2, 6, false_alarm_index]] = [[4, 5, 10, 8], [5.5, 5, 10, 8], [8, 5, 10, 8], [1, 1, 3, 3]]
    (tmp_path / "results").mkdir()
    np.savetxt(tmp_path / "results/clip.txt", result, delimiter=",")
    evaluation = evaluate(labels, tmp_path / "results", "long-term")
    assert evaluation.summary()["results"]["tracking_precision"] == pytest.approx(expected_precision)
    assert any("a model set 2 of its 4 labels, and a person accepted 1" in note for note in evaluation.notes)


def test_several_targets_are_named_like_the_results_of_track(tmp_path):
    directory = write_data_set(tmp_path)
    (directory / "target-10.csv").write_text(HEADER + "1,1,2,3,4,person,\n")
    assert [sequence.name for sequence in find_sequences(directory.parent)] == ["clip-1", "clip-10"]


def test_labels_replace_their_unannotated_video_in_a_common_directory(tmp_path):
    directory = write_data_set(tmp_path, "frames")
    assert [sequence.annotation for sequence in find_sequences(tmp_path)] == [directory / "target-1.csv"]


def test_data_set_moves_with_its_frames_and_ignores_added_files(tmp_path):
    write_data_set(tmp_path / "old")
    root = (tmp_path / "old").rename(tmp_path / "new")
    cv2.imwrite(str(root / "frames/099.png"), np.zeros((24, 32, 3), np.uint8))
    (video,) = find_sequences(root / "labels")
    assert [frame[0, 0, 0] for frame in video] == list(range(FRAME_COUNT))


def test_missing_video_and_later_format_are_reported(tmp_path):
    directory = write_data_set(tmp_path)
    (tmp_path / "frames").rename(tmp_path / "moved")
    with pytest.raises(InputError, match=r"frames, which .* labels, does not exist"):
        find_sequences(directory)
    (directory / "mmft-annotate.json").write_text('{"format": 2}')
    with pytest.raises(InputError, match="its format is 2"):
        find_sequences(directory)


def test_label_file_is_rewritten_unchanged(tmp_path):
    path = write_data_set(tmp_path) / "target-1.csv"
    labels = read_label_file(path, FRAME_COUNT)
    assert labels[3] == Label(None, "model", 0.1)
    write_label_file(path, labels)
    assert path.read_text() == HEADER + ROWS


@pytest.mark.parametrize(
    "row", ["9,1,1,2,2,person,", "2,1,1,2,2,person,", "1,1,1,0,2,person,", "1,1,,2,2,person,", "1,1,1,2,2,me,", "1,1"]
)
def test_invalid_row_is_reported_with_its_line(tmp_path, row):
    (tmp_path / "target-1.csv").write_text(HEADER + ROWS + row)
    with pytest.raises(InputError, match=r"target-1\.csv, line 7"):
        read_label_file(tmp_path / "target-1.csv", FRAME_COUNT)
