"""The policy of dynamic programming on listed states."""

import warnings
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import jax
import numpy as np
from jax.tree_util import register_dataclass
from jaxtyping import Float

from ...approximation.rows import Lookup
from ...arrays import namespace
from ...mdp.listing import TabularMdp
from ...mdp.transitions import Table
from ...policy import Observer, Policy, View
from ...simulation.simulator import Simulator
from ..greedy_policy import GreedyPolicy, on_device
from .anchor_policy import AnchorPolicy, Stage
from .interpolator import AnchorSet


@register_dataclass
@dataclass(frozen=True, eq=False)
class TableLookup(GreedyPolicy):
    """A `TablePolicy` on its listed states alone. The values of any other state are NaN."""

    observer: Observer  # pyright: ignore[reportIncompatibleVariableOverride]
    lookup: Lookup
    tables: Float[np.ndarray, "stages states actions"]

    @property
    def traceable(self) -> bool:
        return True

    def values(self, view: View, stage: int) -> Table:
        with jax.enable_x64():
            rows = self.lookup.find(view.observations)
            xp, index = namespace(rows), self.stage_index(stage, len(self.tables))
            return xp.where(rows[:, None] < 0, np.nan, xp.asarray(self.tables)[index, rows])

    def norms(self, view: View, stage: int) -> np.ndarray:
        with jax.enable_x64():
            rows = self.lookup.find(view.observations)
            return namespace(rows).where(rows < 0, np.inf, 1.0)


@register_dataclass
@dataclass(frozen=True, eq=False)
class TablePolicy(GreedyPolicy):
    """Greedy in a table of action values. On the host, it interpolates for unlisted states.

    `tables` are in order of steps to go, from 1, and the last serves for any more. A forbidden
    action has the value of the best one.
    """

    observer: Observer  # pyright: ignore[reportIncompatibleVariableOverride]
    states: AnchorSet
    tables: Float[np.ndarray, "stages states actions"]

    @property
    def traceable(self) -> bool:
        return True

    @property
    def listed_observations(self) -> np.ndarray:
        return self.states.observations

    def for_rollouts(self) -> Policy:
        return on_device(self._listed)

    def values(self, view: View, stage: int) -> Table:
        values = self._listed.values(view, stage)
        if namespace(values) is np and (unlisted := np.isnan(values[:, 0])).any():
            values[unlisted] = self._interpolating.values(view.take(unlisted), stage)
        return values

    def norms(self, view: View, stage: int) -> np.ndarray:
        return self._listed.norms(view, stage)

    def q(self, observations: Any, time: int | None = None) -> Table:
        self._warn_of_unlisted(self.observer.read(observations), stacklevel=3)
        return super().q(observations, time)

    def _view(self, observations: Any, allowed: Any) -> View:
        self._warn_of_unlisted(view := super()._view(observations, allowed), stacklevel=5)
        return view

    def _warn_of_unlisted(self, view: View, stacklevel: int) -> None:
        if namespace(view.observations) is np and np.isinf(self.norms(view, 0)).any():
            warnings.warn(
                f"Some observations are not among the {self.tables.shape[1]:,} states that this "
                "policy lists, so their values are interpolated and their actions may be poor. "
                "Their extrapolation is infinite. To list them, let `reset` reach them.",
                stacklevel=stacklevel,
            )

    @cached_property
    def _listed(self) -> TableLookup:
        return TableLookup(self.observer, Lookup.of(self.states.observations), self.tables)

    @cached_property
    def _interpolating(self) -> AnchorPolicy:
        no_stops = np.zeros(self.tables.shape[2], bool)
        stages = tuple(Stage(table, no_stops, table.max(1).min()) for table in self.tables)
        return AnchorPolicy(self.observer, (self.states,), stages)


def table_policy(simulator: Simulator, mdp: TabularMdp, tables: list[Table]) -> TablePolicy:
    view, filled = simulator.view(mdp.states), np.stack(tables)
    best = filled.max(2, keepdims=True, where=view.allowed, initial=-np.inf)
    np.copyto(filled, best, where=~view.allowed)
    return TablePolicy(simulator.observer, AnchorSet.of(view, view.features), filled)
