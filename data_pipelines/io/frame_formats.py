"""Decodes a frame file by its suffix. The libraries of the rarer formats load on first use."""

import zipfile
from collections.abc import Callable
from pathlib import Path

import numpy as np

from data_pipelines.io.envi import read_envi
from data_pipelines.io.image_decoding import decode_image
from data_pipelines.io.limits import check_frame_shape
from data_pipelines.io.raw_frame import (
    RawFrame,
    wrap_decode_errors,
)
from data_pipelines.io.tiff import TIFF_SUFFIXES, read_tiff
from mmft_jax.errors import InputError

IMAGE_SUFFIXES = (".jpg", ".jpeg", ".png", ".bmp", ".pgm", ".ppm", ".webp")
_WAVELENGTH_NAMES = ("wavelengths", "wavelength", "wl", "lambda", "bands")
_CUBE_NAMES = ("cube", "data", "hsi", "img", "image", "frame")


def decode_frame(path: Path, min_row_count: int | None = None) -> RawFrame:
    """Decodes the frame file at `path`. If `min_row_count` is set, decoding may stop after that many rows."""
    with wrap_decode_errors(path):
        if path.suffix.lower() in IMAGE_SUFFIXES:
            return RawFrame(decode_image(path.read_bytes(), path, min_row_count), path, bands_last=True)
        return _CUBE_READERS[path.suffix.lower()](path)


def _read_npy(path: Path) -> RawFrame:
    check_frame_shape(np.load(path, mmap_mode="r").shape, path)
    return RawFrame(np.load(path), path)


def _select_frame_variable(
    path: Path, shapes: dict[str, tuple[int, ...]], read: Callable[[str], np.ndarray]
) -> RawFrame:
    """Reads the frame among a file's named arrays, and its wavelengths if the file has them."""
    for shape in shapes.values():
        check_frame_shape(shape, path)
    ranks = {name: sum(side > 1 for side in shape) for name, shape in shapes.items()}
    frames = [name for name, rank in ranks.items() if rank == max(2, *ranks.values())]
    frames = [name for name in frames if name.lower() in _CUBE_NAMES] or frames
    if len(frames) != 1:
        raise InputError(f"{path} holds {', '.join(shapes) or 'nothing'}: expected one frame, or one named cube")
    wavelength_names = [name for name, rank in ranks.items() if rank == 1 and name.lower() in _WAVELENGTH_NAMES]
    return RawFrame(
        read(frames[0]), path, wavelengths=read(wavelength_names[0]).astype(float).ravel() if wavelength_names else None
    )


def _read_npz(path: Path) -> RawFrame:
    def read_shape(member: str) -> tuple[int, ...]:
        with archive.open(member) as file:
            is_version_1 = np.lib.format.read_magic(file) == (1, 0)
            return (np.lib.format.read_array_header_1_0 if is_version_1 else np.lib.format.read_array_header_2_0)(file)[
                0
            ]

    with zipfile.ZipFile(path) as archive, np.load(path) as arrays:
        shapes = {member.removesuffix(".npy"): read_shape(member) for member in archive.namelist()}
        return _select_frame_variable(path, shapes, arrays.__getitem__)


def _read_mat(path: Path) -> RawFrame:
    import h5py
    import scipy.io

    if h5py.is_hdf5(path):  # MATLAB's version 7.3, whose axes are stored in reverse
        with h5py.File(path) as file:
            shapes = {name: item.shape[::-1] for name, item in file.items() if isinstance(item, h5py.Dataset)}
            return _select_frame_variable(path, shapes, lambda name: file[name][()].T)
    shapes = {name: shape for name, shape, _ in scipy.io.whosmat(path)}
    return _select_frame_variable(path, shapes, lambda name: scipy.io.loadmat(path, variable_names=[name])[name])


_CUBE_READERS = {
    **dict.fromkeys(TIFF_SUFFIXES, read_tiff),
    ".npy": _read_npy,
    ".npz": _read_npz,
    ".mat": _read_mat,
    ".hdr": read_envi,
}
FRAME_SUFFIXES = (*IMAGE_SUFFIXES, *_CUBE_READERS)
