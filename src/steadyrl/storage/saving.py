"""A result's folder: its policy, an account of the run, and its figure."""

import dataclasses
import io
import os
import re
import warnings
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from .. import xla
from ..approximation.rows import distinct
from ..errors import SteadyError
from ..files import write_whole, writing_to
from ..layout import Rows
from ..policy import Observer, Policy, View
from ..simulation.environments import Problem, environment_of
from ..simulation.rules import is_users
from ..spec import provides
from .accounts import heading, plain
from .archive import Archive, Series
from .format import Decoder, Encoder, Json
from .migration import is_figure_of_format_1

Folder = str | os.PathLike[str]

# The second name is for a folder in which the first is taken by a file of the user's.
_FIGURES = ("figure.png", "figure-steadyrl.png")
_SOFTWARE = "SteadyRL"
_OPENING = re.compile(rb'\{\s*"format": (\d+),\s*"versions"')
# A policy is stored with what it reads in so many observations, as long as those are not too wide.
_EXAMPLES, _EXAMPLE_NUMBERS = 128, 2**16
# Another processor may round float32 differently.
_ROUNDING = 1e-4
_ASPECTS = {
    "width": "the observation's size was",
    "parts": "the observation's parts were",
    "features": "the number of features was",
    "actions": "the actions were",
    "objective": "the objective was",
    "limit": "the limit on steps was",
}


def save(result: Any, folder: Path, origin: Json = None, *, by_job: bool = False) -> None:
    """Write a result, in a folder that has room for it."""
    # A folder holds no code, so a rule that was handed back is only reported.
    policy = None if is_users(result.policy) else result.policy
    encode, old_figures = policy_encoder(policy), _figures(folder)
    document = heading(result.model, result.method, origin) | {
        "seed": int(result.seed),
        "value": plain(result.value),
        "gain": plain(result.gain),
        "kept_start": result.kept_start,
        "prices": plain(getattr(result, "prices", {})),
        "samples": int(result.samples),
        "seconds": result.seconds,
        "history": plain(result.history),
        "by_job": by_job,
        "policy": encode(policy, "policy"),
        "examples": encode(examples_of(policy, *result.examples), "examples"),
    }
    _archive(folder).write(document, encode.arrays)
    try:
        free = (path for name in _FIGURES if not (path := folder / name).exists())
        result.plot().savefig(
            picture := io.BytesIO(), format="png", metadata={"Software": _SOFTWARE}
        )
        write_whole(old_figures[0] if old_figures else next(free), picture.getvalue())
    except Exception as error:
        for path in old_figures:
            with suppress(OSError):
                path.unlink()
        warnings.warn(f"The result in {folder} has no figure: {error!r}.", stacklevel=3)


@xla.preferring_cpu()
def load(folder: Folder, model: Problem) -> Policy:
    """The policy that was saved in a folder, for this model. No code from the folder is run.

    The model's parameters may differ from those at the time, as long as its observations, features,
    actions and number of stages do not.

    Args:
        folder: one that `result.save` or `out=` wrote.
        model: the one that the policy is to act on.

    Returns:
        A policy that acts exactly as the saved one did.

    >>> model = sr.problems.LostSales(lead_time=1)
    >>> sr.plan(model).save("policy")
    >>> sr.load("policy", model).act([[20]]).tolist()
    [0]
    """
    return Saved.read(folder).policy(model)


@dataclasses.dataclass(frozen=True)
class Saved:
    """The checked contents of a result's folder."""

    folder: Path
    document: dict[str, Any]
    arrays: dict[str, np.ndarray]

    @classmethod
    def read(cls, folder: Folder) -> "Saved":
        """A result, or else the latest checkpoint of a job."""
        folder, archive = Path(folder), _archive(Path(folder))
        if archive.paths[0].exists() or not (latest := Series.within(folder).latest()):
            return cls(folder, *archive.read())
        if not latest[0]["policy"]:
            raise SteadyError(f"The job in {folder} has no policy yet. Run it again to resume.")
        warnings.warn(
            f"The job in {folder} is unfinished: this is its best policy so far.", stacklevel=3
        )
        return cls(folder, *latest)

    def policy(self, model: Any) -> Policy:
        decode = Decoder(self.arrays, lambda stored: self._observer(stored, model))
        policy = decode(self.document.get("policy"))
        if policy is None and self.document.get("kept_start"):
            raise SteadyError(
                f"The job in {self.folder} found nothing better than the rule that it started "
                "from, and a folder holds no code. Keep using that rule."
            )
        if not isinstance(policy, Policy):
            raise SteadyError(f"{self.folder} holds no policy. Name the folder of a result.")
        if examples := decode(self.document["examples"]):
            self._require_same_inputs(policy, **examples)
        return policy

    def _observer(self, stored: dict[str, Any], model: Any) -> Observer:
        recast = not stored["own"] and provides(model, "planning_model")
        observer = environment_of(model.planning_model() if recast else model).observer
        for aspect, found in _interface(observer).items():
            if stored[aspect] != found:
                mismatch = f"{_ASPECTS[aspect]} {stored[aspect]}, but now {found}"
                raise self._misfit(observer, mismatch)
        return observer

    def _require_same_inputs(self, policy: Policy, inputs: Rows, **examples: Any) -> None:
        observer, now = policy.observer, _inputs(policy, **examples)
        if now.shape != inputs.shape:
            raise self._misfit(observer, "it had another number of features")
        same = np.isclose(now, inputs, _ROUNDING, _ROUNDING * np.abs(inputs).max(0)).all(1)
        if not same.all():
            row = same.argmin()
            with np.printoptions(precision=4, threshold=12):
                seen = observer.layout.show(examples["observations"][row])
                mismatch = f"the features of {seen} were {inputs[row]}, but are now {now[row]}"
            raise self._misfit(observer, mismatch)

    def _misfit(self, observer: Observer, mismatch: str) -> SteadyError:
        return SteadyError(
            f"The policy in {self.folder} is for {self.document['model']['class']} and does not "
            f"fit this {observer.spec.name}: {mismatch}. Give the model that it was made for, "
            "with the same settings."
        )


def policy_encoder(policy: Policy | None) -> Encoder:
    """An observer is the model's `own`, or else that of its `planning_model`."""
    own = policy and policy.observer
    return Encoder(lambda observer: {"own": observer is own} | _interface(observer))


def examples_of(policy: Policy | None, observations: Rows, times: Any = None) -> Json:
    """Some observations, and what a policy reads in them. A model must repeat that to load it."""
    if policy is None or not len(observations):
        return None
    count = min(_EXAMPLES, _EXAMPLE_NUMBERS // observations.shape[1] + 1)
    rows = distinct(observations)[0][:count]
    examples = {
        "observations": observations[rows],
        "allowed": policy.observer.allowed(observations[rows]),
        "times": None if times is None else times[rows],
    }
    return examples | {"inputs": _inputs(policy, **examples)}


def make_room(folder: Path, overwrite: bool) -> None:
    """Create a result's folder. One that holds a result is refused, unless `overwrite` is set."""
    with writing_to(folder):
        paths = _archive(folder).paths
        if paths[0].exists() and not _format_of(folder):
            raise SteadyError(f"{paths[0]} is not a result of SteadyRL's. Name another folder.")
        if any(path.exists() for path in paths) and not overwrite:
            raise SteadyError(
                f"{folder} already holds a result. Name another folder, or replace it with "
                "overwrite=True (--overwrite)."
            )
        folder.mkdir(parents=True, exist_ok=True)
    if not os.access(folder, os.W_OK):
        raise SteadyError(f"Cannot write to {folder}: permission denied. Name another place.")


def result_files(folder: Path) -> list[Path]:
    return [path for path in _archive(folder).paths if path.exists()] + _figures(folder)


def holds_other_result(folder: Path) -> bool:
    """Whether a result was saved over that of the folder's own job."""
    document = _archive(folder).paths[0]
    return document.exists() and b'"by_job": true' not in document.read_bytes()


def _archive(folder: Path) -> Archive:
    return Archive(folder, "result")


def _format_of(folder: Path) -> int | None:
    """That of the folder's result, even if it is damaged."""
    document = _archive(folder).paths[0]
    opening = document.is_file() and _OPENING.match(document.read_bytes())
    return int(opening[1]) if opening else None


def _figures(folder: Path) -> list[Path]:
    """Those that SteadyRL drew."""
    pictures = {path: path.read_bytes() for name in _FIGURES if (path := folder / name).is_file()}
    return [
        path
        for path, data in pictures.items()
        if f"Software\0{_SOFTWARE}".encode() in data
        or (_format_of(folder) == 1 and is_figure_of_format_1(data))
    ]


def _inputs(policy: Policy, observations: Rows, allowed: np.ndarray, times: Any) -> Rows:
    return policy.inputs(View(observations, policy.observer.features(observations), allowed), times)


def _interface(observer: Observer) -> dict[str, Json]:
    """What a policy takes for granted about its model."""
    spec, layout = observer.spec, observer.layout
    return {
        "width": layout.width,
        "parts": layout.parts,
        "features": observer.feature_count,
        "actions": spec.actions.description(),
        "objective": type(spec.objective).__name__,
        "limit": spec.objective.limit,
    }
