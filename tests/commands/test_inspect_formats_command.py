"""`inspect` on mosaics and cubes."""

import shutil

import cv2

from data_pipelines.datasets.discovery import find_sequences


def test_inspect_lists_format_and_problems(run_cli, clips, tmp_path, capsys):
    shutil.copytree(clips / "hsi/test", tmp_path / "data")
    first, second = find_sequences(tmp_path / "data")
    (first.path / first.source.files[3]).write_bytes(b"damaged")
    second.annotation.write_text("900,900,5,5\n1,2,3,4\n")
    assert run_cli("inspect", tmp_path / "data", "--every-frame", "--out", tmp_path / "out") == 0
    text = capsys.readouterr().out
    for expected in ("HOT", "128×96", "16 (4×4 mosaic)", first.source.files[3], "2 boxes for 8 frames", "3 problem(s)"):
        assert expected in text


def test_inspect_draws_first_box(run_cli, clips, tmp_path):
    sequence = find_sequences(clips / "hsi/test")[0]
    assert run_cli("inspect", sequence.path, "--out", tmp_path) == 0
    x, y, _, h = sequence.boxes[0]
    assert cv2.imread(str(tmp_path / f"{sequence.name}.png"))[round(y + h / 2), round(x)].tolist() == [140, 200, 0]


def test_inspect_refuses_to_write_into_frame_directory(run_cli, clips, tmp_path):
    shutil.copytree(clips / "hsi/test", tmp_path / "data")
    path = find_sequences(tmp_path / "data")[0].path
    assert run_cli("inspect", path, "--out", path) == 2


def test_inspect_renders_real_stills(run_cli, reference_data_directory, tmp_path, capsys):
    for name in ("swir-9band.npy", "ximea-nir-5x5-raw.png"):
        assert run_cli("inspect", reference_data_directory / "spectral/stills" / name, "--out", tmp_path) == 0
    assert "409×216 | 25 (5×5 mosaic)" in capsys.readouterr().out
    assert [cv2.imread(str(path)).std() > 20 for path in tmp_path.iterdir()] == [True, True]
