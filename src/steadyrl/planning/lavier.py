"""The default planner."""

from dataclasses import dataclass, replace

from ..errors import SteadyError
from ..objectives import Episodic
from ..simulation.returns import episode_length
from .anchor_policy import AnchorPolicy
from .effort import Effort
from .job import Extrapolation, Job, Plan, Planner, Round
from .judging import Entry, challenge, without_clock
from .measuring import CALLS_PER_STEP
from .rounds import Ground, plan_round, survey
from .search import Search
from .sweeps import MANY_ACTIONS, Sweep
from .tabular import solve_closure
from .tabulating import tabulate

# The first round makes as many calls as the simulator does in about this time, or this share of
# a budget: enough for a few rounds, and a tenth for measuring the policy.
_FIRST_SECONDS, _FIRST_SHARE, _RESERVE = 0.6, 1 / 16, 0.1
# Nominal seconds: a round's fixed costs, and branching and sweeps for each successor's action.
_OVERHEAD, _SWEEPING = 0.5, 1e-6
# The smallest budget for planning, and the length that an episode is assumed not to pass.
_LEAST_CALLS, _USUAL_EPISODE = 2000, 500


@dataclass(frozen=True)
class Lavier(Planner):
    """Value iteration on anchors that follow the policy, extended by minimum-ℓ1 weights.

    A model with few states gets them all as anchors. For any other, each round rolls out the
    policy so far, draws more anchors from where it went, and plans afresh. Paired simulation keeps
    the best round, and planning stops when rounds gain nothing that it can measure.

    It has no settings. docs/planning.md explains where it departs from Zanette et al. (2019).
    """

    def solve(self, job: Job) -> Plan:
        simulator, (calls, search) = job.simulator, job.resumed or (_first_calls(job), None)
        if job.resumed is None:
            job.keep((calls, None), None)
        if search is None:
            job.report("exploring")
            ground = survey(simulator, [], None, Effort(calls, 0), job.rng(1))
            if closure := tabulate(simulator, ground, calls, job.rng(3)):
                count = len(closure.states)
                only = Round(count, simulator.calls, job.seconds)
                stopped = f"all {count:,} reachable states are anchors"
                return Plan(solve_closure(simulator, closure)[0], (only,), stopped)
            search = _play(job, None, ground, Effort(calls, 0))
            job.keep((calls, search), search.best.policy)
        timed = job.budget.seconds is not None
        while not (stopped := _spent(job, search) or search.reason_to_stop(timed)):
            level = search.level + search.growth
            effort = Effort(min(calls * 2**level, _spare_calls(job)), level)
            guides = [search.latest] + [search.best.policy] * (not search.history[-1].kept)
            ground = survey(
                simulator, guides, search.ground, effort, job.rng(1, len(search.history))
            )
            search = _play(job, search, ground, effort)
            job.keep((calls, search), search.best.policy)
        if not next(past for past in reversed(search.history) if past.kept).settled:
            stopped += "; the values had not converged"
        return Plan(_final_policy(job, search), search.history, stopped)


def _play(job: Job, search: Search | None, ground: Ground, effort: Effort) -> Search:
    """Plan one round, and judge it."""
    history, guide = (search.history, search.best.policy) if search else ((), None)
    name = f"round {len(history) + 1}"
    job.report(f"{name}: planning", search and search.best.value.mean)
    sweep = plan_round(job.simulator, ground, guide, effort, job.rng(4, len(history)))
    policy = without_clock(sweep.policy)
    job.report(f"{name}: judging {policy.anchors:,} anchors")
    steps = effort.judging_steps(policy.cost)
    if search is None:
        entry, kept = Entry.of(job, policy, steps), True
        search = Search(ground, entry, sweep.policy, policy)
    else:
        entry, best, verdict = challenge(job, policy, search.best, steps)
        search, kept = replace(search.judged(verdict), best=best), verdict.wins
    if kept:
        search = replace(search, best=entry, clocked=sweep.policy)
    record = Round(
        anchors=policy.anchors,
        samples=job.simulator.calls,
        seconds=job.seconds,
        value=entry.value,
        extrapolation=Extrapolation.of(sweep.norms),
        capped=sweep.capped,
        kept=kept,
        settled=sweep.settled,
    )
    work = _work(job, sweep, entry.steps, record.samples - (history[-1].samples if history else 0))
    search = replace(search, history=(*history, record), works=(*search.works, work))
    return replace(search, ground=ground, latest=policy, level=effort.level)


def _work(job: Job, sweep: Sweep, steps: int, calls: int) -> float:
    """The nominal seconds of a round that was judged on so many steps."""
    successors, actions = len(sweep.norms), min(job.simulator.contract.num_actions, MANY_ACTIONS)
    solving = sweep.policy.cost * (successors + steps) + _SWEEPING * successors * actions
    return _OVERHEAD + calls / job.simulator.speed + solving


def _spent(job: Job, search: Search) -> str | None:
    """Which budget has no room for another round, if any."""
    before, latest = (Round(0, 0, 0.0), *search.history)[-2:]
    reserve = _RESERVE * (job.budget.seconds or 0)
    if 2**search.growth * (latest.seconds - before.seconds) > job.seconds_left - reserve:
        return "the time budget is spent"
    if latest.samples - before.samples > _spare_calls(job):
        return "the budget of simulator calls is spent"
    return None


def _final_policy(job: Job, search: Search) -> AnchorPolicy:
    """The best policy, with its clock if the step limit clearly matters."""
    if len(search.clocked.stages) == len(search.best.policy.stages):
        return search.best.policy
    if CALLS_PER_STEP * search.best.steps > _spare_calls(job) or job.seconds_left < 0:
        return search.best.policy
    verdict = challenge(job, search.clocked, search.best, search.best.steps)[2]
    return search.clocked if verdict.improves else search.best.policy


def _spare_calls(job: Job) -> float:
    """What the next round may aim for. It may overshoot a little, and measuring needs its share."""
    return (job.calls_left - max(_RESERVE * (job.budget.calls or 0), _least_to_measure(job))) / 1.5


def _least_to_measure(job: Job) -> float:
    length = episode_length(job.simulator, 0)
    if isinstance(job.simulator.contract.objective, Episodic):
        length = min(length, _USUAL_EPISODE)
    return 2 * CALLS_PER_STEP * length


def _first_calls(job: Job) -> float:
    least = int(_LEAST_CALLS + 2 * _least_to_measure(job))
    if job.calls_left < least:
        raise SteadyError(
            f"The budget is too small to plan and measure a policy: allow {least:,} calls."
        )
    calls = min(_FIRST_SECONDS * job.simulator.speed, _FIRST_SHARE * job.calls_left)
    if job.budget.seconds is not None:
        calls = min(calls, _FIRST_SHARE * job.budget.seconds * job.simulator.measure_speed())
    return max(calls, _FIRST_SHARE * _LEAST_CALLS)
