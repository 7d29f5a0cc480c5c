"""`track` returns the same boxes for one video in every frame format."""

import cv2
import numpy as np
import pytest
import scipy.io
import tifffile
from dataset_files import write_envi_cube

from data_pipelines.datasets.discovery import find_sequences
from data_pipelines.io.annotations import read_boxes, write_boxes
from data_pipelines.io.mosaics import cube_to_mosaic

CUBE_WRITERS = {
    "tiff": lambda path, cube: tifffile.imwrite(f"{path}.tif", np.moveaxis(cube, -1, 0)),
    "twelve-bit": lambda path, cube: np.save(path, 16 * cube.astype(np.uint16)),
    "envi": lambda path, cube: write_envi_cube(path, cube * 3e-5),
    "mat": lambda path, cube: scipy.io.savemat(f"{path}.mat", {"x": 1e4 * cube}),
}
MOSAIC_WRITERS = {
    "mosaic-8": lambda path, cube: cv2.imwrite(f"{path}.png", cube_to_mosaic(cube, 4)),
    "mosaic-16": lambda path, cube: cv2.imwrite(f"{path}.png", cube_to_mosaic(257 * cube.astype(np.uint16), 4)),
}


@pytest.fixture(scope="module")
def sequence(run_cli, tmp_path_factory):
    directory = tmp_path_factory.mktemp("clip")
    assert run_cli("generate", "--clips", 1, "--frames", 11, "--out", directory) == 0
    return find_sequences(directory)[0]


def write_copies(sequence, writers, root):
    for name, write_frame in writers.items():
        (root / name).mkdir(parents=True)
        write_boxes(root / name / "boxes.csv", sequence.boxes)
        for number, cube in enumerate(sequence, start=1):
            write_frame(root / name / str(number), cube.astype(np.uint8))


def assert_same_tracks(run_cli, sequence, writers, root, *options):
    write_copies(sequence, writers, root / "in")
    for path in (sequence.path, root / "in"):
        assert run_cli("track", path, "--model", "mmft-tiny", *options, "--out", root / "out") == 0
    expected = read_boxes(root / f"out/{sequence.name}.txt")
    for name in writers:
        np.testing.assert_allclose(read_boxes(root / f"out/{name}.txt"), expected, atol=1)


def test_cubes_and_mosaics_have_same_track(run_cli, sequence, tmp_path):
    assert_same_tracks(run_cli, sequence, CUBE_WRITERS | MOSAIC_WRITERS, tmp_path, "--mosaic", 4)


@pytest.mark.parametrize(("command", "status"), [("track", 2), ("pretrain_rgb --data", 2), ("track --mosaic 1", 0)])
def test_mosaic_must_be_declared(run_cli, sequence, tmp_path, capsys, command, status):
    write_copies(sequence, MOSAIC_WRITERS, tmp_path)
    assert run_cli(*command.split(), tmp_path / "mosaic-8", "--model", "mmft-tiny", "--out", tmp_path / "out") == status
    assert ("pass --mosaic 4" in capsys.readouterr().err) == bool(status)


def test_real_video_has_same_track_in_all_cube_formats(run_cli, reference_data_directory, tmp_path):
    (car,) = find_sequences(reference_data_directory / "spectral/car-7band")
    assert_same_tracks(run_cli, car, CUBE_WRITERS, tmp_path)
