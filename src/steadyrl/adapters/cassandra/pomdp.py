"""A POMDP from a file, as a model with hidden state."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int, PRNGKeyArray

from ...model import Model, Step
from ...objectives import Objective
from ...planning.greedy_policy import GreedyPolicy
from ...simulation.compiled import CompiledSimulator
from .beliefs import BeliefMdp, BeliefPolicy
from .criterion import Criterion
from .parser import Tables


class Percept(NamedTuple):
    """What the controller knows of the last step. Before the first, both indices are −1."""

    observation: Int[Array, ""]
    last_action: Int[Array, ""]


State = tuple[Int[Array, ""], Percept]


class Pomdp(Model):
    """The state is the file's hidden state and a `Percept`, of which only the latter is seen."""

    tables: Tables
    criterion: Criterion
    _start: Float[Array, " states"]
    _offsets: Int[Array, " pairs+1"]
    _cumulative: Float[Array, " outcomes"]  # within each pair
    _successors: Int[Array, " outcomes"]
    _observed: Int[Array, " outcomes"]
    _rewards: Float[Array, " outcomes"]

    hidden_state = True

    def __init__(self, tables: Tables, criterion: Criterion) -> None:
        outcomes = tables.outcomes
        self.tables, self.criterion = tables, criterion
        self._start = jax.device_put(tables.preamble.start)
        self._offsets = jax.device_put(outcomes.offsets)
        self._cumulative = jax.device_put(outcomes.cumulative - outcomes.pairs)
        self._successors = jax.device_put(outcomes.successors)
        self._observed = jax.device_put(tables.observed.astype(int))
        self._rewards = jax.device_put(outcomes.rewards)

    @property
    def objective(self) -> Objective:
        return self.criterion.objective

    @property
    def state_names(self) -> tuple[str, ...]:
        return self.tables.preamble.states.names

    @property
    def action_values(self) -> tuple[str, ...]:
        return self.tables.preamble.actions.names

    @property
    def observation_names(self) -> tuple[str, ...]:
        assert self.tables.preamble.observations is not None
        return self.tables.preamble.observations.names

    @property
    def num_actions(self) -> int:
        return len(self.action_values)

    def reset(self, key: PRNGKeyArray) -> State:
        hidden = jax.random.choice(key, len(self._start), p=self._start)
        return hidden, Percept(jnp.array(-1), jnp.array(-1))

    def step(self, key: PRNGKeyArray, state: State, action: Array) -> Step:
        drawn = self._draw(key, action * len(self._start) + state[0])
        after = self._successors[drawn], Percept(self._observed[drawn], action)
        return Step(after, self._rewards[drawn])

    def observe(self, state: State) -> Percept:
        return state[1]

    def features(self, observation: Percept) -> Array:
        seen = jax.nn.one_hot(observation.observation, len(self.observation_names))
        return jnp.append(seen, jax.nn.one_hot(observation.last_action, self.num_actions))

    def planning_model(self) -> BeliefMdp:
        return BeliefMdp(self.tables, self.objective)

    def acting_policy(self, planned: GreedyPolicy) -> BeliefPolicy:
        return BeliefPolicy(CompiledSimulator(self).observer, planned)

    def _draw(self, key: PRNGKeyArray, pair: Array) -> Array:
        """Invert the pair's distribution by bisection: rows differ too much in length to pad."""
        uniform = jax.random.uniform(key)
        low, high = self._offsets[pair], self._offsets[pair + 1] - 1
        longest = int(np.diff(self.tables.outcomes.offsets).max())
        for _ in range((longest - 1).bit_length()):
            middle = (low + high) // 2
            beyond = (self._cumulative[middle] <= uniform) & (middle < high)
            low, high = jnp.where(beyond, middle + 1, low), jnp.where(beyond, high, middle)
        return low
