"""Prepared data are read as the raw directory was."""

import shutil

import cv2
import numpy as np
import pytest
import tifffile
from helpers import assert_trees_close

from data_pipelines.datasets.selection import find_training_videos
from data_pipelines.sampling.batches import BatchSource
from data_pipelines.sampling.pairs import PairSampler
from data_pipelines.sampling.rgbt_pairs import RgbtPairSampler
from mmft_jax.crop import CropShape
from mmft_jax.pair import SamplingConfig
from mmft_jax.rgbt.views import ViewConfig

CUBES = np.random.default_rng(0).integers(0, 4096, (5, 8, 9, 4), np.uint16)


def sample_batches(directory, thermal):
    videos = find_training_videos(directory, thermal=thermal)
    arguments = ([videos], [1], SamplingConfig(absent=0.3), videos[0].bands)
    if thermal:
        sampler = RgbtPairSampler(*arguments, ViewConfig(32, 2, 1), one_video_per_step=False)
    else:
        sampler = PairSampler(*arguments, template=CropShape(32, 1), search=CropShape(32, 1))
    return list(BatchSource(sampler, batch_size=8, steps=4, seed=0).stream(workers=2))


@pytest.mark.parametrize(
    ("kind", "builder_name"), [("rgb", "got10k"), ("hsi", "hot"), ("seven", "hot"), ("rgbt", "rgbt")]
)
def test_prepared_batches_equal_raw_batches(run_cli, clips, tmp_path, kind, builder_name):
    raw_directory = tmp_path / "raw"
    thermal = kind == "rgbt"
    if thermal:
        assert run_cli("generate", "--thermal", "--clips", 2, "--frames", 3, "--out", raw_directory) == 0
    else:
        shutil.copytree(clips / kind, raw_directory)
    video = find_training_videos(raw_directory)[0]
    (video.path / video.source.files[1]).write_bytes(b"damaged")
    expected = sample_batches(raw_directory, thermal)
    assert run_cli("prepare", raw_directory, "--out", tmp_path / "out") == 0
    assert (tmp_path / "out" / builder_name).is_dir()
    shutil.rmtree(raw_directory)
    assert_trees_close(sample_batches((tmp_path / "out").rename(tmp_path / "moved"), thermal), expected)


def test_prepare_refuses_finished_output_directory(run_cli, clips, tmp_path, capsys):
    assert [run_cli("prepare", clips / "seven", "--out", tmp_path) for _ in range(2)] == [0, 2]
    assert "choose a new --out" in capsys.readouterr().err


@pytest.mark.parametrize("template", ["IMG_{:04}_{}.png", "band{1}/{0:04}.tif", "frame_{:04}/x_{:02}.png", "stack"])
def test_prepared_data_hold_grouped_frames(run_cli, tmp_path, template):
    directory = tmp_path / "raw/clip"
    directory.mkdir(parents=True)
    (directory / "groundtruth.txt").write_text("1,2,3,4\n" * len(CUBES))
    if template == "stack":
        tifffile.imwrite(directory / "stack.tif", np.moveaxis(CUBES, -1, 1), imagej=True, metadata={"axes": "TCYX"})
    else:
        for frame_index, band_index in np.ndindex(len(CUBES), CUBES.shape[-1]):
            path = directory / template.format(frame_index + 1, band_index + 1)
            path.parent.mkdir(exist_ok=True)
            cv2.imwrite(str(path), CUBES[frame_index, ..., band_index])
    assert run_cli("prepare", tmp_path / "raw", "--out", tmp_path / "prepared") == 0
    for name in ("raw", "prepared"):
        (video,) = find_training_videos(tmp_path / name)
        np.testing.assert_array_equal([video.read_frame(index) for index in range(len(video))], CUBES)
