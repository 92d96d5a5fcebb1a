"""A CSV file as a spreadsheet saves it: read by column name, and written back with more columns."""

import csv
import io
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ..errors import SteadyError
from ..files import Text, read_text
from ..layout import column_places
from . import numerals

# A file is held in memory, at up to 80 bytes for each of its own.
_LARGEST_FILE = 30_000_000
# Titles and notes may fill this many rows above the names of the columns.
_HEADER_ROWS = 50
# A header of one cell fits them all. The first wins then, so that "1,5" below it is one number.
_DELIMITERS = ";,\t|"
# Excel's way to name the delimiter, on the first line.
_SEP_LINE = re.compile(r'"?sep=(.)"?\1*(?:\r\n?|\n)', re.IGNORECASE)
# A spreadsheet takes a cell that starts so for a formula, unless it is a number.
_FORMULA = re.compile(r"\s*[-+=@](?![\d.,\s]*([eE][-+]?\d+)?$)")


class Line(NamedTuple):
    """A row of the file, and the text that it was read from."""

    number: int  # as a spreadsheet shows it
    cells: list[str]
    source: str
    line_end: str


@dataclass(frozen=True)
class Sheet:
    """A table in a file, which may also hold titles and blank rows."""

    path: Path
    text: Text
    delimiter: str
    records: list[Line]  # the whole file
    header: Line
    rows: list[Line]  # those below the header that are not blank

    @classmethod
    def read(cls, path: Path, names: Sequence[str]) -> "Sheet":
        """The table whose header is the first row that has these names."""
        text = read_text(path, _LARGEST_FILE)
        try:
            delimiter, above = _find_header(path, text.content, names)
            records = list(_records(text.content, delimiter, strict=True))
        except csv.Error as error:
            raise SteadyError(f"{path} is not a CSV file ({error}). Check its quotes.") from None
        header, *below = records[above:]
        rows, width = [row for row in below if "".join(row.cells).strip()], len(header.cells)
        for row in rows:
            if "".join(row.cells[width:]).strip():
                raise SteadyError(
                    f"{path}, row {row.number} has {len(row.cells)} cells, but there are {width} "
                    f"columns. Put quotes around a cell that holds {delimiter!r}."
                )
        return cls(path, text, delimiter, records, header, rows)

    def has(self, name: str) -> bool:
        return bool(column_places(self.header.cells, name))

    def cells(self, name: str) -> list[str]:
        places = column_places(self.header.cells, name)
        if len(places) > 1:
            raise SteadyError(f"{self.path} has two columns named {name}. Rename one.")
        cells = ("".join(row.cells[places[0] : places[0] + 1]) for row in self.rows)
        return [cell.strip().replace("\N{MINUS SIGN}", "-") for cell in cells]

    def decimal_mark(self, names: Sequence[str]) -> str:
        """The file's mark, refused where a number in these columns could mean two things."""
        columns = {name: self.cells(name) for name in names}
        numbers = {cell for column in columns.values() for cell in column}
        proven = numerals.marks_in_numbers(numbers)
        others = {cell for row in self.rows for cell in row.cells} - numbers
        shown = proven | numerals.marks_in_text(others)
        ambiguous = set(filter(numerals.is_ambiguous, numbers))
        if self.delimiter == "," and not any("," in cell for cell in ambiguous):
            # Commas between cells speak for the point, unless the numbers themselves do not.
            shown = proven or shown | {"."}
        if ambiguous and len(shown) != 1:
            cure = "could mean thousands or decimals. Say which mark is decimal: --decimal . or ,"
            for name, column in columns.items():
                self.require(np.array([cell not in ambiguous for cell in column]), name, cure)
        return "," if (proven or shown) == {","} else "."

    def numbers(self, name: str, mark: str) -> np.ndarray:
        values = np.array([numerals.parse(cell, mark) for cell in self.cells(name)], float)
        self.require(np.isfinite(values), name, f"is not a number with {mark!r} for decimals")
        return values

    def require(self, fine: np.ndarray, name: str, problem: str) -> None:
        """Refuse the first cell of a column that is not fine."""
        if not fine.all():
            row = int(fine.argmin())
            cell, number = self.cells(name)[row], self.rows[row].number
            found = f"{cell[:40]!r} {problem}" if cell else "the cell is empty. Fill it in"
            raise SteadyError(f"{self.path}, row {number}, column {name}: {found}.")

    def with_columns(self, added: Mapping[str, Sequence[object]], mark: str, titles: bool) -> str:
        """The file's text with more cells in each row; with `titles`, all its other rows too."""
        table, delimiter = [self.header, *self.rows], self.delimiter
        width = max(len(row.cells) for row in table)
        sep_line = bool(_SEP_LINE.match(self.text.content))
        if width == 1 and not sep_line:
            delimiter = ";" if mark == "," or any("," in row.source for row in table) else ","
        columns = [[self._free(name), *column] for name, column in added.items()]
        endings = {
            row.number: delimiter * (width - len(row.cells))
            + "".join(
                delimiter + csv_cell(numerals.spell(value, mark), delimiter) for value in values
            )
            for row, *values in zip(table, *columns, strict=True)
        }
        line_end = self.header.line_end or "\n"
        return "".join(
            _defused(row, delimiter) + endings.get(row.number, "") + (row.line_end or line_end)
            for row in (self.records if titles else self.records[:sep_line] + table)
        )

    def encode(self, content: str) -> bytes:
        """Text in the file's own encoding."""
        try:
            return self.text.encode(content)
        except UnicodeEncodeError as error:
            raise SteadyError(
                f"An action's label has {error.object[error.start]!r}, which the encoding of "
                f"{self.path} lacks. Save that file as CSV UTF-8."
            ) from None

    def _free(self, name: str) -> str:
        """A name that no column has yet."""
        return self._free(f"policy_{name}") if self.has(name) else name


def _records(text: str, delimiter: str, strict: bool) -> Iterator[Line]:
    """Unless `strict`, a quote that is never closed swallows the rows after it."""
    lines, start = io.StringIO(text, newline="").readlines(), 0
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=strict)
    for number, cells in enumerate(reader, 1):
        whole, start = "".join(lines[start : reader.line_num]), reader.line_num
        source = whole.rstrip("\r\n")
        yield Line(number, cells, source, whole[len(source) :])


def _find_header(path: Path, text: str, names: Sequence[str]) -> tuple[str, int]:
    """The delimiter and the row that give the most names; of equals, the first."""
    start = "".join(islice(io.StringIO(text, newline=""), _HEADER_ROWS))
    stated = _SEP_LINE.match(text)
    candidates = [
        ([name for name in names if not column_places(row.cells, name)], above, delimiter)
        for delimiter in (stated[1] if stated else _DELIMITERS)
        for above, row in enumerate(_records(start, delimiter, strict=False))
    ]
    missing, above, delimiter = min(
        candidates, key=lambda c: (len(c[0]), c[1]), default=(names, 0, "")
    )
    if missing:
        raise SteadyError(
            f"{path} has no column {missing[0]}. Its header must name these: {', '.join(names)}."
        )
    return delimiter, above


def _defused(row: Line, delimiter: str) -> str:
    """The row as it came, unless a spreadsheet would run one of its cells."""
    if not any(map(_FORMULA.match, row.cells)):
        return row.source
    return delimiter.join(csv_cell(cell, delimiter) for cell in row.cells)


def csv_cell(cell: str, delimiter: str) -> str:
    cell = f"'{cell}" if _FORMULA.match(cell) else cell
    # Quoted by hand, because a `csv.writer` cannot continue a row that is already text.
    needs_quotes = cell.startswith(" ") or not {delimiter, '"', "\r", "\n"}.isdisjoint(cell)
    return '"' + cell.replace('"', '""') + '"' if needs_quotes else cell
