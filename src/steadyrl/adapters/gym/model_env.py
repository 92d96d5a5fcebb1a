"""A model as a Gymnasium environment."""

import os
from collections.abc import Callable
from typing import Any, Literal

import gymnasium
import jax
import numpy as np
from gymnasium import spaces

from ...errors import SteadyError
from ...model import Model
from ...simulation.environments import environment_of
from ...simulation.noise import draw_seeds
from ...spaces import Choice
from .forking import Subprocess, is_forked, require_computed
from .spaces import gymnasium_space

# Models state no bounds on observations, and Gymnasium's checker warns of infinite ones.
_WIDEST = float(np.finfo(np.float32).max)
# Agents work in float32, which may round an action at a bound to just outside it.
_ROUNDING = float(np.finfo(np.float32).eps)


class MaskedDiscrete(spaces.Discrete):
    """Samples among the actions that are allowed now, unless it is told otherwise."""

    allowed: np.ndarray | None = None

    def sample(self, mask: Any = None, probability: Any = None) -> Any:
        if mask is None and probability is None:
            mask = self.allowed
        return super().sample(None if mask is None else np.asarray(mask, np.int8), probability)


class ModelEnv(gymnasium.Env):
    """See `to_gymnasium`. A `FiniteHorizon` ends in termination, and `Episodic` in truncation."""

    def __init__(self, model: Any, fallback: int | Literal["nearest"] | None) -> None:
        self._model, self._fallback = model, fallback
        self._start()
        self._spec, self.observation_space = self._episodes.specification()
        count = self._spec.num_actions
        self.action_space = MaskedDiscrete(count) if count else gymnasium_space(self._spec.actions)
        if fallback not in (None, "nearest", *range(self._spec.num_actions)):
            raise SteadyError(f'fallback must be "nearest" or an action index, not {fallback!r}.')

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        if self._process != os.getpid():
            self._start()
        entropy = int(self.np_random.bit_generator.random_raw())
        observation, self._allowed = self._episodes.reset(entropy)
        self._running = True
        return observation, self._publish_mask()

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        if not self._running or self._process != os.getpid():
            raise gymnasium.error.ResetNeeded("Call reset() before step(), and after an ending.")
        action = self._allowed_action(action)
        observation, self._allowed, reward, terminated, truncated, info = self._episodes.step(
            action
        )
        self._running = not (terminated or truncated)
        info |= self._publish_mask() | {"action": self._spec.actions.items(action)[0]}
        return observation, reward, terminated, truncated, info

    def action_masks(self) -> np.ndarray:
        """Which actions are allowed now, as sb3-contrib's `MaskablePPO` asks."""
        if self._allowed is None:
            raise gymnasium.error.ResetNeeded("Call reset() before action_masks().")
        space = self._spec.actions
        return self._allowed[space.unlimited] if isinstance(space, Choice) else np.zeros(0, bool)

    def _start(self) -> None:
        self._process, self._running, self._allowed = os.getpid(), False, None
        if isinstance(self._model, Model) and is_forked():
            require_computed(self._model)
            self._episodes: Any = Subprocess(OneEpisode, self._model)
        else:  # a fork may follow, after which no array would be finished
            self._episodes = OneEpisode(jax.block_until_ready(self._model))

    def _publish_mask(self) -> dict[str, Any]:
        if not isinstance(self._spec.actions, Choice):
            return {}
        allowed = self.action_masks()
        if isinstance(self.action_space, MaskedDiscrete):
            self.action_space.allowed = None if allowed.all() else allowed
        return {"action_mask": allowed.astype(np.int8)}

    def _allowed_action(self, given: Any) -> np.ndarray:
        """As a batch of one: the action itself, or what the fallback puts in its place."""
        space, allowed = self._spec.actions, np.asarray(self._allowed)[None]
        try:
            action = space.gathered([given]).astype(float)
        except (TypeError, ValueError):
            action = np.full((1, *space.shape), np.nan)
        listed = not space.count or self.action_space.contains(given)
        if not (listed and np.isfinite(action).all()):
            raise SteadyError(f"{given!r} is not an action of {self.action_space}.")
        nearest = space.nearest(action, allowed)
        if self._fallback == "nearest" or np.allclose(action, nearest, _ROUNDING, 0):
            return nearest
        if self._fallback is not None and allowed[0, int(self._fallback)]:
            return np.array([self._fallback])
        also = "" if self._fallback is None else f", and nor is the fallback {self._fallback}"
        cure = f'To take {space.show(nearest[0])} instead, give to_gymnasium fallback="nearest".'
        if space.count:
            cure = (
                f'Choose from info["action_mask"] or action_masks(), which allow '
                f"{np.flatnonzero(allowed)}. For an agent that knows no masks, give to_gymnasium a "
                'fallback: an allowed index, or "nearest".'
            )
        raise SteadyError(f"In {self._spec.name}, action {given} is not allowed now{also}. {cure}")


class OneEpisode:
    """Runs a model one episode at a time. All calls to the model are made here."""

    def __init__(self, model: Any) -> None:
        self._environment = environment_of(model)

    def specification(self) -> tuple[Any, spaces.Space]:
        example = self._environment.observation_layout.example
        return self._environment.spec, _rebuilt(example, _box, spaces.Dict, spaces.Tuple)

    def reset(self, entropy: int) -> tuple[Any, np.ndarray]:
        """The first observation and mask."""
        self._env, self._time = self._environment.open(1)[0], 0
        self._rng = np.random.default_rng(entropy)
        self._states = self._env.reset(draw_seeds(self._rng, 1))
        return self._look()

    def step(self, action: np.ndarray) -> tuple[Any, np.ndarray, float, bool, bool, dict]:
        """The next observation and mask, the reward, `terminated`, `truncated` and `info`."""
        objective = self._environment.spec.objective
        steps = self._env.step(draw_seeds(self._rng, 1), self._states, action)
        reward, terminated, truncated = (part.item() for part in steps[1:4])
        info = {"duration": steps.durations.item()} if self._environment.timed else {}
        if steps.metrics.size:
            names = self._environment.metric_names
            info["metrics"] = dict(zip(names, steps.metrics[0].tolist(), strict=True))
        if not terminated:  # a terminated step has no state to observe, so the last one repeats
            self._states = steps.states
        self._time += 1
        if self._time == objective.limit:
            terminated |= objective.staged
            truncated |= not terminated
        return *self._look(), reward, terminated, truncated, info

    def _look(self) -> tuple[Any, np.ndarray]:
        rows = self._env.observe(self._states)
        batch = self._environment.observation_layout.unpack(rows)
        seen = _rebuilt(batch, lambda leaf: np.array(leaf[0], float), dict, tuple)
        return seen, self._env.allowed(self._states, rows)[0]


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
