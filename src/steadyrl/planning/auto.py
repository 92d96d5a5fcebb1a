"""The default planner, which picks a method to suit the problem or races two."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from ..approximation.scaling import Frame
from ..jobs.job import Job
from ..networks.experience import Interface
from ..networks.heads import Head
from ..networks.pilot import Pilot
from ..simulation.compiled import CompiledSimulator
from .exact import Exact
from .grid import MOST_ACTIONS, Grid, on_grid
from .job import Plan, Planner, recasts
from .lavier.listed_outcomes import solved
from .lavier.listing import few_states
from .lavier.planner import Lavier
from .lavier.rare import RareSeeds
from .lavier.sizes import BudgetAllocation
from .measuring import require_room
from .paired.planner import PairedGradient, random_steps
from .selection import Verdict, enter

# Anchors cover this many independent features, and every one of this many actions is tried there.
# Each stage needs anchors of its own.
_MOST_DIMENSIONS, _MOST_ACTIONS, _MOST_STAGES = 4, 64, 256
# LAVIER's nominal seconds in a race, and the steps of the trial that decides it.
_RACING_EFFORT, _TRIAL_STEPS = 3.0, 100_000
# An action is taken to stop an episode if it has done so this often, and never failed to.
_STOPS = 30


class State(NamedTuple):
    methods: tuple[Planner, ...]  # the one at work comes first
    state: Any  # its own
    finished: tuple[Plan, ...] = ()

    @property
    def policy(self) -> Any:
        return self.finished[0].policy if self.finished else self.state and self.state.policy


@dataclass(frozen=True)
class Auto(Planner):
    """Picks `Exact`, `Lavier` or `PairedGradient`, or races the last two.

    States are listed if they are few. Anchors are used where they can cover the states, and a
    network everywhere else. The result's `method` is the one that made its policy.
    docs/planning.md gives the rules, and the measurements behind them.
    """

    interval = PairedGradient.interval

    def step(self, job: Job, state: State | None) -> State | Plan:
        if state is None:
            return _chosen(job)
        method, *waiting = state.methods
        own = method.init(job) if state.state is None else None
        own = method.step(job, state.state) if own is None else own
        if not isinstance(own, Plan):
            return state._replace(state=own)
        plans = *state.finished, replace(own, method=method)
        if waiting:
            return State(tuple(waiting), None, plans)
        return _winner(job, plans[0], plans[1]) if state.finished else plans[0]

    def is_milestone(self, state: Any) -> bool:
        return state.state is None or state.methods[0].is_milestone(state.state)


def _chosen(job: Job) -> State | Plan:
    simulator, spec, gradient = job.simulator, job.simulator.spec, State((PairedGradient(),), None)
    if spec.hidden_state is not False or Grid(spec.actions, 0).size > MOST_ACTIONS:
        return gradient
    require_room(job)
    job.report("exploring")
    pilot, listed = random_steps(job), on_grid(job)
    mdp = few_states(listed, pilot.steps.states, BudgetAllocation.of(job))
    if mdp and not _aliased(listed, mdp.states):
        return (
            replace(solved(listed, mdp), method=Exact())
            if spec.has_outcomes
            else State((Lavier(),), None)
        )
    if recasts(
        job.model
    ):  # beliefs lie in the hull of few corners, however many features they have
        return State((Lavier(),), None)
    if mdp or not (spec.num_actions and _suits_anchors(job, pilot)):
        return gradient
    unlimited = job.budget.calls is None and job.budget.seconds is None
    if not (unlimited and isinstance(simulator, CompiledSimulator)) or _has_stops(pilot):
        return State((Lavier(),), None)
    if len(RareSeeds.find(job, pilot.steps.states).seeds):
        return State((Lavier(),), None)
    return State((PairedGradient(), Lavier(effort=_RACING_EFFORT)), None)


def _aliased(job: Job, states: np.ndarray) -> bool:
    """Whether different states look alike. A table or an anchor could then stand for only one."""
    observations = job.simulator.observe(states)
    return len(np.unique(observations, axis=0)) < len(np.unique(states, axis=0))


def _suits_anchors(job: Job, pilot: Pilot) -> bool:
    """Whether features are few, and distances between them mean something as they are."""
    spec, simulator = job.simulator.spec, job.simulator
    hides = spec.observes and simulator.layout != simulator.observer.layout
    interface = Interface(spec.objective, Head(spec.actions), pilot.features.shape[1], None)
    encoding = pilot.encoding(interface)
    plain = encoding.units is None and not encoding.levels.any()
    plain &= pilot.value_unit(interface) is None
    few = Frame.of(pilot.features, pilot.features).axes.shape[1] <= _MOST_DIMENSIONS
    few &= spec.num_actions <= _MOST_ACTIONS and spec.objective.stages <= _MOST_STAGES
    return few and plain and not hides


def _has_stops(pilot: Pilot) -> bool:
    """Whether some action always ends the episode. LAVIER asks the model for its reward."""
    taken, ended = (
        np.bincount(pilot.steps.actions, weights) for weights in (None, pilot.steps.ended)
    )
    return bool(np.any((ended == taken) & (taken >= _STOPS)) and not pilot.steps.ended.all())


def _winner(job: Job, first: Plan, second: Plan) -> Plan:
    """The first, whose policy is quicker to act, unless the second did better."""
    job.report("judging the two methods")
    entries = [enter(job, plan.policy, _TRIAL_STEPS) for plan in (first, second)]
    verdict = Verdict.of(entries[1], entries[0])
    return second if verdict.gain > verdict.error else first
