"""Finding equal rows, by a 64-bit fingerprint."""

from functools import cache

import numpy as np
from jaxtyping import Int, UInt64

from ..simulation.layout import Rows


@cache
def _multipliers(width: int) -> np.ndarray:
    return np.random.default_rng(0).bit_generator.random_raw(width) | np.uint64(1)


def fingerprints(rows: Rows) -> UInt64[np.ndarray, " n"]:
    bits = (rows + 0.0).view(np.uint64)  # adding zero turns −0 into 0
    # Round numbers differ in their high bits only, which a product would push out.
    return (bits ^ (bits >> 29) ^ (bits >> 47)) @ _multipliers(rows.shape[1])


def distinct(rows: Rows) -> tuple[Int[np.ndarray, " distinct"], Int[np.ndarray, " n"]]:
    """Where to find each different row, and which of those each row equals."""
    unique, inverse = np.unique(fingerprints(rows), return_inverse=True)
    places = np.empty(len(unique), int)
    places[inverse] = np.arange(len(rows))
    return places, inverse


class RowIndex:
    """Numbers different rows in the order in which they are added."""

    def __init__(self, width: int) -> None:
        self._parts = [np.empty((0, width))]
        self._sorted, self._numbers = np.empty(0, np.uint64), np.empty(0, int)

    def __len__(self) -> int:
        return len(self._numbers)

    @property
    def rows(self) -> Rows:
        if len(self._parts) > 1:
            self._parts = [np.concatenate(self._parts)]
        return self._parts[0]

    def add(self, rows: Rows) -> Int[np.ndarray, " n"]:
        """The number of each row, new or not."""
        places, inverse = distinct(rows)
        prints = fingerprints(rows[places])
        numbers = look_up(self._sorted, self._numbers, prints)
        new = numbers < 0
        numbers[new] = len(self) + np.arange(new.sum())
        slots = np.searchsorted(self._sorted, prints[new])
        self._sorted = np.insert(self._sorted, slots, prints[new])
        self._numbers = np.insert(self._numbers, slots, numbers[new])
        self._parts.append(rows[places[new]])
        return numbers[inverse]


def look_up(ordered: np.ndarray, numbers: np.ndarray, prints: np.ndarray) -> np.ndarray:
    """The number that goes with each fingerprint in `ordered`, or −1 where there is none."""
    if not len(ordered):
        return np.full(len(prints), -1)
    slots = np.searchsorted(ordered, prints).clip(max=len(ordered) - 1)
    return np.where(ordered[slots] == prints, numbers[slots], -1)
