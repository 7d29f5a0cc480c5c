"""A table that is rendered for the terminal, as CSV, LaTeX or Markdown. Each format escapes the text of its cells."""

import csv
import io
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path

import rich.box
import rich.segment
import rich.table
from rich.text import Text

from experiments.common import cli
from mmft_jax.system.atomic_write import write_text

Cell = str | int | float | None
CellIndex = tuple[int, int]
"""The row index and the column index."""

_DEFAULT_DECIMALS = 3
_CSV_DECIMALS = 6
_MAX_PRINT_WIDTH = 10_000
_SPREADSHEET_FORMULA_PREFIXES = ("=", "+", "-", "@", "\t", "\r")
_MARKDOWN_SPECIAL = re.compile(r"[\\|*`<\[$]|(?<![^\W_])_|_(?![^\W_])")  # an underscore inside a word is literal
_LATEX_ESCAPES = {character: f"\\{character}" for character in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",  # at the start of a row, "[" and "*" would be parsed as arguments of the preceding line break
    "*": "{*}",
    "\n": " ",
}


@dataclass(frozen=True)
class Table:
    title: str
    header: list[str]
    rows: list[list[Cell]]
    decimals: dict[str, int] = field(default_factory=dict)
    """Number of decimals by column name; the default is 3. CSV files always have 6."""
    bold_cells: frozenset[CellIndex] = frozenset()
    """CSV has no formatting, so its numbers are not marked."""
    subset_label: str | None = None
    """Marks scores of part of a benchmark. It is in the heading, and also in a CSV column and in a LaTeX row."""

    @property
    def heading(self) -> str:
        return f"{self.title}. {self.subset_label}" if self.subset_label else self.title

    def compare_rows(self, column_names: Iterable[str]) -> "Table":
        """Returns a copy in which the highest value of each column in `column_names` is bold."""
        column_indices = [self.header.index(name) for name in column_names if name in self.header]
        return self._mark_maxima([(row, column) for row in range(len(self.rows))] for column in column_indices)

    def compare_columns(self, column_indices: range) -> "Table":
        """Returns a copy in which each row's highest value among the columns `column_indices` is bold."""
        return self._mark_maxima([(row, column) for column in column_indices] for row in range(len(self.rows)))

    def _mark_maxima(self, groups: Iterable[list[CellIndex]]) -> "Table":
        """Values that are equal as displayed are tied. A group with only one value has no maximum."""
        texts = self.format_rows()
        bold_cells = set(self.bold_cells)
        for group in groups:
            values = {
                (row, column): float(texts[row][column])
                for row, column in group
                if isinstance(self.rows[row][column], float)
            }
            if len(values) > 1:
                maximum = max(values.values())
                bold_cells.update(index for index, value in values.items() if value == maximum)
        return replace(self, bold_cells=frozenset(bold_cells))

    def format_rows(self) -> list[list[str]]:
        """Returns the rows as strings, with floats rounded and None as an empty string."""

        def format_cell(column: str, cell: Cell) -> str:
            if isinstance(cell, float):
                return f"{cell:.{self.decimals.get(column, _DEFAULT_DECIMALS)}f}"
            return "" if cell is None else str(cell)

        return [list(map(format_cell, self.header, row)) for row in self.rows]

    def _format_markup(self, escape: Callable[[str], str], bold_format: str) -> list[list[str]]:
        """Returns the header and the rows, escaped. The text of a bold cell replaces `%s` in `bold_format`."""
        rows = [list(map(escape, row)) for row in self.format_rows()]
        for row, column in self.bold_cells:
            rows[row][column] = bold_format % rows[row][column]
        return [list(map(escape, self.header)), *rows]

    @property
    def is_text(self) -> list[bool]:
        """For each column, whether it contains a string. Such columns are left-aligned."""
        return [any(isinstance(cell, str) for cell in column) for column in zip(*self.rows, strict=True)]

    def print(self) -> None:
        """Prints the table at its full width, so that a narrow terminal or a log file does not truncate numbers."""
        table = rich.table.Table(box=rich.box.MARKDOWN, show_edge=False)
        for name, is_text in zip(self.header, self.is_text, strict=True):
            table.add_column(Text(name), justify="left" if is_text else "right", no_wrap=True)
        texts = [list(map(Text, row)) for row in self.format_rows()]
        for row_index, column_index in self.bold_cells:
            texts[row_index][column_index].stylize("bold")
        for row in texts:
            table.add_row(*row)
        segments = cli.console.render(table, cli.console.options.update_width(_MAX_PRINT_WIDTH))
        cli.console.print(self.heading)
        cli.console.print(rich.segment.Segments(segments))

    def format_markdown(self) -> str:
        """Returns the title as a paragraph, followed by a Markdown table with aligned columns."""
        rows = self._format_markup(_escape_markdown, "**%s**")
        columns = []
        for cells, is_text in zip(zip(*rows, strict=True), self.is_text, strict=True):
            width = max(map(len, cells))
            header, *body = (f" {cell.ljust(width) if is_text else cell.rjust(width)} " for cell in cells)
            columns.append([header, "-" * (width + 1) + ("-" if is_text else ":"), *body])
        lines = [f"|{'|'.join(cells)}|" for cells in zip(*columns, strict=True)]
        return "\n".join([_escape_markdown(self.heading), "", *lines, ""])

    def write(self, stem: Path) -> None:
        """Writes the table to `stem` with the suffixes `.csv`, `.md` and `.tex`. The LaTeX file requires booktabs."""
        write_text(stem.with_suffix(".csv"), self._format_csv())
        write_text(stem.with_suffix(".md"), self.format_markdown())
        write_text(stem.with_suffix(".tex"), self._format_latex())

    def _format_csv(self) -> str:
        buffer = io.StringIO()
        writer = csv.writer(buffer, lineterminator="\n")
        extra_columns = {"Subset": self.subset_label} if self.subset_label else {}
        writer.writerow(map(_format_csv_cell, [*self.header, *extra_columns]))
        writer.writerows(map(_format_csv_cell, [*row, *extra_columns.values()]) for row in self.rows)
        return buffer.getvalue()

    def _format_latex(self) -> str:
        header, *rows = (" & ".join(row) + r" \\" for row in self._format_markup(_escape_latex, r"\textbf{%s}"))
        footer = (
            rf"\multicolumn{{{len(self.header)}}}{{l}}{{\footnotesize {_escape_latex(self.subset_label or '')}}} \\"
        )
        alignments = "".join("l" if is_text else "r" for is_text in self.is_text)
        lines = [
            f"% {_escape_latex(self.heading)}",
            rf"\begin{{tabular}}{{{alignments}}}",
            r"\toprule",
            header,
            r"\midrule",
            *rows,
            r"\bottomrule",
            *([footer] if self.subset_label else []),
            r"\end{tabular}",
        ]
        return "\n".join(lines) + "\n"


def _escape_markdown(text: str) -> str:
    return _MARKDOWN_SPECIAL.sub(r"\\\g<0>", text)


def _escape_latex(text: str) -> str:
    return text.translate(str.maketrans(_LATEX_ESCAPES))


def _format_csv_cell(cell: Cell) -> Cell:
    """Rounds a float, and prefixes an apostrophe to a string that a spreadsheet would evaluate as a formula."""
    if isinstance(cell, str) and cell.lstrip(" ").startswith(_SPREADSHEET_FORMULA_PREFIXES):
        return f"'{cell}"
    return round(cell, _CSV_DECIMALS) if isinstance(cell, float) else cell
