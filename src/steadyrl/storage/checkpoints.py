"""What a job keeps as it goes: its best policy and, given a folder, all that it needs to resume."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import filelock

from ..errors import SteadyError
from ..files import writing_to
from ..policy import Policy
from ..simulation.environment import Environment
from ..simulation.managed import Journal
from .format import Decoder, Json
from .identity import alike, behaviour_of, code_of, differences, settings_of
from .journal import FileJournal
from .saving import Folder, Saved, heading, make_room, policy_encoder, save
from .series import Series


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
    resumable = False

    def resume(self, environment: Environment) -> Any:
        """The state that an earlier process kept last, with its policies acting in `world`."""

    def keep(self, state: Any, policy: Policy | None) -> None:
        """`state` is all that is needed to go on from here, made of what the codec stores."""
        self.policy = policy

    def finish(self, result: Any) -> None:
        """Save the result."""

    def explain(self, error: BaseException) -> None:
        """Give whatever has stopped the job the best policy so far, unless it has its own."""
        vars(error).setdefault("policy", self.policy)


class FolderCheckpointer(Checkpointer):
    """Writes a checkpoint at each `keep`. The journal holds the samples bought since then."""

    resumable = True

    def __init__(self, out: Out, model: Any, method: Any, settings: dict[str, Json]) -> None:
        self._out, self._series = out, Series.within(out.folder)
        self._done = self._series.folder / "done"
        self._heading = heading(model, method, out.origin) | {
            "settings": settings_of(model, method, **settings),
            "code": code_of(model),
            "behaviour": behaviour_of(model),
        }
        self.journal = FileJournal(self._series.folder / "journal")
        self._earlier = self._series.latest()
        if not (self._earlier and self._continues(self._earlier[0], model)):
            make_room(out.folder, out.overwrite)
            self._series.clear()
            self.journal.clear()
            self._done.unlink(missing_ok=True)
            self._earlier = None
            self.keep(None, None)
        elif self._earlier[0]["policy"]:
            self.policy = Saved(out.folder, *self._earlier).policy(model)

    def resume(self, environment: Environment) -> Any:
        if self._earlier is None:
            return None
        (document, arrays), self._earlier = self._earlier, None
        return Decoder(arrays, lambda _: environment)(document["state"])

    def keep(self, state: Any, policy: Policy | None) -> None:
        self.policy, encode = policy, policy_encoder(policy)
        contents = {"policy": encode(policy, "policy"), "state": encode(state, "state")}
        self._series.append(self._heading | contents, encode.arrays)
        self.journal.clear()

    def finish(self, result: Any) -> None:
        if not self._done.exists():
            save(result, self._out.folder, overwrite=True, origin=self._out.origin)
            with writing_to(self._out.folder):
                self._done.touch()
        self.journal.clear()

    def explain(self, error: BaseException) -> None:
        super().explain(error)
        kept = "the work and the best policy" if self.policy else "the work"
        error.add_note(f"{self._out.folder} holds {kept} so far. The same job resumes from it.")

    def _continues(self, earlier: dict[str, Json], model: Any) -> bool:
        """Whether to go on from a checkpoint. Another job's is refused, unless it is to go."""
        now, folder, done = self._heading, self._out.folder, self._done.exists()
        conflict, edited = differences(earlier["settings"], now["settings"]), False
        if not conflict and not alike(earlier["behaviour"], now["behaviour"]):
            # A model that does not repeat itself cannot be told from another by what it gives.
            repeats = alike(now["behaviour"], behaviour_of(model))
            conflict = "the model gave other results for the same seeds" * repeats
        if not conflict and (edited := earlier["code"] != now["code"]) and done:
            conflict = "the model had other code"
        if self._out.overwrite and (conflict or edited or done):
            return False
        if conflict:
            raise SteadyError(
                f"{folder} already holds another job: {conflict}. Repeat its settings to resume "
                "it. To start afresh, name another folder, or delete this one (--overwrite)."
            )
        if edited:
            warnings.warn(
                f"The model's code has changed, and {folder} resumes with samples from the earlier "
                "code. If the change alters any of them, start afresh in another folder.",
                stacklevel=1,
            )
        return True


@contextmanager
def keeping(
    out: Folder | Out | None, model: Any, method: Any, **settings: Json
) -> Iterator[Checkpointer]:
    """One job's checkpointer. Whatever stops the job early leaves with the best policy so far."""
    if out is None:
        with _handing_over(Checkpointer()) as checkpointer:
            yield checkpointer
        return
    out = out if isinstance(out, Out) else Out(Path(out))
    with (
        locked(out.folder),
        _handing_over(FolderCheckpointer(out, model, method, settings)) as checkpointer,
    ):
        yield checkpointer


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


@contextmanager
def _handing_over(checkpointer: Checkpointer) -> Iterator[Checkpointer]:
    try:
        yield checkpointer
    except BaseException as error:
        checkpointer.explain(error)
        raise
