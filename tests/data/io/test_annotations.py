"""Text files of boxes, as users save them."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from data_pipelines.io.annotations import read_boxes
from mmft_jax import InputError


@pytest.mark.parametrize(
    "text",
    [
        "1.5,2,30,40\n5,6,7,8",
        "# x,y,w,h\n1.5,2,30,40\n5,6,7,8",
        "1.5\t2\t30\t40\t\n5\t6\t7\t8\t\n",
        "  1.5  2 30 40\n\n5 6 7 8\n\n",
        "1.5, 2, 30, 40\r5,\t6,\t7,\t8\r",
        "\ufeffx;y;w;h\r\n1,5;2;30;40\r\n;;;\r\n5;6;7;8\r\n",
        'Boxes of video 3\n2026 export\n"X","Y","Width","Height"\n"1.5","2","3e1","40"\n5,6,7,8\n',
        "1.5,2,31.5,2,31.5,42,1.5,42\n8,6,12,9,9,14,5,10\n",
    ],
)
def test_annotation_dialects_have_same_boxes(tmp_path, text):
    (tmp_path / "a.txt").write_bytes(text.encode())
    assert read_boxes(tmp_path / "a.txt").tolist() == [[1.5, 2, 30, 40], [5, 6, 7, 8]]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"1,2,3,4\n1,2,3\n", "line 2"),
        (b"1,2\n1,2,3,4\n", "line 1"),
        (b"1,2,3,4\nlost\n1,2,3,4\n", "line 2"),
        (b"1,2,,3,4\n", "line 1"),
        (b"1,5 2,5 3,5 4,5\n", "line 1"),
        (b"1,5;2;3;4\n1.201;2;3;4\n", "line 2.*thousands"),
        (b"x1,y1,x2,y2\n1,2,3,4\n", "columns"),
        (b"cx,cy,w,h\n1,2,3,4\n", "columns"),
        (b"#DIV/0!,2,3,4\n1,2,3,4\n", "line 1"),
        (b"0,1,2,3\n5,6,7,8\n", "column numbers"),
        (b"\n", "no boxes"),
        ("1,2,3,4".encode("utf-16"), "UTF-8"),
    ],
)
def test_malformed_annotation_error_names_file_and_cause(tmp_path, content, message):
    (tmp_path / "a.txt").write_bytes(content)
    with pytest.raises(InputError, match=rf"a\.txt.*{message}"):
        read_boxes(tmp_path / "a.txt")


def test_oversized_annotation_raises_input_error(tmp_path):
    with (tmp_path / "a.txt").open("wb") as file:
        file.truncate(2**26 + 1)
    with pytest.raises(InputError, match="64 MiB"):
        read_boxes(tmp_path / "a.txt")


@given(
    st.lists(
        st.tuples(st.integers(0, 60), st.binary(max_size=3) | st.text('0,;.e-\n\t" na', max_size=3).map(str.encode))
    )
)
def test_corrupted_annotation_returns_boxes_or_raises_input_error(tmp_path_factory, edits):
    path = tmp_path_factory.getbasetemp() / "damaged.txt"
    data = b"x,y,w,h\n" + b"10.5,20,30,40\n" * 4
    for offset, replacement in edits[:4]:
        data = data[:offset] + replacement + data[offset + 1 :]
    path.write_bytes(data)
    try:
        assert read_boxes(path).shape[1:] == (4,)
    except InputError as error:
        assert str(error).startswith(str(path))
