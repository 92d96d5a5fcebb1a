"""A JAX model in two parts: arrays that compiled code is given, and all that is fixed in it."""

import hashlib
import pickle
import re
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from ..errors import SteadyError
from ..model import Model
from ..spec import ModelSpec, observe, provides
from .tracing import example_action, example_state, explain_tracing

# A printed program names a callback by its address, which differs from one trace to the next.
_ADDRESS = re.compile(r"0x[0-9a-fA-F]+")


@dataclass(frozen=True, eq=False)
class _Unhashable:
    """Holds a field such as a set. It equals no other, so its model is compiled afresh."""

    value: Any


@dataclass(frozen=True)
class Fixed:
    """What compiled code depends on. Models that agree on it share their compilations."""

    structure: Any
    leaves: tuple[Any, ...]  # None in the place of each array
    behaviour: bytes = b""

    def join(self, arrays: list[jax.Array]) -> Any:
        given = iter(arrays)
        leaves = (leaf.value if isinstance(leaf, _Unhashable) else leaf for leaf in self.leaves)
        return self.structure.unflatten(next(given) if leaf is None else leaf for leaf in leaves)


class Split(NamedTuple):
    arrays: list[jax.Array]
    fixed: Fixed
    example: Any  # see `example_state`

    @classmethod
    def of(cls, model: Model) -> "Split":
        leaves, structure = jax.tree.flatten(model)
        arrays = jax.device_put([leaf for leaf in leaves if _is_traced(leaf)])
        fixed = Fixed(structure, tuple(None if _is_traced(x) else _constant(x) for x in leaves))
        example = example_state(fixed.join(arrays))
        with explain_tracing(model):
            behaviour = _behaviour(fixed, arrays, example, example_action(ModelSpec.of(model)))
        return cls(arrays, replace(fixed, behaviour=behaviour), example)


def _is_traced(leaf: Any) -> bool:
    numeric = isinstance(leaf, np.ndarray) and leaf.dtype.kind in "biufc"
    return numeric or isinstance(leaf, jax.Array)


def _constant(leaf: Any) -> Any:
    """A NumPy scalar is a number like any other: it may give a shape, or decide an `if`."""
    try:
        hash(leaf)
    except TypeError:
        return _Unhashable(leaf)
    return leaf.item() if isinstance(leaf, np.generic) else leaf


def _behaviour(fixed: Fixed, arrays: list[jax.Array], state: Any, action: np.ndarray) -> bytes:
    """A digest of what the model computes, which a global or a class attribute can change."""

    def run(arrays: list[jax.Array], key: jax.Array, state: Any, action: jax.Array) -> Any:
        model = fixed.join(arrays)
        seen = observe(model, state)
        optional = {
            "features": (seen,),
            "allowed": (seen,),
            "outcomes": (state, action),
            "sample_state": (key,),
        }
        rest = [getattr(model, name)(*optional[name]) for name in optional if provides(model, name)]
        return model.reset(key), model.step(key, state, action), seen, rest

    def trace() -> tuple[str, list[bytes], bool]:
        # NumPy's own generator gives away a draw that comes out the same twice, as a rare one does.
        before = pickle.dumps(np.random.get_state())  # noqa: NPY002
        # JAX would reuse its trace of a function that it knows.
        traced = jax.make_jaxpr(partial(run))(arrays, jax.random.key(0), state, action)
        drew = pickle.dumps(np.random.get_state()) != before  # noqa: NPY002
        return str(traced), [_bytes(constant) for constant in traced.consts], drew

    (program, constants, drew), (again, others, drew_again) = trace(), trace()
    repeats = _ADDRESS.sub("", program) == _ADDRESS.sub("", again) and constants == others
    if not repeats or (drew and drew_again):
        raise SteadyError(
            f"{type(fixed.join(arrays)).__name__} draws random numbers outside JAX, and compiling "
            "would freeze them at one value. Draw from the key, as in jax.random.poisson(key, 5), "
            "or subclass steadyrl.NumpyModel and draw from its rng."
        )
    return hashlib.sha256(b"".join([program.encode(), *constants])).digest()


def _bytes(constant: Any) -> bytes:
    is_key = jnp.issubdtype(jax.typeof(constant).dtype, jax.dtypes.prng_key)
    return np.asarray(jax.random.key_data(constant) if is_key else constant).tobytes()
