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
from .sweeps import MANY_ACTIONS
from .tabular import solve_closure
from .tabulating import tabulate

# The first round makes as many calls as the simulator does in about this time, or this share of
# a budget: enough for a few rounds, and a tenth for measuring the policy.
_FIRST_SECONDS, _FIRST_SHARE, _RESERVE = 0.6, 1 / 16, 0.1
# While rounds differ clearly, anchors are still finding their place, so they grow more slowly.
_SLOW_GROWTH = 0.5
# A trial cannot see small gains, so rounds go on regardless within this many nominal seconds,
# and for longer when its interval is wider than this share of the value.
_ASSURANCE, _BLIND_ASSURANCE, _BLIND = 14.0, 22.0, 0.03
# No round is started that would take longer than this, or pass this level of 32,768 anchors.
_LONGEST_ROUND, _TOP_LEVEL = 150.0, 7
# Nominal seconds: a round's fixed costs, and branching and sweeps for each successor's action.
_OVERHEAD, _SWEEPING = 0.5, 1e-6
_LEAST_CALLS, _USUAL_EPISODE = 2000, 500


@dataclass(frozen=True)
class Search:
    """Where planning stands between two rounds."""

    ground: Ground
    best: Entry
    clocked: AnchorPolicy  # the best policy, with its values for every number of steps to go
    latest: AnchorPolicy
    history: tuple[Round, ...]
    level: float = 0.0  # of the latest round
    differs: bool = True  # whether the latest round clearly won or lost
    stale: int = 0  # rounds since one clearly won
    equals: int = 0  # rounds in a row that were shown to be as good as the best
    work: float = 0.0  # nominal seconds in all
    latest_work: float = 0.0

    @property
    def growth(self) -> float:
        return _SLOW_GROWTH if self.differs else 1.0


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
        while not (stopped := _reason_to_stop(job, search)):
            level = search.level + search.growth
            effort = Effort(min(calls * 2**level, _spare_calls(job)), level)
            guides = [search.latest] + [search.best.policy] * (not search.history[-1].kept)
            rng = job.rng(1, len(search.history))
            search = _play(
                job, search, survey(simulator, guides, search.ground, effort, rng), effort
            )
            job.keep((calls, search), search.best.policy)
        if not next(past for past in reversed(search.history) if past.kept).settled:
            stopped += "; the values had not converged"
        return Plan(_final_policy(job, search), search.history, stopped)


def _play(job: Job, search: Search | None, ground: Ground, effort: Effort) -> Search:
    """Plan one round, and judge it."""
    simulator, history = job.simulator, search.history if search else ()
    job.report(f"round {len(history) + 1}: planning", search and search.best.value.mean)
    sweep = plan_round(
        simulator, ground, search and search.best.policy, effort, job.rng(4, len(history))
    )
    policy, anchors = without_clock(sweep.policy), sum(len(c.features) for c in sweep.policy.charts)
    job.report(f"round {len(history) + 1}: judging {anchors:,} anchors")
    steps = effort.judging_steps(policy.cost)
    if search is None:
        entry = Entry.of(job, policy, steps)
        search, kept = Search(ground, entry, sweep.policy, policy, ()), True
    else:
        entry, best, verdict = challenge(job, policy, search.best, steps)
        # Equal returns prove nothing while no policy has yet found anything to aim for.
        equal = verdict.equal and len({past.value and past.value.mean for past in history}) > 1
        stale = 0 if verdict.wins and verdict.differs else search.stale + 1
        equals = search.equals + 1 if equal else 0
        search = replace(search, best=best, differs=verdict.differs, stale=stale, equals=equals)
        kept = verdict.wins
    if kept:
        search = replace(search, best=entry, clocked=sweep.policy)
    spread = Extrapolation.of(sweep.norms)
    record = Round(
        anchors,
        simulator.calls,
        job.seconds,
        entry.value,
        spread,
        sweep.capped,
        kept,
        sweep.settled,
    )
    calls = simulator.calls - (history[-1].samples if history else 0)
    work = _OVERHEAD + calls / simulator.speed + policy.cost * (len(sweep.norms) + entry.steps)
    work += _SWEEPING * len(sweep.norms) * min(simulator.contract.num_actions, MANY_ACTIONS)
    return replace(
        search,
        ground=ground,
        latest=policy,
        history=(*history, record),
        level=effort.level,
        work=search.work + work,
        latest_work=work,
    )


def _reason_to_stop(job: Job, search: Search) -> str | None:
    growth, latest = 2**search.growth, search.history[-1]
    before = search.history[-2] if len(search.history) > 1 else Round(0, 0, 0.0)
    reserve = _RESERVE * (job.budget.seconds or 0)
    if growth * (latest.seconds - before.seconds) > job.seconds_left - reserve:
        return "the time budget is spent"
    if latest.samples - before.samples > _spare_calls(job):
        return "the budget of simulator calls is spent"
    next_work, at_top = growth * search.latest_work, search.level + search.growth > _TOP_LEVEL
    value = search.best.value
    blind = value.high - value.low > _BLIND * abs(value.mean)
    assured = at_top or search.work + next_work > (_BLIND_ASSURANCE if blind else _ASSURANCE)
    # A round that clearly lost may have been unlucky, so it gets one more try.
    if search.equals >= 2 or (assured and search.stale > search.differs):
        return "more anchors gained nothing measurable"
    if at_top or (next_work > _LONGEST_ROUND and job.budget.seconds is None):
        return "rounds still differed at the limit of default effort"
    return None


def _final_policy(job: Job, search: Search) -> AnchorPolicy:
    """The best policy, with its clock if the step limit clearly matters."""
    if len(search.clocked.stages) == len(search.best.policy.stages):
        return search.best.policy
    if CALLS_PER_STEP * search.best.steps > _spare_calls(job) or job.seconds_left < 0:
        return search.best.policy
    verdict = challenge(job, search.clocked, search.best, search.best.steps)[2]
    return search.clocked if verdict.wins and verdict.differs else search.best.policy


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
