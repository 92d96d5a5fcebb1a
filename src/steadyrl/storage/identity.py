"""Whether a checkpoint is from the same job."""

import inspect
import json
from contextlib import suppress
from importlib.metadata import version
from typing import Any

import jax
import numpy as np

from ..simulation.environment import Environment
from ..simulation.environments import environment_of
from ..simulation.managed import request_key
from ..simulation.simulator import Simulator, draw_seeds
from .format import Json
from .saving import account

# A few calls, since each may take seconds. They catch most changes to a model's code or data.
_PROBED_LANES, _PROBED_STEPS = 4, 3
# Another processor may round float32 differently.
_ROUNDING = 1e-4


def settings_of(model: Any, method: Any, **others: Json) -> dict[str, Json]:
    """All that was chosen for a job, by name, as it will read back from JSON."""
    settings = {"SteadyRL": version("steadyrl")}
    for role, item in ("model", model), ("method", method):
        described = account(item)
        # A class keeps its name whether its file is run as a script or named on the command line.
        settings[role] = described["class"]
        settings |= {f"{role}.{name}": value for name, value in described["fields"].items()}
        settings[f"{role}'s arrays"] = _digest_of_arrays(item)
    return json.loads(json.dumps(settings | others))


def differences(before: dict[str, Json], now: dict[str, Json]) -> str:
    """In words; empty if there are none."""
    changed = [name for name in before | now if before.get(name) != now.get(name)]
    return "; ".join(
        f"{name} was {before.get(name)!s:.60}, not {now.get(name)!s:.60}" for name in changed[:3]
    )


def code_of(model: Any) -> str | None:
    """A digest of the source of a model's class, where Python can find it."""
    with suppress(OSError, TypeError):
        return request_key(inspect.getsource(type(model))).hex()
    return None


def behaviour_of(model: Any) -> list[float]:
    """What a model gives for fixed seeds. An outside environment is not asked."""
    if not isinstance(environment := environment_of(model), Simulator):
        return []
    rng = np.random.default_rng(0)
    states = environment.reset(draw_seeds(rng, _PROBED_LANES))
    found = [states.sum(1)]
    for _ in range(_PROBED_STEPS):
        view, bounds = environment.view(states), environment.spec.action_bounds
        if bounds:
            actions = rng.uniform(*bounds, (len(states), *bounds[0].shape))
        else:
            actions = (rng.random(view.allowed.shape) * view.allowed).argmax(1)
        steps = environment.step(draw_seeds(rng, len(states)), states, actions)
        found += [view.features.sum(1), steps.rewards, steps.states.sum(1)]
        states = np.where(steps.terminated[:, None], states, steps.states)
    return np.concatenate(found).tolist()


def alike(first: list[float], second: list[float]) -> bool:
    return len(first) == len(second) and np.allclose(first, second, _ROUNDING, _ROUNDING**2)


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
