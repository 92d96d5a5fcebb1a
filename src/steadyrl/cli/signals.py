"""Ctrl-C and SIGTERM end a job by the same road as an exception, so that it can take its leave."""

import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

# Long enough to have left the callback in which an exception was lost.
_AGAIN_SECONDS = 0.05


class Stopped(BaseException):
    """Not a `KeyboardInterrupt`, which Typer would swallow along with its notes."""

    def __init__(self, number: int) -> None:
        super().__init__(number)
        self.signal = signal.Signals(number)


@contextmanager
def stopping_on_signals() -> Iterator[None]:
    def stop(number: int, _: Any) -> None:
        raise Stopped(number)

    def insist(lost: Any) -> None:
        """Python drops what is raised during garbage collection, where JAX has a callback."""
        if isinstance(lost.exc_value, Stopped):
            threading.Timer(_AGAIN_SECONDS, signal.raise_signal, [lost.exc_value.signal]).start()
        else:
            hook(lost)

    handlers = {number: signal.signal(number, stop) for number in (signal.SIGINT, signal.SIGTERM)}
    hook, sys.unraisablehook = sys.unraisablehook, insist
    try:
        yield
    finally:
        sys.unraisablehook = hook
        for number, handler in handlers.items():
            signal.signal(number, handler)
