"""Planning over beliefs: the belief MDP of a POMDP, and the policy that tracks its belief."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int, PRNGKeyArray
from scipy import sparse

from ...arrays import in_fixed_sizes
from ...errors import SteadyError
from ...model import Model, Step
from ...objectives import Objective
from ...planning.greedy_policy import GreedyPolicy
from ...policy import Observer, Policy, View
from .parser import MOST_CELLS, Tables

# Every corner is an anchor, and each anchor and action has one belief for each observation.
# At these limits the successors of the corners take about 250 MB for each action.
_MOST_STATES, _MOST_STATES_BY_OBSERVATIONS = 1000, 30_000
# Beliefs are updated in batches of this size, so that acting on one stays quick.
_BATCH = 128

Belief = Float[Array, " states"]


class BeliefMdp(Model):
    """The state is a distribution over the hidden states, and a step pays the expected reward."""

    objective: Objective
    action_values: tuple[str, ...] = eqx.field(static=True)
    start: Belief
    # The transitions of each action, padded with probabilities of 0.
    origins: Int[Array, "actions moves"]
    targets: Int[Array, "actions moves"]
    probabilities: Float[Array, "actions moves"]
    likelihoods: Float[Array, "actions observations states"]
    rewards: Float[Array, "actions states"]

    def __init__(self, tables: Tables, objective: Objective) -> None:
        head, outcomes = tables.preamble, tables.outcomes
        shape = len(head.actions), len(head.states)
        _require_small(*shape, len(head.observations or ()))
        self.objective, self.action_values = objective, head.actions.names
        self.start = jax.device_put(head.start)
        self.origins, self.targets, self.probabilities = jax.device_put(_moves_by_action(tables))
        self.likelihoods = jax.device_put(tables.emissions.toarray().reshape(*shape, -1).mT)
        rewards = np.bincount(outcomes.pairs, outcomes.probabilities * outcomes.rewards)
        self.rewards = jax.device_put(rewards.reshape(shape))

    @property
    def num_actions(self) -> int:
        return len(self.action_values)

    def reset(self, key: PRNGKeyArray) -> Belief:
        return self.start

    def starts(self) -> tuple[Array, np.ndarray]:
        return self.start[None], np.ones(1)

    def sample_state(self, key: PRNGKeyArray) -> Belief:
        """A corner. With all of them as anchors, every belief lies in the anchors' convex hull."""
        return jax.nn.one_hot(jax.random.randint(key, (), 0, len(self.start)), len(self.start))

    def step(self, key: PRNGKeyArray, state: Belief, action: Array) -> Step:
        arrival = jax.random.choice(key, len(state), p=self._predicted(state, action))
        law = self.likelihoods[action, :, arrival]
        seen = jax.random.choice(jax.random.fold_in(key, 1), len(law), p=law)
        return Step(self.updated(state, action, seen), jnp.sum(state * self.rewards[action]))

    def outcomes(self, state: Belief, action: Array) -> tuple[Step, Array]:
        joint = self.likelihoods[action] * self._predicted(state, action)
        return Step(_normalised(joint), jnp.sum(state * self.rewards[action])), joint.sum(1)

    def updated(self, belief: Belief, action: Array, observation: Array) -> Belief:
        """Bayes' rule. After an observation that the belief ruled out, only that one counts."""
        likelihood = self.likelihoods[action, observation]
        joint = likelihood * self._predicted(belief, action)
        return _normalised(jnp.where(joint.sum() > 0, joint, likelihood))

    def _predicted(self, belief: Belief, action: Array) -> Belief:
        flow = belief[self.origins[action]] * self.probabilities[action]
        return jnp.zeros_like(belief).at[self.targets[action]].add(flow)


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class BeliefPolicy(Policy):
    """Acts on a POMDP's percepts. Its memory is the belief, which `planned` maps to an action."""

    observer: Observer
    planned: GreedyPolicy

    @property
    def _beliefs(self) -> Any:
        return self.planned.observer

    @property
    def cost(self) -> float:
        return self.planned.cost

    def initial_memory(self, count: int = 1) -> np.ndarray:
        return np.tile(np.asarray(self._beliefs.model.start, float), (count, 1))

    def decide(
        self, view: View, memory: np.ndarray, time: int | None, rng: np.random.Generator | None
    ) -> tuple[np.ndarray, np.ndarray]:
        model = self._beliefs.model
        seen, taken = view.observations.astype(int).T
        beliefs = in_fixed_sizes(partial(_updated, model), (memory, taken, seen), _BATCH)
        known = (taken < model.num_actions) & (seen < model.likelihoods.shape[1])
        first = (taken == -1) & (seen == -1)
        possible = first | (known & (taken >= 0) & (seen >= 0) & beliefs.any(1))
        if not possible.all():
            row = np.argmin(possible)
            raise SteadyError(
                f"Observation {seen[row]} cannot follow action {taken[row]}. Pass the indices "
                "(observation, last_action), and (-1, -1) before the first action."
            )
        beliefs = np.where(first[:, None], memory, beliefs)
        return self.planned.decide(self._beliefs.view(beliefs), memory, time, rng)[0], beliefs


@eqx.filter_jit
def _updated(model: BeliefMdp, batch: tuple[Array, Array, Array]) -> Array:
    return jax.vmap(model.updated)(*batch)


def _normalised(weights: Array) -> Array:
    total = weights.sum(-1, keepdims=True)
    return weights / jnp.where(total > 0, total, 1)


def _moves_by_action(tables: Tables) -> tuple[np.ndarray, ...]:
    moves = tables.transitions.tocoo()
    action, origin = np.divmod(moves.row, len(tables.preamble.states))
    slot = np.arange(len(action)) - np.searchsorted(action, action)
    return tuple(
        sparse.coo_array((values, (action, slot))).toarray()
        for values in (origin, moves.col, moves.data)
    )


def _require_small(actions: int, states: int, observations: int) -> None:
    beliefs = states * observations
    if states > _MOST_STATES or beliefs > min(_MOST_STATES_BY_OBSERVATIONS, MOST_CELLS // actions):
        raise SteadyError(
            f"This POMDP has {states:,} states and {observations:,} observations. Planning over "
            f"beliefs takes up to {_MOST_STATES:,} states, {_MOST_STATES_BY_OBSERVATIONS:,} "
            f"states × observations and {MOST_CELLS:,} states × observations × actions. Use "
            "`learn`, or plan on the underlying MDP with fully_observed=True (--fully-observed)."
        )
