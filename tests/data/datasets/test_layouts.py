"""The built-in layouts, as data sets are published."""

import cv2
import numpy as np
import pytest
from dataset_files import write_rgbt_sequence

from data_pipelines.datasets.discovery import find_sequences
from data_pipelines.datasets.selection import find_training_videos
from mmft_jax import InputError
from mmft_jax.modality import Modality

CUBE = np.random.default_rng(0).integers(0, 255, (20, 24, 25), np.uint8)


def create_mosaic(cell):
    mosaic = np.zeros((20 * cell, 24 * cell), np.uint16)
    for row, column in np.ndindex(cell, cell):
        mosaic[row::cell, column::cell] = CUBE[..., cell * row + column]
    return mosaic


def write_images(
    directory, image=CUBE[..., :3], names=("1.png", "2.png"), annotation="groundtruth_rect.txt", row_count=None
):
    directory.mkdir(parents=True)
    for name in names:
        cv2.imwrite(str(directory / name), image)
    if annotation:
        (directory / annotation).write_text("1\t2\t3\t4\t\n" * (row_count or len(names)))


@pytest.fixture
def hot_2020(tmp_path):
    for split, name in (("train", "ball"), ("train", "train"), ("test", "toy")):
        write_images(tmp_path / split / name / "HSI", create_mosaic(4), row_count=3)
        write_images(tmp_path / split / name / "HSI-FalseColor")
        write_images(tmp_path / split / name / "RGB")
    (tmp_path / "test/toy/HSI/groundtruth_rect.txt").rename(tmp_path / "test/toy/groundtruth_rect.txt")
    return tmp_path


def test_hot_2020_has_one_sequence_for_each_video(hot_2020):
    assert [s.name for s in find_sequences(hot_2020)] == ["toy", "ball", "train"]


@pytest.mark.parametrize("path", [".", "train"])
def test_hot_2020_training_uses_train_split(hot_2020, path):
    assert [s.name for s in find_training_videos(hot_2020 / path)] == ["ball", "train"]


@pytest.mark.parametrize("path", ["test/toy", "test/toy/HSI"])
def test_hot_2020_sequence_is_mosaic(hot_2020, path):
    (toy,) = find_sequences(hot_2020 / path)
    assert (toy.name, toy.boxes.tolist()) == ("toy", [[1, 2, 3, 4]] * 2)
    np.testing.assert_array_equal(toy.read_frame(0), CUBE[..., :16])


def test_hot_2020_rgb_directory_is_read_if_named(hot_2020):
    assert [(s.name, s.bands) for s in find_sequences(hot_2020 / "test/toy/RGB")] == [("toy", 3)]


@pytest.fixture
def hot_2023(tmp_path):
    write_images(tmp_path / "training/HSI-VIS/ball/ball", create_mosaic(4))
    write_images(tmp_path / "training/HSI-VIS-FalseColor/ball")
    write_images(tmp_path / "training/HSI-NIR/ball", create_mosaic(5))
    write_images(tmp_path / "ranking/HSI-RedNIR/cup", create_mosaic(4), annotation="init_rect.txt", row_count=1)
    return tmp_path


def test_hot_2023_directory_names_sensor(hot_2023):
    sequences = {s.name: s for s in find_sequences(hot_2023)}
    assert {name: s.bands for name, s in sequences.items()} == {"cup": 15, "nir-ball": 25, "vis-ball": 16}
    np.testing.assert_array_equal(sequences["nir-ball"].read_frame(0), CUBE)


def test_hot_2023_ranking_split_is_not_for_training(hot_2023):
    assert len(find_training_videos(hot_2023)) == 2


def test_modality_is_not_channel_count(tmp_path):
    write_rgbt_sequence(tmp_path / "a")
    write_images(tmp_path / "b")
    (tmp_path / "c").mkdir()
    np.save(tmp_path / "c/1.npy", CUBE[..., :4])
    expected = [(4, Modality.RGB_THERMAL), (3, Modality.RGB), (4, Modality.SPECTRAL)]
    assert [(s.bands, s.modality) for s in find_sequences(tmp_path)] == expected


def test_got10k_list_and_labels_select_training_frames(tmp_path):
    for name in ("a", "unlisted"):
        write_images(tmp_path / "train" / name, names=[f"{i}.jpg" for i in range(4)], annotation="groundtruth.txt")
    write_images(tmp_path / "val" / "b", annotation="groundtruth.txt")
    (tmp_path / "train/list.txt").write_text("a\r\n\r\n")
    (tmp_path / "train/a/groundtruth.txt").write_text("1,1,5,5\n1,1,5,5\n1,1,5,5\n1,1,0,0\n")
    (tmp_path / "train/a/absence.label").write_text("1\n0\n0\n0\n")
    (tmp_path / "train/a/cover.label").write_text("8\n0\n1\n8\n")
    assert [(s.name, s.visible_indices.tolist()) for s in find_training_videos(tmp_path)] == [("a", [2])]


def test_frames_are_in_natural_order_without_hidden_files(tmp_path):
    for number in (10, 9, 1):
        cv2.imwrite(str(tmp_path / f"f{number}.PNG"), np.full((4, 4), number, np.uint8))
    (tmp_path / "._f1.png").touch()
    (sequence,) = find_sequences(tmp_path)
    assert [frame.max() for frame in sequence] == [1, 9, 10]


def test_training_refuses_test_split(tmp_path):
    write_images(tmp_path / "test" / "a")
    with pytest.raises(InputError, match="no training sequences"):
        find_training_videos(tmp_path)


def test_training_refuses_too_few_boxes(tmp_path):
    write_images(tmp_path / "a", row_count=1)
    with pytest.raises(InputError, match="1 boxes for 2 frames"):
        find_training_videos(tmp_path)


def test_vtuav_rows_belong_to_every_tenth_frame(tmp_path):
    for split in ("train_ST_001", "test_ST_001"):
        for modality in ("rgb", "ir"):
            write_images(
                tmp_path / split / f"{split}_car" / modality, names=[f"{n:06}.jpg" for n in range(25)], annotation=None
            )
            (tmp_path / split / f"{split}_car/{modality}.txt").write_text("1 2 3 4\n0 0 0 0\n5 6 7 8\n")
    (car,) = find_training_videos(tmp_path, thermal=True)
    assert (car.name, car.bands, car.visible_indices.tolist(), car.boxes[20].tolist()) == (
        "train_ST_001_car",
        4,
        [0, 20],
        [5, 6, 7, 8],
    )


@pytest.fixture
def lasot(tmp_path):
    for name in ("train-1", "train-2", "cat-1", "cat-2"):
        write_images(tmp_path / name[:-2] / name / "img", annotation=None)
        (tmp_path / name[:-2] / name / "groundtruth.txt").write_text("1,2,3,4\n" * 2)
        (tmp_path / name[:-2] / name / "out_of_view.txt").write_text("1,0")
    return tmp_path


def test_lasot_class_named_train_is_not_a_split(lasot):
    assert [s.visible_indices.tolist() for s in find_training_videos(lasot)] == [[1]] * 4


def test_lasot_test_list_excludes_videos(lasot):
    (lasot / "testing_set.txt").write_text("train-1\r\nCAT-2\r\n")
    assert [s.name for s in find_training_videos(lasot)] == ["cat-1", "train-2"]


def test_otb_late_start_drops_leading_frames(tmp_path):
    write_images(tmp_path / "David/img", CUBE[:2, :2, 0], names=[f"{n:04}.png" for n in range(1, 302)], annotation=None)
    (tmp_path / "David/groundtruth_rect.txt").write_text("1,2,3,4\n" * 2)
    (david,) = find_training_videos(tmp_path)
    assert david.aligned_source.files == ["0300.png", "0301.png"]


def test_otb_numbered_annotations_are_separate_sequences(tmp_path):
    for name, row_counts in {"Jogging": (2, 2), "Human4": (0, 2)}.items():
        write_images(tmp_path / name / "img", annotation=None)
        for number, row_count in enumerate(row_counts, start=1):
            (tmp_path / name / f"groundtruth_rect.{number}.txt").write_text("1,2,3,4\n" * row_count)
    videos = find_training_videos(tmp_path)
    assert [video.name for video in videos] == ["Human4", "Jogging-1", "Jogging-2"]
    assert videos[2].annotation.name == "groundtruth_rect.2.txt"


def test_missing_frame_keeps_its_index(tmp_path):
    write_images(tmp_path / "a", names=["f08.png", "f10.png", "f11.png"], row_count=4)
    (sequence,) = find_training_videos(tmp_path)
    assert [isinstance(frame, InputError) for frame in sequence.iter_frames_or_errors()] == [False, True, False, False]


def test_real_sequences_have_a_box_for_each_frame(reference_data_directory):
    sequences = {
        s.name: s
        for directory in ("rgb", "rgb-train", "rgbt", "spectral/car-7band")
        for s in find_sequences(reference_data_directory / directory)
    }
    assert len(sequences) == 33
    assert all(len(s) == len(s.boxes) and s.bands in (3, 4, 7) for s in sequences.values())
    assert sequences["car-7band"].read_frame(0).shape == (280, 658, 7)
