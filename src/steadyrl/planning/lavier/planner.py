"""The default planner."""

from dataclasses import dataclass, replace
from typing import NamedTuple

from ...jobs.job import Job
from ...mdp.tabular import solve_tabular
from ...simulation.noise import draw_seeds
from ..job import Extrapolation, Plan, Planner, Round
from ..measuring import CALLS_PER_STEP
from .opening import Opening, OpeningSizes
from .rounds import StatePool, explore, plan_round
from .selection import Candidate, challenge, enter, without_clock
from .sizes import RESERVE, BudgetAllocation, RoundSizes, spare_calls
from .state import PlannerState
from .sweeps import MANY_ACTIONS, Sweep
from .table_policy import table_policy
from .tabulating import tabulate

# Nominal seconds: a round's fixed costs, and branching and sweeps for each successor's action.
_OVERHEAD, _SWEEPING = 0.5, 1e-6
# First states at which the values of policy iteration are set level with its trial.
_START_DRAWS = 512


@dataclass(frozen=True)
class Lavier(Planner):
    """Value iteration on anchors that follow the policy, extended by minimum-ℓ1 weights.

    A model with few states gets them all as anchors. For any other, each round rolls out the
    policy so far, draws more anchors from where it went, and plans afresh. In five dimensions or
    more, the first round is policy iteration by regression. Paired simulation keeps the best
    round, and planning stops when rounds gain nothing that it can measure.

    It has no settings. docs/planning.md explains where it departs from Zanette et al. (2019).
    """

    def step(self, job: Job, state: "_State | None") -> "_State | Plan":
        if state is None:
            return _State(BudgetAllocation.of(job), None)
        allocation, search = state
        if search is None:
            search = _begin(job, allocation)
        elif isinstance(search, Opening):
            search = _open(job, allocation, search)
        elif stopped := _reason_to_stop(job, search):
            if not next(past for past in reversed(search.history) if past.kept).settled:
                stopped += "; the values had not converged"
            return Plan(_final_policy(job, search), search.history, stopped)
        else:
            search = _go_on(job, allocation, search)
        return search if isinstance(search, Plan) else _State(allocation, search)


class _State(NamedTuple):
    allocation: BudgetAllocation
    search: Opening | PlannerState | None

    @property
    def policy(self) -> Candidate | None:
        return self.search and self.search.policy


def _begin(job: Job, allocation: BudgetAllocation) -> Plan | Opening | PlannerState:
    """List the states if they are few. Else set up policy iteration, or play the first round."""
    job.report("exploring")
    simulator = job.simulator
    pool = explore(simulator, [], None, RoundSizes(allocation.first_round, 0), job.rng(1))
    if mdp := tabulate(simulator, pool, allocation, job.rng(3)):
        policy = table_policy(simulator, mdp, solve_tabular(mdp, simulator.spec.objective).tables)
        only = Round(len(mdp.states), simulator.calls, job.seconds)
        return Plan(policy, (only,), f"all {len(mdp.states):,} reachable states are anchors")
    if sizes := OpeningSizes.of(job.simulator, pool, allocation.opening):
        return Opening(pool, sizes, job.simulator.calls + allocation.opening)
    return _play(job, None, pool, RoundSizes(allocation.first_round, 0))


def _open(job: Job, allocation: BudgetAllocation, opening: Opening) -> Opening | PlannerState:
    """One step of policy iteration. After the last, its best policy is the first round's."""
    job.report(f"round 1: policy iteration, step {opening.steps + 1}")
    opening = opening.stepped(job)
    if not (opening.over(job) and (policy := opening.policy)):
        return opening
    entry = enter(job, policy, RoundSizes(allocation.first_round, 0).judging_steps(policy.cost))
    starts = job.simulator.reset(draw_seeds(job.rng(6), _START_DRAWS))
    policy = policy.levelled(job.simulator.view(starts), entry.value.mean)
    first = Round(policy.anchors, job.simulator.calls, job.seconds, entry.value)
    entry = replace(entry, policy=policy)
    return PlannerState(opening.pool, entry, policy, history=(first,), works=(_OVERHEAD,))


def _go_on(job: Job, allocation: BudgetAllocation, state: PlannerState) -> PlannerState:
    """A later round, on more anchors from where the latest and the best policy go."""
    level = state.level + state.growth
    sizes = RoundSizes(min(allocation.first_round * 2**level, spare_calls(job)), level)
    guides = [state.latest] + [state.policy] * (not state.history[-1].kept)
    pool = explore(job.simulator, guides, state.pool, sizes, job.rng(1, len(state.history)))
    return _play(job, state, pool, sizes)


def _play(job: Job, state: PlannerState | None, pool: StatePool, sizes: RoundSizes) -> PlannerState:
    """Plan one round, and judge it."""
    history, guide = (state.history, state.policy) if state else ((), None)
    name = f"round {len(history) + 1}"
    job.report(f"{name}: planning", state and state.best.value.mean)
    sweep = plan_round(job.simulator, pool, guide, sizes, job.rng(4, len(history)))
    policy = without_clock(sweep.policy)
    job.report(f"{name}: judging {policy.anchors:,} anchors")
    steps = sizes.judging_steps(policy.cost)
    if state is None:
        entry, kept = enter(job, policy, steps), True
        state = PlannerState(pool, entry, policy)
    else:
        entry, best, verdict = challenge(job, policy, state.best, steps)
        kept = verdict.wins(state.doubt(policy))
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


def _reason_to_stop(job: Job, state: PlannerState) -> str | None:
    """Which budget has no room for another round, or why one would not pay, if either is so."""
    before, latest = (Round(0, 0, 0.0), *state.history)[-2:]
    reserve = RESERVE * (job.budget.seconds or 0)
    if 2**state.growth * (latest.seconds - before.seconds) > job.seconds_left - reserve:
        return "the time budget is spent"
    if latest.samples - before.samples > spare_calls(job):
        return "the budget of simulator calls is spent"
    return state.reason_to_stop(timed=job.budget.seconds is not None)


def _final_policy(job: Job, state: PlannerState) -> Candidate:
    """The best policy, with its clock if the step limit clearly matters."""
    if state.clocked is None:
        return state.policy
    if CALLS_PER_STEP * state.best.steps > spare_calls(job) or job.seconds_left < 0:
        return state.policy
    verdict = challenge(job, state.clocked, state.best, state.best.steps)[2]
    return state.clocked if verdict.improves else state.policy
