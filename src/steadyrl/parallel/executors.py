"""Executors that need only the standard library. Each runs work under its caller's settings."""

import multiprocessing
import os
import signal
import threading
import traceback
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from functools import cache, partial
from multiprocessing.connection import Connection
from queue import SimpleQueue
from typing import Any, Self, TypeVar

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
    """Local processes without Dask, for importable functions. They last for a `with` block.

    Each has a pipe of its own. The standard library's pools share one, and so wait for ever if a
    process is killed while it writes a result.
    """

    remote = True

    def __init__(self, count: int) -> None:
        ExitStack.__init__(self)
        self.count, self._idle = count, SimpleQueue[Connection]()

    def __enter__(self) -> Self:
        self._threads = self.enter_context(ThreadPoolExecutor(self.count))
        context = multiprocessing.get_context("spawn")
        for _ in range(self.count):
            ours, theirs = context.Pipe()
            process = context.Process(target=_serve, args=(theirs,))
            with theirs, _environment(worker_environment()):
                process.start()
            self.callback(process.join)
            self.callback(process.kill)
            self._idle.put(ours)
        return self

    def map(self, function: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
        return self._threads.map(partial(self._call, self._inheriting(function)), items)

    def _call(self, function: Callable[[Item], Result], item: Item) -> Result:
        connection = self._idle.get()
        try:
            connection.send((function, item))
            result, error = connection.recv()
        except (EOFError, OSError):
            raise SteadyError(
                "A worker process ended abruptly, as it would if memory ran out. Run the job "
                "again, with fewer workers if that was the cause."
            ) from None
        finally:
            self._idle.put(connection)
        if error is not None:
            raise error
        return result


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


def _serve(connection: Connection) -> None:
    """A worker process. It leaves Ctrl-C to its parent, and never outlives it."""

    def exit_with_parent(parent: Any) -> None:
        parent.join()
        os._exit(0)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    parent = multiprocessing.parent_process()
    threading.Thread(target=exit_with_parent, args=(parent,), daemon=True).start()
    with suppress(EOFError, ConnectionError):
        while True:
            function, item = connection.recv()
            try:
                answer = function(item), None
            except Exception as error:
                error.add_note(f"In a worker process:\n{traceback.format_exc()}")
                answer = None, error
            connection.send(answer)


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
