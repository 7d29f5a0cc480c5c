"""The prompts file is read as spreadsheets and libraries save it."""

import pytest

from experiments.tracking.prompt_files import read_prompts
from mmft_jax import InputError

HEADER = "frame,target,x,y,w,h\n"
PLAIN = f"{HEADER}1,1,10.5,20,30,40\n7,2,1,2,3,4\n"
EXPECTED = [(0, 1, [10.5, 20, 30, 40]), (6, 2, [1, 2, 3, 4])]


@pytest.fixture
def read_rows(tmp_path):
    def read(content):
        (tmp_path / "prompts.csv").write_bytes(content if isinstance(content, bytes) else content.encode())
        return [(index, number, prompt.fingerprint) for index, number, prompt in read_prompts(tmp_path / "prompts.csv")]

    return read


@pytest.mark.parametrize(
    "content",
    [
        pytest.param(PLAIN.rstrip(), id="no-final-newline"),
        pytest.param(PLAIN.replace("\n", "\r\n").encode("utf-8-sig"), id="bom-crlf"),
        pytest.param(PLAIN.replace("\n", "\r"), id="cr"),
        pytest.param(PLAIN.replace(",", "\t").encode("utf-16"), id="utf-16-tabs"),
        pytest.param(PLAIN.upper().replace(",", ", "), id="upper-case-spaces"),
        pytest.param(PLAIN.replace(",", "   ").replace("\n", " \n"), id="aligned-columns"),
        pytest.param("sep=;\n" + PLAIN.replace(",", ";").replace(".", ","), id="semicolons-decimal-comma"),
        pytest.param("\n,,,,,\n" + PLAIN.replace("\n", ",,\n \n,,,,,\n"), id="empty-rows-and-columns"),
        pytest.param("Height,Width,Y,X,Target,Frame\n40,30,20,10.5,1,1\n4,3,2,1,2,7\n", id="column-order"),
        pytest.param(f",{HEADER}0,1.0,1.0,10.5,20,30,40\n1,7.0,2.0,1,2,3,4\n", id="pandas"),
        pytest.param(f"# {HEADER}1e0,1e0,1.05e1,2e1,3e1,4e1\n7,2,1,2,3,4\n", id="numpy"),
        pytest.param('"frame","target","x","y","w","h"\n1,1,"10,5",20,30,40\n"7","2",1,2,3,4\n', id="quotes"),
        pytest.param(
            'frame,target,x,y,w,h,note;\n1,1,10.5,20,30,40,"vélo,\nrouge"\n7,2,1,2,3,4\n'.encode("cp1252"), id="notes"
        ),
    ],
)
def test_dialect_is_read(read_rows, content):
    assert read_rows(content) == EXPECTED


def test_row_without_size_is_a_point(read_rows):
    assert read_rows(f"{HEADER}3,2,10,20,,\n") == [(2, 2, [10, 20])]


def test_target_column_is_optional(read_rows):
    assert read_rows("frame,x,y,w,h\n3,1,2,3,4\n") == [(2, 1, [1, 2, 3, 4])]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("\n", "is empty"),
        (HEADER, "no prompt"),
        (b"PK\3\4\0\0", "export it as CSV"),
        ("1,1,10,20,30,40\n", "line 1: expected the header frame,target,x,y,w,h"),
        ("frame,target,x1,y1,x2,y2\n", "no column x, y, w, h"),
        ("frame,target,x,y,w,h,X\n", "more than one column x"),
        ("frame,id,x,y,w,h\n1,2,1,2,3,4\n", "no column target: rename 'id'"),
        (f"\n{HEADER}\n0,1,1,2,3,4\n", "line 4: frame must be an integer counted from 1, got '0'"),
        (f"{HEADER}1.5,1,1,2,3,4\n", "frame must be an integer"),
        (f'{HEADER}"1,000",1,1,2,3,4\n', "thousands separator"),
        ("frame;target;x;y;w;h\n2.000;1;1;2;3;4\n", "thousands separator"),
        (f"{HEADER}1,0,1,2,3,4\n", "target must be an integer from 1 to 254"),
        (f"{HEADER}1,car,1,2,3,4\n", "target must be a finite number, got 'car'"),
        (f"{HEADER}1,1,1,2,nan,4\n", "w must be a finite number"),
        (f"{HEADER}1,1,1,2,3,\n", "h must be a finite number"),
        (f"{HEADER}1,1,1,2\n", "4 fields, but the header has 6"),
        (f"{HEADER}1,1,10,5,20,30,40\n", "7 fields, but the header has 6"),
        ('frame,target,x,y,w,h,note\n1,1,1,2,3,4,"open\n2,1,1,2,3,4,\n', "unexpected end of data"),
    ],
)
def test_invalid_file_is_refused(read_rows, content, message):
    with pytest.raises(InputError, match=f"prompts.csv.*{message}"):
        read_rows(content)
