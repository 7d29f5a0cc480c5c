"""Transform files as users save them."""

import numpy as np
import pytest

from data_pipelines.registration.transform_files import read_transform
from mmft_jax.errors import InputError

EXPECTED = np.array([[1.25, 0, -35.5], [0, 1.25, 4], [0, 0, 1]])
VALID_FILES = {
    "spaces.txt": "1.25 0 -35.5\n0 1.25 4\n0 0 1\n",
    "title.CSV": "\ufeffThermal to visible\r\n\r\n1.25,0,-35.5\r\n0,1.25,4\r\n,,\r\n0,0,1\r\n",
    "decimal_commas.csv": "1,25;0;-35,5\n0;1,25;4\n0;0;1\n",
    "affine.tsv": "1.25\t0\t-35.5\n0\t1.25\t4\n",
    "scaled.txt": "-2.5 0 71\n0 -2.5 -8\n0 0 -2\n",
    "printed.txt": str(EXPECTED),
    "flat.txt": "1.25 0 -35.5 0 1.25 4 0 0 1",
    "nested.JSON": "[[1.25, 0, -35.5], [0, 1.25, 4], [0, 0, 1]]",
}
INVALID_FILES = {
    "empty.txt": ("", "3x3 or 2x3"),
    "ragged.txt": ("1 0 0\n0 1\n0 0 1", "3x3 or 2x3"),
    "boxes.txt": ("1,2,3,4\n5,6,7,8", "3x3 or 2x3"),
    "damaged_first_row.txt": ("1 0 3x\n0.1 1 5\n0.001 0.002 1", "3x3 or 2x3"),
    "column_numbers.csv": ("0,1,2\n1,0,5\n0,1,5", "column numbers"),
    "nan.txt": ("1 0 nan\n0 1 0", "finite"),
    "zeros.txt": ("0 0 0\n0 0 0\n0 0 0", "singular"),
    "rank_two.txt": ("1 2 3\n2 4 6\n0 0 1", "singular"),
    "transposed.txt": ("1 0 0\n0 1 0\n35 4 1", "transposed"),
    "object.json": ('{"zoom": 2}', "3x3 or 2x3"),
    "truncated.json": ("[[1, 0", "3x3 or 2x3"),
    "text.npy": ("1 0 0", "3x3 or 2x3"),
}


@pytest.mark.parametrize("name", VALID_FILES)
def test_text_format_yields_same_homography(tmp_path, name):
    (tmp_path / name).write_bytes(VALID_FILES[name].encode())
    np.testing.assert_array_equal(read_transform(tmp_path / name), EXPECTED)


def test_npy_file_yields_homography(tmp_path):
    np.save(tmp_path / "affine.npy", EXPECTED[:2].astype(np.float32))
    np.testing.assert_array_equal(read_transform(tmp_path / "affine.npy"), EXPECTED)


@pytest.mark.parametrize("name", INVALID_FILES)
def test_invalid_file_raises_input_error_with_path_and_cause(tmp_path, name):
    text, cause = INVALID_FILES[name]
    (tmp_path / name).write_text(text)
    with pytest.raises(InputError, match=f"{name}.*{cause}"):
        read_transform(tmp_path / name)


def test_nonexistent_file_raises_input_error(tmp_path):
    with pytest.raises(InputError, match=r"missing\.txt"):
        read_transform(tmp_path / "missing.txt")
