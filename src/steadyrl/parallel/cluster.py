"""Workers on a Dask cluster. Dask schedules the work, and does again what a lost worker held."""

import io
import json
import logging
import marshal
import operator
import os
import subprocess
import sys
import threading
import uuid
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError
from contextlib import ExitStack, contextmanager, suppress
from functools import cached_property, partial
from itertools import takewhile
from numbers import Integral
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any

import cloudpickle
import dask.config
import distributed

from ..errors import SteadyError
from ..installed import is_installed
from .executors import Executor, Item, Result, worker_environment

# By default Dask's dashboard listens on every interface, and a cluster probes an outside address.
_LOCAL: dict[str, Any] = {
    "host": "127.0.0.1",
    "protocol": "tcp",
    "dashboard_address": None,
    "silence_logs": logging.CRITICAL,
}
# Dask's profilers feed only the dashboard, and would take processor time from the simulator.
_QUIET = {
    "distributed.logging": {"distributed": "critical"},
    "distributed.worker.profile.enabled": False,
    "distributed.admin.system-monitor.gil.enabled": False,
}
# Local workers take a second or two to start. Those that take this long never will.
_START_SECONDS = 120
# On a worker: what its jobs have sent ahead, by name.
_PLUGINS: dict[str, "_ModelPlugin"] = {}


class Cluster(Executor, ExitStack):
    """A user's client or scheduler, or so many local processes, which start when first needed."""

    remote = True

    def __init__(self, source: Any) -> None:
        ExitStack.__init__(self)
        self._unsent: list[_ModelPlugin] = []
        if isinstance(source, Integral):
            self._size = int(source)
        elif isinstance(source, str):
            self._size, self._client = None, self.enter_context(_joined(source))
        elif isinstance(source, distributed.Client):
            self._size, self._client = None, source
        else:
            raise SteadyError(
                f"workers must be a number, a scheduler's address or a Dask Client, not {source!r}."
            )

    @property
    def count(self) -> int:  # type: ignore[override]
        # A user's cluster may still be starting, or may grow only once it is given work.
        return self._size or max(self._client.scheduler_info(0).get("total_threads", 0), 2)

    def map(self, function: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
        client = self._prepared()
        calls = [partial(self._inheriting(function), item) for item in items]
        futures = client.map(operator.call, calls, pure=False)
        try:
            while futures:
                futures[0].exception()  # waits; Ctrl-C within `gather` would print a traceback
                ready = 1 + len(list(takewhile(lambda it: it.status == "finished", futures[1:])))
                yield from client.gather(futures[:ready])  # type: ignore[misc]
                del futures[:ready]
        except distributed.KilledWorker as error:
            raise SteadyError(
                "The same piece of work brought down several workers. Run without workers to see "
                "whether the simulator crashes, or give each worker more memory."
            ) from error
        except CancelledError as error:
            raise SteadyError("The Dask cluster has gone away. Run the job again.") from error
        finally:
            for future in futures:
                future.release()

    def scatter(
        self, function: Callable[[Item], Result], items: Iterable[Item]
    ) -> Iterator[Result]:
        """On a cluster of our own, where no other work waits, a broadcast spares the scheduling."""
        if self._size is None:
            return self.map(function, items)
        calls = [partial(self._inheriting(function), item) for item in items]
        found: dict[int, Result] = {}
        answers: Any = self._prepared().run(_run_own, calls, on_error="return")
        for answer in answers.values():
            if not isinstance(answer, BaseException):
                found |= cloudpickle.loads(answer)
            elif not isinstance(answer, OSError):  # that one may be from a lost worker
                raise answer
        if lost := [place for place in range(len(calls)) if place not in found]:
            found.update(zip(lost, self.map(operator.call, [calls[i] for i in lost]), strict=True))
        return (found[place] for place in range(len(calls)))

    def per_worker(self, build: Callable[[], Result], model: Any = None) -> Callable[[], Result]:
        self._unsent.append(plugin := _ModelPlugin(_shipped(build, model)))
        return partial(_own_copy, plugin.name)

    def _prepared(self) -> distributed.Client:
        client = self._client
        while self._unsent:
            plugin = self._unsent.pop()
            client.register_plugin(plugin)
            self.callback(client.unregister_worker_plugin, plugin.name)
        return client

    @cached_property
    def _client(self) -> distributed.Client:
        assert self._size is not None
        return self.enter_context(_local_cluster(self._size))


class _ModelPlugin(distributed.WorkerPlugin):
    """Dask gives a plugin to every worker, even to one that joins later."""

    def __init__(self, shipped: bytes) -> None:
        self.name, self._shipped = f"steadyrl-{uuid.uuid4().hex}", shipped

    def setup(self, worker: distributed.Worker) -> None:
        # A simulator need not be safe to share between threads.
        self._own, _PLUGINS[self.name] = threading.local(), self

    def teardown(self, worker: distributed.Worker) -> None:
        _PLUGINS.pop(self.name, None)

    def get(self) -> Any:
        if not hasattr(self._own, "built"):
            self._own.built = cloudpickle.loads(self._shipped)()
        return self._own.built


class _Pickler(cloudpickle.Pickler):
    """Keeps the file names that cloudpickle drops, so that a traceback shows the user's lines."""

    def reducer_override(self, obj: Any) -> Any:
        if isinstance(obj, CodeType):
            return marshal.loads, (marshal.dumps(obj),)
        return super().reducer_override(obj)


def _own_copy(name: str) -> Any:
    return _PLUGINS[name].get()


def _run_own(calls: list[Callable[[], Result]], dask_worker: Any) -> bytes:
    """A local cluster names its workers 0, 1 and so on, and one that replaces another alike."""
    place = dask_worker.name
    return cloudpickle.dumps({place: calls[place]()} if place < len(calls) else {})


@contextmanager
def _joined(address: str) -> Iterator[distributed.Client]:
    try:
        client = distributed.Client(address, set_as_default=False)
    except (OSError, ValueError) as error:
        raise SteadyError(
            f"No Dask scheduler answers at {address!r} ({error}). Give the address that "
            "`dask scheduler` printed, such as tcp://127.0.0.1:8786."
        ) from None
    try:
        yield client
    finally:
        client.close()


@contextmanager
def _local_cluster(size: int) -> Iterator[distributed.Client]:
    """A scheduler in this process, and workers under a supervising process of their own.

    Dask's supervisors would write to this process's environment, and run the user's script again.
    """
    with ExitStack() as stack:
        with dask.config.set(_QUIET):
            unlisted = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
            cluster = distributed.LocalCluster(n_workers=0, scheduler_kwargs=unlisted, **_LOCAL)
            stack.enter_context(cluster)
            variables = worker_environment() | {
                "PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path)),
                "DASK_INTERNAL_INHERIT_CONFIG": dask.config.serialize(dask.config.global_config),
            }
        options = _LOCAL | {"nthreads": 1, "memory_limit": None, "death_timeout": _START_SECONDS}
        spec = {n: {"cls": "distributed.Nanny", "opts": options | {"name": n}} for n in range(size)}
        command = [sys.executable, "-P", "-m", "distributed.cli.dask_spec", "--spec"]
        supervisor = subprocess.Popen(
            [*command, json.dumps(spec), cluster.scheduler_address],
            env=variables,
            stdin=subprocess.DEVNULL,
            start_new_session=True,  # Ctrl-C is for the process that leads the job
        )
        stack.enter_context(supervisor)
        stack.callback(supervisor.terminate)
        client = distributed.Client(cluster, set_as_default=False, direct_to_workers=True)
        stack.callback(client.close)

        def close_with_supervisor() -> None:
            supervisor.wait()
            client.close()  # or it would wait for ever for new workers

        threading.Thread(target=close_with_supervisor, daemon=True).start()
        client.wait_for_workers(size, _START_SECONDS)
        yield client


def _shipped(build: Callable[[], Any], model: Any) -> bytes:
    """`build`, with the code that it uses from the model's folder. It never goes to disk."""
    with ExitStack() as registered:
        for module in _modules_beside(model):
            cloudpickle.register_pickle_by_value(module)
            registered.callback(cloudpickle.unregister_pickle_by_value, module)
        try:
            _Pickler(packed := io.BytesIO()).dump(build)
            return packed.getvalue()
        except (TypeError, ValueError, cloudpickle.pickle.PicklingError) as error:
            raise SteadyError(
                f"{type(model).__name__} cannot be sent to workers: {error}. Open files, "
                "connections and locks when they are first used, and leave them out in "
                "`__getstate__`."
            ) from None


def _modules_beside(model: Any) -> list[ModuleType]:
    """The loaded modules in the folders that define the model, unless those are installed."""
    files = {}
    for name, module in list(sys.modules.items()):
        with suppress(AttributeError, KeyError, TypeError):
            if (file := vars(module)["__file__"]).endswith(".py") and module.__name__ == name:
                files[name] = file
    folders = {name: Path(file).absolute().parent for name, file in files.items()}
    own = {folders.get(cls.__module__) for cls in type(model).__mro__}
    beside = (name for name, folder in folders.items() if folder in own)
    return [sys.modules[name] for name in beside if not is_installed(name, files[name])]
