"""MOT tables, VOT masks and Anti-UAV labels."""

import json

import numpy as np
import pytest
from dataset_files import ABSENT, BOX, ROW, write_files, write_frames, write_sequence, write_video

from data_pipelines.datasets.discovery import add_thermal, find_sequences
from data_pipelines.datasets.thermal_registration import register_thermal
from data_pipelines.io.annotation_formats import read_ground_truth
from data_pipelines.io.annotations import read_boxes
from mmft_jax import InputError


def read_rows(directory, text, name="truth.txt"):
    write_files(directory, {name: text})
    return read_ground_truth(directory / name).rows


@pytest.mark.parametrize("extra_columns", ["", ",1", ",1,1", ",1,1,0.5", ",-1,-1,-1,-1"])
@pytest.mark.parametrize("name", ["gt/gt.txt", "groundtruth.txt"])
def test_mot_gaps_and_trailing_frames_are_absent(tmp_path, extra_columns, name):
    write_frames(tmp_path / "clip/img1", range(1, 6))
    write_files(tmp_path / "clip", {name: "".join(f"{n},7,{n},6,10,8{extra_columns}\n" for n in (4, 2))})
    (sequence,) = find_sequences(tmp_path)
    assert (sequence.name, sequence.find_start()[0]) == ("clip", 1)
    np.testing.assert_array_equal(sequence.boxes, [ABSENT, [2, 6, 10, 8], ABSENT, [4, 6, 10, 8], ABSENT])


def test_mot_identities_become_sequences(tmp_path):
    write_video(tmp_path / "clip.mp4")
    rows = [f"{frame};{identity};{identity};6;10;8\r\n" for frame in (1, 2, 3) for identity in (2, 5)]
    write_files(tmp_path, {"clip.csv": "frame;id;bb_left;bb_top;bb_width;bb_height\r\n" + "".join(rows)})
    sequences = find_sequences(tmp_path / "clip.mp4")
    assert [(s.name, s.find_start()[1][0], len(s.boxes)) for s in sequences] == [("clip-2", 2, 4), ("clip-5", 5, 4)]


@pytest.mark.parametrize("numbers", [(3, 4, 5, 6, 7), (1, 3, 4, 5, 6)])
def test_mot_frame_numbers_match_file_numbers(tmp_path, numbers):
    write_frames(tmp_path / "img1", numbers)
    write_files(tmp_path, {"gt/gt.txt": "4,1,4,6,10,8,1,1,1\n"})
    (sequence,) = find_sequences(tmp_path)
    assert sequence.aligned_source.files[sequence.find_start()[0]] == "000004.png"


def test_mot_table_may_count_frames_from_zero(tmp_path):
    np.testing.assert_array_equal(read_rows(tmp_path, "0,1,4,6,10,8\n2,1,4,6,10,8\n"), [BOX, ABSENT, BOX])


def test_mot_rows_that_resemble_quadrilaterals_are_not_polygons(tmp_path):
    rows = read_rows(tmp_path, "".join(f"{frame},1,52,49,50,51,1,1\n" for frame in (1, 2, 3)))
    assert rows.tolist() == [[52, 49, 50, 51]] * 3


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("40,60,10,8,41,60,10,9\n42,61,10,8,43,61,10,9\n", "no polygon"),
        ("1,40,60,10,8,0.9\n2,40,60,10,8,0.8\n", "cannot be identified"),
        ("40,60,10,8,0.9,1\n41,60,10,8,0.8,1\n", "cannot be identified"),
        ("frame,id,x1,y1,x2,y2\n1,1,4,6,14,14\n", "columns are x1"),
        ("frame,id,x,y,w,h\n1,1,4,6,10,8\n1,1,5,6,10,8\n", "2 boxes for identity 1 in frame 1"),
        ("1,1,4,6,10,8\n1e12,1,4,6,10,8\n", "limit"),
        ("0.1,0.2,0.3,0.4\n-1,-1,-1,-1\n", "normalised"),
        ("m4,6,2,2,1,9\n", "line 1"),
        ("4,6,10,8\n1\n", "line 2"),
    ],
)
def test_ambiguous_annotation_raises_input_error(tmp_path, text, message):
    with pytest.raises(InputError, match=rf"truth\.txt.*{message}"):
        read_rows(tmp_path, text)


def test_results_may_have_tiny_or_degenerate_boxes(tmp_path):
    write_files(tmp_path, {"a.txt": "0.1,0.2,0.3,0.4\n", "b.txt": "1 1 2 1 2 1 1 1\n0 0 0 0 0 0 0 0\n"})
    assert read_boxes(tmp_path / "a.txt").tolist() == [[0.1, 0.2, 0.3, 0.4]]
    assert read_boxes(tmp_path / "b.txt").tolist() == [[1, 1, 1, 0], [0, 0, 0, 0]]


@pytest.mark.parametrize("seed", range(8))
def test_vot_mask_row_becomes_foreground_extent(tmp_path, seed):
    mask = np.random.default_rng(seed).random((5, 7)) < 0.12
    mask[2, 3] = True
    run_lengths = np.diff([0, *np.flatnonzero(np.diff(mask.ravel(), prepend=False)), mask.size])
    rows, columns = mask.nonzero()
    expected = [10 + columns.min(), 20 + rows.min(), np.ptp(columns) + 1, np.ptp(rows) + 1]
    assert read_rows(tmp_path, "m10,20,7,5," + ",".join(map(str, run_lengths))).tolist() == [expected]


def test_vot_rows_of_several_kinds_can_be_mixed(tmp_path):
    rows = read_rows(tmp_path, "m4,6,10,8,0,80\n0\n4,6,14,6,14,14,4,14\nm0,0,0,0,0\n2\n" + ROW)
    np.testing.assert_array_equal(rows, [BOX, ABSENT, BOX, ABSENT, ABSENT, BOX])


def test_anti_uav_label_marks_absence(tmp_path):
    write_frames(tmp_path)
    write_files(tmp_path, {"IR_label.json": json.dumps({"exist": [0, 1, 0, 1], "gt_rect": [[], BOX, BOX, BOX]})})
    (sequence,) = find_sequences(tmp_path)
    np.testing.assert_array_equal(sequence.boxes, [ABSENT, BOX, ABSENT, BOX])


@pytest.fixture(params=["", ".mp4"])
def anti_uav_cameras(request, tmp_path):
    paths = [tmp_path / "drone" / f"{camera}{request.param}" for camera in ("infrared", "visible")]
    for x, path in zip((1, 20), paths, strict=True):
        (write_video if request.param else write_frames)(path)
        path.with_suffix(".json").write_text(json.dumps({"exist": [1] * 4, "gt_rect": [[x, 6, 10, 8]] * 4}))
    return paths


def test_anti_uav_cameras_are_separate_sequences(tmp_path, anti_uav_cameras):
    sequences = [(s.name, s.thermal, s.boxes[0, 0]) for s in find_sequences(tmp_path)]
    assert sequences == [("drone-infrared", None, 1), ("drone-visible", None, 20)]


def test_pairing_anti_uav_cameras_without_transform_raises_input_error(anti_uav_cameras):
    thermal, visible = anti_uav_cameras
    (sequence,) = add_thermal(find_sequences(visible), thermal)
    with pytest.raises(InputError, match="not aligned"):
        register_thermal(sequence.without_annotation(), "none")


@pytest.mark.parametrize(
    ("name", "text"),
    [("CLIP.TXT", ROW * 4), ("clip.csv", ROW * 4), ("clip.json", json.dumps({"gt_rect": [BOX] * 4}))],
)
def test_annotation_beside_video_is_discovered(tmp_path, name, text):
    write_video(tmp_path / "clip.mp4")
    write_files(tmp_path, {name: text})
    for path in (tmp_path, tmp_path / "clip.mp4"):
        assert [sequence.boxes.tolist() for sequence in find_sequences(path)] == [[BOX] * 4]


def test_unrelated_json_is_not_an_annotation(tmp_path):
    write_video(tmp_path / "clip.mp4")
    write_sequence(tmp_path / "frames-a")
    write_files(tmp_path, {"clip.json": '{"camera": "X"}'})
    assert [bool(sequence.annotation) for sequence in find_sequences(tmp_path)] == [False, True]
