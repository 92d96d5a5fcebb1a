"""GPOMDP (Baxter and Bartlett 2001): the gradient estimate under every published method."""

import math
from abc import abstractmethod
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from ... import xla
from ...arrays import take
from ...errors import SteadyError, require_within
from ...networks.experience import Block, Interface, Tick
from ...networks.pilot import Scales
from ...policy import Observer
from ...simulation.noise import KeyedRng
from ...spec import ModelSpec
from ..learner import Behaviour, Clock, Learner
from .distributions import distribution_over
from .mlp import Mlp, apply, flatten, unflatten
from .policy import PublishedPolicy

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

    @abstractmethod
    def start(self, parameters: Vector) -> Any:
        """One run's first state."""

    @abstractmethod
    def learn(self, interface: Interface, state: Any, step: Tick, steps: Array) -> Any:
        """The state after a step of the only lane. `steps` counts all so far, this one too."""

    def interface(self, spec: ModelSpec, features: int) -> Interface:
        return Interface(spec.objective, distribution_over(spec), features)

    def init(
        self, interface: Interface, scales: Scales, blank: Block, batch: int, seeds: np.ndarray
    ) -> Any:
        _require_fit(self._network(interface), interface)
        return _first_states(self, interface, seeds)

    def update(self, interface: Interface, state: Any, block: Block, clock: Clock) -> Any:
        step = take(block.ticks, 0)
        return self.learn(interface, state, step._replace(reward=step.reward[0]), clock.steps)

    def behaviour(self, interface: Interface, state: Any) -> Behaviour:
        return Behaviour(eqx.Partial(apply, self.network_at(interface, state.parameters)))

    def learned(self, state: Any) -> Vector:
        return state.parameters

    def policy(self, observer: Observer, interface: Interface, learned: Any) -> PublishedPolicy:
        network = self.network_at(interface, learned)
        return PublishedPolicy(observer, network, interface.head, interface.features, None)

    def network_at(self, interface: Interface, parameters: Vector) -> Any:
        return unflatten(self._network(interface), parameters)

    def derivatives(self, interface: Interface, parameters: Vector, step: Tick) -> Derivatives:
        """Each costs O(n): one pass backward, and for the curvature one forward as well."""
        head = interface.head

        def law_at(parameters: Vector) -> Any:
            outputs = apply(self.network_at(interface, parameters), step.seen.inputs)
            return head.law(outputs, step.allowed)

        law, forward = jax.linearize(law_at, parameters)
        backward = jax.linear_transpose(forward, parameters)
        return Derivatives(
            backward(head.score(law, step.choice))[0],
            lambda direction: -backward(head.fisher(law, forward(direction)))[0],
        )

    def carried(self, interface: Interface, trace: Vector, step: Tick) -> Vector:
        """What is left of a trace for the next step. It does not outlive an episode."""
        if not interface.objective.continuing:
            trace = jnp.where(step.terminal | step.truncated, 0, trace)
        return self.trace_decay * trace

    def _network(self, interface: Interface) -> Any:
        sizes = len(interface.adapting), _HIDDEN_UNITS, interface.head.outputs
        return Mlp.zeros(sizes) if self.network is None else self.network


@partial(xla.jit, vectorised=False)
def _first_states(method: Gpomdp, interface: Interface, seeds: Array) -> Any:
    own = flatten(method._network(interface))
    parameters = jnp.tile(own, (len(seeds), 1))
    if method.spread is not None:
        parameters = method.spread * (2 * KeyedRng(~seeds).random(parameters.shape) - 1)
    return jax.vmap(method.start)(parameters.astype(own.dtype))


def _require_fit(network: Any, interface: Interface) -> None:
    inputs, outputs = len(interface.adapting), interface.head.outputs
    wanted = f"The network must map {inputs} inputs to {outputs} outputs"
    try:
        shape = jax.eval_shape(lambda given: network(given), np.zeros(inputs, np.float32)).shape
    except (TypeError, ValueError) as error:
        raise SteadyError(f"{wanted}, but it failed: {error}") from error
    if shape != (outputs,):
        raise SteadyError(f"{wanted}, but its outputs have shape {shape}.")
