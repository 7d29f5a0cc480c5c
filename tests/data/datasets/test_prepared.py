"""Stored samples of format 1. They represent users' files, so they are never regenerated."""

import shutil

import numpy as np
from conftest import ROOT

from data_pipelines.datasets.selection import find_training_videos
from data_pipelines.scoring.records import Record


def test_prepared_data_of_format_1_are_read_completely(tmp_path):
    shutil.unpack_archive(ROOT / "tests/stored/prepared-format-1.zip", tmp_path)
    videos = find_training_videos(tmp_path)
    cube = np.arange(6 * 8 * 4).reshape(6, 8, 4)
    assert [video.name for video in videos] == ["cubes", "pictures"]
    for video in videos:
        np.testing.assert_array_equal(list(video), [cube, cube + 1])
        assert (video.boxes[0].tolist(), video.visible_indices.tolist()) == ([1, 2, 3, 4], [0])


def test_result_record_of_format_1_is_read():
    record = Record.load_for_result(ROOT / "tests/stored/results-format-1/clip.txt")
    assert (record.model, record.bands, len(record.seconds)) == ("mmft-tiny", 16, 3)
