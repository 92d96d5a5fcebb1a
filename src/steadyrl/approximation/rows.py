"""Finding equal rows, by a 64-bit fingerprint."""

from functools import cache
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int, UInt64

from ..arrays import namespace

Rows = Float[np.ndarray, "n width"]


@cache
def _multipliers(width: int) -> np.ndarray:
    return np.random.default_rng(0).bit_generator.random_raw(width) | np.uint64(1)


def fingerprints(rows: Rows) -> UInt64[np.ndarray, " n"]:
    bits = namespace(rows).where(rows == 0, 0.0, rows).view(np.uint64)  # −0 equals 0
    # Round numbers differ in their high bits only, which a product would push out.
    return (bits ^ (bits >> 29) ^ (bits >> 47)) @ _multipliers(rows.shape[1])


def distinct(rows: Rows) -> tuple[Int[np.ndarray, " distinct"], Int[np.ndarray, " n"]]:
    """Where to find each different row, and which of those each row equals."""
    unique, inverse = np.unique(fingerprints(rows), return_inverse=True)
    places = np.empty(len(unique), int)
    places[inverse] = np.arange(len(rows))
    return places, inverse


class Lookup(NamedTuple):
    """Fingerprints in rising order, and the number of each. It can be searched in a trace."""

    prints: np.ndarray
    numbers: np.ndarray

    @classmethod
    def of(cls, rows: Rows) -> "Lookup":
        return cls(*np.unique(fingerprints(rows), return_index=True))

    def find(self, rows: Rows) -> Int[np.ndarray, " n"]:
        """The number of each row, or −1 where it has none."""
        return self.number(fingerprints(rows))

    def number(self, prints: np.ndarray) -> Int[np.ndarray, " n"]:
        if not len(self.prints):
            return np.full(len(prints), -1)
        xp = namespace(prints, self.prints)
        known, numbers = map(xp.asarray, self)
        slots = xp.minimum(known.searchsorted(prints), len(known) - 1)
        return xp.where(known[slots] == prints, numbers[slots], -1)

    def including(self, prints: np.ndarray, numbers: np.ndarray) -> "Lookup":
        """With more fingerprints, given in rising order."""
        slots = self.prints.searchsorted(prints)
        return Lookup(
            np.insert(self.prints, slots, prints), np.insert(self.numbers, slots, numbers)
        )


class RowIndex:
    """Numbers different rows in the order in which they are added."""

    def __init__(self, width: int) -> None:
        self._parts = [np.empty((0, width))]
        self._lookup = Lookup(np.empty(0, np.uint64), np.empty(0, int))

    def __len__(self) -> int:
        return len(self._lookup.numbers)

    @property
    def rows(self) -> Rows:
        if len(self._parts) > 1:
            self._parts = [np.concatenate(self._parts)]
        return self._parts[0]

    def add(self, rows: Rows) -> Int[np.ndarray, " n"]:
        """The number of each row, new or not."""
        places, inverse = distinct(rows)
        prints = fingerprints(rows[places])
        numbers = self._lookup.number(prints)
        new = numbers < 0
        numbers[new] = len(self) + np.arange(new.sum())
        self._lookup = self._lookup.including(prints[new], numbers[new])
        self._parts.append(rows[places[new]])
        return numbers[inverse]
