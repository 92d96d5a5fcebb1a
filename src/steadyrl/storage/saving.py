"""A result's folder: its policy, an account of the run, and its figure."""

import dataclasses
import math
import os
import warnings
from collections.abc import Mapping
from importlib.metadata import version
from pathlib import Path
from typing import Any

import jax
import numpy as np

from ..errors import SteadyError
from ..files import writing_to
from ..model import NumpyModel, class_parameters
from ..policy import Policy
from ..simulation.environment import Environment
from ..simulation.environments import environment_of
from ..spec import provides
from .archive import Archive
from .format import Decoder, Encoder, Json
from .series import Series

Folder = str | os.PathLike[str]

_FIGURE = "figure.png"
_PACKAGES = ("steadyrl", "jax", "numpy")
# The account lists an array's numbers up to this many, and otherwise gives its shape.
_LISTED = 100
_ASPECTS = {
    "width": "the observation's size was",
    "parts": "the observation's parts were",
    "features": "the number of features was",
    "actions": "the actions were",
    "objective": "the objective was",
    "limit": "the limit on steps was",
}


def save(result: Any, folder: Folder, overwrite: bool, origin: Json = None) -> None:
    """See `Result.save`. `origin` is how the command line would make the model again."""
    folder, policy = Path(folder), result.policy
    make_room(folder, overwrite)
    encode = policy_encoder(policy)
    document = heading(result.model, result.method, origin) | {
        "seed": int(result.seed),
        "value": plain(result.value),
        "samples": int(result.samples),
        "seconds": result.seconds,
        "history": plain(result.history),
        "policy": encode(policy, "policy"),
    }
    _archive(folder).write(document, encode.arrays)
    figure = result.plot()
    with writing_to(folder):
        figure.savefig(folder / _FIGURE)


def heading(model: Any, method: Any, origin: Json) -> dict[str, Json]:
    """How a result or a checkpoint begins."""
    return {
        "versions": {package: version(package) for package in _PACKAGES},
        "device": device(),
        "origin": origin,
        "model": account(model),
        "method": account(method),
    }


def device() -> str:
    """What JAX computes on, such as "cpu" or "2 × NVIDIA H100 80GB HBM3"."""
    first, *others = jax.local_devices()
    return f"{len(others) + 1} × {first.device_kind}" if others else first.device_kind


def policy_encoder(policy: Policy | None) -> Encoder:
    return Encoder(
        lambda environment: _reference(environment, own=environment is (policy and policy.observer))
    )


def load(folder: Folder, model: Any) -> Policy:
    """The policy that was saved in a folder, for this model. No code from the folder is run.

    The model's parameters may differ from those at the time, as long as its observations, features,
    actions and number of stages do not.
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
        """A result, or else the latest checkpoint of a job that has not finished."""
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
        decode = Decoder(self.arrays, lambda reference: self._world(reference, model))
        policy = decode(self.document.get("policy"))
        if not isinstance(policy, Policy):
            raise SteadyError(f"{self.folder} holds no policy. Name the folder of a result.")
        return policy

    def _world(self, reference: Json, model: Any) -> Environment:
        recast = not reference["own"] and provides(model, "planning_model")
        environment = environment_of(model.planning_model() if recast else model)
        for aspect, found in _shape(environment).items():
            if (saved := reference[aspect]) != found:
                raise SteadyError(
                    f"The policy in {self.folder} is for {reference['name']} and does not fit this "
                    f"{environment.spec.name}: {_ASPECTS[aspect]} {saved}, but now {found}. "
                    "Give the model that it was made for, with the same settings."
                )
        return environment


def make_room(folder: Path, overwrite: bool) -> None:
    """Create a result's folder. One that holds a result is refused, unless `overwrite` is set."""
    with writing_to(folder):
        taken = any(path.exists() for path in (*_archive(folder).paths, folder / _FIGURE))
        if taken and not overwrite:
            raise SteadyError(
                f"{folder} already holds a result. Name another folder, or replace it with "
                "overwrite=True (--overwrite)."
            )
        folder.mkdir(parents=True, exist_ok=True)
    if not os.access(folder, os.W_OK):
        raise SteadyError(f"Cannot write to {folder}: permission denied. Name another place.")


def account(item: Any) -> Json:
    """A model's or a method's class and settings, for people to read."""
    fields, cls = item, type(item)
    built_in = cls.__module__.startswith("steadyrl.")
    if isinstance(item, Environment):
        fields = {"name": item.spec.name, "objective": item.spec.objective}
    elif isinstance(item, NumpyModel):
        fields = class_parameters(type(item)) | vars(item)
    return {"class": cls.__qualname__, "built_in": built_in, "fields": plain(fields)}


def plain(item: Any, depth: int = 4) -> Json:
    """JSON for people to read. NaN becomes null, and what is large or opaque is only named."""
    match item:
        case np.generic():
            return plain(item.item())
        case float():
            return item if math.isfinite(item) else None
        case None | bool() | int() | str():
            return item
        case _ if not depth or isinstance(item, type):
            pass
        case _ if dataclasses.is_dataclass(item):
            return plain({f.name: getattr(item, f.name) for f in dataclasses.fields(item)}, depth)
        case tuple() if hasattr(item, "_asdict"):
            return plain(item._asdict(), depth)  # type: ignore[attr-defined]
        case Mapping():
            public = (
                (str(key), part) for key, part in item.items() if not str(key).startswith("_")
            )
            return {key: plain(part, depth - 1) for key, part in public}
        case list() | tuple():
            return [plain(part, depth - 1) for part in item]
        case _ if hasattr(item, "__array__") and np.size(item) <= _LISTED:
            return plain(np.asarray(item).tolist(), depth)
    return f"<{type(item).__name__}>"


def _archive(folder: Path) -> Archive:
    return Archive(folder, "result")


def _reference(environment: Environment, own: bool) -> Json:
    """A world is the model's `own`, or else that of its `planning_model`."""
    return {"own": own, "name": environment.spec.name, **_shape(environment)}


def _shape(environment: Environment) -> dict[str, Json]:
    """All that a policy takes for granted about its model, by the words for a mismatch."""
    spec, layout = environment.spec, environment.observation_layout
    features, _ = environment.describe(layout.gather([layout.example]))
    bounds = spec.action_bounds and [bound.tolist() for bound in spec.action_bounds]
    return {
        "width": layout.width,
        "parts": layout.parts,
        "features": features.shape[1],
        "actions": bounds or [str(label) for label in spec.action_values],
        "objective": type(spec.objective).__name__,
        "limit": spec.objective.limit,
    }
