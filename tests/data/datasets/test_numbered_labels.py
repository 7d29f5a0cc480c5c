"""Labels on only some frames, in directories and video files."""

import numpy as np
import pytest
from dataset_files import ABSENT, BOX, IMAGE, write_files, write_frames, write_video

from data_pipelines.datasets.discovery import find_sequences
from data_pipelines.datasets.selection import find_annotated_videos, find_training_videos
from data_pipelines.sampling.pairs import PairSampler
from data_pipelines.scoring.evaluation import evaluate
from mmft_jax import InputError
from mmft_jax.crop import CropShape
from mmft_jax.pair import SamplingConfig

OTHER_BOX = [5, 7, 11, 9]
LABELS = "2,4,6,10,8\n4,5,7,11,9\n"


def open_directory(directory, text, numbers=range(1, 6)):
    write_frames(directory, numbers)
    write_files(directory, {"labels.csv": text})
    (sequence,) = find_sequences(directory)
    return sequence


@pytest.mark.parametrize(
    "text",
    [
        LABELS,
        "4 5 7 11 9\n\n2 4 6 10 8\n",
        "\ufeffFrame;X;Y;Width;Height\r\n1;;;;\r\n2;4,0;6;10;8\r\n3;;;;\r\n4;5;7;11;9\r\n",
        "# frame x y w h\n2.0e+00 4 6 10 8\n4.0e+00 5 7 11 9\n",
        "My clip\nframe_id\tleft\ttop\twidth\theight\tclass\n2\t4\t6\t10\t8\tcar\n4\t5\t7\t11\t9\tcar\n",
        ",frame,x,y,w,h,score\n0,2,4,6,10,8,0.9\n1,4,5,7,11,9,0.8\n",
        ",x,y,w,h\n0,,,,\n1,4,6,10,8\n3,5,7,11,9\n",
        "x,y,w,h,frame\n4,6,10,8,2\n5,7,11,9,4\n",
        "000002.png,4,6,10,8\nimg\\000004.PNG,5,7,11,9\n",
        "frame,target,x,y,w,h\n4,1,5,7,11,9\n2,1,4,6,10,8\n",
    ],
)
def test_rows_are_assigned_to_their_frames(tmp_path, text):
    sequence = open_directory(tmp_path, text)
    np.testing.assert_array_equal(sequence.boxes, [ABSENT, BOX, ABSENT, OTHER_BOX, ABSENT])
    assert sequence.labelled_indices.tolist() == [1, 3]
    assert sequence.find_start()[0] == 1


@pytest.mark.parametrize(
    ("numbers", "expected"), [((0, 1, 2, 3, 4), [1, 3]), ((2, 4, 6, 8), [0, 1]), ((20, 21, 22, 23), [1, 3])]
)
def test_frame_numbers_are_file_numbers_only_in_irregular_directories(tmp_path, numbers, expected):
    assert open_directory(tmp_path, LABELS, numbers).visible_indices.tolist() == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("2,4,6,10,8\n9,4,6,10,8\n", "frame 9, but .* has 5 frames"),
        ("2,4,6,10,8\n2,5,6,10,8\n", "2 rows for frame 2"),
        ("2,4,6,10,8\n3,4,6,10\n", "line 2"),
        ("0.04,4,6,10,8\n", "line 1"),
        ("1,6,10,8,0.9\n2,6,10,8,0.8\n", "add a header"),
        ("3,6,10,8,2\n1,6,10,8,3\n2,6,10,8,4\n", "add a header"),
        ("0,1,2,3,4\n2,4,6,10,8\n", "column numbers"),
        ("frame,x1,y1,x2,y2\n2,4,6,14,14\n", "columns are x1"),
        ("frame,x,y,w,h\n2,0.1,0.2,0.3,0.4\n", "normalised"),
        ("missing.png,4,6,10,8\n", "missing.png"),
    ],
)
def test_ambiguous_rows_raise_input_error(tmp_path, text, message):
    with pytest.raises(InputError, match=rf"labels\.csv.*{message}"):
        open_directory(tmp_path, text).find_start()


@pytest.mark.parametrize("has_video", [True, False])
def test_unlabelled_frames_are_neither_scored_nor_absent(tmp_path, has_video):
    if has_video:
        write_video(tmp_path / "data/clip.mp4", frame_count=7)
    write_files(tmp_path, {"data/clip.txt": LABELS + "6,nan,nan,nan,nan\n"})
    (tmp_path / "results").mkdir()
    far_box = [20, 0, 3, 3]
    np.savetxt(tmp_path / "results/clip.txt", [ABSENT, BOX, far_box, OTHER_BOX, far_box, ABSENT, far_box])
    assert evaluate(tmp_path / "data", tmp_path / "results", "hot").score("results").auc == 1
    long_term = evaluate(tmp_path / "data", tmp_path / "results", "long-term").long_term_scores["results"]
    assert (long_term.f_score, long_term.absent_flagged) == (1, 1)


def test_result_needs_a_row_for_unlabelled_frames(tmp_path):
    write_video(tmp_path / "data/clip.mp4")
    write_files(tmp_path, {"data/clip.txt": LABELS, "results/clip.txt": "4,6,10,8\n" * 2})
    with pytest.raises(InputError, match="has 2 boxes, but needs one for each of its 4 frames"):
        evaluate(tmp_path / "data", tmp_path / "results", "otb")


def test_training_pairs_distant_labels_of_a_video_file(tmp_path):
    write_video(tmp_path / "clip.mp4", frame_count=9)
    write_video(tmp_path / "unlabelled.mp4")
    write_files(tmp_path, {"clip.csv": "2,4,6,10,8\n8,5,7,11,9\n"})
    read_indices = []

    class RecordingSampler(PairSampler):
        def read_frame(self, video, index, min_row_count):
            read_indices.append(index)
            return super().read_frame(video, index, min_row_count)

    shape = CropShape(16, 2.0)
    sampler = RecordingSampler([find_training_videos(tmp_path)], [1], SamplingConfig(max_gap=2), 3, shape, shape)
    for seed in range(8):
        sampler(np.random.default_rng(seed))
    assert set(zip(read_indices[::2], read_indices[1::2], strict=True)) == {(1, 7), (7, 1)}


def test_visible_and_thermal_video_files_are_paired(tmp_path):
    for camera in ("rgb", "thermal"):
        write_video(tmp_path / f"walk/{camera}.mp4")
    write_files(tmp_path, {"walk/labels.csv": LABELS})
    (video,) = find_training_videos(tmp_path, thermal=True)
    assert (video.name, video.read_frame(3).shape) == ("walk", (*IMAGE.shape[:2], 4))
    np.testing.assert_array_equal(video.read_frame(3), list(video)[3])


def test_prepare_refuses_video_files(tmp_path):
    write_video(tmp_path / "clip.mp4")
    write_files(tmp_path, {"clip.csv": LABELS})
    with pytest.raises(InputError, match=r"clip\.mp4 is a video file"):
        find_annotated_videos(tmp_path, skip_video_files=True)
