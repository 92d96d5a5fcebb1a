"""States and observations as rows of a matrix, whatever structure the model gives them.

Rows can be merged, indexed and stored without knowing the model, and a step that changes its
state in place only ever sees a copy. Float64 holds every 32-bit number exactly.
"""

import math
from collections.abc import Iterable, Sequence
from typing import Any

import jax
import numpy as np
from jaxtyping import Float

from .arrays import namespace
from .errors import SteadyError

Rows = Float[np.ndarray, "n width"]


class Layout:
    """Converts between rows, batches (one tree of arrays) and items (a tree for each state)."""

    def __init__(self, example: Any) -> None:
        self.example = example
        paths, self._structure = jax.tree.flatten_with_path(example)
        self._paths = [jax.tree_util.keystr(path, simple=True, separator=".") for path, _ in paths]
        self._leaves = [np.asarray(leaf) for _, leaf in paths]
        if not paths or any(leaf.dtype.kind not in "biuf" for leaf in self._leaves):
            raise SteadyError(
                "States and observations must be numbers, arrays, or tuples, lists and "
                f"dictionaries of them. Found {example!r}. Write a category as an integer."
            )
        self._edges = np.cumsum([0] + [leaf.size for leaf in self._leaves])
        self.width = int(self._edges[-1])
        self._key = self._structure, tuple((leaf.shape, leaf.dtype) for leaf in self._leaves)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Layout) and self._key == other._key

    def __hash__(self) -> int:
        return hash(self._key)

    @property
    def names(self) -> list[str]:
        """A name for each column: `stock`, `orders.2`, or `x0` where the model gives none."""
        names = [
            ".".join(filter(None, [path, str(i) if leaf.ndim else ""]))
            for path, leaf in zip(self._paths, self._leaves, strict=True)
            for i in range(leaf.size)
        ]
        return [f"x{name}" if not name or name[0].isdigit() else name for name in names]

    @property
    def parts(self) -> list[str]:
        """The names that the model gives to the parts of its example, in the columns' order."""
        return [path for path in self._paths if path and not path[0].isdigit()]

    @property
    def dtypes(self) -> list[np.dtype]:
        """The type in which the example holds each column."""
        return [leaf.dtype for leaf in self._leaves for _ in range(leaf.size)]

    def pack(self, batch: Any, axes: int = 1) -> np.ndarray:
        """Rows from a batch whose arrays have `axes` leading axes."""
        columns = [np.asarray(column) for column in self._structure.flatten_up_to(batch)]
        lead = columns[0].shape[:axes]
        rows = np.empty((*lead, self.width))
        for column, leaf, start in zip(columns, self._leaves, self._edges, strict=False):
            if len(lead) < axes or column.shape != lead + leaf.shape:
                raise ValueError(f"found shape {column.shape[axes:]}, expected {leaf.shape}")
            rows[..., start : start + leaf.size] = column.reshape(*lead, leaf.size)
        return rows

    def unpack(self, rows: Rows) -> Any:
        """A fresh batch, in the example's types. Integers that became fractions stay fractions."""
        columns = []
        for leaf, start in zip(self._leaves, self._edges, strict=False):
            column = rows[:, start : start + leaf.size].reshape(len(rows), *leaf.shape)
            typed = column.astype(leaf.dtype)
            fixed = leaf.dtype.kind == "f" or namespace(rows) is not np
            columns.append(typed if fixed or (typed == column).all() else +column)
        return self._structure.unflatten(columns)

    def columns(self, rows: Rows) -> list[np.ndarray]:
        """Each column, in the type that the model has for it."""
        leaves = jax.tree.leaves(self.unpack(rows))
        return [column for leaf in leaves for column in leaf.reshape(len(rows), -1).T]

    def gather(self, items: Sequence[Any]) -> Rows:
        """Rows from separate items."""
        return self.pack(_stack(self.example, items)) if len(items) else np.empty((0, self.width))

    def items(self, rows: Rows) -> Iterable[Any]:
        """Fresh, separate items, made of plain Python numbers where the example has them."""
        return _split(self.example, self.unpack(rows))

    def rows(self, given: Any) -> Rows:
        """Rows from what a user calls a batch: a tree of arrays, or a list or array of items."""
        if jax.tree_util.treedef_is_leaf(self._structure):
            if self.width == 1 and np.size(given) == len(given):
                given = np.reshape(given, (len(given), *self._leaves[0].shape))
            return self.pack(given) if len(given) else self.gather([])
        separate = isinstance(given, list | np.ndarray | jax.Array)
        separate |= type(given) is tuple and not isinstance(self.example, tuple)
        return self.gather(list(given)) if separate else self.pack(given)

    def read(self, given: Any) -> Rows:
        """`rows`, with a message for a batch that does not fit or is not finite."""
        try:
            rows = frame_rows(given, self.names) if is_frame(given) else self.rows(given)
        except MISFITS as error:
            raise SteadyError(
                f"Expected a batch, on the first axis, of observations like {self.show_example()} "
                f"({error}). For a single observation, pass [observation]."
            ) from None
        if not np.isfinite(rows).all():
            row = int(np.argmin(np.isfinite(rows).all(1)))
            raise SteadyError(f"Observation {row} is not finite: {self.show(rows[row])}.")
        return rows

    def show(self, row: np.ndarray) -> str:
        """One row as the model's author would recognise it."""
        with np.errstate(invalid="ignore"):
            return _show(next(iter(self.items(row[None]))))

    def show_example(self) -> str:
        return _show(self.example)


def is_frame(given: Any) -> bool:
    """Whether this is a data frame, of pandas, Polars or the like."""
    return hasattr(type(given), "columns") and not isinstance(given, tuple)


def frame_rows(frame: Any, names: Sequence[str]) -> Rows:
    """These columns of a data frame. Names may differ in case, and have spaces for underscores."""
    titles, columns = list(getattr(frame, "column_names", frame.columns)), []
    for name in names:
        if len(places := column_places(list(map(str, titles)), name)) != 1:
            raise SteadyError(
                f"The data frame needs one column {name}, and has {len(places)}. Its columns are "
                f"{titles!s:.200}."
            )
        try:
            columns.append(np.asarray(frame[titles[places[0]]], float))
        except (TypeError, ValueError) as error:
            raise SteadyError(f"The column {name} must hold numbers ({error}).") from None
    return np.column_stack(columns)


def column_places(titles: Sequence[str], name: str) -> list[int]:
    """The columns of this name, or failing that, of this name in another case or with spaces."""
    exact = [place for place, title in enumerate(titles) if title.strip() == name]
    return exact or [place for place, title in enumerate(titles) if _key(title) == _key(name)]


def _key(name: str) -> str:
    return "_".join(name.casefold().split())


# What packing raises for something of another structure or shape.
MISFITS = (ValueError, TypeError, KeyError, IndexError, AttributeError)
# An error message shows an array whole up to this size.
_SHOWN_NUMBERS = 40


def _show(item: Any) -> str:
    def plain(leaf: Any) -> Any:
        leaf = np.asarray(leaf)
        return leaf.tolist() if math.prod(leaf.shape) <= _SHOWN_NUMBERS else leaf

    with np.printoptions(threshold=_SHOWN_NUMBERS):
        return repr(jax.tree.map(plain, item))


def _like(example: Any, parts: Iterable[Any]) -> Any:
    """A tuple, named tuple or list, as `example` is."""
    return example._make(parts) if hasattr(example, "_make") else type(example)(parts)


def _stack(example: Any, items: Sequence[Any]) -> Any:
    # A column at a time: several times faster than flattening each item.
    if isinstance(example, dict):
        if any(len(item) != len(example) for item in items):
            raise ValueError(f"expected the keys {list(example)}")
        return {key: _stack(part, [item[key] for item in items]) for key, part in example.items()}
    if isinstance(example, tuple | list):
        columns = zip(example, zip(*items, strict=True), strict=True)
        return _like(example, (_stack(part, column) for part, column in columns))
    if jax.tree_util.all_leaves([example]):
        return np.array(items, float)
    return jax.tree.map(lambda *leaves: np.array(leaves, float), *items)


def _split(example: Any, batch: Any) -> Iterable[Any]:
    if isinstance(example, dict):
        columns = [_split(part, batch[key]) for key, part in example.items()]
        return [dict(zip(example, parts, strict=True)) for parts in zip(*columns, strict=True)]
    if isinstance(example, tuple | list):
        items = zip(*map(_split, example, batch), strict=True)
        return items if type(example) is tuple else (_like(example, parts) for parts in items)
    if jax.tree_util.all_leaves([example]):
        return batch.tolist() if batch.ndim == 1 else list(batch)
    columns, structure = jax.tree.flatten(batch)
    return map(structure.unflatten, zip(*columns, strict=True))
