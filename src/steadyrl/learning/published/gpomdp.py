"""GPOMDP (Baxter and Bartlett 2001): the gradient estimate under every published method."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from ...arrays import take
from ...errors import SteadyError, require_within
from ...networks.mlp import Mlp, apply, flatten
from ..learner import Learner
from ..task import Task, Transition

Vector = Float[Array, " parameters"]

_HIDDEN_UNITS = 8  # as in the paper's largest network


class Derivatives(NamedTuple):
    """The derivatives of one action's log-probability with respect to the parameters."""

    score: Vector  # δ = Jᵀ(u − z)
    curvature: Callable[[Vector], Vector]  # v ↦ Jᵀ(z (zᵀp) − z p), with p = Jv


class Gpomdp(Learner):
    """The settings and the trace that the published methods share.

    Args:
        trace_decay: β. Nearer 1, the gradient has less bias and more variance.
        network: any Equinox module from a vector of features to one logit for each action (or,
            for continuous actions, the means and then the deviations). By default, 8 tanh units.
        spread: each run draws its first parameters uniformly within ± this. With None, every run
            starts from the network's own.
    """

    trace_decay: float = eqx.field(default=0.95, kw_only=True)
    network: Any = eqx.field(default=None, kw_only=True)
    spread: float | None = eqx.field(default=0.1, kw_only=True)

    def __check_init__(self) -> None:
        require_within(0, 1, trace_decay=self.trace_decay)
        require_within(0, math.inf, spread=self.spread or 0)

    def first_parameters(self, task: Task, key: PRNGKeyArray) -> Vector:
        own, rebuild = self._flat(task)
        _require_fit(rebuild(own), task)
        if self.spread is None:
            return own
        return jax.random.uniform(key, own.shape, minval=-self.spread, maxval=self.spread)

    def acting_network(self, task: Task, state: Any) -> Any:
        return self.network_at(task, state.parameters)

    def network_at(self, task: Task, parameters: Vector) -> Any:
        return self._flat(task)[1](parameters)

    def derivatives(self, task: Task, parameters: Vector, step: Transition) -> Derivatives:
        """Each costs O(n): one pass backward, and for the curvature one forward as well."""
        actions = task.distribution

        def outputs_at(parameters: Vector) -> Array:
            # As a batch of one, like the pass that chose the action, so that XLA merges the two.
            network = self.network_at(task, parameters)
            return actions.mask(apply(network, step.inputs[None]), step.allowed[None])

        outputs, forward = jax.linearize(outputs_at, parameters)
        backward = jax.linear_transpose(forward, parameters)
        return Derivatives(
            backward(actions.score(outputs, step.choice))[0],
            lambda direction: backward(-actions.fisher(outputs, forward(direction)))[0],
        )

    def carried(self, task: Task, trace: Vector, step: Transition) -> Vector:
        """What is left of a trace for the next step. It does not outlive an episode."""
        return self.trace_decay * (
            trace if task.objective.continuing else jnp.where(step.cut, 0, trace)
        )

    def _flat(self, task: Task) -> tuple[Vector, Callable[[Vector], Any]]:
        sizes = (task.input_size, _HIDDEN_UNITS, task.distribution.outputs)
        return flatten(Mlp.zeros(sizes) if self.network is None else self.network)


def only_step(block: Transition) -> Transition:
    """The step of a block that has one tick and one lane."""
    return take(block, (0, 0))


def _require_fit(network: Any, task: Task) -> None:
    wanted = f"The network must map {task.input_size} inputs to {task.distribution.outputs} outputs"
    try:
        shape = jax.eval_shape(lambda inputs: network(inputs), jnp.zeros(task.input_size)).shape
    except (TypeError, ValueError) as error:
        raise SteadyError(f"{wanted}, but it failed: {error}") from error
    if shape != (task.distribution.outputs,):
        raise SteadyError(f"{wanted}, but its outputs have shape {shape}.")
