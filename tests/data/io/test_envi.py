"""ENVI headers as cameras write them, and the precision of wide data types."""

import numpy as np
import pytest

from data_pipelines.datasets.prepared import pack_frame, unpack_frame
from data_pipelines.io.frame_sources import open_frame_files
from data_pipelines.io.raw_frame import DamagedFrameError
from data_pipelines.io.sensor import Sensor, read_frame
from mmft_jax import InputError

CUBE = np.random.default_rng(0).integers(0, 4096, (10, 12, 5), np.uint16)


def write_envi(directory, extra_lines="", data_name="a.img", prefix=b""):
    header = f"ENVI\r\nsamples = 12\r\nLines   = 10\r\nbands = 5\r\ndata type = 12\r\ninterleave = BIP\r\n{extra_lines}"
    (directory / "a.hdr").write_bytes(header.encode("latin-1"))
    (directory / data_name).write_bytes(prefix + CUBE.astype("<u2").tobytes())
    return directory / "a.hdr"


@pytest.mark.parametrize(
    ("extra_lines", "expected_bands"),
    [
        ("", [0, 1, 2, 3, 4]),
        ("bbl = {1, 0, 1.0,\n 1, 1}", [0, 2, 3, 4]),
        ("bbl = {1, 0, 1, 1, 1}\nwavelength = {900, 400, 500, 700, 600}", [2, 4, 3, 0]),
        ("wavelength units = Wavenumber\nwavelength = {900, 1000, 1100, 1200, 1300}", [4, 3, 2, 1, 0]),
        ("wavelength units = cm-1\nwavelength = {1300, 1200, 1100, 1000, 900}", [0, 1, 2, 3, 4]),
        ("wavelength units = GHz\nwavelength = {1, 2, 3, 4, 5}", [4, 3, 2, 1, 0]),
        ("wavelength units = µm\nwavelength =\n{0.5,\n0.4,\n; comment\n0.6,0.7,0.8,\n}", [1, 0, 2, 3, 4]),
        ("description = {\nbands = 9, at 20 °C}\n;bbl = {0, 1, 1, 1, 1}", [0, 1, 2, 3, 4]),
    ],
)
def test_header_selects_and_orders_bands(tmp_path, extra_lines, expected_bands):
    np.testing.assert_array_equal(read_frame(write_envi(tmp_path, extra_lines), Sensor()), CUBE[..., expected_bands])


def test_band_order_counts_bad_bands(tmp_path):
    path = write_envi(tmp_path, "bbl = {0, 1, 1, 1, 1}")
    np.testing.assert_array_equal(read_frame(path, Sensor(band_order=(0, 1, 2, 4))), CUBE[..., [0, 1, 2, 4]])


def test_prepared_record_keeps_bad_band_list(tmp_path):
    write_envi(tmp_path, "bbl = {0, 1, 1, 1, 1}")
    record = pack_frame(open_frame_files(tmp_path, ("a.hdr",)), 0)
    np.testing.assert_array_equal(Sensor().convert_frame(unpack_frame(record, "record", None)), CUBE[..., 1:])


def test_header_offset_is_skipped(tmp_path):
    path = write_envi(tmp_path, "header offset = 3", prefix=b"abc")
    np.testing.assert_array_equal(read_frame(path, Sensor()), CUBE)


@pytest.mark.parametrize(("extra_lines", "message"), [("bbl = {1, 0}", "2 values"), ("bbl = {0,0,0,0,0}", "all its")])
def test_invalid_bad_band_list_raises_input_error(tmp_path, extra_lines, message):
    with pytest.raises(InputError, match=rf"a\.hdr.*{message}"):
        read_frame(write_envi(tmp_path, extra_lines), Sensor())


def test_truncated_data_file_is_a_damaged_frame(tmp_path):
    with pytest.raises(DamagedFrameError, match=r"a\.img is shorter"):
        read_frame(write_envi(tmp_path, "header offset = 2"), Sensor())


@pytest.mark.parametrize("data_name", ["a", "a.img", "a.RAW", "a.bip"])
def test_fingerprint_changes_with_data_file(tmp_path, data_name):
    write_envi(tmp_path, data_name=data_name)
    source = open_frame_files(tmp_path, ("a.hdr",))
    previous_stamp = source.fingerprint
    (tmp_path / data_name).write_bytes(b"replaced")
    assert source.fingerprint != previous_stamp


@pytest.mark.parametrize(("dtype", "offset"), [("i2", -30_000), ("i4", 10**7), ("u4", 4 * 10**9), ("f8", -1e10)])
def test_large_offset_keeps_differences_within_and_between_frames(tmp_path, dtype, offset):
    signal = (CUBE // 16).astype(int)
    frames = []
    for drift in (0, 7):
        np.save(tmp_path / "a.npy", (signal + drift + offset).astype(dtype))
        frames.append(read_frame(tmp_path / "a.npy", Sensor()))
    np.testing.assert_array_equal(np.array(frames) - frames[0].min(), [signal, signal + 7])
