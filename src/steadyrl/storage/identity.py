"""Whether a checkpoint is from the same job, on a model that still does what it did."""

import json
from contextlib import suppress
from importlib.metadata import version
from typing import Any

import jax
import numpy as np

from ..layout import Rows
from ..simulation.environment import Environment
from ..simulation.host import HostSimulator
from ..simulation.managed import request_key
from ..simulation.noise import draw_seeds
from ..simulation.replay import CallSample, agree
from ..simulation.rollout import sample_steps
from ..simulation.rules import Uniform
from .accounts import account
from .format import Json

Evidence = dict[str, np.ndarray]

# Of a Python model's calls, this share is made again before a job goes on, and at least so many.
_REPLAYED_SHARE, _LEAST_REPLAYED = 0.05, 256
# So many of their states are described again, and so many resets repeated.
_DESCRIBED, _RESETS = 256, 16
# Any other model is run for this many random steps.
_PROBED_STEPS = 512


def settings_of(model: Any, method: Any, environment: Environment, **others: Json) -> Json:
    """All that was chosen for a job, by name, as it will read back from JSON."""
    settings = {"SteadyRL": version("steadyrl")}
    for role, item in ("model", model), ("method", method):
        described = account(item)
        settings[role] = described["class"]
        settings |= {f"{role}.{name}": value for name, value in described["fields"].items()}
        settings[f"{role}'s arrays"] = _digest_of_arrays(item)
    spec = environment.spec
    declared = {"objective": repr(spec.objective), "actions": spec.actions.description()}
    return json.loads(json.dumps(settings | others | declared | {"hidden": spec.hidden_state}))


def differences(before: dict[str, Json], now: dict[str, Json]) -> str:
    """In words; empty if there are none."""
    changed = [name for name in before | now if before.get(name) != now.get(name)]
    return "; ".join(
        f"{name} was {before.get(name)!s:.60}, not {now.get(name)!s:.60}" for name in changed[:3]
    )


class CallWitness:
    """Evidence of what a Python model does: the most varied of the calls that a job has made."""

    def __init__(self, simulator: HostSimulator) -> None:
        self._simulator = simulator

    def evidence(self) -> Evidence:
        calls = self._simulator.answered.calls()[: self._count(self._simulator.calls)]
        return self._answers(calls) | {"calls": calls}

    def observations(self) -> Rows:
        answered = self._simulator.answered
        return self._simulator.observe(answered.requests(answered.calls()[:_DESCRIBED])[2])

    def objection(self, earlier: Evidence, since: list[Rows]) -> str:
        """What the model now does otherwise, if anything. `since` are calls in the journal."""
        simulator, calls = self._simulator, earlier["calls"]
        if calls.shape[1] != simulator.answered.calls().shape[1]:
            return "the model had states of another size"
        if not _alike(earlier, self._answers(calls)):
            return "the model gave other first states, features or masks"
        for part in calls, *since:
            simulator.answered.add(part)
        count = max(len(calls) + int(_REPLAYED_SHARE * sum(map(len, since))), _LEAST_REPLAYED)
        calls = simulator.answered.calls()[:count]
        self.confirmation = f"{len(calls):,} of its calls gave the same results again"
        repeats = agree(simulator.replayed(calls), calls).all()
        if not repeats:
            simulator.answered = CallSample(simulator.layout.width, simulator.spec.actions.shape)
        return "" if repeats else "the model gave other results for the same seeds"

    def _count(self, calls: int) -> int:
        return max(int(_REPLAYED_SHARE * calls), _LEAST_REPLAYED)

    def _answers(self, calls: Rows) -> Evidence:
        simulator, seeds = self._simulator, draw_seeds(np.random.default_rng(0), _RESETS)
        starts = np.column_stack(simulator.raw_starts()) if simulator.spec.has_starts else []
        return {
            "resets": HostSimulator.raw_draw(simulator, "reset", seeds),
            "starts": np.atleast_2d(starts),
            "descriptions": simulator.descriptions(calls[:_DESCRIBED]),
        }


class StepWitness:
    """Evidence of what any other model does: some random steps and, in JAX, its whole program."""

    def __init__(self, environment: Environment) -> None:
        self._environment, program = environment, environment.fingerprint()
        self._observations, steps = self._steps()
        self._evidence = {"program": np.frombuffer(program, np.uint8)[None], "steps": steps}
        same = "its program is the same" if program else f"{len(steps)} steps were tried again"
        self.confirmation = same

    def evidence(self) -> Evidence:
        return self._evidence

    def observations(self) -> Rows:
        return self._observations

    def objection(self, earlier: Evidence, since: list[Rows]) -> str:
        if not _alike(earlier, {"program": self._evidence["program"]}):
            return "the model was traced to another program, as after an edit or under another JAX"
        if self._evidence["program"].size or _alike(earlier, self._evidence):
            return ""
        if _alike(self._evidence, {"steps": self._steps()[1]}):
            return "the model gave other results for the same seeds"
        self.confirmation = "the environment does not repeat itself, so its steps were not compared"
        return ""

    def _steps(self) -> tuple[Rows, Rows]:
        environment, calls = self._environment, self._environment.calls
        policy, seed = Uniform(environment.spec.actions), np.random.SeedSequence(0)
        steps = sample_steps(environment, policy, seed, _PROBED_STEPS, sample=True)
        environment.calls = calls
        sums = steps.observations.sum(1), steps.allowed.sum(1), steps.rewards
        return steps.observations, np.column_stack(sums)


def witness_of(environment: Environment) -> CallWitness | StepWitness:
    return (
        CallWitness(environment)
        if isinstance(environment, HostSimulator)
        else StepWitness(environment)
    )


def _alike(earlier: Evidence, now: Evidence) -> bool:
    pairs = ((earlier.get(name, np.empty(0)), array) for name, array in now.items())
    return all(old.shape == new.shape and agree(old, new).all() for old, new in pairs)


def _digest_of_arrays(item: Any) -> str:
    """An account gives only the shape of a large array."""
    fields = {} if isinstance(item, Environment) else vars(item)
    public = [value for name, value in sorted(fields.items()) if not name.startswith("_")]
    leaves = (leaf for value in public for leaf in _leaves(value))
    arrays = (np.asarray(leaf) for leaf in leaves if isinstance(leaf, np.ndarray | jax.Array))
    return request_key("", *(array for array in arrays if array.dtype != object)).hex()[:16]


def _leaves(tree: Any) -> list[Any]:
    # JAX sorts the keys of a dictionary, which fails where they are of mixed types.
    with suppress(ValueError, TypeError):
        return jax.tree.leaves(tree)
    return []
