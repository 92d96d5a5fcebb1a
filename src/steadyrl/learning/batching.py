"""How independent runs share one compiled program."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.extend.core import ClosedJaxpr, JaxprEqn, Literal, primitives

# Operations that broadcast their operands. Any that is missing here is slower, but still right.
_BROADCASTING = (
    *(lax.add_p, lax.sub_p, lax.mul_p, lax.div_p, lax.max_p, lax.min_p, lax.select_n_p),
    *(lax.and_p, lax.or_p, lax.eq_p, lax.ne_p, lax.lt_p, lax.le_p, lax.gt_p, lax.ge_p),
)


@dataclass(frozen=True)
class Batching:
    """Runs on the first axis of every array. Suits learners that multiply matrices."""

    # Where a loop over batched arrays should put its own axis, to be first within each run.
    loop_axis = 1

    def map(self, function: Callable[..., Any]) -> Callable[..., Any]:
        """A function of one run's arrays, as a function of all of them."""
        return jax.vmap(function)

    def pack(self, runs_first: np.ndarray) -> np.ndarray:
        return runs_first

    def unpack(self, batch: np.ndarray) -> np.ndarray:
        """The inverse of `pack`."""
        return batch


class OneRun(Batching):
    """No axis for runs. A run on its own keeps the slices that `vmap` would make gathers."""

    loop_axis = 0

    def map(self, function: Callable[..., Any]) -> Callable[..., Any]:
        return partial(function)  # JAX would hash a bound method, and so the arrays of its owner

    def pack(self, runs_first: np.ndarray) -> np.ndarray:
        return runs_first[0]

    def unpack(self, batch: np.ndarray) -> np.ndarray:
        return batch[None]


class RunsLast(Batching):
    """Runs on the last axis, where a CPU's vector instructions span them. Suits tiny networks."""

    loop_axis = 0

    def pack(self, runs_first: np.ndarray) -> np.ndarray:
        return np.moveaxis(runs_first, 0, -1)

    def unpack(self, batch: np.ndarray) -> np.ndarray:
        return np.moveaxis(batch, -1, 0)

    def map(self, function: Callable[..., Any]) -> Callable[..., Any]:
        """Like `vmap` over the last axis, but every intermediate array keeps its runs there too.

        `vmap` moves them to the front at the first broadcast, which is three times slower.
        """

        def mapped(*batches: Any) -> Any:
            one = jax.tree.map(lambda x: jax.ShapeDtypeStruct(x.shape[:-1], x.dtype), batches)
            traced, shapes = jax.make_jaxpr(partial(function), return_shape=True)(*one)
            given = jax.tree.leaves(batches)
            results = jax.tree.structure(shapes).unflatten(_evaluate(traced, given))
            return jax.tree.map(partial(_with_runs, given[0].shape[-1]), results, shapes)

        return mapped


def _evaluate(traced: ClosedJaxpr, given: list[Any]) -> list[Any]:
    """Run a traced function an operation at a time. An array with an extra axis has runs on it."""
    jaxpr = traced.jaxpr
    values = dict(zip([*jaxpr.constvars, *jaxpr.invars], [*traced.consts, *given], strict=True))

    def read(variable: Any) -> Any:
        return variable.val if isinstance(variable, Literal) else values[variable]

    for equation in jaxpr.eqns:
        results = _apply(equation, [read(variable) for variable in equation.invars])
        values.update(zip(equation.outvars, results, strict=True))
    return [read(variable) for variable in jaxpr.outvars]


def _apply(equation: JaxprEqn, operands: list[Any]) -> list[Any]:
    primitive, settings = equation.primitive, equation.params
    if primitive is primitives.jit_p:
        return _evaluate(settings["jaxpr"], operands)
    singles: list[Any] = [variable.aval for variable in equation.invars]
    batched = [np.ndim(x) > single.ndim for x, single in zip(operands, singles, strict=True)]
    operation: Any = partial(primitive.bind, **primitive.get_bind_params(settings))
    if any(batched):
        runs = operands[batched.index(True)].shape[-1]
        if primitive is lax.broadcast_in_dim_p:
            shape, kept = settings["shape"], settings["broadcast_dimensions"]
            return [lax.broadcast_in_dim(operands[0], (*shape, runs), (*kept, len(shape)))]
        if primitive is lax.scan_p and _only_carries(equation):
            return _repeat(equation, operands, runs)
        if primitive is lax.squeeze_p:
            return [operands[0].squeeze(settings["dimensions"])]
        if primitive is lax.reshape_p and settings["dimensions"] is None:
            return [operands[0].reshape(*settings["new_sizes"], runs)]
        if primitive in _BROADCASTING or primitive is lax.concatenate_p:
            full = list(map(partial(_with_runs, runs), operands, singles))
            return [
                operation(*(jnp.broadcast_arrays(*full) if primitive in _BROADCASTING else full))
            ]
        operation = jax.vmap(operation, tuple(-1 if own else None for own in batched), -1)
    result = operation(*operands)
    return result if primitive.multiple_results else [result]


def _only_carries(scan: JaxprEqn) -> bool:
    """Whether a scan has no axis to slice or stack, as in a `fori_loop` of fixed length."""
    outside: list[Any] = [*scan.invars, *scan.outvars]
    inside = [*scan.params["jaxpr"].in_avals, *scan.params["jaxpr"].out_avals]
    return [variable.aval.shape for variable in outside] == [single.shape for single in inside]


def _repeat(scan: JaxprEqn, operands: list[Any], runs: int) -> list[Any]:
    body, constants = scan.params["jaxpr"], len(operands) - len(scan.outvars)

    def widened(carried: list[Any]) -> list[Any]:
        return list(map(partial(_with_runs, runs), carried, body.out_avals))

    def once(_: Any, carried: list[Any]) -> list[Any]:
        return widened(_evaluate(body, [*operands[:constants], *carried]))

    return lax.fori_loop(0, scan.params["length"], once, widened(operands[constants:]))


def _with_runs(runs: int, array: Any, single: Any) -> Any:
    """The array with runs on its last axis, whether or not it differs between them."""
    if np.ndim(array) > single.ndim:
        return array
    return jnp.broadcast_to(jnp.asarray(array, single.dtype)[..., None], (*single.shape, runs))
