"""A plain Python function of numbers as a JAX one, where it only computes and branches.

Its numbers are replaced by symbols, which turn NumPy's functions into JAX's. At each `if`, `min`
or `max` it is run down both branches, and the results are joined by `where`.
"""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

_MOST_PATHS = 256


class _Path:
    """The outcomes of the tests so far: those in `script`, and then true."""

    def __init__(self, script: list[bool]) -> None:
        self.script, self.tests = script, []

    def outcome(self, test: Any) -> bool:
        self.tests.append(jnp.asarray(test, bool).reshape(()))
        if len(self.tests) > _MOST_PATHS:
            raise RecursionError("too many branches")
        return len(self.tests) > len(self.script) or self.script[len(self.tests) - 1]


class _Symbol(NDArrayOperatorsMixin):
    def __init__(self, value: Any, path: _Path) -> None:
        self.value, self._path = value, path

    def __bool__(self) -> bool:
        return self._path.outcome(self.value)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *given: Any, **options: Any) -> Any:
        options.pop("out", None)  # `x += 1` then rebinds
        return self._applied(getattr(getattr(jnp, ufunc.__name__), method), *given, **options)

    def __array_function__(self, function: Any, _: Any, given: Any, options: Any) -> Any:
        return self._applied(getattr(jnp, function.__name__), *given, **options)

    def __getitem__(self, index: Any) -> Any:
        return self._applied(lambda array, index: array[index], self, index)

    def __iter__(self) -> Any:
        return (_Symbol(item, self._path) for item in self.value)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        found = getattr(self.value, name)
        return (lambda *a, **k: self._applied(found, *a, **k)) if callable(found) else found

    def _applied(self, function: Callable[..., Any], *given: Any, **options: Any) -> Any:
        given, options = _plain((given, options))
        return jax.tree.map(lambda value: _Symbol(value, self._path), function(*given, **options))


def lifted(function: Callable[[Any], Any], finish: Callable[[Any], Any]) -> Callable[[Any], Any]:
    """`finish(function(item))` for a traced item. It raises where the function does more."""

    def traced(item: Any) -> Any:
        paths = 0

        def explored(script: list[bool]) -> Any:
            nonlocal paths
            if (paths := paths + 1) > _MOST_PATHS:
                raise RecursionError("too many branches")
            path = _Path(script)
            result = finish(_plain(function(jax.tree.map(lambda x: _Symbol(x, path), item))))
            for place in reversed(range(len(script), len(path.tests))):
                other = explored(script + [True] * (place - len(script)) + [False])
                result = jnp.where(path.tests[place], result, other)
            return result

        return explored([])

    return traced


def _plain(tree: Any) -> Any:
    def plain(leaf: Any) -> Any:
        if isinstance(leaf, np.ndarray) and leaf.dtype == object:
            return jnp.array(_plain(leaf.tolist()))
        return leaf.value if isinstance(leaf, _Symbol) else leaf

    return jax.tree.map(plain, tree)
