"""Exact values and gradients of a policy on a small finite model."""

from dataclasses import dataclass
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Float
from scipy import sparse
from scipy.sparse.linalg import spsolve

from ..approximation.rows import RowIndex
from ..errors import SteadyError
from ..networks.distributions import Softmax
from ..networks.mlp import apply
from ..objectives import Average, Discounted
from ..policy import View
from ..simulation.environment import Environment
from ..simulation.environments import environment_of
from ..simulation.simulator import Simulator

# Beyond these, a solve for every run at every point of a learning curve costs more than learning.
_MOST_STATES, _MOST_PAIRS = 2000, 20_000
# A dense solve is quicker than a sparse one up to about this many states.
_DENSE_STATES = 200
# A long-run average is the limit of discounted ones. This form needs no unique stationary
# distribution, which a deterministic policy may lack, and is right to about seven digits.
_NEARLY_ONE = 1 - 1e-9


@dataclass(frozen=True, eq=False)
class Chain:
    """The reachable states of a model. A *pair* is a state and an action, numbered by state."""

    view: View
    start: Float[np.ndarray, " states"]
    rewards: Float[np.ndarray, "states actions"]
    moves: Any  # sparse, from pairs to states
    discount: float  # 1 for a long-run average

    @classmethod
    def of(cls, world: Environment) -> "Chain | None":
        """The chain of a small, discounted or average-reward model with `outcomes` and `starts`."""
        spec = world.spec
        listed = spec.has_outcomes and spec.has_starts and spec.num_actions
        endless = isinstance(spec.objective, Average | Discounted)
        return _explore(world) if isinstance(world, Simulator) and listed and endless else None

    def probabilities(self, network: Any) -> Float[np.ndarray, "states actions"]:
        actions = Softmax(self.rewards.shape[1])
        outputs = apply(network, self.view.features).astype(float)
        return actions.probabilities(actions.mask(outputs, self.view.allowed))

    def value(self, probabilities: Float[np.ndarray, "states actions"]) -> float:
        """The objective's value when actions are drawn with these probabilities."""
        return float(self._occupancy(self._system(probabilities)) @ self._paid(probabilities))

    def slopes(self, probabilities: np.ndarray) -> Float[np.ndarray, "states actions"]:
        """The value's derivative by each probability, up to a constant for each state.

        For a long-run average this is Theorem 1 of Baxter and Bartlett (2001).
        """
        system, paid = self._system(probabilities), self._paid(probabilities)
        occupancy = self._occupancy(system)
        values = _solve(system, paid - (occupancy @ paid if self.discount == 1 else 0))
        later = self.discount * (self.moves @ values).reshape(self.rewards.shape)
        return occupancy[:, None] * (self.rewards + later)

    def _paid(self, probabilities: np.ndarray) -> np.ndarray:
        return (probabilities * self.rewards).sum(1)

    def _system(self, probabilities: np.ndarray) -> Any:
        """I − discount × P."""
        (states, actions), moves = probabilities.shape, self.moves
        weights = -min(self.discount, _NEARLY_ONE) * probabilities.ravel()[moves.row] * moves.data
        rows, diagonal = moves.row // actions, np.arange(states)
        places = np.append(rows, diagonal), np.append(moves.col, diagonal)
        system = sparse.coo_array((np.append(weights, np.ones(states)), places))
        return system.toarray() if states <= _DENSE_STATES else system.tocsc()

    def _occupancy(self, system: Any) -> np.ndarray:
        visits = _solve(system.T, self.start)
        return visits / visits.sum() if self.discount == 1 else visits


def exact_gradient(model: Any, network: Any) -> Any:
    """The gradient of a softmax policy's value on a finite model, as a tree like the network."""
    chain = Chain.of(environment_of(model))
    if chain is None:
        raise SteadyError(
            "An exact gradient needs an Average or Discounted model with `outcomes` and `starts`, "
            f"and at most {_MOST_STATES:,} states."
        )
    chances = chain.probabilities(network)
    slopes = chain.slopes(chances)
    by_logit = chances * (slopes - (chances * slopes).sum(1, keepdims=True))
    features = jnp.asarray(chain.view.features)
    return eqx.filter_grad(lambda network: jnp.sum(jax.vmap(network)(features) * by_logit))(network)


def _solve(system: Any, vector: np.ndarray) -> np.ndarray:
    return (spsolve if sparse.issparse(system) else np.linalg.solve)(system, vector)  # type: ignore[return-value]


def _explore(simulator: Simulator) -> Chain | None:
    """Search breadth first from the starting states, and give up on a large model."""
    count, objective = simulator.spec.num_actions, simulator.spec.objective
    index, (firsts, first_chances) = RowIndex(simulator.layout.width), simulator.starts()
    firsts, done, layers = index.add(firsts), 0, []
    while len(frontier := index.rows[done:]):
        if len(index) > min(_MOST_STATES, _MOST_PAIRS // count):
            return None
        rows, actions = np.nonzero(simulator.view(frontier).allowed)
        steps, chances = simulator.outcomes(frontier[rows], actions)
        pairs, going = (done + rows) * count + actions, ~(steps.terminated | steps.truncated)
        moves = pairs[np.nonzero(going)[0]], index.add(steps.states[going]), chances[going]
        layers.append((pairs, (chances * steps.rewards).sum(1), (chances * ~going).sum(1), *moves))
        done += len(frontier)
    pairs, paid, endings, sources, targets, chances = map(np.concatenate, zip(*layers, strict=True))
    start, shape = np.bincount(firsts, first_chances, done), (done * count, done)
    moves = sparse.coo_array((chances, (sources, targets)), shape)
    if objective.continuing:
        restarts = sparse.coo_array(np.bincount(pairs, endings, shape[0])[:, None])
        moves = sparse.coo_array(moves + restarts @ sparse.coo_array(start[None]))
    rewards = np.bincount(pairs, paid, shape[0]).reshape(done, count)
    return Chain(simulator.view(index.rows), start, rewards, moves, objective.discount)
