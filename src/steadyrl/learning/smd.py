"""Stochastic meta-descent that needs no tuning, as an Optax optimiser."""

import inspect
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import optax
from jax.flatten_util import ravel_pytree
from jaxtyping import Array

from ..arrays import is_traced
from ..errors import SteadyError, require_within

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
    """The optimiser's state. Vectors have one entry for each real number in the parameters."""

    gains: Array  # γ
    sensitivity: Array  # v, the derivative of the parameters with respect to ln γ
    gradient_square: Array
    evidence_square: Array
    total_square: Array
    steps: Array  # up to the window


def smd(
    gain: float | Array = 1e-3,
    meta_gain: float | Array = 0.1,
    decay: float | Array = 0.99,
    *,
    least_gain: float | Array = 1e-8,
    most_gain: float | Array = 0.03,
) -> optax.GradientTransformationExtraArgs:
    """Gradient descent in which every parameter's step size adapts by stochastic meta-descent.

    With g the negative gradient, H the Hessian, s the running RMS of g, and N(x) = x / RMS(x):

        ln γ += μ (0.3 N(g v) + 0.7 N(gᵀv));   θ += γ g / s;   v ← λv + γ (g − λHv) / s

    This departs from Schraudolph (1999) in its normalisations, which free it of the loss's scale;
    in the shared term gᵀv; and in bounds on γ and v, which negative curvature makes necessary.

    `update` needs the curvature. Pass the loss as `value_fn`, a function of the parameters, or
    pass `curvature_fn`, from a tree like the parameters to its product with a curvature matrix.
    Either also gets those of `update`'s other keyword arguments that it names.

    `optax.masked`, `optax.partition` and `equinox.filter` hide some of the parameters. If the loss
    cannot be evaluated without those, the term in H is left out, and only its bound limits v.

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

    Returns:
        An Optax optimiser.
    """
    gain = _setting("gain", gain, math.inf)
    meta_gain, decay = _setting("meta_gain", meta_gain, 1), _setting("decay", decay, 0.9999)
    least_gain = _setting("least_gain", least_gain, math.inf)
    lowest = 0 if is_traced(least_gain) else float(least_gain)
    most_gain = _setting("most_gain", most_gain, math.inf, lowest)

    def init(params: Any) -> MetaDescentState:
        if isinstance(params, eqx.Module):  # its Python numbers are settings
            params = eqx.filter(params, eqx.is_array)
        zeros = jnp.zeros_like(_flatten(params)[0])
        gains, zero = zeros + jnp.minimum(gain, most_gain).astype(zeros.dtype), zeros.sum()
        return MetaDescentState(gains, zeros, zeros, zeros, zero, zero)

    def update(
        updates: Any,
        state: Any,
        params: Any = None,
        *,
        value_fn: Callable[..., Array] | None = None,
        curvature_fn: Callable[..., Any] | None = None,
        **extra_args: Any,
    ) -> tuple[Any, MetaDescentState]:
        gradient, unflatten = _flatten(updates)
        if gradient.shape != state.gains.shape:
            raise SteadyError(
                f"smd was set up for {state.gains.size:,} numbers, but the gradient has "
                f"{gradient.size:,}. Give `init` exactly the parameters that have gradients."
            )
        if curvature_fn is not None:
            product = _flatten(_bind(curvature_fn, extra_args)(unflatten(state.sensitivity)))[0]
        elif value_fn is not None and params is not None:
            loss = _bind(value_fn, extra_args)
            gradient, product = _differentiate(loss, params, updates, state.sensitivity)
        else:
            raise SteadyError(
                "smd needs the loss for its curvature: call update(grads, state, params, "
                "value_fn=loss), where loss is a function of the parameters."
            )
        descent, count = -gradient, jnp.minimum(state.steps + 1, _WINDOW)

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
        after = MetaDescentState(
            gains, sensitivity, gradient_square, evidence_square, total_square, count
        )
        after = jax.tree.map(lambda new, old: new.astype(old.dtype), after, state)
        return unflatten(gains * direction), after

    return optax.GradientTransformationExtraArgs(init, update)


def _setting(name: str, value: Any, high: float, low: float = 0) -> Any:
    """Checked, unless it is traced. `inject_hyperparams` gives it the parameters' dtype."""
    if not eqx.is_array(value) or value.shape:
        require_within(low, high, **{name: value})
        return value
    if not is_traced(value):
        require_within(low, high, **{name: float(value.real)})
    return _widened(value.real)


def _widened(array: Any) -> Array:
    """In at least single precision: half precision cannot hold a mean square."""
    return array.astype(jnp.promote_types(array.dtype, jnp.float32))


def _flatten(tree: Any) -> tuple[Array, Callable[[Array], Any]]:
    """A tree's real numbers as a vector, and the way back. A complex number is two of them."""
    numbers, rest = eqx.partition(tree, _is_inexact)
    reals = jax.tree.map(lambda x: jnp.stack([x.real, x.imag]) if _is_complex(x) else x, numbers)
    vector, unravel = ravel_pytree(reals)

    def unflatten(values: Array) -> Any:
        def restore(like: Any, x: Array) -> Array:
            return jax.lax.complex(x[0], x[1]) if _is_complex(like) else x

        parts = unravel(values.astype(vector.dtype))
        return eqx.combine(jax.tree.map(restore, numbers, parts), rest)

    return _widened(vector), unflatten


def _differentiate(
    loss: Callable[[Any], Array], params: Any, grads: Any, direction: Array
) -> tuple[Array, Array]:
    """The given gradient and the Hessian's product with `direction`, as real vectors."""
    trained = jax.tree.map(_is_inexact, grads, is_leaf=_is_hidden)
    moving, fixed = eqx.partition(params, trained)
    (point, unflatten), given = _flatten(moving), _flatten(grads)[0]
    slope = jax.grad(lambda x: loss(eqx.combine(unflatten(x), fixed)))
    try:
        gradient, product = jax.jvp(slope, (point,), (direction.astype(point.dtype),))
    except Exception:
        if not any(map(_is_hidden, jax.tree.leaves(params, _is_hidden))):
            raise
        return given, jnp.zeros_like(direction)
    if any(map(_is_complex, jax.tree.leaves(grads))):
        # `jax.grad` gives the conjugate of the direction of ascent, and Optax expects callers to
        # undo that. The loss shows whether this one did.
        conjugate = _flatten(jax.tree.map(lambda x: x.conj() if _is_complex(x) else x, grads))[0]
        given = jnp.where((conjugate - given) @ gradient > 0, conjugate, given)
    return given, product


def _bind(function: Callable[..., Any], extra_args: dict[str, Any]) -> Callable[[Any], Any]:
    """`function` with the extra arguments that it takes after its first."""
    if not extra_args:
        return function
    parameters = list(inspect.signature(function).parameters.values())
    names = {parameter.name for parameter in parameters[1:]}
    if any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters):
        names |= extra_args.keys() - {"value", "grad", parameters[0].name}  # those are Optax's own
    return lambda tree: function(tree, **{n: extra_args[n] for n in names & extra_args.keys()})


def _is_inexact(leaf: Any) -> bool:
    return eqx.is_array_like(leaf) and jnp.issubdtype(jnp.result_type(leaf), jnp.inexact)


def _is_complex(leaf: Any) -> bool:
    return _is_inexact(leaf) and jnp.iscomplexobj(leaf)


def _is_hidden(node: Any) -> bool:
    return node is None or isinstance(node, optax.MaskedNode)
