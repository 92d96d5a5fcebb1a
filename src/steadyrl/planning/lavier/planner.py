"""LAVIER on anchors that follow the policy."""

from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from ...jobs.job import Job
from ...simulation.intervals import rarest
from ..grid import MOST_ACTIONS, Grid, on_grid
from ..job import Extrapolation, Plan, Planner, Round
from ..measuring import CALLS_PER_STEP, spare_seconds
from ..selection import BENEFIT_OF_DOUBT, BRIEF, challenge, enter
from .anchor_policy import AnchorPolicy, without_clock
from .listed_outcomes import solved
from .listing import few_states, plan_listed
from .rare import RareSeeds
from .rounds import StatePool, explore, plan_round
from .settings import LavierSettings
from .sizes import BudgetAllocation, RoundSizes, round_calls
from .state import PlannerState
from .sweeps import MANY_ACTIONS, Sweep

# Nominal seconds: a round's fixed costs, and branching and sweeps for each successor's action.
_OVERHEAD, _SWEEPING = 0.5, 1e-6
# The values on a grid for each number of an action, where it has one or two.
_POINTS = (25, 9)


@dataclass(frozen=True)
class Lavier(LavierSettings, Planner):
    """Value iteration on anchors that follow the policy, extended by minimum-ℓ1 weights.

    A model with few states gets them all as anchors. For any other, each round rolls out the
    policy so far, draws more anchors from where it went, and plans afresh. Paired simulation keeps
    the best round. docs/planning.md explains where this departs from Zanette et al. (2019).

    Attributes:
        effort: a trial cannot see small gains, so rounds go on regardless for this many nominal
            seconds, and after that while they clearly gain.
        points: the values that are tried for a real action, or for a whole one that has more. By
            default, 25 for one number and 9 for each of two.
        first_anchors: in the first round. Each later one has up to twice as many as the last.
        most_anchors: in any round.
        visited_share: of the anchors, that are drawn by visits. The rest fill gaps.
        far_share: of the anchors, for distant states once those have shown something new.
        stage_share: of a round's anchors, for each stage of a finite horizon.
        epsilons: the shares of random actions in exploring episodes, each in turn.
        longest_hold: the most steps for which a random action is held, to reach distant states.
        most_scenarios: the seeds that stand for the noise, unless successors merge.
        accuracy: sweeps end when no value moves by this share of the rewards' spread.
        most_listed: up to so many reachable states are all anchors.

    >>> result = sr.plan(sr.problems.LostSales(lead_time=1), Lavier(first_anchors=64))
    >>> round(result.value.mean, 2)
    -4.04
    """

    semi_markov = True

    def step(self, job: Job, state: "_State | None") -> "_State | Plan":
        job = self._on_grid(job)
        if state is None:
            return self.beginning(job)
        allocation, rare, search = state
        if search is None or rare is None:
            return _begin(job, allocation, rare)
        if stopped := _reason_to_stop(job, search, self):
            if not next(past for past in reversed(search.history) if past.kept).settled:
                stopped += "; the values had not converged"
            if not job.simulator.spec.has_outcomes:
                stopped += f"; {rarest(max(rare.draws, allocation.sizes(0).draws))}"
            replan = partial(self._replanned, state, stopped)
            return Plan(_final_policy(job, search), search.history, stopped, replan=replan)
        sizes, pool = _next_round(job, state, search.level + search.growth)
        return state._replace(search=_play(job, search, pool, rare, sizes))

    def beginning(self, job: Job, rare: RareSeeds | None = None) -> "_State":
        """The first state, with what is already known of rare events."""
        return _State(BudgetAllocation.of(job, self), rare, None)

    def _replanned(self, state: "_State", stopped: str, job: Job) -> Plan:
        """One more round, a size below the last, at the job's prices."""
        job, (_, rare, search) = self._on_grid(job), state
        assert rare is not None and search is not None
        sizes, pool = _next_round(job, state, max(search.level - 1, 0))
        sweep = plan_round(job.simulator, pool, rare, search.latest, job.prices, sizes, job.rng(4))
        policy = without_clock(sweep.policy)
        state = state._replace(search=replace(search, latest=policy, pool=pool))
        return Plan(
            policy, search.history, stopped, replan=partial(self._replanned, state, stopped)
        )

    def _on_grid(self, job: Job) -> Job:
        space = job.simulator.spec.actions
        listed = Grid(space, 0).size <= MOST_ACTIONS or space.size > len(_POINTS)
        return on_grid(job, self.points or (0 if listed else _POINTS[space.size - 1]))


class _State(NamedTuple):
    allocation: BudgetAllocation
    rare: RareSeeds | None
    search: PlannerState | None

    @property
    def policy(self) -> AnchorPolicy | None:
        return self.search and self.search.policy

    @property
    def wavers(self) -> bool:
        """Whether the latest round clearly won or lost."""
        return self.search is not None and self.search.differs


def _begin(job: Job, allocation: BudgetAllocation, rare: RareSeeds | None) -> Plan | _State:
    """List the states if they are few, and otherwise play the first round."""
    job.report("exploring")
    simulator, sizes = job.simulator, allocation.sizes(0)
    pool = explore(simulator, job.start, None, sizes, job.rng(1))
    seen = np.vstack([*pool.visits, pool.distant])
    mdp = few_states(job, seen, allocation)
    if mdp and simulator.spec.has_outcomes:
        return solved(job, mdp)
    rare = rare or RareSeeds.find(job, seen)
    plan = mdp and plan_listed(job, mdp, rare, allocation)
    return plan or _State(allocation, rare, _play(job, None, pool, rare, sizes))


def _next_round(job: Job, state: _State, level: float) -> tuple[RoundSizes, StatePool]:
    """Its sizes, and the states that it draws anchors from: those where the latest policy goes."""
    search = state.search
    assert search is not None
    sizes = state.allocation.sizes(level, round_calls(job))
    rng = job.rng(1, len(search.history))
    return sizes, explore(job.simulator, search.latest, search.pool, sizes, rng)


def _play(
    job: Job, state: PlannerState | None, pool: StatePool, rare: RareSeeds, sizes: RoundSizes
) -> PlannerState:
    """Plan one round, and judge it."""
    history, guide = (state.history, state.policy) if state else ((), None)
    name = f"round {len(history) + 1}"
    job.report(f"{name}: planning", state and state.best.value.mean)
    rng = job.rng(4, len(history))
    sweep = plan_round(job.simulator, pool, rare, guide, job.prices, sizes, rng)
    policy = without_clock(sweep.policy)
    job.report(f"{name}: judging {policy.anchors:,} anchors")
    steps = sizes.judging_steps(policy.cost)
    if state is None:
        entry, kept = enter(job, policy, steps, BRIEF), True
        state = PlannerState(pool, entry, policy)
    else:
        entry, best, verdict = challenge(job, policy, state.best, steps)
        kept = verdict.wins(BENEFIT_OF_DOUBT)
        state = replace(state.judged(verdict), best=best)
    if kept:
        clocked = len(sweep.policy.stages) > len(policy.stages)
        state = replace(state, best=entry, clocked=sweep.policy if clocked else None)
    record = Round(
        anchors=policy.anchors,
        samples=job.simulator.calls,
        seconds=job.seconds,
        value=entry.value,
        extrapolation=Extrapolation.of(sweep.norms),
        capped=sweep.capped,
        kept=kept,
        settled=bool(sweep.settled),
    )
    work = _work(job, sweep, entry.steps, record.samples - (history[-1].samples if history else 0))
    state = replace(state, history=(*history, record), works=(*state.works, work))
    return replace(state, pool=pool, latest=policy, level=sizes.level)


def _work(job: Job, sweep: Sweep, steps: int, calls: int) -> float:
    """The nominal seconds of a round that was judged on so many steps."""
    successors, actions = len(sweep.norms), min(job.simulator.spec.num_actions, MANY_ACTIONS)
    solving = sweep.policy.cost * (successors + steps) + _SWEEPING * successors * actions
    return _OVERHEAD + calls / job.simulator.speed + solving


def _reason_to_stop(job: Job, state: PlannerState, settings: LavierSettings) -> str | None:
    """Which budget has no room for another round, or why one would not pay, if either is so."""
    before, latest = (Round(0, 0, 0.0), *state.history)[-2:]
    if 2**state.growth * (latest.seconds - before.seconds) > spare_seconds(job):
        return "the time budget is spent"
    if latest.samples - before.samples > round_calls(job):
        return "the budget of simulator calls is spent"
    return state.reason_to_stop(settings, timed=job.budget.seconds is not None)


def _final_policy(job: Job, state: PlannerState) -> AnchorPolicy:
    """The best policy, with its clock if the step limit clearly matters."""
    if state.clocked is None:
        return state.policy
    if CALLS_PER_STEP * state.best.steps > round_calls(job) or job.seconds_left < 0:
        return state.policy
    verdict = challenge(job, state.clocked, state.best, state.best.steps)[2]
    return state.clocked if verdict.improves else state.policy
