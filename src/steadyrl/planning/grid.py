"""Any small action space as a list of actions, for the planners that try every one."""

import math
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
from jax.tree_util import register_dataclass

from ..arrays import cut, namespace, select
from ..errors import SteadyError
from ..jobs.job import Job
from ..layout import Layout, Rows
from ..policy import Observer, Policy, View
from ..simulation.environment import Steps
from ..simulation.noise import Seeds
from ..simulation.simulator import Simulator
from ..spaces import Choice, Space
from ..spec import ModelSpec
from .greedy_policy import GreedyPolicy

# Whole numbers are all listed if they make no more actions than this.
MOST_ACTIONS = 4096


@dataclass(frozen=True)
class Grid:
    """Every combination of some values for each number of an action.

    With `points`, a real number takes that many between its allowed ends, and so does a whole
    number that has more.
    """

    space: Space
    points: int

    @cached_property
    def counts(self) -> list[float]:
        """Of each number's values, and infinite where they cannot be listed."""
        return [self.points if self._spaced(count) else count for count in self._whole_counts]

    @property
    def size(self) -> float:
        return math.prod(self.counts)

    def actions(self, indices: Any, allowed: Any) -> Any:
        """Those at these places, one for each row of `allowed`."""
        xp, (low, high) = namespace(indices, allowed), self._ends(allowed)
        places = xp.asarray(np.indices(list(map(int, self.counts))).reshape(self.space.size, -1).T)[
            indices
        ]
        spaced = np.array(list(map(self._spaced, self._whole_counts)))
        between = low + (high - low) * places / np.maximum(np.array(self.counts) - 1, 1)
        between = xp.where(self._whole, xp.round(between), between).clip(low, high)
        flat = xp.where(spaced, between, self._ends(self.space.unlimited[None])[0] + places)
        return (flat.astype(int) if self.space.whole else flat).reshape(-1, *self.space.shape)

    def mask(self, allowed: Any) -> Any:
        xp, count = namespace(allowed), int(self.size)
        rows = xp.repeat(allowed, count, 0)
        actions = self.actions(xp.tile(xp.arange(count), len(allowed)), rows)
        return self.space.permits(actions, rows).reshape(len(allowed), count)

    def _spaced(self, count: float) -> bool:
        return 0 < self.points < count and self._bounded

    @cached_property
    def _bounded(self) -> bool:
        return bool(np.isfinite(self.space.unlimited).all())

    @cached_property
    def _whole(self) -> np.ndarray:
        return np.concatenate([np.full(leaf.size, leaf.whole) for leaf in self.space.leaves()])

    @cached_property
    def _whole_counts(self) -> list[float]:
        low, high = self._ends(self.space.unlimited[None])
        return np.where(self._whole, high[0] - low[0] + 1, np.inf).tolist()

    def _ends(self, allowed: Any) -> tuple[Any, Any]:
        xp, leaves, ends = namespace(allowed), self.space.leaves(), []
        for leaf, rows in zip(
            leaves, cut(allowed, [leaf.width for leaf in leaves], 1), strict=True
        ):
            if isinstance(leaf, Choice):
                ends.append(
                    np.multiply.outer([[0], [1]] * np.ones(len(rows)), np.array(leaf.counts) - 1)
                )
            else:
                ends.append(leaf.ends(rows))  # type: ignore[attr-defined]
        low, high = (xp.concatenate(side, 1) for side in zip(*ends, strict=True))
        return low, high


@register_dataclass
@dataclass(frozen=True, eq=False)
class GridObserver(Observer):
    """A model's observer, with the places on a grid for actions."""

    own: Observer
    points: int = field(metadata={"static": True})

    @cached_property
    def grid(self) -> Grid:
        return Grid(self.own.spec.actions, self.points)

    @cached_property
    def spec(self) -> ModelSpec:  # pyright: ignore[reportIncompatibleVariableOverride]
        # As if it had `observe`, so that no planner asks it for the reward of stopping.
        return replace(self.own.spec, actions=Choice(int(self.grid.size)), observes=True)

    @property
    def layout(self) -> Layout:  # pyright: ignore[reportIncompatibleVariableOverride]
        return self.own.layout

    @property
    def traceable(self) -> bool:  # pyright: ignore[reportIncompatibleVariableOverride]
        return self.own.traceable

    def features(self, observations: Any) -> Any:
        return self.own.features(observations)

    def allowed(self, observations: Any) -> Any:
        return self.grid.mask(self.own.allowed(observations))

    def stop_rewards(self, view: View, stops: np.ndarray) -> Any:
        return namespace(view.allowed).full(view.allowed.shape, -np.inf)


class GridSimulator(Simulator):
    """A simulator that takes places on a grid for actions."""

    def __init__(self, own: Simulator, points: int) -> None:
        self._own, self.layout, self.speed, self.workers = own, own.layout, own.speed, own.workers
        self.observer = observer = GridObserver(own.observer, points)
        self.spec, self._grid = observer.spec, observer.grid

    @property
    def calls(self) -> int:  # pyright: ignore[reportIncompatibleVariableOverride]
        return self._own.calls

    @property
    def timed(self) -> bool:  # pyright: ignore[reportIncompatibleVariableOverride]
        return self._own.timed

    @property
    def metric_names(self) -> tuple[str, ...]:
        return self._own.metric_names

    def clock(self) -> float:
        return self._own.clock()

    def fingerprint(self) -> bytes:
        return self._own.fingerprint()

    def step(self, seeds: Seeds, states: Rows, actions: np.ndarray) -> Steps:
        return self._own.step(seeds, states, self._actions(states, actions))

    def branch(self, seeds: Seeds, states: Rows, actions: np.ndarray) -> Steps:
        return self._own.branch(seeds, states, self._actions(states, actions))

    def outcomes(self, states: Rows, actions: np.ndarray) -> tuple[Steps, np.ndarray]:
        return self._own.outcomes(states, self._actions(states, actions))

    def raw_draw(self, method: str, seeds: Seeds) -> Rows:
        return self._own.raw_draw(method, seeds)

    def reset_draws_noise(self) -> bool:
        return self._own.reset_draws_noise()

    def raw_starts(self) -> tuple[Rows, np.ndarray]:
        return self._own.raw_starts()

    def raw_observe(self, states: Rows) -> Rows:
        return self._own.observe(states)

    def raw_step(self, seeds: Seeds, states: Rows, actions: np.ndarray) -> Steps:
        return self._own.raw_step(seeds, states, self._actions(states, actions))

    def raw_outcomes(self, states: Rows, actions: np.ndarray) -> tuple[Steps, np.ndarray]:
        return self._own.raw_outcomes(states, self._actions(states, actions))

    def _actions(self, states: Rows, indices: np.ndarray) -> np.ndarray:
        return self._grid.actions(indices, self._own.observer.mask(self._own.observe(states)))


@register_dataclass
@dataclass(frozen=True, eq=False)
class GridPolicy(GreedyPolicy):
    """A policy that was planned on a grid, for the model itself."""

    planned: Any

    @property
    def observer(self) -> Observer:  # pyright: ignore[reportIncompatibleVariableOverride]
        return self.planned.observer.own

    @property
    def traceable(self) -> bool:
        return self.planned.traceable

    @property
    def cost(self) -> float:
        return self.planned.cost

    @property
    def listed_observations(self) -> Rows | None:
        return self.planned.listed_observations

    def for_rollouts(self) -> Policy | None:
        planned = self.planned.for_rollouts()
        return planned and GridPolicy(planned)

    def decide(self, view: View, memory: Any, time: Any, rng: Any) -> tuple[Any, Any]:
        indices, memory = self.planned.decide(self._on_grid(view), memory, time, rng)
        actions = self.planned.observer.grid.actions(indices, view.allowed)
        return select(indices < 0, self.observer.spec.actions.invalid, actions), memory

    def values(self, view: View, stage: int) -> Any:
        return self.planned.values(self._on_grid(view), stage)

    def norms(self, view: View, stage: int) -> Any:
        return self.planned.norms(self._on_grid(view), stage)

    def _on_grid(self, view: View) -> View:
        return view._replace(allowed=self.planned.observer.grid.mask(view.allowed))


def on_grid(job: Job, points: int = 0) -> Job:
    """The job with a single choice for its action. Without `points`, no action is left out."""
    spec = job.simulator.spec
    if spec.hidden_state is None:
        raise SteadyError(
            f"{spec.name} has `observe`. Set hidden_state = False if an observation tells all that "
            "matters about the state. Otherwise use the default method."
        )
    if spec.hidden_state:
        raise SteadyError(f"{spec.name} has hidden state. Use the default method, or `learn`.")
    if spec.num_actions:
        return job
    if Grid(spec.actions, points).size > MOST_ACTIONS:
        raise SteadyError(
            f"{spec.name} has {spec.actions}, and this method tries at most {MOST_ACTIONS:,} "
            "actions one by one. Use the default method."
        )
    return job.but(environment=GridSimulator(job.simulator, points), start=None)


def off_grid(policy: Any) -> Any:
    """A planned policy, for the model's own actions."""
    return GridPolicy(policy) if isinstance(policy.observer, GridObserver) else policy
