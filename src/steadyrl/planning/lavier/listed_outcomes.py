"""Dynamic programming where all states are anchors, and the model lists its `outcomes`."""

from functools import partial

import numpy as np

from ...approximation.rows import distinct
from ...jobs.job import Job
from ...mdp.listing import TabularMdp
from ...mdp.tabular import Optimum, solve_tabular
from ...simulation.intervals import Estimate, Returns
from ...simulation.simulator import Simulator
from ..job import Plan, Round
from .table_policy import table_policy


def solved(job: Job, mdp: TabularMdp) -> Plan:
    """The optimal plan for listed `outcomes`."""
    simulator, spec = job.simulator, job.simulator.spec
    job.report(f"solving {len(mdp.states):,} states")
    optimum = solve_tabular(mdp.priced(job.prices), spec.objective)
    random = np.count_nonzero(mdp.start) > 1 or simulator.reset_draws_noise()
    sampled = random and not spec.has_starts
    value = _policy_value(simulator, mdp, optimum, mdp.draws if sampled else 0)
    only = Round(len(mdp.states), simulator.calls, job.seconds, value)
    stopped = f"solved all {len(mdp.states):,} reachable states"
    if sampled:
        stopped += (
            f", from {mdp.draws:,} draws of `reset`; these may miss a first state that is "
            f"rarer than 1 in {mdp.draws // 3:,}, so give `starts` for an exact value"
        )
    policy = table_policy(simulator, mdp, optimum.tables)
    return Plan(
        policy, (only,), stopped, value=value, replan=partial(tabulated, simulator, mdp, stopped)
    )


def tabulated(simulator: Simulator, mdp: TabularMdp, stopped: str, job: Job) -> Plan:
    """The optimal plan for these transitions, at the job's prices."""
    tables = solve_tabular(mdp.priced(job.prices), simulator.spec.objective).tables
    only = Round(len(mdp.states), simulator.calls, job.seconds)
    return Plan(
        table_policy(simulator, mdp, tables),
        (only,),
        stopped,
        replan=partial(tabulated, simulator, mdp, stopped),
    )


def _policy_value(
    simulator: Simulator, mdp: TabularMdp, optimum: Optimum, draws: int
) -> Estimate | None:
    """The value from the start, or None where only a simulation can tell."""
    tables, values, exact = optimum
    if not exact or mdp.transitions.truncates:
        return None
    # The policy has one row of action values for all the states that look alike.
    places, inverse = distinct(simulator.view(mdp.states).observations)
    if len(places) < len(values) and not all(np.allclose(t, t[places[inverse]]) for t in tables):
        return None
    mean = float(mdp.start @ values)
    if not draws:
        return Estimate.exact(mean)
    # A first state that was drawn only once suggests others that were never listed (Good–Turing).
    counts = np.rint(mdp.start * draws).astype(int)
    restarts = simulator.spec.objective.continuing and mdp.transitions.ends.any()
    if restarts or (counts == 1).any():
        return None
    return Estimate.of(Returns(np.repeat(values, counts), steps=0))
