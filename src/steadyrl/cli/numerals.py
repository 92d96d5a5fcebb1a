"""Numbers as a spreadsheet's cells spell them, with a point or a comma for decimals."""

import math
import re
import sys
from collections.abc import Iterable
from decimal import Decimal

import numpy as np

# A float32 may need this many digits. One that they state exactly is written so: 1250000.25.
_FLOAT32_DIGITS = 9
_TRUTHS = {"true": 1.0, "false": 0.0}
# By decimal mark. The other mark, a space or an apostrophe may group thousands.
_NUMBERS = {
    mark: re.compile(
        rf"[-+]?([1-9]\d{{0,2}}([{other}\s'’]\d{{3}})+([{mark}]\d*)?"
        rf"|(\d+([{mark}]\d*)?|[{mark}]\d+)([eE][-+]?\d+)?)"
    )
    for mark, other in (".,", ",.")
}
_GROUPING = re.compile(r"[^-+\deE.,]")
# An amount with decimals, unlike the date 01.02, the ordinal 3. or the address 10.100.200.100.
_AMOUNT = re.compile(r"[-+$£€\s]*+(?!0\d)(?P<number>[\d.,\s'’]*(?P<mark>[.,])\d+)[$£€%\s]*")


def parse(cell: str, mark: str) -> float:
    """The number or truth value in a cell, or else NaN."""
    if not _NUMBERS[mark].fullmatch(cell):
        return _TRUTHS.get(cell.lower(), math.nan)
    return float(_GROUPING.sub("", cell).replace("." if mark == "," else ",", "").replace(",", "."))


def spell(value: object, mark: str) -> str:
    """A value without loss. A float gets the digits that give it back in its own type."""
    if getattr(value, "shape", None) == ():
        value = np.asarray(value)[()]
    if isinstance(value, float | np.floating):
        exact = float(f"{value:.{_FLOAT32_DIGITS}g}") == float(value)
        digits = np.format_float_positional(float(value) if exact else value, trim="-")
        return digits.replace(".", mark)
    if isinstance(value, tuple | list | np.ndarray):
        # NumPy's numbers are to look like Python's, and its arrays to be complete.
        with np.printoptions(legacy="1.25", floatmode="unique", threshold=sys.maxsize):
            return str(value)
    return str(value).replace(".", mark) if isinstance(value, Decimal) else str(value)


def is_ambiguous(cell: str) -> bool:
    """Whether the cell is one number with a decimal point and another with a decimal comma."""
    return ("." in cell or "," in cell) and len(_marks(cell)) == 2


def marks_in_numbers(cells: Iterable[str]) -> set[str]:
    """The decimal marks that cells prove, given that they hold numbers."""
    return {marks[0] for marks in map(_marks, cells) if len(marks) == 1}


def marks_in_text(cells: Iterable[str]) -> set[str]:
    """The decimal marks that amounts show, among cells that may hold anything."""
    amounts = filter(None, map(_AMOUNT.fullmatch, cells))
    return {found["mark"] for found in amounts if _marks(found["number"]) == [found["mark"]]}


def _marks(cell: str) -> list[str]:
    return [mark for mark, form in _NUMBERS.items() if form.fullmatch(cell)]
