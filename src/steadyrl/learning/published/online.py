"""The online methods of Schraudolph, Yu and Aberdeen (2005), which update at every step.

Products of vectors are element-wise unless written with a transpose.
"""

import math
from typing import NamedTuple

import jax.numpy as jnp
from jax.scipy.linalg import solve
from jaxtyping import Array

from ...arrays import Sum
from ...errors import require_within
from ...networks.experience import Interface, Tick
from ..learner import Diagnostics
from .gpomdp import Gpomdp, Vector

# Up to this size, elimination that vectorises over runs beats a LAPACK call for each of them.
_LARGEST_ELIMINATION = 4


class OlState(NamedTuple):
    parameters: Vector
    trace: Vector


class OlPomdp(Gpomdp):
    """OLPOMDP: θ += γ₀ r e, with `gain` γ₀ and the trace e ← βe + δ.

    Attributes:
        gain: γ₀.

    >>> method = sr.OlPomdp(gain=1.0, trace_decay=0.0)
    >>> round(sr.learn(sr.problems.ThreeState(), method, steps=4000).value.mean, 2)
    0.8
    """

    gain: float = 1e-3

    def __check_init__(self) -> None:
        require_within(0, math.inf, gain=self.gain)

    def start(self, parameters: Vector) -> OlState:
        return OlState(parameters, jnp.zeros_like(parameters))

    def learn(self, interface: Interface, state: OlState, step: Tick, steps: Array) -> OlState:
        trace = state.trace + self.derivatives(interface, state.parameters, step).score
        parameters = state.parameters + self.gain * step.reward * trace
        return OlState(parameters, self.carried(interface, trace, step))


class NaturalState(NamedTuple):
    parameters: Vector
    trace: Vector
    outer_products: Sum


class NaturalPomdp(Gpomdp):
    """Kakade's natural gradient, online: θ += γ₀ r F⁻¹e, at O(n³) a step.

    F is the running mean of δδᵀ, plus `damping` ε times the identity (equation 15).

    Attributes:
        gain: γ₀.
        damping: ε.

    >>> method = sr.NaturalPomdp(0.1, trace_decay=0.0)
    >>> round(sr.learn(sr.problems.ThreeState(), method, steps=4000).value.mean, 2)
    0.8
    """

    gain: float = 1e-3
    damping: float = 0.01

    def __check_init__(self) -> None:
        require_within(0, math.inf, gain=self.gain, damping=self.damping)

    def start(self, parameters: Vector) -> NaturalState:
        return NaturalState(parameters, jnp.zeros_like(parameters), Sum.zeros(parameters.shape * 2))

    def learn(
        self, interface: Interface, state: NaturalState, step: Tick, steps: Array
    ) -> NaturalState:
        score = self.derivatives(interface, state.parameters, step).score
        trace = state.trace + score
        outer_products = state.outer_products.plus(jnp.outer(score, score))
        fisher = outer_products.total / steps + self.damping * jnp.eye(len(score))
        natural = _solve_positive(fisher, trace)
        parameters = state.parameters + self.gain * step.reward * natural
        return NaturalState(parameters, self.carried(interface, trace, step), outer_products)


def _solve_positive(matrix: Array, vector: Vector) -> Vector:
    """Solve a positive definite system, which needs no pivoting."""
    if len(vector) > _LARGEST_ELIMINATION:
        return solve(matrix, vector, assume_a="pos")
    rows = [[*row, value] for row, value in zip(matrix, vector, strict=True)]
    for k in range(len(rows)):
        pivot = [entry / rows[k][k] for entry in rows[k]]
        rows = [[a - row[k] * b for a, b in zip(row, pivot, strict=True)] for row in rows]
        rows[k] = pivot
    return jnp.stack([row[-1] for row in rows])


class SmdState(NamedTuple):
    parameters: Vector  # θ
    trace: Vector  # e
    gains: Vector  # γ
    sensitivity: Vector  # v, the derivative of θ with respect to ln γ
    curvature_trace: Vector | None  # d


class SmdPomdp(Gpomdp):
    """SMDPOMDP (Algorithm 1): stochastic meta-descent on g = r e, with Hv = r (d + e (eᵀv)).

        γ ·= max(½, 1 + μ g v);   θ += γ g;   v ← λv + γ (g + λHv)

    Attributes:
        gain: γ₀, where every gain starts.
        meta_gain: μ.
        decay: λ.

    >>> method = sr.SmdPomdp(1.0, 1.0, trace_decay=0.0)
    >>> round(sr.learn(sr.problems.ThreeState(), method, steps=4000).value.mean, 2)
    0.8
    """

    gain: float = 1e-3
    meta_gain: float = 0.002
    decay: float = 1.0

    def __check_init__(self) -> None:
        require_within(0, math.inf, gain=self.gain, meta_gain=self.meta_gain)
        require_within(0, 1, decay=self.decay)

    def start(self, parameters: Vector) -> SmdState:
        zeros = jnp.zeros_like(parameters)
        return SmdState(parameters, zeros, zeros + self.gain, zeros, zeros)

    def learn(self, interface: Interface, state: SmdState, step: Tick, steps: Array) -> SmdState:
        score, curvature = self.derivatives(interface, state.parameters, step)
        trace = state.trace + score
        curvature_trace = curvature(state.sensitivity) + state.curvature_trace  # type: ignore[operator]
        gradient = step.reward * trace
        product = step.reward * (curvature_trace + trace * (trace @ state.sensitivity))
        gains, sensitivity = self.adapt(state, gradient, product)
        return SmdState(
            state.parameters + gains * gradient,
            self.carried(interface, trace, step),
            gains,
            sensitivity,
            self.carried(interface, curvature_trace, step),
        )

    def adapt(self, state: SmdState, gradient: Vector, product: Vector) -> tuple[Vector, Vector]:
        """The next γ and v, from g and Hv (equations 5 and 7)."""
        gains = state.gains * jnp.maximum(0.5, 1 + self.meta_gain * gradient * state.sensitivity)
        return gains, self.decay * state.sensitivity + gains * (gradient + self.decay * product)

    def diagnostics(self, state: SmdState) -> Diagnostics:
        return Diagnostics(gains=state.gains)


class ActionGradientSmd(SmdPomdp):
    """The steadier SMDPOMDP that the paper uses on Puck World: gains follow δ, not r e.

    γ ·= max(½, 1 + μ δ v);   θ += γ r e;   v ← λv + γ (δ + λ Jᵀ(z (zᵀp) − z p))

    Its arguments are those of `SmdPomdp`.

    >>> method = sr.ActionGradientSmd(0.3, meta_gain=0.01, trace_decay=0.0)
    >>> round(sr.learn(sr.problems.ThreeState(), method, steps=4000).value.mean, 2)
    0.8
    """

    gain: float = 2e-6
    meta_gain: float = 100.0
    decay: float = 0.999

    def start(self, parameters: Vector) -> SmdState:
        return super().start(parameters)._replace(curvature_trace=None)

    def learn(self, interface: Interface, state: SmdState, step: Tick, steps: Array) -> SmdState:
        score, curvature = self.derivatives(interface, state.parameters, step)
        trace = state.trace + score
        gains, sensitivity = self.adapt(state, score, curvature(state.sensitivity))
        parameters = state.parameters + gains * step.reward * trace
        return SmdState(parameters, self.carried(interface, trace, step), gains, sensitivity, None)
