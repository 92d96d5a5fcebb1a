"""A CSV file as a spreadsheet saves it: read by column name, and written back with more columns."""

import csv
import io
import math
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ..errors import SteadyError

# A file is held in memory, at up to 80 bytes for each of its own.
_LARGEST_FILE = 30_000_000
# Titles and notes may fill this many rows above the names of the columns.
_HEADER_ROWS = 50
# A header of one cell fits them all. The first wins then, so that "1,5" below it is one number.
_DELIMITERS = ";,\t|"
_TRUTHS = {"true": 1.0, "false": 0.0}
# By decimal mark. The other mark, a space or an apostrophe may group thousands.
_NUMBERS = {
    mark: re.compile(
        rf"[-+]?(([1-9]\d{{0,2}}([{other}\s'’]\d{{3}})+|\d+)([{mark}]\d*)?|[{mark}]\d+)([eE][-+]?\d+)?"
    )
    for mark, other in (".,", ",.")
}
_GROUPING = re.compile(r"[^-+\deE.,]")
# A spreadsheet takes a cell that starts so for a formula, unless it is a number.
_FORMULA = re.compile(r"\s*[-+=@](?![\d.,\s]*([eE][-+]?\d+)?$)")


@dataclass(frozen=True)
class Sheet:
    """The rows below the header, without blank ones. Bytes that are not UTF-8 pass through."""

    path: Path
    delimiter: str
    header: list[str]
    rows: list[list[str]]
    row_numbers: list[int]  # as a spreadsheet shows them

    @classmethod
    def read(cls, path: Path, names: Sequence[str]) -> "Sheet":
        """The table whose header is the first row that has these names."""
        text = _text(path)
        try:
            delimiter, above = _find_header(path, text, names)
            header, *rest = list(_records(text, delimiter, strict=True))[above:]
        except csv.Error as error:
            raise SteadyError(f"{path} is not a CSV file ({error}). Check its quotes.") from None
        filled = {n: row for n, row in enumerate(rest, above + 2) if "".join(row).strip()}
        for number, row in filled.items():
            if "".join(row[len(header) :]).strip():
                raise SteadyError(
                    f"{path}, row {number} has {len(row)} cells, but there are {len(header)} "
                    f"columns. Put quotes around a cell that holds {delimiter!r}."
                )
        rows = [(row + [""] * len(header))[: len(header)] for row in filled.values()]
        return cls(path, delimiter, header, rows, list(filled))

    def has(self, name: str) -> bool:
        return bool(_places(self.header, name))

    def cells(self, name: str) -> list[str]:
        places = _places(self.header, name)
        if len(places) > 1:
            raise SteadyError(f"{self.path} has two columns named {name}. Rename one.")
        return [row[places[0]].strip().replace("\N{MINUS SIGN}", "-") for row in self.rows]

    def decimal_mark(self, names: Sequence[str]) -> str:
        """The mark that these columns show, refused where a number could mean two things."""
        doubtful = None
        for name in names:
            for row, cell in enumerate(self.cells(name)):
                if "." in cell or "," in cell:
                    fits = [mark for mark, form in _NUMBERS.items() if form.fullmatch(cell)]
                    if len(fits) == 1:
                        return fits[0]
                    # Between semicolons either mark is common; elsewhere a point is decimal.
                    if fits and ("," in cell or (self.delimiter == ";" and len(self.header) > 1)):
                        doubtful = doubtful or (row, name)
        if doubtful:
            cure = "could mean thousands or decimals. Say which mark is decimal: --decimal . or ,"
            raise self.error(*doubtful, cure)
        return "."

    def numbers(self, name: str, mark: str) -> np.ndarray:
        values = np.array([_number(cell, mark) for cell in self.cells(name)], float)
        self.require(np.isfinite(values), name, f"is not a number with {mark!r} for decimals")
        return values

    def require(self, fine: np.ndarray, name: str, problem: str) -> None:
        if not fine.all():
            raise self.error(int(fine.argmin()), name, problem)

    def error(self, row: int, name: str, problem: str) -> SteadyError:
        cell = self.cells(name)[row]
        found = f"{cell[:40]!r} {problem}" if cell else "the cell is empty. Fill it in"
        return SteadyError(f"{self.path}, row {self.row_numbers[row]}, column {name}: {found}.")

    def with_columns(self, added: Mapping[str, Sequence[object]], mark: str) -> str:
        """The table as CSV text. A new column whose name is taken gets a prefix."""
        names = [f"policy_{name}" if self.has(name) else name for name in added]
        columns = [[_cell(value, mark) for value in column] for column in added.values()]
        rows = (row + new for row, *new in zip(self.rows, *columns, strict=True))
        text = io.StringIO()
        delimiter = self.delimiter if len(self.header) > 1 or mark == "," else ","
        writer = csv.writer(text, delimiter=delimiter, lineterminator="\n")
        for row in (self.header + names, *rows):
            writer.writerow([f"'{cell}" if _FORMULA.match(cell) else cell for cell in row])
        return text.getvalue()


def _text(path: Path) -> str:
    try:
        if path.stat().st_size > _LARGEST_FILE:
            raise SteadyError(f"{path} is over the limit of {_LARGEST_FILE:,} bytes. Split it.")
        text = path.read_text(encoding="utf-8-sig", errors="surrogateescape")
    except OSError as error:
        raise SteadyError(f"Cannot read {path}: {error.strerror}.") from None
    if "\0" in text:
        raise SteadyError(f"{path} is not UTF-8 text. Save it as CSV UTF-8.")
    return text


def _records(text: str, delimiter: str, strict: bool) -> Iterator[list[str]]:
    """Unless `strict`, a quote that is never closed swallows the rows after it."""
    return csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True, strict=strict)


def _find_header(path: Path, text: str, names: Sequence[str]) -> tuple[str, int]:
    """The delimiter and the row that give the most names; of equals, the first."""
    start = "\n".join(text.split("\n", _HEADER_ROWS)[:_HEADER_ROWS])
    candidates = [
        ([name for name in names if not _places(row, name)], above, delimiter)
        for delimiter in _DELIMITERS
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


def _places(header: list[str], name: str) -> list[int]:
    """The columns of this name, or failing that, of this name in another case or with spaces."""
    exact = [place for place, cell in enumerate(header) if cell.strip() == name]
    return exact or [place for place, cell in enumerate(header) if _key(cell) == _key(name)]


def _key(name: str) -> str:
    return "_".join(name.casefold().split())


def _number(cell: str, mark: str) -> float:
    if not _NUMBERS[mark].fullmatch(cell):
        return _TRUTHS.get(cell.lower(), math.nan)
    return float(_GROUPING.sub("", cell).replace("." if mark == "," else ",", "").replace(",", "."))


def _cell(value: object, mark: str) -> str:
    return f"{value:.7g}".replace(".", mark) if isinstance(value, float) else str(value)
