"""`read_pomdp`: a model from a file."""

from os import PathLike
from pathlib import Path

import numpy as np

from ...objectives import Objective
from ..tabular import OutcomeTable, TabularModel
from .criterion import Criterion
from .parser import Tables, parse
from .pomdp import Pomdp


class Mdp(TabularModel):
    """An `.mdp` file, or a `.pomdp` file with its state in view."""

    def __init__(self, tables: Tables, criterion: Criterion) -> None:
        head = tables.preamble
        super().__init__(_without_observations(tables), head.start, head.actions.names)
        self.state_names, self.criterion = head.states.names, criterion

    @property
    def objective(self) -> Objective:
        return self.criterion.objective


def read_pomdp(
    path: str | PathLike[str],
    *,
    discount: float | None = None,
    horizon: int | None = None,
    fully_observed: bool = False,
) -> Pomdp | Mdp:
    """The model in a Cassandra `.pomdp` or `.mdp` file. Costs become negative rewards.

    Args:
        discount: replaces the file's. Where that is 1 or missing, give this or `horizon`.
        horizon: makes the objective a `FiniteHorizon` of so many steps.
        fully_observed: gives a POMDP's underlying MDP, in which the state is seen.

    Returns:
        A model. `plan` solves a POMDP over its beliefs.

    >>> text = "discount: 0.5 values: reward states: 1 actions: 2 T: * identity R: 1 : * : * 3"
    >>> _ = Path("one.mdp").write_text(text)
    >>> round(sr.plan(sr.read_pomdp("one.mdp")).value.mean, 6)
    6.0
    """
    tables = parse(Path(path))
    criterion = Criterion(tables.preamble.discount if discount is None else discount, horizon)
    if fully_observed or tables.preamble.observations is None:
        return Mdp(tables, criterion)
    return Pomdp(tables, criterion)


def _without_observations(tables: Tables) -> OutcomeTable:
    """One outcome for each end state, with the reward averaged over the observations."""
    joint = tables.outcomes
    first = np.flatnonzero(np.diff(joint.pairs, prepend=-1) | np.diff(joint.successors, prepend=-1))
    probabilities = np.add.reduceat(joint.probabilities, first)
    weights = joint.probabilities / np.repeat(
        probabilities, np.diff(first, append=len(joint.pairs))
    )
    rewards = np.add.reduceat(weights * joint.rewards, first)
    return OutcomeTable(
        joint.pairs[first], probabilities, joint.successors[first], rewards, joint.terminated[first]
    )
