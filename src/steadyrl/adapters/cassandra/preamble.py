"""The head of a file: its sizes, names, discount and start distribution."""

import re
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .entries import ANY
from .tokens import Tokens

# With these, the index of any cell of the reward table fits in 63 bits.
_LARGEST = {"states": 100_000, "actions": 1000, "observations": 100_000}
# pomdp-solve lets a distribution miss 1 by 1e-5. The rest allows for rounding in the sum.
SUM_TOLERANCE = 1.001e-5

_FIELDS = ("discount", "values", *_LARGEST)
_RESERVED = {*_FIELDS, "T", "O", "R", "start", "include", "exclude", "uniform", "identity", "reset"}
_NAME = re.compile(r"[^\W\d_][\w-]*")
_INDEX = re.compile(r"[0-9]{1,18}")


@dataclass(frozen=True)
class Axis:
    """The states, the actions or the observations. Without names of their own, they are numbers."""

    noun: str
    names: tuple[str, ...]

    def __len__(self) -> int:
        return len(self.names)

    @cached_property
    def _indices(self) -> dict[str, int]:
        return {"*": ANY} | {name: index for index, name in enumerate(self.names)}

    def read(self, tokens: Tokens) -> int:
        """The index that the next word gives, by name, by number or as `*`."""
        word = tokens.peek()
        index = self._indices.get(word)
        if index is None and _INDEX.fullmatch(word) and int(word) < len(self):
            index = int(word)
        if index is None:
            raise tokens.unexpected(f"one of the {self.noun}: a name, 0 to {len(self) - 1}, or *")
        tokens.take()
        return index


@dataclass(frozen=True, eq=False)
class Preamble:
    states: Axis
    actions: Axis
    observations: Axis | None  # None for an MDP
    discount: float | None  # None where the file gives none
    costs: bool  # whether the file's values are costs
    start: np.ndarray


def read_preamble(tokens: Tokens) -> Preamble:
    axes: dict[str, Axis] = {}
    discount, costs, seen = None, False, set()
    while (field := tokens.peek()) in _FIELDS:
        if field in seen:
            raise tokens.error(f"`{field}:` is given twice")
        seen.add(tokens.take())
        tokens.expect(":")
        if field == "discount":
            discount = _read_discount(tokens)
        elif field == "values":
            costs = _read_values(tokens)
        else:
            axes[field] = _read_axis(tokens, field)
    for field in ("states", "actions"):
        if field not in axes:
            raise tokens.unexpected(f"`{field}:`")
    start = _read_start(tokens, axes["states"], is_mdp="observations" not in axes)
    return Preamble(
        axes["states"], axes["actions"], axes.get("observations"), discount, costs, start
    )


def _read_discount(tokens: Tokens) -> float:
    position, numbers = tokens.position, tokens.numbers()
    if len(numbers) != 1 or not 0 <= numbers[0] <= 1:
        tokens.position = position
        raise tokens.unexpected("one discount from 0 to 1")
    return numbers[0]


def _read_values(tokens: Tokens) -> bool:
    if tokens.peek() not in ("reward", "rewards", "cost"):
        raise tokens.unexpected("`reward` or `cost`")
    return tokens.take() == "cost"


def _read_axis(tokens: Tokens, noun: str) -> Axis:
    position, names = tokens.position, {}
    while _at_name(tokens):
        if tokens.peek() in names:
            raise tokens.error(f"two {noun} have the name {tokens.peek()!r}")
        names[tokens.take()] = None
    if not (names or _INDEX.fullmatch(tokens.peek())):
        raise tokens.unexpected(f"the number of {noun}, or their names")
    count = len(names) or int(tokens.take())
    if not 1 <= count <= _LARGEST[noun]:
        problem = f"{count:,} {noun} are outside the limits of 1 to {_LARGEST[noun]:,}"
        raise tokens.error(problem, position)
    return Axis(noun, tuple(names or map(str, range(count))))


def _at_name(tokens: Tokens) -> bool:
    word = tokens.peek()
    return bool(_NAME.fullmatch(word)) and word not in _RESERVED and tokens.peek(1) != ":"


def _read_start(tokens: Tokens, states: Axis, is_mdp: bool) -> np.ndarray:
    position, uniform = tokens.position, np.full(len(states), 1 / len(states))
    if not tokens.accept("start"):
        return uniform
    excluded = tokens.accept("exclude")
    listed = excluded or tokens.accept("include") or _NAME.fullmatch(tokens.peek(1))
    tokens.expect(":")
    if not excluded and tokens.accept("uniform"):
        return uniform
    if listed:
        kept = _read_states(tokens, states) != excluded
        if not kept.any():
            raise tokens.error("`start` leaves no state to start in", position)
        return kept / kept.sum()
    word, start = tokens.peek(), np.array(tokens.numbers())
    if is_mdp and len(start) == 1 and _INDEX.fullmatch(word) and int(word) < len(states):
        return np.eye(1, len(states), int(word))[0]
    if len(start) != len(states):
        problem = f"`start:` needs {len(states)} probabilities, but has {len(start)}"
        raise tokens.error(f"{problem}. For one state, write `start include: 0`", position)
    if start.min() < 0 or start.max() > 1 or abs(start.sum() - 1) > SUM_TOLERANCE:
        problem = f"`start:` needs probabilities that sum to 1, but its sum is {start.sum():.7g}"
        raise tokens.error(problem, position)
    return start / start.sum()


def _read_states(tokens: Tokens, states: Axis) -> np.ndarray:
    named = np.zeros(len(states), bool)
    while _at_name(tokens) or _INDEX.fullmatch(tokens.peek()):
        named[states.read(tokens)] = True
    return named
