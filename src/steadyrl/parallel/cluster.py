"""Workers on a Dask cluster. Dask schedules the work, and does again what a lost worker held."""

import io
import logging
import marshal
import operator
import signal
import sys
import sysconfig
import threading
import uuid
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cached_property, partial
from importlib.machinery import ModuleSpec
from itertools import takewhile
from numbers import Integral
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any

import cloudpickle
import dask.config
import distributed

from ..errors import SteadyError
from .executors import Executor, Item, Result

# By default Dask's dashboard listens on every interface, and a cluster probes an outside address.
_LOOPBACK: dict[str, Any] = {
    "host": "127.0.0.1",
    "protocol": "tcp",
    "processes": True,
    "dashboard_address": None,
    "scheduler_kwargs": {"dashboard": False, "dashboard_address": "127.0.0.1:0"},
}
# Dask's profilers feed only the dashboard, and would take processor time from the simulator.
_UNOBSERVED = {
    "distributed.worker.profile.enabled": False,
    "distributed.admin.system-monitor.gil.enabled": False,
}
# On a worker: what its jobs have sent ahead, by name.
_RESIDENTS: dict[str, "_Resident"] = {}


class Cluster(Executor, ExitStack):
    """A user's client or scheduler, or so many local processes, which start when first needed."""

    remote = True

    def __init__(self, source: Any) -> None:
        ExitStack.__init__(self)
        self._unsent: list[_Resident] = []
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
        client, calls = (
            self._prepared(),
            [partial(self._inheriting(function), item) for item in items],
        )
        futures = client.map(operator.call, calls, pure=False)
        try:
            while futures:
                ready = 1 + len(list(takewhile(lambda it: it.status == "finished", futures[1:])))
                yield from client.gather(futures[:ready])  # type: ignore[misc]
                del futures[:ready]
        except distributed.KilledWorker as error:
            raise SteadyError(
                "The same piece of work brought down several workers. Run without workers to see "
                "whether the simulator crashes, or give each worker more memory."
            ) from error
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
        self._unsent.append(resident := _Resident(_shipped(build, model)))
        return partial(_resident, resident.name)

    def _prepared(self) -> distributed.Client:
        client = self._client
        while self._unsent:
            resident = self._unsent.pop()
            client.register_plugin(resident)
            self.callback(client.unregister_worker_plugin, resident.name)
        return client

    @cached_property
    def _client(self) -> distributed.Client:
        self.enter_context(_without_main())
        self.enter_context(dask.config.set(_UNOBSERVED))
        cluster = distributed.LocalCluster(
            n_workers=self._size,
            threads_per_worker=1,
            memory_limit=None,
            silence_logs=logging.CRITICAL,
            # A GPU is for this process, which holds most of its memory.
            env={"JAX_PLATFORMS": "cpu"},
            plugins=[_Calm()],
            **_LOOPBACK,
        )
        self.enter_context(cluster)
        client = distributed.Client(cluster, set_as_default=False, direct_to_workers=True)
        self.callback(client.close)
        return client


class _Resident(distributed.WorkerPlugin):
    """Dask gives a plugin to every worker, even to one that joins later."""

    def __init__(self, shipped: bytes) -> None:
        self.name, self._shipped = f"steadyrl-{uuid.uuid4().hex}", shipped

    def setup(self, worker: distributed.Worker) -> None:
        # A simulator need not be safe to share between threads.
        self._own, _RESIDENTS[self.name] = threading.local(), self

    def teardown(self, worker: distributed.Worker) -> None:
        _RESIDENTS.pop(self.name, None)

    def get(self) -> Any:
        if not hasattr(self._own, "built"):
            self._own.built = cloudpickle.loads(self._shipped)()
        return self._own.built


class _Calm(distributed.WorkerPlugin):
    """Leaves Ctrl-C, which a terminal sends to every process, to the one that leads the job."""

    def setup(self, worker: distributed.Worker) -> None:
        signal.signal(signal.SIGINT, signal.SIG_IGN)


class _Pickler(cloudpickle.Pickler):
    """Keeps the file names that cloudpickle drops, so that a traceback shows the user's lines."""

    def reducer_override(self, obj: Any) -> Any:
        if isinstance(obj, CodeType):
            return marshal.loads, (marshal.dumps(obj),)
        return super().reducer_override(obj)


def _resident(name: str) -> Any:
    return _RESIDENTS[name].get()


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
def _without_main() -> Iterator[None]:
    """Keep new processes from running the user's script again, as they do for any other name."""
    main = sys.modules["__main__"]
    spec, main.__spec__ = getattr(main, "__spec__", None), ModuleSpec("__main__", None)
    try:
        yield
    finally:
        main.__spec__ = spec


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
    places = (sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib"))
    installed = (*places, str(Path(__file__).parents[1]))
    folders = {}
    for name, module in list(sys.modules.items()):
        with suppress(AttributeError, KeyError, TypeError):
            file = vars(module)["__file__"]
            if file.endswith(".py") and not file.startswith(installed) and module.__name__ == name:
                folders[name] = Path(file).absolute().parent
    own = {folders.get(cls.__module__) for cls in type(model).__mro__}
    return [sys.modules[name] for name, folder in folders.items() if folder in own]
