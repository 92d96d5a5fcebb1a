"""Executors that need only the standard library. Each runs work under its caller's settings."""

import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import cache, partial
from multiprocessing.connection import Connection, wait
from typing import Any, TypeVar

import jax
import numpy as np

from ..errors import SteadyError

Item = TypeVar("Item")
Result = TypeVar("Result")

# JAX keeps these for each thread. `jax.config.jax_<name>` reads one, and `jax.<name>` sets it.
_JAX_SETTINGS = (
    "check_tracer_leaks",
    "debug_infs",
    "debug_key_reuse",
    "debug_nans",
    "default_device",
    "default_matmul_precision",
    "default_prng_impl",
    "disable_jit",
    "enable_x64",
    "legacy_prng_key",
    "log_compiles",
    "numpy_dtype_promotion",
    "numpy_rank_promotion",
    "threefry_partitionable",
)


def cpu_count() -> int:
    """The cores that this process may use: `taskset` or a batch system may allow only some."""
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


class Executor:
    """Does all the work in the calling thread. Subclasses do it elsewhere, with equal results."""

    count = 1
    remote = False  # whether work and its results are copied between processes

    def map(self, function: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
        """The results in order, each as soon as it and those before it are ready."""
        return map(function, items)

    def scatter(
        self, function: Callable[[Item], Result], items: Iterable[Item]
    ) -> Iterator[Result]:
        """`map`, for at most one brief item for each worker, where any delay would dominate."""
        return self.map(function, items)

    def per_worker(self, build: Callable[[], Result], model: Any = None) -> Callable[[], Result]:
        """A function that is cheap to send, and gives each worker its own result of `build`.

        The code of `model` goes along with `build`, for workers that do not have its file.
        """
        return cache(build)

    def _inheriting(self, function: Callable[[Item], Result]) -> Callable[[Item], Result]:
        """`function`, to be run elsewhere under this thread's settings of JAX and NumPy."""
        settings = {name: getattr(jax.config, f"jax_{name}") for name in _JAX_SETTINGS}
        if self.remote:
            del settings["default_device"]  # a device belongs to one process
        return partial(_call_under, settings, np.geterr() | {"call": np.geterrcall()}, function)


class Threads(Executor):
    """For compiled work, which releases the interpreter's lock."""

    def __init__(self, count: int) -> None:
        self.count = count

    def map(self, function: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
        items = list(items)
        # An environment may be tied to its thread.
        if min(len(items), self.count) < 2:
            yield from map(function, items)
            return
        with ThreadPoolExecutor(self.count) as pool:
            yield from pool.map(self._inheriting(function), items)


class Processes(Executor, ExitStack):
    """Local processes without Dask, for importable functions. They end with the `with` block."""

    remote = True

    def __init__(self, count: int) -> None:
        ExitStack.__init__(self)
        context = multiprocessing.get_context("spawn")
        reader, writer = context.Pipe(duplex=False)
        self.count, self._pool = count, ProcessPoolExecutor(count, context, _follow, (reader,))
        for resource in (reader, self._pool, writer):
            self.enter_context(resource)

    def map(self, function: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
        try:
            with _environment(worker_environment()):  # the pool starts processes as it gets work
                results = self._pool.map(self._inheriting(function), items)
            yield from results
        except BrokenExecutor:
            raise SteadyError(
                "A worker process ended abruptly, as it would if memory ran out. Run the job "
                "again, with fewer workers if that was the cause."
            ) from None


def worker_environment() -> dict[str, str]:
    """The variables of a local worker. The workers fill the cores, and a GPU is for the caller."""
    threads = dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1")
    return threads | dict(os.environ) | {"JAX_PLATFORMS": "cpu"}


def _call_under(
    settings: dict[str, Any], errors: Any, function: Callable[[Item], Result], item: Item
) -> Result:
    with np.errstate(**errors), ExitStack() as stack:
        for name, value in settings.items():
            stack.enter_context(getattr(jax, name)(value))
        return function(item)


def _follow(parent: Connection) -> None:
    """Leave Ctrl-C to the parent, and exit as soon as it closes its end of the pipe, or dies."""

    def exit_when_closed() -> None:
        wait([parent])
        os._exit(0)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=exit_when_closed, daemon=True).start()


@contextmanager
def _environment(variables: dict[str, str]) -> Iterator[None]:
    before = dict(os.environ)
    os.environ.update(variables)
    try:
        yield
    finally:
        for name in variables.keys() - before.keys():
            del os.environ[name]
        os.environ.update(before)
