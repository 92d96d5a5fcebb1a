"""Exact dynamic programming."""

from dataclasses import dataclass

import numpy as np

from ..approximation.rows import distinct
from ..errors import SteadyError
from ..jobs.job import Job
from ..mdp.listing import TabularMdp, count_outcomes, find_starts, list_states
from ..mdp.tabular import Optimum, solve_tabular, tables_kept
from ..simulation.intervals import Estimate, Returns
from ..simulation.noise import draw_seeds
from ..simulation.simulator import Simulator
from .job import Plan, Planner, Round
from .lavier.table_policy import table_policy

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
    """

    gigabytes: float = 2.0

    def step(self, job: Job, state: None) -> Plan:
        simulator, spec = job.simulator, job.simulator.spec
        if not spec.has_outcomes:
            raise SteadyError(
                f"Exact planning needs {spec.name}.outcomes(state, action), which lists every "
                "result with its probability. Add it, or use the default method, which samples."
            )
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
        job.report(f"solving {len(mdp.states):,} states")
        optimum = solve_tabular(mdp, spec.objective)
        sampled = not spec.has_starts and (len(starts.states) > 1 or simulator.reset_draws_noise())
        value = _policy_value(simulator, mdp, optimum, sampled)
        only = Round(len(mdp.states), simulator.calls, job.seconds, value)
        stopped = f"solved all {len(mdp.states):,} reachable states"
        if sampled:
            stopped += (
                f", from {_START_DRAWS:,} draws of `reset`; these may miss a first state that is "
                f"rarer than 1 in {_START_DRAWS // 3:,}, so give `starts` for an exact value"
            )
        return Plan(table_policy(simulator, mdp, optimum.tables), (only,), stopped, value)


def _policy_value(
    simulator: Simulator, mdp: TabularMdp, optimum: Optimum, sampled: bool
) -> Estimate | None:
    """The value from the start, or None where only a simulation can tell."""
    tables, values = optimum
    if values is None or mdp.transitions.truncates:
        return None
    # The policy has one row of action values for all the states that look alike.
    places, inverse = distinct(simulator.view(mdp.states).observations)
    if len(places) < len(values) and not all(np.allclose(t, t[places[inverse]]) for t in tables):
        return None
    mean = float(mdp.start @ values)
    if not sampled:
        return Estimate.exact(mean)
    # A first state that was drawn only once suggests others that were never listed (Good–Turing).
    counts = np.rint(mdp.start * _START_DRAWS).astype(int)
    restarts = simulator.spec.objective.continuing and mdp.transitions.ends.any()
    if restarts or (counts == 1).any():
        return None
    return Estimate.of(Returns(np.repeat(values, counts), steps=0))
