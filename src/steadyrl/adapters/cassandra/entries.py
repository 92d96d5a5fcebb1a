"""A sparse table in which later entries overwrite earlier ones, wildcards included."""

from array import array
from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np
from jaxtyping import Int

# The index that stands for all of its axis.
ANY = -1

Cells = Int[np.ndarray, "axes n"]


class Entries:
    """Entries are kept as written, so a wildcard costs no more than a single cell.

    Write all entries first; then look cells up.
    """

    def __init__(self, shape: tuple[int, ...]) -> None:
        self.shape = shape
        # Entry 0 gives every cell its default of 0.
        self._indices = array("i", [ANY] * len(shape))
        self._values = array("d", [0])
        self._sources = array("i", [-1])

    def __len__(self) -> int:
        return len(self._values)

    def write(self, prefix: Sequence[int], value: float, source: int) -> None:
        """Set every cell whose indices begin with `prefix`. `source` is its place in the file."""
        self._indices.extend((*prefix, *[ANY] * (len(self.shape) - len(prefix))))
        self._values.append(value)
        self._sources.append(source)

    def values(self, cells: Cells) -> np.ndarray:
        return np.asarray(self._values)[self._latest(cells)]

    def source(self, cells: Cells) -> int:
        """The place of the last entry that touches any of these cells, or -1 if none does."""
        return self._sources[self._latest(cells).max()]

    def count_written(self) -> float:
        """An upper bound on the number of cells that are not 0."""
        return np.where(self._nonzero == ANY, self.shape, 1.0).prod(1).sum()

    def nonzero(self) -> tuple[Cells, np.ndarray]:
        """The cells that are not 0, in order, and their values."""
        flat = [np.zeros(0, int)]
        for wild, members in _by_pattern(self._nonzero):
            corners = np.ravel_multi_index(self._nonzero[members].T.clip(0), self.shape)
            block = np.indices(np.where(wild, self.shape, 1).tolist()).reshape(len(wild), -1)
            flat.append(np.add.outer(corners, np.ravel_multi_index(block, self.shape)).ravel())
        cells = np.array(np.unravel_index(np.unique(np.concatenate(flat)), self.shape))
        values = self.values(cells)
        return cells[:, values != 0], values[values != 0]

    @cached_property
    def _written(self) -> Int[np.ndarray, "entries axes"]:
        return np.asarray(self._indices).reshape(len(self), -1)

    @cached_property
    def _nonzero(self) -> Int[np.ndarray, "entries axes"]:
        return np.unique(self._written[np.asarray(self._values) != 0], axis=0)

    def _latest(self, cells: Cells) -> np.ndarray:
        """The number of the last entry that covers each cell."""
        latest = np.zeros(cells.shape[1], int)
        for wild, members in _by_pattern(self._written):
            newest_first = members[::-1]
            written = np.ravel_multi_index(self._written[newest_first].T.clip(0), self.shape)
            keys, first = np.unique(written, return_index=True)
            wanted = np.ravel_multi_index(cells * ~wild[:, None], self.shape)
            at = keys.searchsorted(wanted).clip(max=len(keys) - 1)
            latest = np.maximum(latest, np.where(keys[at] == wanted, newest_first[first[at]], 0))
        return latest


def _by_pattern(indices: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Each placing of wildcards that occurs, with the numbers of the entries that have it."""
    wild = indices == ANY
    patterns = wild @ (1 << np.arange(wild.shape[1]))
    for pattern in np.unique(patterns):
        members = np.flatnonzero(patterns == pattern)
        yield wild[members[0]], members
