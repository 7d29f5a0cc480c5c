"""`open_sequence` and `load_batches`."""

import numpy as np
import pytest
from dataset_files import BOX, IMAGE, ROW, write_files, write_frames, write_rgbt_sequence, write_sequence, write_video

import data_pipelines
from mmft_jax import InputError


def test_import_loads_no_other_library(run_python):
    assert run_python("-c", "import sys, data_pipelines; print('numpy' in sys.modules)") == "False\n"


def test_sequence_has_rgb_frames_and_boxes(tmp_path):
    write_sequence(tmp_path)
    sequence = data_pipelines.open_sequence(str(tmp_path))
    np.testing.assert_array_equal(list(sequence), [IMAGE[..., ::-1]] * 4)
    assert sequence.boxes.tolist() == [BOX] * 4


def test_name_selects_one_of_several_sequences(tmp_path):
    write_video(tmp_path / "a.mp4")
    write_video(tmp_path / "b.mp4", frame_count=3)
    with pytest.raises(InputError, match=r"2 sequence.*a, b: `name`"):
        data_pipelines.open_sequence(tmp_path)
    assert len(data_pipelines.open_sequence(tmp_path, name="b")) == 3


def test_sensor_options_and_thermal_input_are_applied(tmp_path):
    write_frames(tmp_path / "grey", image=IMAGE[..., 0])
    write_frames(tmp_path / "colour")
    assert data_pipelines.open_sequence(tmp_path / "grey", mosaic=4).read_frame(0).shape == (6, 8, 16)
    paired = data_pipelines.open_sequence(tmp_path / "colour", thermal=tmp_path / "grey", thermal_transform="none")
    np.testing.assert_array_equal(paired.read_frame(0), np.dstack([IMAGE[..., ::-1], IMAGE[..., 0]]))


def test_batches_have_the_model_crops_and_resume(tmp_path):
    write_video(tmp_path / "clip.mp4")
    write_files(tmp_path, {"clip.txt": ROW * 4})
    batches = list(data_pipelines.load_batches(tmp_path, "mmft-tiny", batch_size=2, steps=3))
    assert [batch.search.shape for batch in batches] == [(2, 96, 96, 3)] * 3
    (resumed,) = data_pipelines.load_batches([tmp_path], "mmft-tiny", batch_size=2, steps=3, start_step=2)
    np.testing.assert_array_equal(resumed.search_box, batches[2].search_box)


def test_rgbt_model_receives_rgbt_pairs(tmp_path):
    (batch,) = data_pipelines.load_batches(write_rgbt_sequence(tmp_path), "rgbt-lite", batch_size=1, steps=1)
    assert batch.views.pixels.shape == (1, 2, 176, 176, 4)
