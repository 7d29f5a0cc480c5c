"""Cube, image and mosaic files, and the limits on their headers."""

import io
import struct
import zipfile
import zlib

import cv2
import h5py
import numpy as np
import pytest
import scipy.io
import tifffile
from dataset_files import write_envi_cube

from data_pipelines.datasets.discovery import find_sequences
from data_pipelines.io.mosaics import cube_to_mosaic, detect_cell_size
from data_pipelines.io.sensor import Sensor, read_frame
from mmft_jax import InputError, spectra

CUBE = np.random.default_rng(0).integers(1, 255, (10, 12, 7), np.uint8)
LARGE_CUBE = np.random.default_rng(0).integers(0, 255, (20, 24, 25), np.uint8)
BAND_PERMUTATION = [3, 0, 6, 1, 5, 2, 4]


def test_bands_are_sorted_by_wavelength(tmp_path):
    shuffled = CUBE[..., BAND_PERMUTATION]
    wavelengths = 400.0 + 50 * np.array(BAND_PERMUTATION)
    for interleave in ("bsq", "bil", "bip"):
        write_envi_cube(
            tmp_path / interleave, shuffled, interleave, f"Wavelength = {{{', '.join(map(str, wavelengths))}}}"
        )
    np.savez_compressed(
        tmp_path / "a.npz", x=np.moveaxis(shuffled, -1, 0), wavelengths=wavelengths, mask=shuffled[..., 0]
    )
    scipy.io.savemat(tmp_path / "old.mat", {"reflectance": shuffled.astype(np.int32), "wl": wavelengths, "by": "us"})
    with h5py.File(tmp_path / "new.mat", "w", userblock_size=512) as file:
        file["cube"] = shuffled.T
        file["dark"] = np.zeros_like(shuffled.T)
        file["Wavelength"] = wavelengths[:, None]
    for path in set(tmp_path.iterdir()) - set(tmp_path.glob("*.raw")):
        np.testing.assert_array_equal(read_frame(path, Sensor()), CUBE, path.name)


def test_envi_ignore_value_becomes_nan(tmp_path):
    write_envi_cube(tmp_path / "holes", np.where(CUBE > 99, CUBE, 0), extra_lines="data ignore value = 0")
    np.testing.assert_array_equal(np.isnan(read_frame(tmp_path / "holes.hdr", Sensor())), CUBE <= 99)


def test_archive_with_two_cubes_raises_input_error(tmp_path):
    np.savez(tmp_path / "two.npz", left=CUBE, right=CUBE)
    with pytest.raises(InputError, match="left, right"):
        read_frame(tmp_path / "two.npz", Sensor())


def test_band_axis_may_be_longer_than_rows(clips, tmp_path):
    cube = next(iter(find_sequences(clips / "hsi/test")[0])) @ spectra.make_resampling_matrix(16, 200)
    for array in (cube, np.moveaxis(cube, -1, 0)):
        np.save(tmp_path / "a.npy", array)
        assert read_frame(tmp_path / "a.npy", Sensor()).shape == (96, 128, 200)
    assert read_frame(tmp_path / "a.npy", Sensor(band_axis="last")).shape == (200, 96, 128)


def test_mosaic_area_crops_raw_frame(tmp_path):
    cube = np.random.default_rng(0).integers(1, 4096, (216, 409, 25), np.uint16)
    cv2.imwrite(str(tmp_path / "imec.png"), np.pad(cube_to_mosaic(cube, 5), ((3, 5), (0, 3))))
    cv2.imwrite(str(tmp_path / "other.png"), np.pad(cube_to_mosaic(cube, 5), ((1, 2), (4, 0))))
    np.testing.assert_array_equal(read_frame(tmp_path / "imec.png", Sensor(5)), cube)
    np.testing.assert_array_equal(read_frame(tmp_path / "other.png", Sensor(5, mosaic_area=(4, 1))), cube)


def test_detect_cell_size_distinguishes_mosaics_from_grey_images(clips):
    for sequence in find_sequences(clips / "hsi"):
        cube = sequence.read_frame(0)
        assert [detect_cell_size(cube_to_mosaic(cube[..., : n * n], n)) for n in (3, 4)] == [3, 4]
        assert detect_cell_size(cube[..., 0]) is detect_cell_size(cv2.resize(cube[..., 0], None, fx=4, fy=4)) is None


def test_oversized_header_raises_input_error(tmp_path):
    header = b"IHDR" + struct.pack(">IIBBBBB", 10_000, 8_000, 8, 0, 0, 0, 0)
    chunks = b"".join(struct.pack(">I", len(c) - 4) + c + struct.pack(">I", zlib.crc32(c)) for c in (header, b"IDAT"))
    (tmp_path / "a.png").write_bytes(b"\x89PNG\r\n\x1a\n" + chunks)
    npy_header = io.BytesIO()
    np.lib.format.write_array_header_1_0(
        npy_header, {"descr": "<f4", "fortran_order": False, "shape": (9000, 9000, 200)}
    )
    with zipfile.ZipFile(tmp_path / "a.npz", "w") as archive:
        archive.writestr("cube.npy", npy_header.getvalue())
    with h5py.File(tmp_path / "a.mat", "w") as file:
        file.create_dataset("cube", (3000, 3000, 3000), "f4")
    write_envi_cube(tmp_path / "a", CUBE)
    (tmp_path / "a.hdr").write_text((tmp_path / "a.hdr").read_text().replace("bands = 7", "bands = 70000000"))
    tifffile.imwrite(tmp_path / "a.tif", shape=(9000, 9000), dtype="u1")
    np.save(tmp_path / "a.npy", np.zeros((2, 2, 3000), "u1"))
    for suffix in ("png", "npz", "mat", "hdr", "tif", "npy"):
        with pytest.raises(InputError, match=rf"a\.{suffix}.* limit"):
            read_frame(tmp_path / f"a.{suffix}", Sensor(band_axis="last"))


def test_cube_is_read_with_either_band_axis(tmp_path):
    cube = LARGE_CUBE[..., :7]
    np.save(tmp_path / "last.npy", cube)
    np.save(tmp_path / "first.npy", np.moveaxis(cube, -1, 0).astype(">f8"))
    tifffile.imwrite(tmp_path / "last.tif", cube)
    tifffile.imwrite(tmp_path / "first.TIFF", np.moveaxis(cube, -1, 0))
    tifffile.imwrite(tmp_path / "samples.tif", cube, planarconfig="contig", photometric="minisblack", metadata=None)
    cv2.imwritemulti(str(tmp_path / "pages.tif"), list(np.moveaxis(cube, -1, 0)), [cv2.IMWRITE_TIFF_COMPRESSION, 1])
    for path in tmp_path.iterdir():
        np.testing.assert_array_equal(read_frame(path, Sensor()), cube, path.name)


@pytest.mark.parametrize(("band_order", "expected_bands"), [((4, 0, 2, 1), [4, 0, 2, 1]), ((4, 0, 2), [2, 0, 4])])
def test_band_order_selects_bands(tmp_path, band_order, expected_bands):
    np.save(tmp_path / "a.npy", CUBE)
    np.testing.assert_array_equal(
        read_frame(tmp_path / "a.npy", Sensor(band_order=band_order)), CUBE[..., expected_bands]
    )


def test_colour_image_is_read_as_rgb(tmp_path):
    cv2.imwrite(str(tmp_path / "alpha.png"), LARGE_CUBE[..., [2, 1, 0, 3]])
    cv2.imwrite(str(tmp_path / "lzw.tif"), LARGE_CUBE[..., [2, 1, 0]])
    tifffile.imwrite(tmp_path / "alpha.tif", LARGE_CUBE[..., :4], photometric="rgb", metadata=None)
    for path in tmp_path.iterdir():
        np.testing.assert_array_equal(read_frame(path, Sensor()), LARGE_CUBE[..., :3])


def test_grey_image_is_repeated_three_times(tmp_path):
    cv2.imwrite(str(tmp_path / "grey.png"), LARGE_CUBE[..., 0])
    np.testing.assert_array_equal(read_frame(tmp_path / "grey.png", Sensor()), LARGE_CUBE[..., [0, 0, 0]])


@pytest.mark.parametrize("name", ["1.png", "1.tif", "1.npy"])
@pytest.mark.parametrize("content", [b"", b"not a frame"])
def test_damaged_frame_error_names_file(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=name):
        read_frame(tmp_path / name, Sensor())
