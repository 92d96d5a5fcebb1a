"""The policy of dynamic programming on listed states."""

import numpy as np

from ..mdp.tabular import TabularMdp
from ..mdp.transitions import Table, Transitions
from ..simulation.simulator import Simulator
from .lavier.anchor_policy import AnchorPolicy, Stage
from .lavier.interpolator import AnchorInterpolator


def table_policy(simulator: Simulator, mdp: TabularMdp, tables: list[Table]) -> AnchorPolicy:
    view = simulator.view(mdp.states)
    stages = tuple(_stage(mdp.branches, table) for table in tables)
    return AnchorPolicy(simulator, (AnchorInterpolator.of(view, view.features),), stages)


def _stage(branches: Transitions, table: Table) -> Stage:
    best = branches.best(table)
    filled = np.where(branches.allowed, table, best[:, None])
    return Stage(filled, stops=np.zeros(table.shape[1], bool), floor=float(best.min()))
