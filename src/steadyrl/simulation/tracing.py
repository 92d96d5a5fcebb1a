"""A user's function, traced into a program and its constants.

Compiled code is given the constants as arguments, and is reused for any function with the same
program. So a model is not compiled again when its numbers change, wherever it keeps them: in
fields, in class attributes or in globals. Nor can a change be hidden by an earlier compilation.
"""

import hashlib
import math
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import compress
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import ClosedJaxpr, Jaxpr, JaxprEqn, Literal, Var, jaxpr_as_fun

from .. import xla
from .draws import replacement

# Whole numbers become arguments only here. As indices and divisors they compile to quicker code.
_ARITHMETIC = {"add", "sub", "mul", "min", "max", "lt", "le", "gt", "ge", "clip", "_where"}
_QUICK_POWERS = (-1, 0.5, 1, 2, 3)
# A program is the same whatever its rules for differentiation, which are new at every trace.
_WITH_RULES = ("custom_jvp_call", "custom_vjp_call")
_ADDRESS = re.compile(r"0x[0-9a-f]{6,}")
# Nominal work: the arithmetic operations in a random number, and the turns of a `while` loop.
_RANDOM_WORK = {"random_bits": 40, "random_split": 40, "random_gamma": 2000, "random_poisson": 4000}
_TURNS, _OPERATION_SECONDS = 10, 1e-10


@dataclass(frozen=True)
class Program:
    """What a function computes, apart from its constants."""

    digest: bytes  # the same in every process
    opaque: tuple[int, ...]  # the identities of callbacks, which no digest can cover
    results: Any  # their tree structure
    scalars: tuple[tuple[str, int], ...]  # the type and the place of each
    jaxpr: ClosedJaxpr = field(compare=False)
    seconds: float = field(compare=False)  # nominal, for one call in a batch


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Traced:
    """A pure function as a pytree. It takes arguments of the shapes that it was traced for."""

    arrays: list[Any]
    scalars: dict[str, Any]  # a vector for each type: a few arguments are quicker to pass
    program: Program = field(metadata={"static": True})

    @classmethod
    def of(
        cls, function: Callable[..., Any], *examples: Any, seeded: bool = False
    ) -> tuple["Traced", Any]:
        """The traced function and the shapes of its results. If `seeded`, a seed comes first."""
        # JAX would reuse its trace of a function that it knows.
        with xla.full_precision():
            closed, shapes = jax.make_jaxpr(partial(function), return_shape=True)(*examples)
        consts, seed = list(closed.consts), closed.jaxpr.invars[:seeded]
        jaxpr, values = _with_literals_as_inputs(_with_quick_draws(closed.jaxpr, seed))
        scalars: dict[str, list[np.ndarray]] = {}
        places = []
        for value in values:
            alike = scalars.setdefault(value.dtype.name, [])
            places.append((value.dtype.name, len(alike)))
            alike.append(value)
        opaque: list[int] = []
        digest = hashlib.sha256("\n".join(_lines(jaxpr, opaque)).encode()).digest()
        structure, seconds = jax.tree.structure(shapes), _OPERATION_SECONDS * _work(jaxpr)
        program = Program(digest, tuple(opaque), structure, tuple(places), jaxpr, seconds)
        vectors = {name: np.array(alike) for name, alike in scalars.items()}
        arrays, vectors = jax.device_put((consts, vectors))
        return cls(arrays, vectors, program), shapes

    def __call__(self, *arguments: Any) -> Any:
        program = self.program
        scalars = [self.scalars[name][place] for name, place in program.scalars]
        given = *self.arrays, *scalars, *jax.tree.leaves(arguments)
        return program.results.unflatten(jaxpr_as_fun(program.jaxpr)(*given))

    def reads_first_argument(self) -> bool:
        """Whether any result depends on it, as one does on the seed if the function is random."""
        jaxpr = self.program.jaxpr.jaxpr
        reached = {id(jaxpr.invars[len(self.arrays) + len(self.program.scalars)])}
        for equation in jaxpr.eqns:
            if reached.intersection(map(id, equation.invars)):
                reached.update(map(id, equation.outvars))
        return bool(reached.intersection(map(id, jaxpr.outvars)))

    def fingerprint(self) -> bytes:
        """Equal for functions that compute the same, unless they call back into Python."""
        constants = map(_bytes, jax.tree.leaves(self))
        return hashlib.sha256(b"".join([self.program.digest, *constants])).digest()


def _with_quick_draws(jaxpr: Jaxpr, sources: Sequence[Any]) -> Jaxpr:
    """The same, with quicker draws from the keys that stem from `sources`.

    Any other key may stand for numbers that its author also computes elsewhere.
    """
    fresh, equations = set(map(id, sources)), []
    for equation in jaxpr.eqns:
        given = [id(operand) in fresh for operand in equation.invars]
        if any(given):
            fresh.update(id(part) for part in equation.outvars if _is_key(part.aval))
            if given[0] and (draw := replacement(equation, list(_equations(equation)))):
                [call] = jax.make_jaxpr(jax.jit(draw))(*(x.aval for x in equation.invars)).eqns
                equation = call.replace(invars=equation.invars, outvars=equation.outvars)
            elif equation.primitive.name == "jit":
                inner = equation.params["jaxpr"]
                quick = _with_quick_draws(inner.jaxpr, list(compress(inner.jaxpr.invars, given)))
                settings = equation.params | {"jaxpr": ClosedJaxpr(quick, inner.consts)}
                equation = equation.replace(params=settings)
        equations.append(equation)
    return jaxpr.replace(eqns=equations)


def _equations(outer: JaxprEqn) -> Iterator[JaxprEqn]:
    for part in (part for setting in outer.params.values() for part in _jaxprs(setting)):
        for equation in getattr(part, "jaxpr", part).eqns:
            yield equation
            yield from _equations(equation)


def _with_literals_as_inputs(jaxpr: Jaxpr) -> tuple[ClosedJaxpr, list[np.ndarray]]:
    """A jaxpr of the constants, some literals and the arguments, in turn; and those literals."""
    variables, values = [], []

    def lifted(operand: Any, operation: str) -> Any:
        if not isinstance(operand, Literal) or np.ndim(operand.val):
            return operand
        value = np.asarray(operand.val, operand.aval.dtype)  # type: ignore[attr-defined]
        real = value.dtype.kind == "f" and not (operation == "pow" and value in _QUICK_POWERS)
        if not (real or (value.dtype.kind == "i" and operation in _ARITHMETIC)):
            return operand
        variables.append(Var(operand.aval))
        values.append(value)
        return variables[-1]

    equations = [
        equation.replace(invars=[lifted(operand, _name(equation)) for operand in equation.invars])
        for equation in jaxpr.eqns
    ]
    results = [lifted(result, "") for result in jaxpr.outvars]
    inputs = [*jaxpr.constvars, *variables, *jaxpr.invars]
    about = jaxpr.debug_info.with_unknown_names()
    return ClosedJaxpr(Jaxpr([], inputs, results, equations, jaxpr.effects, about), []), values


def _name(equation: JaxprEqn) -> str:
    return equation.params.get("name") or equation.primitive.name


def _lines(closed: Any, opaque: list[int]) -> Iterator[str]:
    """A jaxpr in full. JAX's own text leaves out the constants of inner functions."""
    jaxpr, numbers = getattr(closed, "jaxpr", closed), {}

    def named(operand: Any) -> str:
        if isinstance(operand, Literal):
            return f"{operand.aval}={_bytes(operand.val).hex()}"
        return str(numbers.setdefault(operand, len(numbers)))

    yield from (_bytes(constant).hex() for constant in getattr(closed, "consts", ()))
    yield " ".join(f"{named(input_)}:{input_.aval}" for input_ in (*jaxpr.constvars, *jaxpr.invars))
    for equation in jaxpr.eqns:
        operation = equation.primitive.name
        yield " ".join([operation, *map(named, equation.invars), *map(named, equation.outvars)])
        for name, setting in equation.params.items():
            if inner := _jaxprs(setting):
                yield from (line for part in inner for line in _lines(part, opaque))
            elif operation not in _WITH_RULES:
                text, addresses = _ADDRESS.subn("", str(setting))
                if addresses or "callback" in name:
                    opaque.append(id(setting))
                yield f"{name}={text}"
    yield " ".join(map(named, jaxpr.outvars))


def _jaxprs(setting: Any) -> list[Any]:
    parts = setting if isinstance(setting, tuple) else [setting]
    return [part for part in parts if isinstance(part, Jaxpr | ClosedJaxpr)]


def _work(closed: Any) -> float:
    """About how many arithmetic operations one call takes."""
    work = 0.0
    for equation in getattr(closed, "jaxpr", closed).eqns:
        operation, settings = equation.primitive.name, equation.params
        sizes = [math.prod(getattr(part.aval, "shape", ())) for part in equation.outvars]
        own = sum(sizes) * _RANDOM_WORK.get(operation, 1)
        inner = sum(_work(part) for setting in settings.values() for part in _jaxprs(setting))
        work += inner * settings.get("length", _TURNS if operation == "while" else 1) or own
    return work


def _is_key(array: Any) -> bool:
    return jnp.issubdtype(array.dtype, jax.dtypes.prng_key)


def _bytes(constant: Any) -> bytes:
    is_key = isinstance(constant, jax.Array) and _is_key(constant)
    return np.asarray(jax.random.key_data(constant) if is_key else constant).tobytes()
