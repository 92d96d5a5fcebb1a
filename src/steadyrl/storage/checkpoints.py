"""What a job keeps as it goes: its best policy and, given a folder, all that it needs to resume."""

import math
import shutil
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Any

import filelock

from ..errors import SteadyError
from ..files import writing_to
from ..policy import Policy
from ..simulation.environment import Environment
from ..simulation.intervals import Estimate
from ..simulation.managed import Journal
from ..spec import provides
from .accounts import heading, plain
from .archive import Series
from .format import Decoder, Json
from .identity import differences, settings_of, witness_of
from .journal import FileJournal
from .saving import (
    Saved,
    examples_of,
    holds_other_result,
    make_room,
    policy_encoder,
    result_files,
    save,
)

# Two measurements under one seed differ by no more than this share, on any processor.
_ROUNDING = 1e-5


@dataclass(frozen=True)
class Out:
    """An output folder, with what only the command line says about it."""

    folder: Path
    overwrite: bool = False  # whether another job, or a finished one, makes way
    origin: Json = None


class Checkpointer:
    """Keeps only the best policy so far, in memory."""

    policy: Policy | None = None
    journal = Journal()
    resumed: Any = None  # the state that an earlier process kept last
    writes = False

    def keep(self, state: Any, policy: Policy | None) -> None:
        """`state` is all that is needed to go on from here, made of what the format stores."""
        self.policy = policy

    def finish(self, result: Any, repeatable: bool) -> None:
        """Save the result. A `repeatable` one depends on nothing but the model and the settings."""

    def explain(self, error: BaseException) -> None:
        """Give whatever has stopped the job the best policy so far, unless it has its own."""
        vars(error).setdefault("policy", self.policy)


class FolderCheckpointer(Checkpointer):
    """Writes a checkpoint at each `keep`. The journal holds the samples bought since then.

    Earlier work is used only if the model repeats it. A finished job's value is never reused: it is
    measured again, and until that agrees too, nothing in the folder changes.
    """

    writes = True

    def __init__(
        self, out: Out, model: Any, method: Any, environment: Environment, settings: Json
    ) -> None:
        self._out, self._model, self._series = out, model, Series.within(out.folder)
        self._witness, self._replaced = witness_of(environment), self._series.folder / "replaced"
        settings = settings_of(model, method, environment, **settings)
        self._heading = heading(model, method, out.origin) | {"settings": settings}
        self._value: Json = None  # of the job, if it had finished
        self.journal = FileJournal(self._series.folder / "journal")
        self._latest = self._series.latest()
        if not (self._latest and self._resume(*self._latest, environment)):
            make_room(out.folder, out.overwrite)
            self._series.clear()
            self.journal.clear()
            self._move(result_files(out.folder), self._replaced)
            self.keep(None, None)

    def keep(self, state: Any, policy: Policy | None) -> None:
        self.policy, encode = policy, policy_encoder(policy)
        if self.writes:
            own = not provides(self._model, "planning_model")
            examples = examples_of(policy, self._witness.observations()) if own else None
            parts = {"policy": policy, "state": state, "examples": examples}
            parts["evidence"] = self._witness.evidence()
            document = self._heading | {name: encode(part, name) for name, part in parts.items()}
            self._latest = document, encode.arrays
            self._series.append(*self._latest)
            self.journal.clear()

    def finish(self, result: Any, repeatable: bool) -> None:
        if self._value is not None:
            if not _confirms(result.value, self._value, repeatable):
                raise self._another_job(
                    f"its value was {self._value['mean']:.6g}, and is {result.value}"
                )
            self._say("is reused, and its value was measured again")
            self._set_other_result_aside()
        save(result, self._out.folder, self._out.origin, by_job=True)
        if self.writes and self._latest:
            # The calls that measured the policy show what the model does where the policy goes.
            document, arrays = self._latest
            self._series.append(document | {"value": plain(result.value)}, arrays)
        self.journal.clear()
        shutil.rmtree(self._replaced, ignore_errors=True)

    def explain(self, error: BaseException) -> None:
        super().explain(error)
        if self.writes:
            kept = "the work and the best policy" if self.policy else "the work"
            error.add_note(f"{self._out.folder} holds {kept} so far. The same job resumes from it.")
        if self._replaced.exists():
            error.add_note(f"Until it ends, the result that it replaces is in {self._replaced}.")

    def _resume(self, document: Json, arrays: Any, environment: Environment) -> bool:
        """Go on from this job's checkpoint. Another job's is refused, unless it is to go."""
        before, now, finished = document["settings"], self._heading["settings"], "value" in document
        if before["SteadyRL"] != now["SteadyRL"]:
            shared = (before.keys() & now.keys()) - {"SteadyRL"}
            if not (conflict := differences(*({n: s[n] for n in shared} for s in (before, now)))):
                self._set_aside(f"a job of SteadyRL {before['SteadyRL']}", self._series.paths())
                return False
        decode = Decoder(arrays, lambda _: environment.observer)
        if self._out.overwrite and finished:
            return False
        conflict = differences(before, now) or self._witness.objection(
            decode(document["evidence"]), self.journal.calls()
        )
        if conflict and self._out.overwrite:
            return False
        if conflict:
            raise self._another_job(conflict)
        self.resumed = decode(document["state"])
        if document["policy"]:
            self.policy = Saved(self._out.folder, document, arrays).policy(self._model)
        if finished:
            self._value, self.writes, self.journal = document["value"], False, Journal()
        else:
            self._say("resumes")
            self._set_other_result_aside()
        return True

    def _say(self, words: str) -> None:
        confirmation = self._witness.confirmation
        warnings.warn(f"The job in {self._out.folder} {words}: {confirmation}.", stacklevel=1)

    def _another_job(self, conflict: str) -> SteadyError:
        return SteadyError(
            f"{self._out.folder} already holds another job: {conflict}. Repeat its model and "
            "settings to resume it. To start afresh, name another folder, or delete this one "
            "(--overwrite)."
        )

    def _set_other_result_aside(self) -> None:
        if holds_other_result(self._out.folder):
            self._set_aside("a result that was saved over this job's", [])

    def _set_aside(self, what: str, checkpoints: list[Path]) -> None:
        folder = self._out.folder
        place = next(path for n in count(1) if not (path := folder / f"earlier-{n}").exists())
        self._move(result_files(folder), place)
        self._move(checkpoints, Series.within(place).folder)
        warnings.warn(f"{folder} held {what}, which is now in {place}.", stacklevel=1)

    def _move(self, paths: list[Path], folder: Path) -> None:
        with writing_to(folder):
            for path in paths:
                folder.mkdir(parents=True, exist_ok=True)
                path.replace(folder / path.name)


def _confirms(value: Estimate, earlier: Json, repeatable: bool) -> bool:
    if math.isclose(value.mean, earlier["mean"], rel_tol=_ROUNDING):
        return True
    settled = not value.drifting and earlier["low"] is not None
    return not (
        repeatable or (settled and (value.high < earlier["low"] or earlier["high"] < value.low))
    )


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Keep other jobs out of a folder. The operating system lets go however the process ends."""
    path = Series.within(folder).folder / "lock"
    lock = filelock.FileLock(path, blocking=False)
    with writing_to(folder):
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            lock.acquire()
        except filelock.Timeout:
            raise SteadyError(
                f"Another process is at work in {folder}. Wait for it to end, or name "
                "another folder."
            ) from None
    try:
        yield
    finally:
        lock.release()
