"""The stored format: objects as JSON and named arrays, and back.

An object is stored as a tag and its fields. Only the classes below can be named, so a folder cannot
bring code, and a class can move or be renamed without a change of format.
"""

import dataclasses
import math
import pkgutil
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple

import jax
import numpy as np

from ..errors import SteadyError
from ..policy import Observer

FORMAT = 2

Json = Any

# What policies are made of. Their fields hold all that acting depends on, constants included. A
# change to a tag, to a field or to its meaning needs a new format, and a migration.
POLICY_TAGS = {
    "table-policy": "planning.lavier.table_policy:TablePolicy",
    "anchor-policy": "planning.lavier.anchor_policy:AnchorPolicy",
    "anchor-stage": "planning.lavier.anchor_policy:Stage",
    "anchor-set": "planning.lavier.interpolator:AnchorSet",
    "interpolation-settings": "planning.lavier.interpolator:InterpolationSettings",
    "grid-policy": "planning.grid:GridPolicy",
    "grid": "planning.grid:GridObserver",
    "frame": "approximation.scaling:Frame",
    "regression-policy": "planning.regression_policy:RegressionPolicy",
    "terms": "planning.regression_policy:Terms",
    # Networks
    "paired-policy": "planning.paired.policy:PairedPolicy",
    "actor-policy": "networks.policy:ActorPolicy",
    "actor": "networks.encoding:Actor",
    "critic": "networks.critic:Critic",
    "encoding": "networks.encoding:Encoding",
    "network": "networks.network:Network",
    "head-settings": "networks.heads:HeadSettings",
    # The published planners
    "fitted-policy": "planning.published.policy:FittedPolicy",
    "quadratics": "planning.published.policy:Quadratics",
    "scaling": "approximation.scaling:Scaling",
    "action-features": "planning.published.policy:ActionFeatures",
    "anchor-values": "planning.published.policy:AnchorValues",
    "linear-values": "planning.published.policy:LinearValues",
    # Learners and adapters
    "network-policy": "learning.published.policy:PublishedPolicy",
    "softmax": "learning.published.distributions:Softmax",
    "gaussian": "learning.published.distributions:Gaussian",
    "memory": "networks.memory:Memory",
    "mlp": "learning.published.mlp:Mlp",
    "belief-policy": "adapters.cassandra.beliefs:BeliefPolicy",
}
# What only checkpoints hold. A job resumes under the version that began it, so these may change.
_STATE_TAGS = {
    "estimate": "simulation.intervals:Estimate",
    "plan": "planning.job:Plan",
    "round": "planning.job:Round",
    "extrapolation": "planning.job:Extrapolation",
    "checkpoint": "jobs.job:Checkpoint",
    "auto": "planning.auto:State",
    "exact-method": "planning.exact:Exact",
    "lavier-method": "planning.lavier.planner:Lavier",
    "paired-method": "planning.paired.planner:PairedGradient",
    # LAVIER
    "rare-seeds": "planning.lavier.rare:RareSeeds",
    "lavier": "planning.lavier.planner:_State",
    "allocation": "planning.lavier.sizes:BudgetAllocation",
    "round-sizes": "planning.lavier.sizes:RoundSizes",
    "state-pool": "planning.lavier.rounds:StatePool",
    "planner-state": "planning.lavier.state:PlannerState",
    "entry": "planning.selection:Entry",
    # Paired policy gradient
    "paired": "planning.paired.planner:State",
    "phase": "planning.paired.training:Phase",
    "paired-run": "planning.paired.training:Run",
    "actor-critic": "networks.actor_critic:ActorCritic",
    "scales": "networks.pilot:Scales",
    "optimiser": "networks.optimiser:Optimiser",
    "episodes": "simulation.rollout:Episodes",
    "sum": "arrays:Sum",
    # Learners
    "groups": "learning.schedule:Groups",
    "group": "learning.training:Group",
    "runs": "learning.driver:Runs",
    "snapshot": "learning.history:Snapshot",
}
_CLASSES = {tag: f"steadyrl.{name}" for tag, name in (POLICY_TAGS | _STATE_TAGS).items()}
_TAGS = {name: tag for tag, name in _CLASSES.items()}


class Record(NamedTuple):
    """An object as it is stored, which a migration can make without its class."""

    tag: str
    fields: dict[str, Any]


class Encoder:
    """Turns objects into JSON, and collects their `arrays`.

    Nothing of a model is stored. `describe` gives the JSON by which a decoder will ask for it.
    """

    def __init__(self, describe: Callable[[Any], Json]) -> None:
        self.arrays: dict[str, np.ndarray] = {}
        self._describe = describe
        # An array that several objects share is stored once. Holding it keeps its id its own.
        self._seen: dict[int, tuple[str, Any]] = {}

    def __call__(self, item: Any, path: str) -> Json:
        match item:
            case np.ndarray() if item.flags.fnc:
                # Memory order is kept, since it decides how a matrix product rounds.
                return {"transposed": self._keep(item.T, path)}
            case np.ndarray() | jax.Array():
                return {"array": self._keep(item, path)}
            case np.generic():
                return {"scalar": self._keep(item, path)}
            case float() if not math.isfinite(item):
                return {"float": str(item)}
            case None | bool() | int() | float() | str():
                return item
            case Record(tag, fields):
                return {"tag": tag, "fields": self(fields, path)["dict"]}
            case _ if tag := _TAGS.get(f"{type(item).__module__}:{type(item).__qualname__}"):
                return self(
                    Record(tag, {name: getattr(item, name) for name in _fields(item)}), path
                )
            case Observer():
                return self(Record("observer", self._describe(item)), path)
            case list() | tuple() if type(item) in (list, tuple):
                parts = [self(part, f"{path}.{i}") for i, part in enumerate(item)]
                return {type(item).__name__: parts}
            case dict() if all(isinstance(key, str) for key in item):
                return {"dict": {key: self(part, f"{path}.{key}") for key, part in item.items()}}
        raise SteadyError(
            f"Cannot save {path}, a {type(item).__name__}: a folder holds data, never code. Use "
            "the built-in features and networks for a policy that is to be saved."
        )

    def _keep(self, array: Any, path: str) -> str:
        if id(array) not in self._seen:
            self._seen[id(array)] = path, array
            self.arrays[path] = np.asarray(array, order="C")
        return self._seen[id(array)][0]


@dataclasses.dataclass(frozen=True)
class Decoder:
    """The inverse of `Encoder`. `observer` gives the one that fits a stored description."""

    arrays: dict[str, np.ndarray]
    observer: Callable[[dict[str, Any]], Any]

    def __call__(self, stored: Json) -> Any:
        match stored:
            case None | bool() | int() | float() | str():
                return stored
            case {"array": str(name)} if name in self.arrays:
                return self.arrays[name]
            case {"transposed": str(name)} if name in self.arrays:
                return self.arrays[name].T
            case {"scalar": str(name)} if name in self.arrays:
                return self.arrays[name][()]
            case {"float": "inf" | "-inf" | "nan" as word}:
                return float(word)
            case {"tag": str(tag), "fields": dict(fields)}:
                return self._build(tag, self({"dict": fields}))
            case {"list": list(parts)}:
                return [self(part) for part in parts]
            case {"tuple": list(parts)}:
                return tuple(self(part) for part in parts)
            case {"dict": dict(parts)}:
                return {key: self(part) for key, part in parts.items()}
        raise unknown(f"the entry {stored!s:.60}")

    def _build(self, tag: str, fields: dict[str, Any]) -> Any:
        if tag == "observer":
            return self.observer(fields)
        with suppress(KeyError, TypeError):
            return pkgutil.resolve_name(_CLASSES[tag])(**fields)
        raise unknown(f"a {tag!r} with the fields {list(fields)}")


def _fields(item: Any) -> list[str]:
    if isinstance(item, tuple):
        return list(item._fields)  # type: ignore[attr-defined]
    return [field.name for field in dataclasses.fields(item) if field.init]


def unknown(what: str) -> SteadyError:
    return SteadyError(
        f"The folder holds {what}, which this version of SteadyRL does not know. Load it with the "
        "version that its JSON file names, or run the job again."
    )
