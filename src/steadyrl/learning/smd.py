"""Stochastic meta-descent that needs no tuning, as an Optax optimiser."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax.flatten_util import ravel_pytree
from jaxtyping import Array

from ..errors import SteadyError
from .learner import require_within

# Mean squares are taken over about this many steps.
_WINDOW = 100
# The share of a gain's change that follows the sum over all parameters. One parameter's own
# evidence is mostly noise, so alone it would take thousands of steps to move by a factor of 1,000.
_SHARED = 0.7
# Evidence counts for at most this many times its RMS, so that no single batch resets the gains.
_OUTLIER = 3.0
# Added to a root mean square before dividing by it. Its square is still a normal float32.
_TINY = 1e-18


class MetaDescentState(NamedTuple):
    """The optimiser's state. Vectors have one entry for each parameter, flattened."""

    gains: Array  # γ
    sensitivity: Array  # v, the derivative of the parameters with respect to ln γ
    gradient_square: Array
    evidence_square: Array
    total_square: Array
    steps: Array  # up to the window


def smd(
    gain: float = 1e-3,
    meta_gain: float = 0.1,
    decay: float = 0.99,
    *,
    least_gain: float = 1e-8,
    most_gain: float = 0.03,
) -> optax.GradientTransformationExtraArgs:
    """Gradient descent in which every parameter's step size adapts by stochastic meta-descent.

    With g the negative gradient, H the Hessian, s the running RMS of g, and N(x) = x / RMS(x):

        ln γ += μ (0.3 N(g v) + 0.7 N(gᵀv));   θ += γ g / s;   v ← λv + γ (g − λHv) / s

    This departs from Schraudolph (1999) in its normalisations, which free it of the loss's scale;
    in the shared term gᵀv; and in bounds on γ and v, which negative curvature makes necessary.

    `update` needs the curvature. Pass the loss as `value_fn`, a function of the parameters, or
    pass `curvature_fn`, from a tree like the parameters to its product with a curvature matrix.

    >>> optimiser, loss, x = smd(), lambda x: jnp.sum((x - 1) ** 2), jnp.zeros(2)
    >>> state = optimiser.init(x)
    >>> updates, state = optimiser.update(jax.grad(loss)(x), state, x, value_fn=loss)
    >>> x = optax.apply_updates(x, updates)

    Args:
        gain: γ₀, about how far each parameter moves in the first steps.
        meta_gain: μ, about the relative change of a gain in one step. With 0, this is RMSprop.
        decay: λ. Gains are judged by their effect over about 1 / (1 − λ) steps.
        least_gain: no gain falls below this. One that starts below it can only rise.
        most_gain: no gain starts or rises above this. The default suits parameters of about unit
            size: much more can saturate a network's units before SMD has noticed.
    """
    require_within(0, math.inf, gain=gain, least_gain=least_gain)
    require_within(least_gain, math.inf, most_gain=most_gain)
    require_within(0, 1, meta_gain=meta_gain)
    require_within(0, 0.9999, decay=decay)

    def init(params: Any) -> MetaDescentState:
        zeros = jnp.zeros_like(_flat(params))
        gains, zero = zeros + min(gain, most_gain), zeros.sum()
        return MetaDescentState(gains, zeros, zeros, zeros, zero, zero)

    def update(
        updates: Any,
        state: Any,
        params: Any = None,
        *,
        value_fn: Callable[[Any], Array] | None = None,
        curvature_fn: Callable[[Any], Any] | None = None,
        **_: Any,
    ) -> tuple[Any, MetaDescentState]:
        flat, unravel = ravel_pytree(updates)
        descent, count = -_flat(updates), jnp.minimum(state.steps + 1, _WINDOW)
        curvature_fn = curvature_fn or _hessian_product(value_fn, params)
        product = _flat(curvature_fn(unravel(state.sensitivity.astype(flat.dtype))))

        def normalised(value: Array, square: Array) -> tuple[Array, Array]:
            square += (value**2 - square) / count
            return value / (jnp.sqrt(square) + _TINY), square

        direction, gradient_square = normalised(descent, state.gradient_square)
        scale = jnp.sqrt(gradient_square) + _TINY
        evidence = descent * state.sensitivity / (scale.mean() * state.gains.mean())
        own, evidence_square = normalised(evidence, state.evidence_square)
        shared, total_square = normalised(evidence.sum(), state.total_square)
        change = jnp.clip((1 - _SHARED) * own + _SHARED * shared, -_OUTLIER, _OUTLIER)
        floor = jnp.minimum(state.gains, least_gain)
        gains = jnp.clip(state.gains * jnp.exp(meta_gain * change), floor, most_gain)
        sensitivity = decay * state.sensitivity + gains * (direction - decay * product / scale)
        reach = gains / (1 - decay)
        sensitivity = jnp.clip(sensitivity, -reach, reach)
        state = MetaDescentState(
            gains, sensitivity, gradient_square, evidence_square, total_square, count
        )
        return unravel((gains * direction).astype(flat.dtype)), state

    return optax.GradientTransformationExtraArgs(init, update)


def _flat(tree: Any) -> Array:
    """One vector, in at least single precision: half precision cannot hold a mean square."""
    vector = ravel_pytree(tree)[0]
    return vector.astype(jnp.promote_types(vector.dtype, jnp.float32))


def _hessian_product(value_fn: Callable[[Any], Array] | None, params: Any) -> Callable[[Any], Any]:
    if value_fn is None or params is None:
        raise SteadyError(
            "smd needs the loss for its curvature: call update(grads, state, params, "
            "value_fn=loss), where loss is a function of the parameters alone."
        )
    return lambda direction: jax.jvp(jax.grad(value_fn), (params,), (direction,))[1]
