"""Where independent pieces of work run: in this thread, on several threads, or on a cluster."""

import functools
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from numbers import Number
from typing import Any, TypeVar

from ..errors import SteadyError, require_count

Item = TypeVar("Item")
Made = TypeVar("Made")


class Workers:
    """Does all the work in the calling thread. Subclasses do it elsewhere, with equal results."""

    count = 1
    remote = False  # whether work and its results are copied between processes

    def map(self, function: Callable[[Item], Made], items: Iterable[Item]) -> Iterator[Made]:
        """The results in order, each as soon as it and those before it are ready."""
        return map(function, items)

    def deal(self, function: Callable[[Item], Made], items: Iterable[Item]) -> Iterator[Made]:
        """`map`, for at most one brief item for each worker, where any delay would dominate."""
        return self.map(function, items)

    def resident(self, build: Callable[[], Made], model: Any = None) -> Callable[[], Made]:
        """A function that is cheap to send, and gives each worker its own result of `build`.

        The code of `model` goes along with `build`, for workers that do not have its file.
        """
        return functools.cache(build)


class Threads(Workers):
    """For compiled work, which releases the interpreter's lock."""

    def __init__(self, count: int) -> None:
        self.count = count

    def map(self, function: Callable[[Item], Made], items: Iterable[Item]) -> Iterator[Made]:
        items = list(items)
        # A thread inherits no JAX settings, and an environment may be tied to its thread.
        if min(len(items), self.count) < 2:
            yield from map(function, items)
            return
        with ThreadPoolExecutor(self.count) as pool:
            yield from pool.map(function, items)


@contextmanager
def hired(workers: Any) -> Iterator[Workers]:
    """A number of local processes, a Dask scheduler's address or a Dask client, for one job."""
    if isinstance(workers, Number):
        require_count("workers", workers)
    if workers in (None, 1):
        yield Workers()
        return
    try:
        from .cluster import Cluster
    except ModuleNotFoundError as error:
        raise SteadyError(
            f"Workers need Dask, and {error.name} is missing: pip install 'steadyrl[dask]'."
        ) from None
    with Cluster(workers) as cluster:
        yield cluster
