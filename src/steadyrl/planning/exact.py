"""Exact dynamic programming."""

from dataclasses import dataclass

import numpy as np

from ..errors import SteadyError
from ..jobs.job import Job
from ..mdp.listing import count_outcomes, find_starts, given_listing, list_states
from ..mdp.tabular import tables_kept
from ..simulation.noise import draw_seeds
from .grid import on_grid
from .job import Plan, Planner
from .lavier.listed_outcomes import solved

# Draws of `reset` that stand for the first states of a model without `starts`. With 95%
# confidence, n draws hold any state whose probability is above 3 / n.
_START_DRAWS = 65_536
# A model that still finds new states this many steps from the start is taken to be unbounded.
_DEEPEST = 20_000
# Bytes for a transition (a probability and an index), and for a number in a table.
_TRANSITION, _NUMBER = 12, 8
# Copies of each state and of each action's value that solving holds at once.
_COPIES = 8


@dataclass(frozen=True)
class Exact(Planner):
    """The optimal policy of a model with `outcomes` and finitely many reachable states.

    Attributes:
        gigabytes: the most memory for the tables. A larger problem is refused as soon as the
            search for states shows that it is larger.

    >>> model = sr.problems.LostSales(lead_time=1)
    >>> round(sr.plan(model, sr.Exact()).value.mean, 2)
    -4.04
    """

    gigabytes: float = 2.0

    semi_markov = True

    def step(self, job: Job, state: None) -> Plan:
        job = on_grid(job)
        simulator, spec = job.simulator, job.simulator.spec
        if not spec.has_outcomes:
            raise SteadyError(
                f"Exact planning needs {spec.name}.outcomes(state, action), which lists every "
                "result with its probability. Add it, or use the default method, which samples."
            )
        if mdp := given_listing(simulator):
            return solved(job, mdp)
        starts = find_starts(simulator, _START_DRAWS, job.rng(0))
        others = starts.states
        if spec.has_sampler:
            others = simulator.sample(draw_seeds(job.rng(1), _START_DRAWS))
        outcomes = count_outcomes(simulator, starts.states)
        per_action = outcomes * _TRANSITION + (_COPIES + tables_kept(spec.objective)) * _NUMBER
        per_state = spec.num_actions * per_action + _COPIES * _NUMBER * simulator.layout.width
        most = int(self.gigabytes * 1e9 / per_state)

        def fits(states: int, depth: int) -> bool:
            job.report(f"listing states: {states:,} so far")
            if job.seconds_left < 0 or states * spec.num_actions > (job.budget.calls or np.inf):
                raise SteadyError(
                    "The budget is too small to list every state. Use the default method."
                )
            return states <= most and depth <= _DEEPEST

        mdp = list_states(simulator, starts, others, None, fits)
        if mdp is None:
            raise SteadyError(
                f"{spec.name} has too many states to solve exactly: more than the {most:,} "
                f"that fit in {self.gigabytes:g} GB of memory, or new ones after {_DEEPEST:,} "
                "steps. Use the default method, bound the state, or raise Exact(gigabytes=...)."
            )
        return solved(job, mdp)
