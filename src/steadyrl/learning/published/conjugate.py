"""CONJPOMDP (Baxter, Bartlett and Weaver 2001), as a machine that moves once per estimate."""

import math
from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array

from ...arrays import Sum, select
from ...errors import require_count, require_within
from ...networks.experience import Interface, Tick
from ..learner import Diagnostics, PeriodicLearner
from .gpomdp import Gpomdp, Vector

# A search halves or doubles its step at most this often, a factor of about 1,000.
_MOST_TRIES = 10
# The penalty is cut tenfold when ten iterations have raised the reward by less than a tenth.
_REVIEW_EVERY, _LEAST_PROGRESS, _PENALTY_CUT = 10, 0.1, 0.1


class Search(NamedTuple):
    """Where conjugate gradient stands. With `tries` 0, the gradient is measured at `origin`."""

    origin: Vector
    gradient: Vector  # g
    direction: Vector  # h
    tries: Array
    step: Array  # along h, for the estimate in progress
    last_step: Array
    last_slope: Array
    iterations: Array
    penalty: Array
    reviewed_reward: Array
    stopped: Array


class ConjState(NamedTuple):
    parameters: Vector  # those being measured
    trace: Vector
    gradient: Sum
    reward: Sum
    search: Search
    estimates: Array


class ConjPomdp(Gpomdp, PeriodicLearner):
    """Polak–Ribière ascent on GPOMDP estimates, with a line search that only uses their signs.

    The estimates of one search share their noise. Every simulated step counts.

    Attributes:
        period: T, the steps of one estimate.
        first_step: s₀, where each search starts, as a distance in parameter space.
        tolerance: ε. The method stops once the squared norm of the gradient is below it, and a
            search once the gradient's product with its direction is.
        penalty: the objective loses this times ½‖θ‖². It is cut tenfold when progress stalls.

    >>> result = sr.learn(sr.problems.ThreeState(), sr.ConjPomdp(200, trace_decay=0.0), steps=4000)
    >>> round(result.value.mean, 2)
    0.8
    """

    period: int = 1000
    first_step: float = 1.0
    tolerance: float = 0.0
    penalty: float = 0.0

    def __check_init__(self) -> None:
        require_count("period", self.period)
        require_within(
            0, math.inf, first_step=self.first_step, tolerance=self.tolerance, penalty=self.penalty
        )

    def start(self, parameters: Vector) -> ConjState:
        zeros, zero, count = jnp.zeros_like(parameters), jnp.zeros(()), jnp.zeros((), int)
        search = Search(
            parameters, zeros, zeros, count, zero, zero, zero, count, zero + self.penalty, zero,
            jnp.zeros((), bool),
        )  # fmt: skip
        return _measuring(search, count)

    def learn(self, interface: Interface, state: ConjState, step: Tick, steps: Array) -> ConjState:
        trace = state.trace + self.derivatives(interface, state.parameters, step).score
        return state._replace(
            trace=self.carried(interface, trace, step),
            gradient=state.gradient.plus(step.reward * trace / self.period),
            reward=state.reward.plus(step.reward / self.period),
        )

    def conclude(self, state: ConjState) -> tuple[ConjState, Array]:
        search = state.search
        gradient = state.gradient.total - search.penalty * state.parameters
        moved = select(
            search.tries == 0,
            self._turn(search, gradient, state.reward.total),
            self._probe(search, gradient @ _unit(search.direction)),
        )
        moved = select(search.stopped, search, moved)
        noise = 2 * moved.iterations + (moved.tries > 0)
        return _measuring(moved, state.estimates + ~search.stopped), noise

    def learned(self, state: ConjState) -> Vector:
        return state.search.origin

    def diagnostics(self, state: ConjState) -> Diagnostics:
        return Diagnostics(iterations=state.search.iterations, estimates=state.estimates)

    def _turn(self, search: Search, gradient: Vector, reward: Array) -> Search:
        """Choose the next direction, from the gradient at the origin."""
        old = search.gradient @ search.gradient
        weight = jnp.where(old > 0, (gradient - search.gradient) @ gradient / old, 0)
        direction = gradient + weight * search.direction
        review = search.iterations % _REVIEW_EVERY == 0
        stalled = reward - search.reviewed_reward < _LEAST_PROGRESS * abs(search.reviewed_reward)
        cut = review & stalled & (search.iterations > 0)
        return search._replace(
            gradient=gradient,
            direction=jnp.where(direction @ gradient < 0, gradient, direction),
            tries=search.tries + 1,
            step=jnp.full((), self.first_step, float),
            penalty=search.penalty * jnp.where(cut, _PENALTY_CUT, 1),
            reviewed_reward=jnp.where(review, reward, search.reviewed_reward),
            stopped=gradient @ gradient < self.tolerance,
        )

    def _probe(self, search: Search, slope: Array) -> Search:
        """Halve or double the step until the slope turns or vanishes, then move the origin."""
        step, last_step, last_slope = search.step, search.last_step, search.last_slope
        onward = search._replace(
            tries=search.tries + 1,
            step=jnp.where(slope < 0, step / 2, 2 * step),
            last_step=step,
            last_slope=slope,
        )
        root = step - slope * (step - last_step) / (slope - last_slope)
        best = jnp.where(slope * last_slope < 0, root, (step + last_step) / 2)
        settled = search._replace(
            origin=search.origin + best * _unit(search.direction),
            tries=jnp.zeros_like(search.tries),
            step=jnp.zeros_like(step),
            iterations=search.iterations + 1,
        )
        remaining = jnp.sign(last_slope) * slope * jnp.linalg.norm(search.direction)
        turned = (search.tries > 1) & (remaining <= self.tolerance)
        return select(turned | (search.tries > _MOST_TRIES), settled, onward)


def _measuring(search: Search, estimates: Array) -> ConjState:
    parameters = search.origin + search.step * _unit(search.direction)
    zeros = jnp.zeros_like(parameters)
    return ConjState(parameters, zeros, Sum.zeros(zeros.shape), Sum.zeros(), search, estimates)


def _unit(vector: Vector) -> Vector:
    length = jnp.linalg.norm(vector)
    return vector / jnp.where(length > 0, length, 1)
