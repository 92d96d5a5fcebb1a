"""The policy of LAVIER: greedy in action values that are interpolated between anchors."""

from abc import abstractmethod
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.tree_util import register_dataclass

from ... import xla
from ...arrays import namespace, take
from ...mdp.transitions import Table, row_max
from ...policy import Observer, Policy, View
from ..greedy_policy import GreedyPolicy, in_float64, on_device
from .interpolator import AnchorInterpolator, AnchorSet, pad_rows


@register_dataclass
@dataclass(frozen=True, eq=False)
class Stage:
    """The anchors' action values, with so many steps to go."""

    table: Table  # finite for forbidden actions too
    stops: np.ndarray  # actions that end the episode for a reward which the model can be asked for
    floor: float  # no state's value is below this

    @cached_property
    def best(self) -> np.ndarray:
        return continuation_value(self.table, self.stops)

    def values(self, interpolator: AnchorInterpolator, view: View) -> Table:
        """The action values of any states, except those of the actions that stop."""
        xp, stencil = namespace(view.features), interpolator.locate(view)
        # Past the last anchor, a slight slope would in the end make any action look best.
        level = stencil.extend(self.best) - stencil.average(self.best)
        averaged = stencil.average(self.table) + level[:, None]
        values = xp.where(interpolator.beyond(view)[:, None], averaged, stencil.extend(self.table))
        best = row_max(xp.where(view.allowed & ~self.stops, values, -np.inf))
        continues = best > -np.inf
        best = xp.where(continues, best, 0)
        bounded = xp.maximum(stencil.clip_values(best, self.best), self.floor)
        # All actions move together, so the cap and the floor leave their order alone.
        return xp.where(continues[:, None], values - best[:, None] + bounded[:, None], values)


def continuation_value(table: Table, stops: np.ndarray) -> np.ndarray:
    """Each row's value if it does not stop."""
    return row_max(namespace(table, stops).where(stops & ~stops.all(), -np.inf, table))


@dataclass(frozen=True, eq=False)
class _Interpolating(GreedyPolicy):
    observer: Observer  # pyright: ignore[reportIncompatibleVariableOverride]

    def values(self, view: View, stage: int) -> Table:
        policy = self._serving(view)
        stops = policy._stops(stage)
        rewards = None if stops is None else self.observer.stop_rewards(view, stops)
        with in_float64(view) as view:
            values = policy._apply(stage, lambda interpolator, at: at.values(interpolator, view))
            return values if rewards is None else namespace(values).where(stops, rewards, values)

    def norms(self, view: View, stage: int) -> np.ndarray:
        policy = self._serving(view)
        with in_float64(view) as view:
            return policy._apply(stage, lambda interpolator, _: interpolator.locate(view).norms)

    def _serving(self, view: View) -> "_Interpolating":
        """The form of this policy that suits a view: on the host, or in a trace."""
        return self

    @abstractmethod
    def _stops(self, stage: int) -> np.ndarray | None:
        """Which actions stop at this stage, or None if the model need not be asked."""

    @abstractmethod
    def _apply(self, stage: int, function: Callable[[AnchorInterpolator, Stage], Any]) -> Any:
        """Call a function with the interpolator and the values that serve this stage."""


@register_dataclass
@dataclass(frozen=True, eq=False)
class AnchorPolicy(_Interpolating):
    """Greedy in values interpolated between anchors.

    Both tuples are in order of steps to go, from 1. The last of each serves for any more.
    """

    anchor_sets: tuple[AnchorSet, ...]
    stages: tuple[Stage, ...]

    @property
    def anchors(self) -> int:
        return sum(len(anchors.features) for anchors in self.anchor_sets)

    @property
    def cost(self) -> float:
        return max(anchors.cost for anchors in self.anchor_sets)

    def continuation_value(self, view: View) -> np.ndarray:
        """The value of each state at the first stage, if it does not stop."""
        return continuation_value(self.values(view, 0), self.stages[-1].stops)

    @property
    def traceable(self) -> bool:
        # A stack serves one stage at a time, whereas episodes side by side differ in their clocks.
        return len(self.stages) == len(self.anchor_sets)

    def for_rollouts(self) -> Policy | None:
        # On a CPU the host shares the simplex among the cores, and compiles it only once.
        return on_device(self.stacked) if self.traceable and not xla.on_cpu() else None

    @cached_property
    def stacked(self) -> "StackedAnchorPolicy":
        """The same policy in few arrays of few shapes, which a traced stage can index."""
        groups, places = defaultdict(list), []
        for anchors, stage in zip(self.anchor_sets, self.stages, strict=True):
            count = anchors.settings.capacity(len(stage.table))
            pair = (
                anchors.interpolator.padded(count),
                replace(stage, table=pad_rows(stage.table, count)),
            )
            shapes = tuple(map(np.shape, jax.tree.leaves(pair)))
            groups[shapes].append(pair)
            places.append((list(groups).index(shapes), len(groups[shapes]) - 1))
        stacks = [jax.tree.map(lambda *parts: np.stack(parts), *same) for same in groups.values()]
        stops = np.stack([stage.stops for stage in self.stages])
        return StackedAnchorPolicy(
            self.observer, stacks, np.array(places, np.int32), stops if stops.any() else None
        )

    def _serving(self, view: View) -> _Interpolating:
        return self if namespace(view.features) is np else self.stacked

    def _stops(self, stage: int) -> np.ndarray | None:
        stops = self.stages[self.stage_index(stage, len(self.stages))].stops
        return stops if stops.any() else None

    def _apply(self, stage: int, function: Callable[[AnchorInterpolator, Stage], Any]) -> Any:
        index = self.stage_index(stage, len(self.stages))
        return function(self.anchor_sets[: index + 1][-1].interpolator, self.stages[index])


@register_dataclass
@dataclass(frozen=True, eq=False)
class StackedAnchorPolicy(_Interpolating):
    """An `AnchorPolicy` for compiled loops. Stages whose anchors span alike share a stack."""

    stacks: list[tuple[AnchorInterpolator, Stage]]
    places: np.ndarray  # for each number of steps to go, a stack and a row of it
    stops: np.ndarray | None

    @property
    def traceable(self) -> bool:
        return True

    def _stops(self, stage: int) -> Any:
        index = self.stage_index(stage, len(self.places))
        return None if self.stops is None else jnp.asarray(self.stops)[index]

    def _apply(self, stage: int, function: Callable[[AnchorInterpolator, Stage], Any]) -> Any:
        places, stacks = jax.tree.map(jnp.asarray, (self.places, self.stacks))
        stack, row = places[self.stage_index(stage, len(places))]
        branches = [partial(lambda pair: function(*take(pair, row)), pair) for pair in stacks]
        return jax.lax.switch(stack, branches)


def without_clock(policy: AnchorPolicy) -> AnchorPolicy:
    """An episodic policy that always acts as at the start, and so does not need the time."""
    staged = policy.observer.spec.objective.staged
    return policy if staged else replace(policy, stages=policy.stages[-1:])
