"""Call admission (Baxter, Bartlett and Weaver 2001), reconstructed from its description."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, PRNGKeyArray

from ..model import Model, Step
from ..objectives import Average

_CAPACITY = 10
_ARRIVAL_RATES, _LEAVING_RATES, _FEES = (1.8, 1.6, 1.4), (0.6, 0.5, 0.4), (1.0, 2.0, 4.0)
# The chain is uniformised at the largest total rate of events.
_TICK_RATE = sum(_ARRIVAL_RATES) + _CAPACITY * max(_LEAVING_RATES)
# An event is an arrival of one of the three types, a departure of one, or nothing.
_EVENTS = 7


class Link(NamedTuple):
    calls: Array  # in progress, by type
    arriving: Array  # 1 for the type of the call that is waiting for an answer, if one is


class CallAdmission(Model):
    """Accept or refuse calls of three types on a link with room for ten.

    The features are the arriving type and the occupancy. Accepting does nothing when no call is
    arriving or the link is full. Always accepting earns 0.7845 a tick; the optimum is 0.80466.
    """

    num_actions = 2
    action_values = ("refuse", "accept")
    objective = Average()

    def reset(self, key: PRNGKeyArray) -> Link:
        return Link(jnp.zeros(3, int), jnp.zeros(3, int))

    def starts(self) -> tuple[Link, Array]:
        return Link(jnp.zeros((1, 3), int), jnp.zeros((1, 3), int)), jnp.ones(1)

    def features(self, observation: Link) -> Array:
        return jnp.append(observation.arriving, observation.calls.sum() / _CAPACITY)

    def step(self, key: PRNGKeyArray, state: Link, action: Array) -> Step:
        calls, fee = _answer(state, action)
        event = jnp.sum(jax.random.uniform(key) >= jnp.cumsum(_chances(calls))[:-1])
        return Step(_after(calls, event), fee)

    def outcomes(self, state: Link, action: Array) -> tuple[Step, Array]:
        calls, fee = _answer(state, action)
        return Step(jax.vmap(_after, (None, 0))(calls, jnp.arange(_EVENTS)), fee), _chances(calls)


def _answer(state: Link, action: Array) -> tuple[Array, Array]:
    admitted = state.arriving * action * (state.calls.sum() < _CAPACITY)
    return state.calls + admitted, jnp.sum(admitted * jnp.array(_FEES))


def _chances(calls: Array) -> Array:
    rates = jnp.append(jnp.array(_ARRIVAL_RATES), calls * jnp.array(_LEAVING_RATES))
    return jnp.append(rates, jnp.maximum(_TICK_RATE - rates.sum(), 0)) / _TICK_RATE


def _after(calls: Array, event: Array) -> Link:
    types = jnp.arange(3)
    return Link(calls - (event == types + 3), (event == types).astype(int))
