"""Seeds, and noise that depends only on the episode and the step."""

import functools
import math
import pickle
import random
from collections.abc import Iterator
from types import FunctionType, MethodType, ModuleType
from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import UInt32

from ..arrays import namespace

# One seed fixes all the noise of one call to the model. It is the data of a Threefry key.
Seeds = UInt32[np.ndarray, "n 2"]

# Odd multipliers that spread every bit over all the others, as in MurmurHash3 and SplitMix64.
_MIX_32 = np.uint32(0x85EBCA6B), np.uint32(0xC2B2AE35)
_MIX_64 = (0xBF58476D1CE4E5B9, 0x94D049BB133111EB)
_GOLDEN, _HALF, _THIRTEEN = np.uint32(0x9E3779B9), np.uint32(16), np.uint32(13)
# A generator is sought this many references away from a model, in containers up to this size.
_DEPTH, _BREADTH = 4, 100


def draw_seeds(rng: np.random.Generator, count: int) -> Seeds:
    return rng.bit_generator.random_raw(count).view(np.uint32).reshape(count, 2)


def episode_seeds(origin: Any, episodes: Any, steps: Any) -> Seeds:
    """Seeds on a grid that starts at a random one. Step 0 is an episode's reset.

    Threefry's streams are independent for any distinct keys, so counting does as well as
    splitting, and costs nothing to run or to compile.
    """
    xp = namespace(origin, episodes, steps)
    return origin + xp.array([episodes.astype(np.uint32), steps.astype(np.uint32)]).T


def as_key(seed: Any) -> jax.Array:
    return jax.random.wrap_key_data(seed, impl="threefry2x32")


def generators(seeds: Seeds) -> Iterator[np.random.Generator]:
    """One generator, rewound to each seed in turn: ten times quicker than making new ones."""
    # Unlike Threefry's keys, NumPy's states must not be close together.
    mixed = np.ascontiguousarray(seeds).view(np.uint64)[:, 0]
    for multiplier in _MIX_64:
        mixed = (mixed ^ mixed >> 30) * np.uint64(multiplier)
    rng = np.random.default_rng(0)
    bits = rng.bit_generator
    state: Any = bits.state
    for state["state"]["state"] in (mixed ^ mixed >> 31).tolist():
        bits.state = state
        yield rng


class KeyedRng(NamedTuple):
    """A policy's own random numbers, by the methods of NumPy's `Generator`, for a batch of seeds.

    Each row of a draw is a hash of its seed, so it is the same on the host and compiled. For
    independent draws, ask for more columns: the same call gives the same numbers.
    """

    seeds: Any

    def bits(self, count: int) -> Any:
        """So many words for each seed."""
        bits = _mixed(_mixed(self.seeds[:, :1]) + self.seeds[:, 1:] * _GOLDEN)
        return _mixed(bits ^ np.arange(1, count + 1, dtype=np.uint32) * _GOLDEN)

    def random(self, size: tuple[int, ...]) -> Any:
        """Uniform, strictly between 0 and 1."""
        bits = self.bits(math.prod(size[1:]))
        return (((bits >> 9).astype(np.float32) + 0.5) / 2**23).reshape(size)


def _mixed(bits: Any) -> Any:
    bits = (bits ^ bits >> _HALF) * _MIX_32[0]
    bits = (bits ^ bits >> _THIRTEEN) * _MIX_32[1]
    return bits ^ bits >> _HALF


def outside_noise(owner: Any) -> bytes:
    """The state of the global generators, and of any that a model or a rule can reach.

    It gives away a draw that comes out the same twice, as that of a rare event does.
    """
    states = [np.random.get_state(), random.getstate()]  # noqa: NPY002
    return pickle.dumps(states + list(_generators_near(owner, _DEPTH, {})))


def _generators_near(item: Any, depth: int, seen: dict[int, int]) -> Iterator[Any]:
    if isinstance(item, np.random.Generator | np.random.RandomState) or type(item) is random.Random:
        yield item
    elif depth > seen.get(id(item), 0):
        seen[id(item)] = depth
        for part in _references(item):
            yield from _generators_near(part, depth - 1, seen)


def _references(item: Any) -> list[Any]:
    match item:
        case ModuleType():
            return []
        case type():
            return [part for cls in item.__mro__ for part in vars(cls).values()]
        case FunctionType():
            named = [item.__globals__.get(name) for name in item.__code__.co_names]
            cells = [cell.cell_contents for cell in item.__closure__ or () if _is_filled(cell)]
            return [*named, *cells, *(item.__defaults__ or ()), item.__kwdefaults__]
        case MethodType():
            return [item.__self__, item.__func__]
        case functools.partial():
            return [item.func, *item.args, *item.keywords.values()]
        case dict() | list() | tuple():
            parts = item.values() if isinstance(item, dict) else item
            return list(parts) if len(item) <= _BREADTH else []
    return [*vars(item).values(), type(item)] if hasattr(item, "__dict__") else []


def _is_filled(cell: Any) -> bool:
    return cell != type(cell)()
