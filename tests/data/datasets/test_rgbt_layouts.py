"""RGB-thermal layouts."""

import numpy as np
import pytest
from dataset_files import write_rgbt_sequence

from data_pipelines.datasets.discovery import add_thermal, find_sequences
from data_pipelines.datasets.selection import find_training_videos
from mmft_jax import InputError

BOX = [30, 20, 12, 24]


@pytest.mark.parametrize(
    "layout",
    [
        (("v", "i"), "groundTruth_v.txt", "30 20 42 44"),
        (("v", "i"), "init.txt", "30\t20\t12\t24"),
        (("visible", "infrared"), "visible.txt", "30,20,12,24"),
        (("RGB", "Thermal"), "groundtruth.txt", "30,20,12,24"),
    ],
)
def test_rgbt_frames_are_paired_by_position(tmp_path, layout):
    (paired,) = find_sequences(write_rgbt_sequence(tmp_path / "walk", *layout).parent)
    visible, thermal = (tmp_path / "walk" / directory for directory in layout[0])
    for sequence in (paired, *add_thermal(find_sequences(visible), thermal)):
        assert (sequence.name, sequence.boxes.tolist()) == ("walk", [BOX] * 4)
        frames = np.stack(list(sequence))
        assert frames.shape == (4, 60, 80, 4)
        assert frames[:, 30, 35].tolist() == [[255, index, 0, 9255 + index] for index in range(4)]


@pytest.mark.parametrize(
    "lists", [{"trainingsetList": "A\r\nelsewhere\r\n", "testingsetList": "b"}, {"testingsetList": "b"}]
)
def test_lasher_lists_exclude_test_videos_from_training(tmp_path, lists):
    for name in "ab":
        write_rgbt_sequence(tmp_path / name)
    for name, text in lists.items():
        (tmp_path / f"{name}.txt").write_text(text)
    assert [video.name for video in find_training_videos(tmp_path, thermal=True)] == ["a"]
    assert len(find_sequences(tmp_path)) == 2


def test_thermal_frames_are_dropped_unless_requested(tmp_path):
    assert find_training_videos(write_rgbt_sequence(tmp_path))[0].bands == 3


def test_modalities_of_different_lengths_raise_input_error(tmp_path):
    (write_rgbt_sequence(tmp_path) / "infrared/i8.png").unlink()
    with pytest.raises(InputError, match=r"infrared has 3 frames"):
        find_training_videos(tmp_path, thermal=True)


def test_real_rgbt_sequences_are_read(reference_data_directory):
    properties = {
        s.name: (len(s), s.read_frame(0).shape, s.boxes[0].tolist())
        for s in find_sequences(reference_data_directory / "rgbt")
    }
    assert properties == {
        "elecbike3": (144, (460, 630, 4), [216, 143, 15, 22]),
        "Quarreling": (219, (296, 400, 4), [199, 108, 17, 45]),
    }
