"""The policy of dynamic programming on listed states."""

import warnings
from functools import cached_property
from typing import Any

import equinox as eqx
import jax
import numpy as np
from jaxtyping import Float

from ..approximation.rows import Lookup
from ..arrays import namespace
from ..mdp.listing import TabularMdp
from ..mdp.transitions import Table
from ..policy import Observer, Policy, View
from ..simulation.simulator import Simulator
from .greedy_policy import GreedyPolicy, on_device
from .lavier.anchor_policy import AnchorPolicy, Stage
from .lavier.interpolator import AnchorSet


class TablePolicy(GreedyPolicy, eqx.Module):
    """Greedy in a table of action values. On the host, it interpolates for unlisted states.

    `tables` are in order of steps to go, from 1, and the last serves for any more. A forbidden
    action has the value of the best one.
    """

    observer: Observer  # pyright: ignore[reportIncompatibleVariableOverride]
    states: AnchorSet
    tables: Float[np.ndarray, "stages states actions"]
    lookup: Lookup = eqx.field(init=False, repr=False)

    def __post_init__(self) -> None:
        self.lookup = Lookup.of(self.states.observations)

    @property
    def traceable(self) -> bool:
        return True

    def for_rollouts(self) -> Policy:
        return on_device(self)

    def values(self, view: View, stage: int) -> Table:
        with jax.enable_x64():
            rows = self.lookup.find(view.observations)
            xp, unlisted = namespace(rows), rows < 0
            values = xp.asarray(self.tables)[self.stage_index(stage, len(self.tables)), rows]
            if xp is not np:
                return xp.where(unlisted[:, None], np.nan, values)
        if unlisted.any():
            values[unlisted] = self._interpolating.values(view.take(unlisted), stage)
        return values

    def norms(self, view: View, stage: int) -> np.ndarray:
        with jax.enable_x64():
            rows = self.lookup.find(view.observations)
            return namespace(rows).where(rows < 0, np.inf, 1.0)

    def q(self, observations: Any, time: int | None = None) -> Table:
        self._warn_of_unlisted(self.observer.read(observations))
        return super().q(observations, time)

    def _view(self, observations: Any, allowed: Any) -> View:
        self._warn_of_unlisted(view := super()._view(observations, allowed))
        return view

    def _warn_of_unlisted(self, view: View) -> None:
        on_host = namespace(view.observations) is np
        if on_host and (self.lookup.find(view.observations) < 0).any():
            warnings.warn(
                f"Some observations are not among the {self.tables.shape[1]:,} states that this "
                "policy lists, so their values are interpolated and their actions may be poor. "
                "Their extrapolation is infinite. To list them, let `reset` reach them.",
                stacklevel=3,
            )

    @cached_property
    def _interpolating(self) -> AnchorPolicy:
        no_stops = np.zeros(self.tables.shape[2], bool)
        stages = tuple(Stage(table, no_stops, table.max(1).min()) for table in self.tables)
        return AnchorPolicy(self.observer, (self.states,), stages)


def table_policy(simulator: Simulator, mdp: TabularMdp, tables: list[Table]) -> TablePolicy:
    view, filled = simulator.view(mdp.states), np.stack(tables)
    best = filled.max(2, keepdims=True, where=view.allowed, initial=-np.inf)
    np.copyto(filled, best, where=~view.allowed)
    return TablePolicy(simulator, AnchorSet.of(view, view.features), filled)
