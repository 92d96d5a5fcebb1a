"""The policy of the default planner."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ...mdp.transitions import Table, row_max
from ...policy import View
from ...simulation.simulator import Simulator
from ..greedy_policy import GreedyPolicy
from .interpolator import AnchorInterpolator


@dataclass(frozen=True, eq=False)
class Stage:
    """The anchors' action values, with so many steps to go."""

    table: np.ndarray  # finite for forbidden actions too
    stops: np.ndarray  # actions that end the episode for a reward which the model can be asked for
    floor: float  # no state is worth less than this

    @cached_property
    def best(self) -> np.ndarray:
        return continuation_value(self.table, self.stops)


def continuation_value(table: Table, stops: np.ndarray) -> np.ndarray:
    """Each anchor's value if it does not stop."""
    return row_max(table if stops.all() else table[:, ~stops])


def stop_rewards(simulator: Simulator, view: View, stops: np.ndarray) -> Table:
    """A column for each of the `stops`: its reward, or −inf where it is forbidden."""
    rewards = np.full((len(view.allowed), stops.sum()), -np.inf)
    rows, columns = np.nonzero(view.allowed[:, stops])
    if len(rows):
        seeds, actions = np.zeros(len(rows), np.uint64), np.flatnonzero(stops)[columns]
        rewards[rows, columns] = simulator.step(seeds, view.observations[rows], actions).rewards
    return rewards


@dataclass(frozen=True, eq=False)
class AnchorPolicy(GreedyPolicy):
    """Greedy in values interpolated between anchors.

    `charts` and `stages` are listed by steps to go, from 1. The last of each serves for any more.
    """

    observer: Simulator  # pyright: ignore[reportIncompatibleVariableOverride]
    charts: tuple[AnchorInterpolator, ...]
    stages: tuple[Stage, ...]

    @property
    def anchors(self) -> int:
        return sum(len(chart.features) for chart in self.charts)

    @property
    def cost(self) -> float:
        return max(chart.cost for chart in self.charts)

    def continuation_value(self, view: View) -> np.ndarray:
        """The value of each state at the first stage, if it does not stop."""
        return continuation_value(self.values(view, 0), self.stages[-1].stops)

    def values(self, view: View, stage: int) -> Table:
        chart, known = self._at(stage)
        found = chart.find(view)
        if (found >= 0).all():
            return known.table[found]
        stencil = chart.locate(view, self.observer.workers)
        values = stencil.extend(known.table)
        # Past the last anchor, a slight slope would in the end make any action look best.
        if (beyond := chart.beyond(view)).any():
            shortfalls = known.table - known.best[:, None]
            level = stencil.extend(known.best)[beyond]
            values[beyond] = level[:, None] + stencil.average(shortfalls)[beyond]
        best = row_max(np.where(view.allowed & ~known.stops, values, -np.inf))
        bounded = np.maximum(stencil.clip_values(best, known.best), known.floor)
        # All actions move together, so the cap and the floor leave their order alone.
        going = np.isfinite(best)
        values[going] = values[going] - best[going, None] + bounded[going, None]
        values[:, known.stops] = stop_rewards(self.observer, view, known.stops)
        return values

    def norms(self, view: View, stage: int) -> np.ndarray:
        chart = self._at(stage)[0]
        found = chart.find(view)
        if (found >= 0).all():
            return np.ones(len(found))
        return chart.locate(view, self.observer.workers).norms

    def _at(self, stage: int) -> tuple[AnchorInterpolator, Stage]:
        to_go = (self.observer.spec.objective.limit or 1) - stage
        return self.charts[:to_go][-1], self.stages[:to_go][-1]
