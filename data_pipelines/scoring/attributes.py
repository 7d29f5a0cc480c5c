"""Assigns sequences to a benchmark's attributes, such as occlusion or fast motion."""

import csv
from pathlib import Path

from data_pipelines.datasets.sequence import VideoSequence
from data_pipelines.io.annotations import read_text
from mmft_jax.errors import InputError

_BOOLEAN_CELLS = dict.fromkeys(("1", "1.0", "1,0", "true", "yes", "y", "x"), True) | dict.fromkeys(
    ("0", "0.0", "0,0", "false", "no", "n", ""), False
)


def find_attribute_table(truth: Path) -> Path | None:
    """Returns `attributes.csv` in or beside the data set's directory `truth`, or None."""
    return next(filter(Path.exists, (truth / "attributes.csv", truth.absolute().parent / "attributes.csv")), None)


def find_attributes(sequences: list[VideoSequence], table_path: Path | None) -> dict[str, list[str]]:
    """Returns the sequence names of each attribute that has any.

    Args:
        sequences: The scored sequences.
        table_path: An attribute table. If None, the layout's own tags are read.
    """
    names_by_attribute = _read_attribute_table(table_path, sequences) if table_path else _read_layout_tags(sequences)
    return {attribute: names for attribute, names in names_by_attribute.items() if names}


def _read_layout_tags(sequences: list[VideoSequence]) -> dict[str, list[str]]:
    names_by_attribute: dict[str, list[str]] = {}
    for sequence in sequences:
        if read_attributes := sequence.layout.read_attributes:
            for attribute in read_attributes(sequence.path):
                names_by_attribute.setdefault(attribute, []).append(sequence.name)
    return dict(sorted(names_by_attribute.items()))


def _read_attribute_table(path: Path, sequences: list[VideoSequence]) -> dict[str, list[str]]:
    """Reads a header, then rows of a sequence name and a 0 or 1 for each attribute. A title may precede the header."""
    lines = read_text(path).splitlines()
    separator = max(",;\t|", key="".join(lines).count)
    try:
        cells = [[cell.strip() for cell in row] for row in csv.reader(lines, delimiter=separator)]
    except csv.Error as error:
        raise InputError(f"{path} is not a table: {error}") from error
    headers = [row for row in cells if not all(cell.lower() in _BOOLEAN_CELLS for cell in row[1:])]
    header = max(headers, key=lambda row: sum(map(bool, row)), default=None)
    if header is None:
        raise InputError(f"{path} has no header: expected sequence,ATTRIBUTE,... and then rows of 0 and 1")
    column_indices = {attribute: index for index, attribute in enumerate(header) if index and attribute}
    expected_names = {name.lower() for sequence in sequences for name in (sequence.name, sequence.video)}
    numbered_rows: dict[str, tuple[int, list[str]]] = {}
    header_line_number = cells.index(header) + 1
    for line_number, row in enumerate(cells[header_line_number:], start=header_line_number + 1):
        if any(row) and row[0].lower() in expected_names:
            first_line_number, first_row = numbered_rows.setdefault(row[0].lower(), (line_number, row))
            if first_row != row:
                raise InputError(f"{path}, line {line_number}: {row[0]} has another row on line {first_line_number}")
    names_by_attribute: dict[str, list[str]] = {attribute: [] for attribute in column_indices}
    for sequence in sequences:
        numbered_row = numbered_rows.get(sequence.name.lower()) or numbered_rows.get(sequence.video.lower())
        if numbered_row is None:
            raise InputError(f"{path} has no row for the sequence {sequence.name} in its first column")
        line_number, row = numbered_row
        for attribute, index in column_indices.items():
            if index >= len(row) or row[index].lower() not in _BOOLEAN_CELLS:
                raise InputError(f"{path}, line {line_number}: expected 0 or 1 for {attribute}")
            if _BOOLEAN_CELLS[row[index].lower()]:
                names_by_attribute[attribute].append(sequence.name)
    return names_by_attribute
