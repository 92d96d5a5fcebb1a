"""A model as a Gymnasium environment."""

from collections.abc import Callable
from typing import Any

import gymnasium
import jax
import numpy as np
from gymnasium import spaces

from ...errors import SteadyError
from ...objectives import FiniteHorizon, step_limit
from ...simulation.world import Lanes
from ...simulation.worlds import world_of

# Models state no bounds on observations, and Gymnasium's checker warns of infinite ones.
_WIDEST = float(np.finfo(np.float32).max)
_LANE = np.zeros(1, int)


class ModelEnv(gymnasium.Env):
    """See `to_gymnasium`. A `FiniteHorizon` ends in termination, and `Episodic` in truncation."""

    def __init__(self, model: Any) -> None:
        self._world = world_of(model)
        self._lanes: Lanes | None = None
        contract, example = self._world.contract, self._world.observation_layout.example
        self.observation_space = _rebuilt(example, _box, spaces.Dict, spaces.Tuple)
        if contract.action_bounds is None:
            self.action_space = spaces.Discrete(contract.num_actions)
        else:
            low, high = contract.action_bounds
            self.action_space = spaces.Box(low, high, low.shape, np.float64)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        entropy = int(self.np_random.bit_generator.random_raw())
        self._lanes = self._world.open(1, np.random.SeedSequence(entropy))
        self._view, self._time = self._lanes.view(_LANE), 0
        return self._observation(), self._info()

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        if self._lanes is None:
            raise gymnasium.error.ResetNeeded("Call reset() before step(), and after an ending.")
        action, objective = self._permitted(action), self._world.contract.objective
        reward, terminated, truncated = (p.item() for p in self._lanes.step(_LANE, action[None]))
        if not terminated:  # a terminated step has no state to observe, so the last one repeats
            self._view = self._lanes.view(_LANE)
        self._time += 1
        if self._time == step_limit(objective):
            terminated |= isinstance(objective, FiniteHorizon)
            truncated |= not terminated
        if terminated or truncated:
            self._lanes = None
        return self._observation(), reward, terminated, truncated, self._info() | {"action": action}

    def _permitted(self, action: Any) -> np.ndarray:
        if (bounds := self._world.contract.action_bounds) is not None:
            return np.asarray(np.clip(np.reshape(action, bounds[0].shape), *bounds))
        if not self.action_space.contains(action):
            raise SteadyError(f"{action!r} is not an action of {self.action_space}.")
        allowed = np.flatnonzero(self._view.allowed[0])
        return allowed[np.argmin(abs(allowed - action))]

    def _observation(self) -> Any:
        batch = self._world.observation_layout.unpack(self._view.observations)
        return _rebuilt(batch, lambda leaf: np.array(leaf[0], float), dict, tuple)

    def _info(self) -> dict[str, Any]:
        return {"action_mask": self._view.allowed[0].astype(np.int8)}


def _box(leaf: Any) -> spaces.Box:
    return spaces.Box(-_WIDEST, _WIDEST, np.shape(leaf), np.float64)


def _rebuilt(tree: Any, leaf: Callable, mapping: Callable, sequence: Callable) -> Any:
    """A tree with each node remade. Gymnasium knows only dictionaries and tuples."""
    if jax.tree_util.all_leaves([tree]):
        return leaf(tree)
    if isinstance(tree, dict):
        return mapping({key: _rebuilt(tree[key], leaf, mapping, sequence) for key in tree})
    parts = tree if isinstance(tree, tuple | list) else jax.tree.leaves(tree)
    return sequence([_rebuilt(part, leaf, mapping, sequence) for part in parts])
