"""JAX for a forked process, such as a worker of `AsyncVectorEnv`.

A fork copies JAX's thread pools but not their threads, so work that is handed to them waits for
ever. Such a process therefore leaves JAX to a new interpreter. It is started as a subprocess, since
`multiprocessing` lets no daemon have children.
"""

import os
import subprocess
import sys
import weakref
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from multiprocessing.connection import Connection, Pipe
from typing import Any

import cloudpickle
import jax

from ...errors import SteadyError

# `AsyncVectorEnv` makes one environment before it forks, so this is read in the parent.
_FIRST_PROCESS = os.getpid()


def is_forked() -> bool:
    return os.getpid() != _FIRST_PROCESS


def require_computed(model: Any) -> None:
    """Refuse arrays that were left to the missing threads: reading one would wait for ever."""
    arrays: list[Any] = [leaf for leaf in jax.tree.leaves(model) if isinstance(leaf, jax.Array)]
    if not all(array.is_ready() for array in arrays):
        raise SteadyError(
            f"{type(model).__name__} was made with JAX in a forked process, where JAX cannot "
            "compute. Make the model once, outside the function that makes the environment."
        )


class Subprocess:
    """Stands for `make(*arguments)`, whose methods it calls in a new interpreter."""

    def __init__(self, make: Callable[..., Any], *arguments: Any) -> None:
        self._pipe, theirs = Pipe()
        settings = {
            "PYTHONPATH": os.pathsep.join(sys.path),
            "JAX_ENABLE_X64": str(jax.enable_x64.value),
        }
        with theirs:
            command = [sys.executable, "-m", __name__, str(theirs.fileno())]
            process = subprocess.Popen(
                command, pass_fds=[theirs.fileno()], env=os.environ | settings
            )
        weakref.finalize(self, _stop, self._pipe, process)
        self._pipe.send_bytes(cloudpickle.dumps((make, arguments)))

    def __getattr__(self, method: str) -> Callable[..., Any]:
        return partial(self._call, method)

    def _call(self, method: str, *arguments: Any) -> Any:
        self._pipe.send((method, arguments))
        if isinstance(answer := self._pipe.recv(), Exception):
            raise answer
        return answer


def _stop(pipe: Connection, process: subprocess.Popen) -> None:
    pipe.close()
    process.terminate()
    process.wait()


def _serve(pipe: Connection) -> None:
    make, arguments = pipe.recv()
    target = make(*arguments)
    with suppress(EOFError):
        while True:
            method, arguments = pipe.recv()
            try:
                answer = getattr(target, method)(*arguments)
            except Exception as error:
                answer = error
            pipe.send_bytes(cloudpickle.dumps(answer))


if __name__ == "__main__":
    with suppress(KeyboardInterrupt):  # it reaches the whole group, and the parent reports it
        _serve(Connection(int(sys.argv[1])))
