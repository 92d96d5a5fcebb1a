"""Calls to a Python simulator, shared among workers and written to a journal.

Every call is a function of its seed, state and action alone. So neither the way that a batch is
cut up, nor who computes a piece, nor when, can change the answer.
"""

import hashlib
import math
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np

from ..layout import Rows
from ..parallel import Executor
from ..spec import provides
from . import replay
from .environment import Environment, Steps
from .host import HostSimulator
from .noise import Seeds

Arrays = dict[str, np.ndarray]
Columns = Sequence[np.ndarray]

# An interruption loses the pieces in hand. They are this long at most, here and on a worker.
_OWN_SECONDS, _OWN_ROWS, _PIECE_SECONDS = 0.1, 1024, 1.0
# Scheduling a batch takes a few hundredths of a second, which matters for pieces up to this long.
_BRIEF_SECONDS = 0.5
# Without it, a batch takes about this long to go out and come back. A quicker one stays here.
_DISPATCH_SECONDS = 0.008
# So do calls this quick, since copying them between processes costs nearly as much as they do.
_CHEAP_CALL = 1e-4


class Journal:
    """Results that were paid for. This one forgets them, for a job without a folder."""

    def recall(self, key: bytes) -> list[Arrays]:
        """What earlier processes recorded for a request, in order."""
        return []

    def calls(self) -> list[Rows]:
        """Those of `step` and `outcomes` that earlier processes recorded, for replay."""
        return []

    def record(self, key: bytes, arrays: Arrays) -> None:
        """Add a part of the answer to a request."""

    def clear(self) -> None:
        """Forget all, once a checkpoint holds what it led to."""


def request_key(name: str, *arrays: np.ndarray) -> bytes:
    digest = hashlib.sha256(name.encode())
    for array in arrays:
        digest.update(f"{array.dtype.str}{array.shape}".encode())
        digest.update(array.tobytes())
    return digest.digest()


class ManagedSimulator(HostSimulator):
    """Takes what it can of each batch from the journal, and has workers compute the rest."""

    def __init__(self, model: Any, workers: Executor) -> None:
        super().__init__(model)
        self.journal = Journal()
        self._here = HostSimulator(model)
        self._there = workers.per_worker(partial(HostSimulator, model), model)
        self._paces: dict[str, float] = {}  # the latest seconds per row, for each kind of request
        self._dear: set[str] = set()  # the kinds whose calls have proved not to be cheap
        self._recalled_seconds = 0.0

    @property
    def metric_names(self) -> tuple[str, ...]:
        return self._here.metric_names

    def release(self) -> None:
        super().release()
        self.journal, self._there = Journal(), None

    def clock(self) -> float:
        return super().clock() + self._recalled_seconds

    def raw_draw(self, method: str, seeds: Seeds) -> Rows:
        return self._answer(method, partial(_draw, method), [seeds])[0]

    def raw_step(self, seeds: Seeds, states: Rows, actions: np.ndarray) -> Steps:
        return Steps(*self._answer("step", HostSimulator.raw_step, [seeds, states, actions]))

    def raw_branch(self, seeds: Seeds, states: Rows, actions: np.ndarray) -> Steps:
        if not provides(self.model, "step_batch"):
            return super().raw_branch(seeds, states, actions)
        by_seed = self._answer(f"branch {len(states)}", _branch, [seeds], states, actions)
        return Steps(*(np.ascontiguousarray(part.swapaxes(0, 1)) for part in by_seed))

    def raw_outcomes(self, states: Rows, actions: np.ndarray) -> tuple[Steps, np.ndarray]:
        *steps, probabilities = self._answer("outcomes", _outcomes, [states, actions])
        return Steps(*steps), probabilities

    def _answer(self, kind: str, compute: Callable, rows: Columns, *whole: np.ndarray) -> Columns:
        """`compute(simulator, *rows, *whole)`, a piece of the rows at a time."""
        key, parts, done = request_key(kind, *rows, *whole), [], 0
        for record in self.journal.recall(key):
            start, waited = record["about"]
            if start == done:  # a request that was made twice was recorded twice
                parts.append([record[place] for place in sorted(filter(str.isdigit, record))])
                done += len(parts[-1][0])
                self._recalled_seconds += float(waited)
        while done < len(rows[0]) or not parts:
            before = time.perf_counter()
            for part, seconds in self._pieces(kind, compute, [row[done:] for row in rows], whole):
                now = time.perf_counter()
                arrays = {str(place): array for place, array in enumerate(part)}
                if kind in ("step", "outcomes") and len(part[0]):
                    arrays["calls"] = _calls(
                        [row[done : done + len(part[0])] for row in rows], part
                    )
                self.journal.record(key, arrays | {"about": np.array([done, now - before])})
                parts.append(part)
                done, before = done + len(part[0]), now
                if len(part[0]):
                    self._paces[kind] = seconds / len(part[0])
        return [_joined(column) for column in zip(*parts, strict=True)]

    def _pieces(
        self, kind: str, compute: Callable, rows: Columns, whole: Columns
    ) -> Iterator[tuple[Columns, float]]:
        """The answers for some leading rows: one piece computed here, or all rows by workers."""
        count, workers, pace = len(rows[0]), self.workers, self._paces.get(kind, 0.0)
        spared = count - math.ceil(count / workers.count)
        worthwhile = pace > _CHEAP_CALL and pace * spared > _DISPATCH_SECONDS
        if not worthwhile or kind not in self._dear:
            most = min(math.ceil(_OWN_SECONDS / pace), _OWN_ROWS) if pace else 1
            part, seconds = _timed(lambda: self._here, compute, whole, [row[:most] for row in rows])
            # The pace of a small batch is mostly overhead, so only a large one can show this.
            if worthwhile and seconds > max(_DISPATCH_SECONDS, _CHEAP_CALL * len(part[0])):
                self._dear.add(kind)
            yield part, seconds
            return
        # Every worker gets the same number of pieces, so that none is left waiting.
        number = min(
            math.ceil(pace * count / workers.count / _PIECE_SECONDS) * workers.count, count
        )
        pieces = zip(*(np.array_split(row, number) for row in rows), strict=True)
        send = workers.scatter if pace * count < _BRIEF_SECONDS * workers.count else workers.map
        yield from send(partial(_timed, self._there, compute, whole), pieces)


@contextmanager
def managed(
    environment: Environment, workers: Executor | None = None, journalled: bool = False
) -> Iterator[Any]:
    """The environment for one job. Compiled simulators are quicker than a disk or a network."""
    workers = workers or Executor()
    if isinstance(environment, HostSimulator) and (workers.remote or journalled):
        environment = ManagedSimulator(environment.model, workers)
    environment.workers = workers
    try:
        yield environment
    finally:
        environment.release()


def _calls(request: Columns, answer: Columns) -> Rows:
    """Of `step`, whose request begins with seeds, or of `outcomes`."""
    *seeds, states, actions = request
    if seeds:
        return replay.stepped(seeds[0], states, actions, Steps(*answer))
    return replay.listed(states, actions, Steps(*answer[:-1]), answer[-1])


def _timed(own: Any, compute: Callable, whole: Columns, rows: Columns) -> tuple[Columns, float]:
    simulator, before = own(), time.perf_counter()
    return compute(simulator, *rows, *whole), time.perf_counter() - before


def _draw(method: str, simulator: HostSimulator, seeds: Seeds) -> Columns:
    return [simulator.raw_draw(method, seeds)]


def _branch(simulator: HostSimulator, seeds: Seeds, states: Rows, actions: np.ndarray) -> Columns:
    return [part.swapaxes(0, 1) for part in simulator.raw_branch(seeds, states, actions)]


def _outcomes(simulator: HostSimulator, states: Rows, actions: np.ndarray) -> Columns:
    steps, probabilities = simulator.raw_outcomes(states, actions)
    return [*steps, probabilities]


def _joined(parts: Columns) -> np.ndarray:
    """One piece after the other. Shorter lists of outcomes are padded with zeros."""
    if parts[0].ndim > 1 and len(widths := {part.shape[1] for part in parts}) > 1:
        rest = [(0, 0)] * (parts[0].ndim - 2)
        parts = [np.pad(part, [(0, 0), (0, max(widths) - part.shape[1]), *rest]) for part in parts]
    return np.concatenate(parts)
