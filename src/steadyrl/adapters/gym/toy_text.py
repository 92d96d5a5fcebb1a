"""Gymnasium's tabular environments, which list their outcomes in `P` and so can be planned on."""

from typing import Any

import numpy as np
from gymnasium import Env, Wrapper, spaces, wrappers

from ...errors import SteadyError
from ...objectives import Objective
from ..tabular import OutcomeTable, TabularModel

# `gymnasium.make` adds these. Any other wrapper may change the problem behind the table's back.
_NEUTRAL = (wrappers.TimeLimit, wrappers.OrderEnforcing, wrappers.PassiveEnvChecker)


class ToyText(TabularModel):
    """The table `P` of an environment such as FrozenLake, CliffWalking or Taxi."""

    def __init__(self, env: Any, objective: Objective) -> None:
        states, actions = int(env.observation_space.n), int(env.action_space.n)
        listed = [
            (action * states + state, *outcome)
            for action in range(actions)
            for state in range(states)
            for outcome in env.P[state][action]
            if outcome[0] > 0
        ]
        columns = zip(zip(*listed, strict=True), (int, float, int, float, bool), strict=True)
        pairs, chances, *rest = (np.array(column, kind) for column, kind in columns)
        sums = np.bincount(pairs, chances, states * actions)
        if not np.allclose(sums, 1):
            action, state = divmod(int(np.argmax(abs(sums - 1))), states)
            raise SteadyError(f"The probabilities in P[{state}][{action}] do not sum to 1.")
        table = OutcomeTable(pairs, chances / sums[pairs], *rest)
        super().__init__(table, np.asarray(env.initial_state_distrib, float), range(actions))
        self.objective = objective


def is_tabular(env: Any) -> bool:
    """Whether `P` and `initial_state_distrib` say all that there is to say about an environment."""
    while isinstance(env, Wrapper):
        if type(env) not in _NEUTRAL:
            return False
        env = env.env
    for method in ("step", "reset"):  # a subclass that overrides one departs from the table too
        if sum(method in vars(cls) for cls in type(env).__mro__ if cls is not Env) > 1:
            return False
    both = env.observation_space, env.action_space
    indexed = all(isinstance(space, spaces.Discrete) and space.start == 0 for space in both)
    listed = hasattr(env, "P") and hasattr(env, "initial_state_distrib")
    # Taxi's fickle passenger changes destination in `step`, outside the table.
    return indexed and listed and not getattr(env, "fickle_passenger", False)
