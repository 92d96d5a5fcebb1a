"""From a JAX function of a batch to an ONNX graph, an operation at a time.

What does not depend on the inputs is computed here. An operation that ONNX lacks is written in
simpler JAX operations. All integers become int64, which every runtime's operators take.
"""

from collections.abc import Callable, Sequence
from functools import reduce
from itertools import pairwise
from string import ascii_letters
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.extend.core import ClosedJaxpr, Literal
from onnx import ModelProto, helper, numpy_helper

_IN_BOUNDS = lax.GatherScatterMode.CLIP
_OPSET, _IR_VERSION = 18, 9
_SAME_NAMES = (
    *("add", "sub", "mul", "div", "neg", "abs", "sign", "max", "min", "pow", "exp", "log", "sqrt"),
    *("floor", "ceil", "erf", "sin", "cos", "tan", "asin", "acos", "atan"),
    *("sinh", "cosh", "tanh", "asinh", "acosh", "atanh"),
)
_DIRECT = {name: name.title() for name in _SAME_NAMES}
_DIRECT |= {
    "lt": "Less",
    "le": "LessOrEqual",
    "gt": "Greater",
    "ge": "GreaterOrEqual",
    "eq": "Equal",
}
_DIRECT |= {"logistic": "Sigmoid", "copy": "Identity", "stop_gradient": "Identity"}
_LOGICAL = {"and": "And", "or": "Or", "xor": "Xor", "not": "Not"}
_REDUCTIONS = {"sum": "Sum", "prod": "Prod", "max": "Max", "min": "Min", "or": "Max", "and": "Min"}


class UnsupportedError(Exception):
    """An operation that no rule here covers."""


class _Value(NamedTuple):
    name: str
    shape: tuple[Any, ...]  # the size of the batch is a symbol
    dtype: Any


def to_onnx(
    function: Callable[..., Sequence[Any]], widths: dict[str, int], outputs: Sequence[str]
) -> ModelProto:
    """`function` takes one float32 row for each of `widths`, and the graph a batch of them."""
    [batch] = jax.export.symbolic_shape("n")
    given = [_Value(name, (batch, width), np.dtype(np.float32)) for name, width in widths.items()]
    graph = _Graph(batch, given[0].name)
    results = graph.call(jax.vmap(function), *given)
    for name, result in zip(outputs, results, strict=True):
        graph.nodes.append(helper.make_node("Identity", [graph.name(result)], [name]))

    def described(name: str, value: Any) -> Any:
        return helper.make_tensor_value_info(name, _code(value.dtype), ["n", *value.shape[1:]])

    ends = list(map(described, widths, given)), list(map(described, outputs, results))
    return helper.make_model(
        helper.make_graph(graph.nodes, "policy", *ends, graph.constants),
        producer_name="SteadyRL",
        opset_imports=[helper.make_opsetid("", _OPSET)],
        ir_version=_IR_VERSION,
    )


class _Graph:
    def __init__(self, batch: Any, first_input: str) -> None:
        self.nodes, self.constants, self._batch = [], [], batch
        self._count = self.add("Shape", first_input, end=1)

    def add(self, operator: str, *inputs: Any, outputs: int = 1, **attributes: Any) -> str:
        """A node, and the name of its first output."""
        given = list(map(self.name, inputs))
        names = [f"v{len(self.nodes)}_{i}" for i in range(outputs)]
        self.nodes.append(helper.make_node(operator, given, names, **attributes))
        return names[0]

    def name(self, value: Any) -> str:
        if isinstance(value, _Value | str):
            return value if isinstance(value, str) else value.name
        array = np.asarray(value)
        self.constants.append(
            numpy_helper.from_array(array.astype(_stored(array.dtype)), f"c{len(self.constants)}")
        )
        return self.constants[-1].name

    def shape(self, sizes: Sequence[Any]) -> str:
        def one(size: Any) -> Any:
            if not jax.export.is_symbolic_dim(size):
                return [size]
            if (
                jax.export.is_symbolic_dim(factor := size // self._batch)
                or factor * self._batch != size
            ):
                raise UnsupportedError(f"a size of {size}")
            return self.add("Mul", self._count, [factor])

        return self.add("Concat", np.zeros(0, int), *map(one, sizes), axis=0)

    def cast(self, value: Any, dtype: Any) -> str:
        return self.add("Cast", value, to=_code(dtype))

    def call(self, function: Callable[..., Any], *given: Any) -> list[Any]:
        examples = (
            jax.ShapeDtypeStruct(np.shape(x) if not isinstance(x, _Value) else x.shape, x.dtype)
            for x in given
        )
        return self._run(jax.make_jaxpr(function)(*examples), given)

    def _run(self, closed: ClosedJaxpr, given: Sequence[Any]) -> list[Any]:
        jaxpr = closed.jaxpr
        known = dict(zip([*jaxpr.constvars, *jaxpr.invars], [*closed.consts, *given], strict=True))

        def read(variable: Any) -> Any:
            dtype = variable.aval.dtype
            value = variable.val if isinstance(variable, Literal) else known[variable]
            return value if isinstance(value, _Value) else np.asarray(value, dtype)

        for equation in jaxpr.eqns:
            known.update(
                zip(
                    equation.outvars,
                    self._apply(equation, list(map(read, equation.invars))),
                    strict=True,
                )
            )
        return list(map(read, jaxpr.outvars))

    def _apply(self, equation: Any, given: list[Any]) -> list[Any]:
        primitive, settings = equation.primitive, equation.params
        results = [variable.aval for variable in equation.outvars]
        if primitive.name in ("jit", "custom_jvp_call", "custom_vjp_call"):
            return self._run(settings.get("jaxpr") or settings["call_jaxpr"], given)
        varying = any(jax.export.is_symbolic_dim(size) for one in results for size in one.shape)
        if primitive.name != "dim_as_value" and not (
            varying or any(isinstance(x, _Value) for x in given)
        ):
            found = primitive.bind(*given, **primitive.get_bind_params(settings))
            return found if primitive.multiple_results else [found]
        if simpler := _simpler(primitive.name, given, settings, results[0]):
            return self.call(simpler, *given)
        name = self._node(primitive.name, given, settings, results[0])
        return [_Value(name, results[0].shape, results[0].dtype)]

    def _node(self, operation: str, given: list[Any], settings: Any, result: Any) -> str:
        x: Any = given[0] if given else None
        add, kind = self.add, result.dtype.kind
        match operation:
            case "div" if kind != "f":  # runtimes differ in how they round a negative quotient
                return self.cast(add("Div", *(self.cast(one, "d") for one in given)), int)
            case _ if operation in _DIRECT:
                return add(_DIRECT[operation], *given)
            case _ if operation in _LOGICAL:
                return add(("" if kind == "b" else "Bitwise") + _LOGICAL[operation], *given)
            case "rem":
                return add("Mod", *given, fmod=1)
            case "round" if settings["rounding_method"] == lax.RoundingMethod.TO_NEAREST_EVEN:
                return add("Round", x)
            case "convert_element_type":
                return self.cast(x, result.dtype)
            case "select_n" if len(given) == 3:
                return add("Where", self.cast(x, bool), given[2], given[1])
            case "reshape" | "squeeze" if operation == "squeeze" or settings["dimensions"] is None:
                return add("Reshape", x, self.shape(result.shape), allowzero=1)
            case "broadcast_in_dim":
                sizes = dict(zip(settings["broadcast_dimensions"], x.shape, strict=True))
                placed = self.shape([sizes.get(axis, 1) for axis in range(result.ndim)])
                return add(
                    "Expand", add("Reshape", x, placed, allowzero=1), self.shape(result.shape)
                )
            case "iota" if result.ndim == 1:
                return self.cast(
                    add("Range", 0, add("Squeeze", self.shape(result.shape)), 1), result.dtype
                )
            case "dim_as_value":
                return add("Squeeze", self.shape([settings["dim"]]))
            case "transpose":
                return add("Transpose", x, perm=settings["permutation"])
            case "concatenate":
                return add("Concat", *given, axis=settings["dimension"])
            case "slice":
                ends = map(self.shape, (settings["start_indices"], settings["limit_indices"]))
                return add(
                    "Slice",
                    x,
                    *ends,
                    np.arange(result.ndim),
                    settings["strides"] or [1] * result.ndim,
                )
            case "rev":
                ones = np.ones(len(settings["dimensions"]), int)
                return add("Slice", x, -ones, -ones * 2**62, settings["dimensions"], -ones)
            case "pad" if not any(inner for *_, inner in settings["padding_config"]):
                return add("Pad", x, np.transpose(settings["padding_config"])[:2].ravel(), given[1])
            case _ if (name := _REDUCTIONS.get(operation.removeprefix("reduce_"))) is not None:
                numbers = self.cast(x, int if kind == "b" else x.dtype)
                axes = np.array(settings["axes"], int)
                return self.cast(
                    add(f"Reduce{name}", numbers, axes, keepdims=0, noop_with_empty_axes=1),
                    result.dtype,
                )
            case "argmax" | "argmin":
                return add(
                    f"Arg{operation[3:].title()}",
                    self.cast(x, "f"),
                    axis=settings["axes"][0],
                    keepdims=0,
                )
            case "cumsum":
                return add("CumSum", x, settings["axis"], reverse=int(settings["reverse"]))
            case "sort" if len(given) == 1:
                axis = settings["dimension"]
                return add("TopK", x, [x.shape[axis]], outputs=2, axis=axis, largest=0)
            case "dot_general":
                numbers = (self.cast(one, result.dtype) for one in given)
                return add("Einsum", *numbers, equation=_subscripts(given, settings))
            case "gather":  # of a vector
                return add("Gather", x, add("Reshape", given[1], self.shape(result.shape)))
            case "scatter" | "scatter-add":  # into a vector
                places = add("Reshape", given[1], [-1])
                return add(
                    "ScatterElements", x, places, given[2], reduction=operation[8:] or "none"
                )
        raise UnsupportedError(operation)


def _simpler(operation: str, given: list[Any], settings: Any, result: Any) -> Any:
    """The same in other operations, or None if `_node` is to take it."""
    shape = result.shape
    match operation:
        case "ne":
            return lambda x, y: ~(x == y)
        case "square" | "integer_pow":
            power = settings.get("y", 2)
            product = lambda x: reduce(lax.mul, [x] * abs(power), jnp.ones_like(x))  # noqa: E731
            return product if power >= 0 else lambda x: 1 / product(x)
        case "log1p":
            return lambda x: jnp.log(1 + x)
        case "expm1":
            return lambda x: jnp.exp(x) - 1
        case "rsqrt":
            return lambda x: 1 / jnp.sqrt(x)
        case "is_finite":
            return lambda x: abs(x) < np.inf
        case "clamp":
            return lambda low, x, high: jnp.minimum(jnp.maximum(x, low), high)
        case "max" | "min" | "add" | "mul" if result.dtype == bool:
            return jnp.logical_or if operation in ("max", "add") else jnp.logical_and
        case "select_n" if result.dtype == bool:
            return lambda which, *cases: lax.select_n(which, *(c.astype(int) for c in cases)) != 0
        case "select_n" if len(given) > 3:
            return lambda which, *cases: sum(
                jnp.where(which == i, c, 0) for i, c in enumerate(cases)
            )
        case "iota" if len(shape) > 1:
            axis = settings["dimension"]
            return lambda: lax.broadcast_in_dim(lax.iota(result.dtype, shape[axis]), shape, (axis,))
        case "split":
            edges = list(pairwise(np.cumsum([0, *settings["sizes"]]).tolist()))
            return lambda x: [lax.slice_in_dim(x, *ends, axis=settings["axis"]) for ends in edges]
        case "unstack":
            axis = settings["axis"]
            return lambda x: [lax.index_in_dim(x, at, axis, False) for at in range(x.shape[axis])]
        case "stack":
            return lambda *xs: jnp.concatenate(
                [jnp.expand_dims(x, settings["axis"]) for x in xs], settings["axis"]
            )
        case "tile":
            sizes = [n for pair in zip(settings["reps"], given[0].shape, strict=True) for n in pair]
            return lambda x: lax.broadcast_in_dim(x, sizes, range(1, len(sizes), 2)).reshape(shape)
        case "dynamic_slice" if not any(isinstance(start, _Value) for start in given[1:]):
            starts = [
                min(max(int(at), 0), whole - size)
                for at, whole, size in zip(given[1:], given[0].shape, shape, strict=True)
            ]
            return lambda x, *_: lax.slice(
                x, starts, [at + size for at, size in zip(starts, shape, strict=True)]
            )
        case "gather" if (
            len(given[0].shape) > 1
            or settings["mode"] != _IN_BOUNDS
            or settings["dimension_numbers"].offset_dims
            or given[1].shape != (*shape, 1)
        ):
            numbers = settings["dimension_numbers"]
            return lambda x, starts: _taken(x.ravel(), _places(x.shape, starts, shape, *numbers))
        case "scatter" | "scatter-add" if (
            len(shape) > 1
            or settings["dimension_numbers"].update_window_dims
            or len(given[2].shape) != 1
        ):
            numbers, at = settings["dimension_numbers"], lax.ScatterDimensionNumbers((), (0,), (0,))
            put = lax.scatter if operation == "scatter" else lax.scatter_add
            return lambda x, starts, new: put(
                x.ravel(),
                _places(shape, starts, new.shape, *numbers).reshape(-1, 1),
                new.ravel(),
                at,
            ).reshape(shape)
    return None


def _taken(vector: Any, places: Any) -> Any:
    numbers = lax.GatherDimensionNumbers((), (0,), (0,))
    return lax.gather(vector, places[..., None], numbers, (1,), mode=_IN_BOUNDS)


def _places(
    whole: Any,
    starts: Any,
    shape: Any,
    windows: Any,
    collapsed: Any,
    indexed: Any,
    batched: Any,
    batched_starts: Any,
) -> Any:
    """Where a gather of this shape reads, or a scatter writes, in the flattened whole."""
    others = [axis for axis in range(len(shape)) if axis not in windows]
    spanned = [axis for axis in range(len(whole)) if axis not in (*collapsed, *batched)]
    counted = dict(zip(spanned, windows, strict=True))
    counted |= {axis: others[own] for axis, own in zip(batched, batched_starts, strict=True)}
    places = jnp.zeros(shape, int)
    for axis, size in enumerate(whole):
        own = lax.broadcasted_iota(int, shape, counted[axis]) if axis in counted else 0
        if axis in indexed:
            last = size - (shape[counted[axis]] if axis in counted else 1)
            start = (
                lax.index_in_dim(starts, indexed.index(axis), starts.ndim - 1, False)
                .astype(int)
                .clip(0, last)
            )
            own += lax.broadcast_in_dim(start, shape, others)
        places = places * size + own
    return places


def _subscripts(given: list[Any], settings: Any) -> str:
    (summed, batched), letters = settings["dimension_numbers"], iter(ascii_letters)
    left, right = ([next(letters) for _ in one.shape] for one in given)
    for own, other in (*zip(*summed, strict=True), *zip(*batched, strict=True)):
        right[other] = left[own]
    kept = [left[axis] for axis in batched[0]] + [
        c for c in left + right if (c in left) != (c in right)
    ]
    return f"{''.join(left)},{''.join(right)}->{''.join(kept)}"


def _stored(dtype: Any) -> np.dtype:
    return np.dtype(np.int64 if np.dtype(dtype).kind in "iu" else dtype)


def _code(dtype: Any) -> int:
    return helper.np_dtype_to_tensor_dtype(_stored(dtype))
