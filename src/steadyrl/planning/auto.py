"""The default planner, which picks a method to suit the problem or races two."""

import math
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from ..approximation.scaling import Frame
from ..jobs.job import Budget, Job
from ..mdp.listing import given_listing
from ..networks.experience import Collector, Interface
from ..networks.pilot import Pilot
from ..objectives import Episodic
from ..simulation.compiled import CompiledSimulator
from .exact import Exact
from .grid import MOST_ACTIONS, Grid, on_grid
from .job import Plan, Planner, recasts
from .lavier.listed_outcomes import solved
from .lavier.listing import few_states, plan_listed
from .lavier.planner import Lavier
from .lavier.rare import RareSeeds
from .lavier.sizes import BudgetAllocation
from .measuring import require_room
from .paired.planner import PairedGradient, run_pilot
from .paired.training import TICKS
from .selection import Verdict, enter

# Anchors cover this many independent features, or one fewer if they run away. Every one of this
# many actions is tried there, and each stage needs anchors of its own.
_MOST_DIMENSIONS, _MOST_ACTIONS, _MOST_STAGES = 5, 64, 256
# With a category among them, each of its values needs anchors of its own.
_MOST_STOPPING_DIMENSIONS, _MOST_CATEGORICAL_DIMENSIONS = 12, 2
# LAVIER's nominal seconds in a race, and the steps of the trial that decides it.
_RACING_EFFORT, _TRIAL_STEPS = 3.0, 100_000
# A network is trained only within a budget of at least these.
_AMPLE_CALLS, _AMPLE_SECONDS = 5e6, 20.0
# A feature runs away if its mean square grows this much in half a pilot. A random walk's doubles.
_SPREADING = 1.5
# An action is taken to stop an episode if it has done so this often, and never failed to.
_STOPS = 30


class State(NamedTuple):
    methods: tuple[Planner, ...]  # the one at work comes first
    states: tuple[Any, ...]  # their own. A method that has none is needed only if LAVIER wavers.
    finished: Plan | None = None  # that of a race's first method

    @property
    def policy(self) -> Any:
        return (self.finished or self.states[0]).policy


@dataclass(frozen=True)
class Auto(Planner):
    """Picks `Exact`, `Lavier` or `PairedGradient`, or races the last two.

    States are listed if they are few. Anchors are used where they can cover the states, and a
    network everywhere else. The result's `method` is the one that made its policy.
    docs/planning.md gives the rules, and docs/planning-results.md the measurements behind them.

    >>> model = sr.problems.LostSales(lead_time=1)
    >>> type(sr.plan(model, sr.Auto()).method).__name__
    'Exact'
    """

    interval = PairedGradient.interval
    semi_markov = True

    def step(self, job: Job, state: State | None) -> State | Plan:
        if state is None:
            return _chosen(job)
        method, *waiting = state.methods
        own = method.step(job, state.states[0])
        if not isinstance(own, Plan):
            return state._replace(states=(own, *state.states[1:]))
        plan = replace(own, method=method)
        if waiting and (state.states[1] or state.states[0].wavers):
            return State((*waiting,), (state.states[1] or waiting[0].init(job),), self.stored(plan))
        return _winner(job, state.finished, plan) if state.finished else plan

    def is_milestone(self, state: Any) -> bool:
        return state.methods[0].is_milestone(state.states[0])


def _chosen(job: Job) -> State | Plan:
    """The rules of docs/planning.md, in their order."""
    simulator, spec, gradient = job.simulator, job.simulator.spec, PairedGradient()
    if mdp := given_listing(simulator):
        return replace(solved(job, mdp), method=Exact())
    if spec.hidden_state is not False or Grid(spec.actions, 0).size > MOST_ACTIONS:
        return State((gradient,), (gradient.init(job),))
    require_room(job)
    job.report("exploring")
    pilot, listed, allocation = run_pilot(job), on_grid(job), BudgetAllocation.of(job, Lavier())
    mdp = few_states(listed, pilot.steps.states, allocation)
    aliased = mdp and _aliased(listed, mdp.states)
    if mdp and not aliased and spec.has_outcomes:
        return replace(solved(listed, mdp), method=Exact())
    # Beliefs lie in the hull of few corners, however many features they have.
    if not recasts(job.model) and (aliased or not (mdp or _suits_anchors(job, pilot))):
        return State((gradient,), (gradient.init(job, pilot),))
    rare = RareSeeds.find(listed, pilot.steps.states)
    if plan := mdp and plan_listed(listed, mdp, rare, allocation):
        return replace(plan, method=Lavier())
    alone = State((Lavier(),), (Lavier().beginning(listed, rare),))
    if recasts(job.model) or len(rare.seeds) or _hides_rewards(pilot) or _is_frugal(job):
        return alone
    episodic, free = isinstance(spec.objective, Episodic), job.budget == Budget()
    if not episodic and _runs_away(pilot):
        return State((gradient,), (gradient.init(job, pilot),))
    if not (free and job.prices is None and isinstance(simulator, CompiledSimulator)):
        return alone
    if not episodic:
        return State((Lavier(), gradient), (*alone.states, None))
    # In an episode a gradient may be the finer control, or may never meet the goal.
    lavier = Lavier(effort=_RACING_EFFORT)
    return State((gradient, lavier), (gradient.init(job, pilot), lavier.beginning(job, rare)))


def _aliased(job: Job, states: np.ndarray) -> bool:
    """Whether different states look alike. A table or an anchor could then stand for only one."""
    observations = job.simulator.observe(states)
    return len(np.unique(observations, axis=0)) < len(np.unique(states, axis=0))


def _suits_anchors(job: Job, pilot: Pilot) -> bool:
    """Whether features are few, and distances between them mean something as they are."""
    spec, simulator = job.simulator.spec, job.simulator
    hides = spec.observes and simulator.layout != simulator.observer.layout
    interface = Interface.of(spec, pilot.features.shape[1])
    scales = pilot.scales(Collector(simulator, simulator.observer, interface))
    plain = scales.inputs.units is None and scales.value_unit is None
    if not (0 < spec.num_actions <= _MOST_ACTIONS and spec.objective.stages <= _MOST_STAGES):
        return False
    # Twins that stop early never see what waiting earns, unless the end is within their reach.
    waits = (spec.objective.limit or math.inf) > TICKS and _has_stops(pilot)
    most = _MOST_STOPPING_DIMENSIONS if waits else _MOST_DIMENSIONS - int(_runs_away(pilot))
    most = _MOST_CATEGORICAL_DIMENSIONS if scales.inputs.levels.any() else most
    return Frame.of(pilot.features, pilot.features).axes.shape[1] <= most and plain and not hides


def _is_frugal(job: Job) -> bool:
    """Whether a network could not have the steps, or the time to compile, that it needs."""
    scant = job.calls_left < _AMPLE_CALLS or job.seconds_left < _AMPLE_SECONDS
    return scant or not job.simulator.spec.num_actions


def _runs_away(pilot: Pilot) -> bool:
    """Whether random actions keep taking some feature further, as they do a queue or a backlog.

    Anchors then never reach the states that a poor policy goes on to, and may misjudge its cost.
    """
    quarters = np.array_split(pilot.features[np.argsort(pilot.steps.age, kind="stable")], 4)
    _, second, _, last = (np.mean((part - quarters[0].mean(0)) ** 2, 0) for part in quarters)
    return bool(np.any(last > _SPREADING * second))


def _hides_rewards(pilot: Pilot) -> bool:
    """Whether a gradient may find nothing to climb: it can stop, or only actions are rewarded."""
    actions, rewards = pilot.steps.actions, pilot.steps.rewards
    flat = len(np.unique([actions, rewards], axis=1).T) == len(np.unique(actions))
    return flat or _has_stops(pilot)


def _has_stops(pilot: Pilot) -> bool:
    """Whether some action always ends the episode. LAVIER asks the model for its reward."""
    taken, ended = (
        np.bincount(pilot.steps.actions, weights) for weights in (None, pilot.steps.ended)
    )
    return bool(np.any((ended == taken) & (taken >= _STOPS)) and not pilot.steps.ended.all())


def _winner(job: Job, first: Plan, second: Plan) -> Plan:
    """The first, unless the second did better."""
    job.report("judging the two methods")
    entries = [enter(job, plan.policy, _TRIAL_STEPS) for plan in (first, second)]
    verdict = Verdict.of(entries[1], entries[0])
    return second if verdict.gain > verdict.error else first
