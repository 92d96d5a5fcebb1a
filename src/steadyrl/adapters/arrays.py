"""A finite MDP that is given as arrays, in the forms that pymdptoolbox takes."""

from dataclasses import replace
from functools import cached_property
from types import SimpleNamespace
from typing import Any

import numpy as np
from scipy import sparse

from ..errors import SteadyError
from ..layout import Layout, Rows
from ..mdp.listing import TabularMdp
from ..mdp.transitions import Transitions
from ..objectives import Objective
from ..policy import Observer
from ..simulation.environment import Steps
from ..simulation.managed import request_key
from ..simulation.noise import KeyedRng, Seeds
from ..simulation.simulator import Simulator
from ..spec import ModelSpec

# Up to this many states, each has a feature of its own. Beyond, the feature is the state's number.
_MOST_INDICATORS = 500
# Probabilities may miss a sum of 1 by float32's rounding.
_ROUNDING = 1e-6


def from_arrays(
    transitions: Any, rewards: Any, objective: Objective, *, starts: Any = None
) -> "ArrayModel":
    """A finite MDP from its arrays. States and actions are indices.

    Args:
        transitions: `transitions[action][state, next]`: one array, or a matrix for each action,
            dense or sparse.
        rewards: `rewards[state, action]`, where −inf forbids the action. It may also be one number
            for each state, or be shaped like `transitions`.
        starts: the probability of starting in each state. By default, all are equally likely.

    Returns:
        A model that `plan` solves exactly.

    >>> stay, swap = [[1, 0], [0, 1]], [[0, 1], [1, 0]]
    >>> model = from_arrays([stay, swap], [[0, 0], [1, 0]], sr.Discounted(0.5))
    >>> sr.plan(model).policy.act([0, 1])
    array([1, 0])
    """
    matrices = _matrices("transitions", transitions)
    states, actions = matrices[0].shape[0], len(matrices)
    table = _expected(rewards, matrices)
    if np.isnan(table).any() or (table == np.inf).any():
        state, action = np.argwhere(~(table < np.inf))[0]
        raise SteadyError(
            f"The reward of action {action} in state {state} is {table[state, action]}."
        )
    if not (some := np.isfinite(table).any(1)).all():
        raise SteadyError(f"State {some.argmin()} allows no action: all its rewards are −inf.")
    by_state = np.arange(states * actions).reshape(actions, states).T.ravel()
    pairs: Any = sparse.csr_array(sparse.vstack(matrices, "csr"))[by_state]
    start = np.full(states, 1 / states) if starts is None else _array("starts", starts)
    if start.shape != (states,) or not ((start >= 0).all() and abs(start.sum() - 1) <= _ROUNDING):
        raise SteadyError(f"starts must be {states:,} probabilities that sum to 1.")
    return ArrayModel(_normalised(pairs, np.isfinite(table)), table, start / start.sum(), objective)


class _ArrayObserver(Observer):
    def __init__(self, spec: ModelSpec, masks: np.ndarray) -> None:
        self.spec, self.layout, self._masks = spec, Layout(0), masks

    def features(self, observations: Rows) -> np.ndarray:
        states, count = self.indices(observations), len(self._masks)
        return (
            1.0 * (states[:, None] == np.arange(count))
            if count <= _MOST_INDICATORS
            else observations
        )

    def allowed(self, observations: Rows) -> np.ndarray:
        return self._masks[self.indices(observations)]

    def stop_rewards(self, view: Any, stops: np.ndarray) -> np.ndarray:
        return np.full(view.allowed.shape, -np.inf)

    def indices(self, observations: Rows) -> np.ndarray:
        numbers, count = observations[:, 0], len(self._masks)
        if not (known := (numbers >= 0) & (numbers < count) & (numbers % 1 == 0)).all():
            raise SteadyError(
                f"There is no state {numbers[known.argmin()]:g}: states are 0 to {count - 1}."
            )
        return numbers.astype(int)


class ArrayModel(Simulator):
    """See `from_arrays`. It steps whole batches in NumPy."""

    speed = 2e6

    def __init__(
        self, pairs: Any, rewards: np.ndarray, start: np.ndarray, objective: Objective
    ) -> None:
        self.pairs, self.rewards, self.start = pairs, rewards, start
        self.objective, self.num_actions = objective, rewards.shape[1]
        declared = SimpleNamespace(objective=objective, num_actions=self.num_actions)
        masks = np.isfinite(rewards)
        self.spec = replace(
            ModelSpec.of(declared),
            name="ArrayModel",
            has_outcomes=True,
            has_starts=True,
            limited=not masks.all(),
        )
        self.observer = self._observer = _ArrayObserver(self.spec, masks)
        self.layout = self.observer.layout

    def listed(self) -> TabularMdp:
        allowed = np.isfinite(self.rewards)
        rewards, start = np.where(allowed, self.rewards, 0), self.start
        transitions = Transitions(
            counts=allowed.astype(int),
            rewards=rewards,
            lowest=rewards,
            highest=rewards,
            durations=np.ones(rewards.shape),
            metrics=np.empty((*rewards.shape, 0)),
            ends=np.zeros(rewards.shape),
            probabilities=self.pairs,
            truncates=False,
            discount=self.objective.discount,
        )
        return TabularMdp(np.arange(len(start), dtype=float)[:, None], transitions, start, 0)

    def fingerprint(self) -> bytes:
        pairs = self.pairs
        return request_key("", pairs.data, pairs.indices, pairs.indptr, self.rewards, self.start)

    def raw_draw(self, method: str, seeds: Seeds) -> Rows:
        below = self._start_sums
        return 1.0 * below.searchsorted(_uniforms(seeds) * below[-1], "right")[:, None]

    def reset_draws_noise(self) -> bool:
        return bool(np.count_nonzero(self.start) > 1)

    def raw_starts(self) -> tuple[Rows, np.ndarray]:
        return np.arange(len(self.start), dtype=float)[:, None], self.start

    def raw_step(self, seeds: Seeds, states: Rows, actions: np.ndarray) -> Steps:
        first, last, rewards = self._rows(states, actions)
        places = self._sums.searchsorted(self._sums[first] + _uniforms(seeds), "right") - 1
        return _steps(self.pairs.indices[places.clip(first, last - 1)], rewards)

    def raw_outcomes(self, states: Rows, actions: np.ndarray) -> tuple[Steps, np.ndarray]:
        first, last, rewards = (part[:, None] for part in self._rows(states, actions))
        places = first + np.arange((last - first).max(initial=1))
        inside, places = places < last, np.minimum(places, last - 1)
        return _steps(self.pairs.indices[places], rewards * inside), self.pairs.data[
            places
        ] * inside

    def raw_observe(self, states: Rows) -> Rows:
        return states

    def _rows(self, states: Rows, actions: np.ndarray) -> tuple[np.ndarray, ...]:
        pairs = self._observer.indices(states) * self.num_actions + actions
        return self.pairs.indptr[pairs], self.pairs.indptr[pairs + 1], self.rewards.ravel()[pairs]

    @cached_property
    def _sums(self) -> np.ndarray:
        return np.append(0, np.cumsum(self.pairs.data))

    @cached_property
    def _start_sums(self) -> np.ndarray:
        return np.cumsum(self.start)


def _steps(successors: np.ndarray, rewards: np.ndarray) -> Steps:
    return Steps.plain(1.0 * successors[..., None], rewards, *np.zeros((2, *rewards.shape), bool))


def _uniforms(seeds: Seeds) -> np.ndarray:
    """With 53 bits, for rare transitions, and apart from those that a policy draws."""
    return (np.ascontiguousarray(KeyedRng(~seeds).bits(2)).view(np.uint64)[:, 0] >> 11) / 2**53


def _array(name: str, given: Any) -> np.ndarray:
    try:
        return np.asarray(given.toarray() if sparse.issparse(given) else given, float)
    except (TypeError, ValueError):
        raise SteadyError(f"{name} must be an array of numbers, not {given!r:.100}.") from None


def _matrices(name: str, given: Any) -> list[Any]:
    try:
        matrices = [
            sparse.csr_array(m if sparse.issparse(m) else np.asarray(m, float), dtype=float)
            for m in given
        ]
    except (TypeError, ValueError):
        matrices = []
    shapes: set[Any] = {matrix.shape for matrix in matrices}
    if len(shapes) != 1 or len(shape := shapes.pop()) != 2 or shape[0] != shape[1]:
        found = f" Found {len(matrices)} of shape {matrices[0].shape}." if matrices else ""
        raise SteadyError(
            f"{name} must have a square matrix for each action, all of one size, as in "
            f"{name}[action][state, next].{found}"
        )
    return matrices


def _expected(rewards: Any, matrices: list[Any]) -> np.ndarray:
    """The reward of each state and action."""
    states, actions = matrices[0].shape[0], len(matrices)
    listed = isinstance(rewards, list | tuple | np.ndarray)
    if listed and len(rewards) and np.ndim(rewards[0]) == 2:
        each = _matrices("rewards", rewards)
        if (len(each), each[0].shape) == (actions, matrices[0].shape):
            return np.column_stack(
                [p.multiply(r).sum(1) for p, r in zip(matrices, each, strict=True)]
            )
    elif (table := _array("rewards", rewards)).shape in ((states,), (states, actions)):
        return table.reshape(states, -1) + np.zeros(actions)
    raise SteadyError(
        f"With {states:,} states and {actions:,} actions, rewards must have the shape "
        f"({states}, {actions}), ({states},) or ({actions}, {states}, {states})."
    )


def _normalised(pairs: Any, allowed: np.ndarray) -> Any:
    """Rows that sum to exactly 1. Those of forbidden actions are emptied."""
    counts, actions = np.diff(pairs.indptr), allowed.shape[1]
    pairs.data[~np.repeat(allowed.ravel(), counts)] = 0
    sums, negative = pairs.sum(1), pairs.minimum(0).sum(1) < 0
    if (wrong := allowed.ravel() & (negative | ~(abs(sums - 1) <= _ROUNDING))).any():
        pair = int(wrong.argmax())
        problem = (
            "has a negative probability" if negative[pair] else f"sums to {sums[pair]:.8g}, not 1"
        )
        raise SteadyError(f"Row {pair // actions} of transitions[{pair % actions}] {problem}.")
    pairs.data /= np.repeat(np.where(allowed.ravel(), sums, 1), counts)
    pairs.eliminate_zeros()
    return pairs
