"""Reads ENVI cubes: a text header beside a raw data file."""

import math
import re
from pathlib import Path

import numpy as np
from jaxtyping import Bool, Float

from data_pipelines.io.limits import check_frame_shape
from data_pipelines.io.raw_frame import DamagedFrameError, RawFrame, fill_with_nan, find_no_data
from mmft_jax.errors import InputError

_FIELD = re.compile(r"^[ \t]*([^;=\n][^=\n]*?)[ \t]*=[ \t]*(?:\s*\{([^}]*)\}|(.*))", re.MULTILINE)
_COMMENT = re.compile(r"^[ \t]*;.*", re.MULTILINE)
_REQUIRED_FIELDS = ("lines", "samples", "bands", "data type", "interleave")
_DTYPES = {"1": "u1", "2": "i2", "3": "i4", "4": "f4", "5": "f8", "12": "u2", "13": "u4", "14": "i8", "15": "u8"}
_BYTE_ORDERS = {"0": "<", "1": ">"}
_INTERLEAVE_AXES = {"bsq": (2, 0, 1), "bil": (0, 2, 1), "bip": (0, 1, 2)}
_DATA_SUFFIXES = ("", ".img", ".dat", ".sli", ".hyspex", ".raw", ".bin", ".bsq", ".bil", ".bip", ".cube")
# Units that fall as the wavelength rises, with the factor that gives nm when it is divided by the value.
_INVERSE_UNITS = {r"wave ?numbers?.*|cm\W*1|1/cm": 1e7, "thz": 2.998e5, "ghz": 2.998e8, "mhz": 2.998e11, "ev": 1239.8}


def find_data_files(header_path: Path) -> list[Path]:
    """Returns the existing files that may hold the data of `header_path`, in order of preference."""
    suffixes = dict.fromkeys([*_DATA_SUFFIXES, *map(str.upper, _DATA_SUFFIXES)])
    candidates = (header_path.with_name(header_path.stem + suffix) for suffix in suffixes)
    return [path for path in candidates if path.is_file()]


def read_envi(header_path: Path) -> RawFrame:
    """Returns the cube of `header_path` with its bands last, and NaN for its `data ignore value`.

    Raises:
        DamagedFrameError: The header is incomplete, or the data file is missing or truncated.
        InputError: The cube exceeds the size limits, or `bbl` does not match the bands.
    """
    header = _read_header(header_path)
    shape = (int(header["lines"]), int(header["samples"]), int(header["bands"]))
    check_frame_shape(shape, header_path)
    for field, supported in (("data type", _DTYPES), ("byte order", _BYTE_ORDERS), ("interleave", _INTERLEAVE_AXES)):
        if header[field] not in supported:
            raise DamagedFrameError(header_path, f"its {field} is {header[field]!r}, not one of {', '.join(supported)}")
    if any(_parse_numbers(header.get(f"{kind} frame offsets", "")).any() for kind in ("major", "minor")):
        raise DamagedFrameError(header_path, "its header has frame offsets, which are not supported")
    other_suffixes = {f".{interleave}" for interleave in _INTERLEAVE_AXES if interleave != header["interleave"]}
    data_paths = [path for path in find_data_files(header_path) if path.suffix.lower() not in other_suffixes]
    if not data_paths:
        raise DamagedFrameError(header_path, f"it has no data file, such as {header_path.stem}.img")
    dtype = np.dtype(_BYTE_ORDERS[header["byte order"]] + _DTYPES[header["data type"]])
    values = np.fromfile(data_paths[0], dtype, count=math.prod(shape), offset=int(header["header offset"]))
    if values.size < math.prod(shape):
        raise DamagedFrameError(header_path, f"{data_paths[0]} is shorter than its header says")
    axes = _INTERLEAVE_AXES[header["interleave"]]
    cube = values.reshape([shape[axis] for axis in axes]).transpose(np.argsort(axes))
    cube = cube.astype(dtype.newbyteorder("="), copy=False)
    if header.get("data ignore value"):
        cube = fill_with_nan(cube, find_no_data(cube, float(header["data ignore value"])))
    return RawFrame(cube, header_path, True, _parse_wavelengths(header), _parse_bad_band_list(header, header_path))


def _read_header(path: Path) -> dict[str, str]:
    """Returns the fields in lower case. Latin-1 decodes any byte, and the fields in use are ASCII."""
    text = path.read_text(encoding="latin-1").lower()
    if "envi" not in text.partition("\n")[0]:
        raise DamagedFrameError(path, "its first line is not ENVI")
    fields = _FIELD.findall(_COMMENT.sub("", text))
    header = {"byte order": "0", "header offset": "0"}
    header |= {" ".join(name.split()): value for name, braced, plain in fields if (value := (braced or plain).strip())}
    if missing_fields := [field for field in _REQUIRED_FIELDS if field not in header]:
        raise DamagedFrameError(path, f"its header has no {missing_fields[0]!r}")
    return header


def _parse_numbers(text: str) -> Float[np.ndarray, "count"]:
    return np.array(text.replace(",", " ").split(), float)


def _parse_wavelengths(header: dict[str, str]) -> Float[np.ndarray, "bands"] | None:
    """Returns values that rise with the wavelength. Only their order is used, so length units need no conversion."""
    if "wavelength" not in header:
        return None
    values = _parse_numbers(header["wavelength"])
    for pattern, factor in _INVERSE_UNITS.items():
        if re.fullmatch(pattern, header.get("wavelength units", "")):
            return np.divide(factor, values, out=np.full_like(values, np.inf), where=values != 0)
    return values


def _parse_bad_band_list(header: dict[str, str], path: Path) -> Bool[np.ndarray, "bands"] | None:
    if "bbl" not in header:
        return None
    valid_bands = _parse_numbers(header["bbl"]) != 0
    if len(valid_bands) != int(header["bands"]):
        raise InputError(f"{path} has {header['bands']} bands, but its bbl has {len(valid_bands)} values")
    return valid_bands
