"""Gymnasium's tabular environments, which list their outcomes in `P` and so can be planned on."""

import copy
from dataclasses import replace
from typing import Any

import numpy as np
from gymnasium import Env, spaces, wrappers

from ...errors import SteadyError
from ...objectives import Episodic, FiniteHorizon, Objective
from ...spaces import Choice
from ..tabular import OutcomeTable, TabularModel
from .masks import Masks
from .wrappers import layers

# `gymnasium.make` adds these. Any other wrapper may change the problem behind the table's back.
_NEUTRAL = (wrappers.TimeLimit, wrappers.OrderEnforcing, wrappers.PassiveEnvChecker)


class ToyText(TabularModel):
    """The table `P` of an environment such as FrozenLake, CliffWalking or Taxi."""

    def __init__(self, env: Any, masks: np.ndarray, objective: Objective) -> None:
        states, actions = masks.shape
        # `P` need not list a forbidden action. It is never taken, so any outcome fills its place.
        listed = [
            (action * states + state, *outcome)
            for action in range(actions)
            for state in range(states)
            for outcome in (env.P[state][action] if masks[state, action] else [(1, state, 0, True)])
            if outcome[0] > 0
        ]
        columns = zip(zip(*listed, strict=True), (int, float, int, float, bool), strict=True)
        pairs, probabilities, *rest = (np.array(column, kind) for column, kind in columns)
        sums = np.bincount(pairs, probabilities, states * actions)
        if not np.allclose(sums, 1):
            action, state = divmod(int(np.argmax(abs(sums - 1))), states)
            raise SteadyError(f"The probabilities in P[{state}][{action}] do not sum to 1.")
        table = OutcomeTable(pairs, probabilities / sums[pairs], *rest)
        super().__init__(table, np.asarray(env.initial_state_distrib, float), range(actions))
        self.objective, self._masks = objective, masks

    def allowed(self, observation: int) -> np.ndarray:
        return self._masks[int(observation)]


def tabular_model(env: Env, objective: Objective, time_limit: int | None) -> ToyText | None:
    """The environment's table as a model, if that says all that there is to say about it."""
    if not _is_tabular(env) or (masks := _masks_of_states(env.unwrapped)) is None:
        return None
    # The table has no clock, so the objective has to end an episode when the environment would.
    match objective:
        case Episodic(steps) if time_limit:
            objective = Episodic(min(steps, time_limit))
        case FiniteHorizon(steps) if time_limit:
            objective = replace(objective, horizon=min(steps, time_limit))
    return ToyText(env.unwrapped, masks, objective)


def _masks_of_states(original: Any) -> np.ndarray | None:
    """The mask that a copy gives when made to start in each state; None if it will not do so."""
    env = copy.copy(original)
    env.render_mode, env.np_random = None, np.random.default_rng(0)
    states, actions = int(env.observation_space.n), int(env.action_space.n)
    masks = Masks(env, env.observation_space, Choice(actions))
    allowed = np.ones((states, actions), bool)
    for state in range(states if masks.separate else 0):
        env.initial_state_distrib = np.eye(1, states, state)[0]
        observation, info = env.reset()
        if observation != state:
            return None
        allowed[state] = masks.of(env, observation, info)
    return allowed


def _is_tabular(wrapped: Env) -> bool:
    *around, env = layers(wrapped)
    if any(type(wrapper) not in _NEUTRAL for wrapper in around):
        return False
    for method in ("step", "reset"):  # a subclass that overrides one departs from the table too
        if sum(method in vars(cls) for cls in type(env).__mro__ if cls is not Env) > 1:
            return False
    both = env.observation_space, env.action_space
    indexed = all(isinstance(space, spaces.Discrete) and space.start == 0 for space in both)
    listed = hasattr(env, "P") and hasattr(env, "initial_state_distrib")
    # Taxi's fickle passenger changes destination in `step`, outside the table.
    return indexed and listed and not getattr(env, "fickle_passenger", False)
