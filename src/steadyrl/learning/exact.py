"""Exact values and gradients of a policy on a small finite model."""

from dataclasses import dataclass, replace
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Float

from .. import xla
from ..errors import SteadyError
from ..mdp.listing import Starts, list_states
from ..mdp.solvers import MarkovChain
from ..mdp.tabular import VANISHING
from ..mdp.transitions import Table, Transitions
from ..policy import View
from ..simulation.environment import Environment
from ..simulation.environments import Problem, environment_of
from ..simulation.simulator import Simulator
from .published.distributions import Softmax
from .published.mlp import apply

# Beyond these, a solve for every run at every point of a learning curve costs more than learning.
_MOST_STATES, _MOST_PAIRS = 2000, 20_000


@dataclass(frozen=True, eq=False)
class ExactEvaluator:
    """Values policies on listed states. As in a simulation, truncation ends an episode."""

    view: View
    start: Float[np.ndarray, " states"]
    transitions: Transitions
    average: bool

    @classmethod
    def of(cls, simulator: Environment) -> "ExactEvaluator | None":
        """For a small, discounted or average-reward model with `outcomes` and `starts`."""
        spec, objective = simulator.spec, simulator.spec.objective
        listed = spec.has_outcomes and spec.has_starts and spec.num_actions
        if not (isinstance(simulator, Simulator) and listed) or objective.limit:
            return None
        starts = Starts(*simulator.starts())
        most = min(_MOST_STATES, _MOST_PAIRS // spec.num_actions)
        mdp = list_states(
            simulator, starts, starts.states, None, lambda n, _: n <= most, end_at_truncation=True
        )
        if mdp is None:
            return None
        discount = VANISHING if objective.continuing else objective.discount
        transitions = replace(mdp.transitions, discount=discount)
        return cls(simulator.view(mdp.states), mdp.start, transitions, objective.continuing)

    def value(self, probabilities: Table) -> float:
        """The objective's value when actions are drawn with these probabilities."""
        # In float32, rows do not quite sum to 1.
        probabilities = probabilities / np.sum(probabilities, 1, float, keepdims=True)
        chain = MarkovChain(self.transitions, probabilities)
        occupancy, durations = self._occupancy(chain), self.transitions.durations
        pace = occupancy @ (probabilities * durations).sum(1) if self.average else 1
        return float(occupancy @ chain.rewards / pace)

    def slopes(self, probabilities: Table) -> Table:
        """The value's derivative by each probability, up to a constant for each state.

        For a long-run average this is Theorem 1 of Baxter and Bartlett (2001).
        """
        chain = MarkovChain(self.transitions, np.asarray(probabilities))
        occupancy = self._occupancy(chain)
        values = chain.values(chain.rewards - self.average * (occupancy @ chain.rewards))
        return occupancy[:, None] * self.transitions.backup(values)

    def _occupancy(self, chain: MarkovChain) -> Float[np.ndarray, " states"]:
        visits = chain.visits(self.start)
        return visits / visits.sum() if self.average else visits


@xla.preferring_cpu()
def exact_gradient(model: Problem, network: Any) -> Any:
    """The gradient of a softmax policy's value on a finite model, as a tree like the network.

    Args:
        model: one with `outcomes` and `starts`, under `Average` or `Discounted`.
        network: an Equinox module from features to logits.

    Returns:
        The network, with the slope of the value in the place of each parameter.

    >>> network = eqx.nn.Linear(2, 2, key=jax.random.key(0))
    >>> sr.exact_gradient(sr.problems.ThreeState(), network).weight.shape
    (2, 2)
    """
    exact = ExactEvaluator.of(environment_of(model))
    if exact is None or exact.transitions.timed:
        raise SteadyError(
            "An exact gradient needs an Average or Discounted model with `outcomes` and `starts`, "
            f"and at most {_MOST_STATES:,} states and {_MOST_PAIRS:,} state-action pairs, and "
            "steps of equal duration."
        )
    head, (_, features, allowed) = Softmax(exact.view.allowed.shape[1]), exact.view
    probabilities = head.probabilities(
        head.law(apply(network, features.T).astype(float), allowed)
    ).T
    slopes = exact.slopes(probabilities)
    by_logit = probabilities * (slopes - (probabilities * slopes).sum(1, keepdims=True))
    return eqx.filter_grad(lambda network: jnp.sum(jax.vmap(network)(features) * by_logit))(network)
