"""The policy of dynamic programming on listed states."""

import warnings
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from jaxtyping import Bool, Float

from ..approximation.rows import Lookup, Rows
from ..approximation.scaling import Frame
from ..mdp.listing import TabularMdp
from ..mdp.transitions import Table
from ..policy import View
from ..simulation.simulator import Simulator
from .greedy_policy import GreedyPolicy
from .lavier.anchor_policy import AnchorPolicy, Stage
from .lavier.interpolator import AnchorInterpolator


@dataclass(frozen=True, eq=False)
class TablePolicy(GreedyPolicy):
    """Greedy in a table of action values. Other states are interpolated between those listed.

    `tables` are in order of steps to go, from 1, and the last serves for any more. A forbidden
    action has the value of the best one.
    """

    observer: Simulator  # pyright: ignore[reportIncompatibleVariableOverride]
    observations: Rows
    features: Rows
    allowed: Bool[np.ndarray, "states actions"]
    frame: Frame
    tables: Float[np.ndarray, "stages states actions"]

    def values(self, view: View, stage: int) -> Table:
        rows = self._lookup.find(view.observations)
        values = self.tables[self.stage_index(stage, len(self.tables)), rows]
        if (unlisted := rows < 0).any():
            values[unlisted] = self._interpolating.values(view.take(unlisted), stage)
        return values

    def norms(self, view: View, stage: int) -> np.ndarray:
        return np.where(self._lookup.find(view.observations) < 0, np.inf, 1.0)

    def q(self, observations: Any, time: int | None = None) -> Table:
        self._warn_of_unlisted(self.observer.read(observations))
        return super().q(observations, time)

    def _view(self, observations: Any, allowed: Any) -> View:
        self._warn_of_unlisted(view := super()._view(observations, allowed))
        return view

    def _warn_of_unlisted(self, view: View) -> None:
        if (self._lookup.find(view.observations) < 0).any():
            warnings.warn(
                f"Some observations are not among the {len(self.observations):,} states that this "
                "policy lists, so their values are interpolated and their actions may be poor. "
                "Their extrapolation is infinite. To list them, let `reset` reach them.",
                stacklevel=3,
            )

    @cached_property
    def _lookup(self) -> Lookup:
        return Lookup.of(self.observations)

    @cached_property
    def _interpolating(self) -> AnchorPolicy:
        interpolator = AnchorInterpolator(
            self.observations, self.features, self.allowed, self.frame
        )
        no_stops = np.zeros(self.allowed.shape[1], bool)
        stages = tuple(Stage(table, no_stops, table.max(1).min()) for table in self.tables)
        return AnchorPolicy(self.observer, (interpolator,), stages)


def table_policy(simulator: Simulator, mdp: TabularMdp, tables: list[Table]) -> TablePolicy:
    view, filled = simulator.view(mdp.states), np.stack(tables)
    best = filled.max(2, keepdims=True, where=view.allowed, initial=-np.inf)
    np.copyto(filled, best, where=~view.allowed)
    return TablePolicy(simulator, *view, Frame.of(view.features, view.features), filled)
