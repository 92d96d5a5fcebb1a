"""One parallel map, on threads, on local processes or on a Dask cluster."""

from collections.abc import Iterator
from contextlib import contextmanager
from numbers import Number
from typing import Any

from ..errors import SteadyError, require_count
from .executors import Executor, Processes, Threads, cpu_count

__all__ = ["Executor", "Processes", "Threads", "cpu_count", "worker_pool"]


@contextmanager
def worker_pool(workers: Any) -> Iterator[Executor]:
    """The executor for a job's `workers`: a number, a Dask client or its scheduler's address."""
    if isinstance(workers, Number):
        require_count("workers", workers)
    if workers in (None, 1):
        yield Executor()
        return
    try:
        from .cluster import Cluster
    except ModuleNotFoundError as error:
        raise SteadyError(
            f"Workers need Dask, and {error.name} is missing: pip install 'steadyrl[dask]'."
        ) from None
    with Cluster(workers) as cluster:
        yield cluster
