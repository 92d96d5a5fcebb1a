"""Paired policy gradient: rounds of training, each cooler and longer, while they gain."""

import math
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ...arrays import take
from ...errors import SteadyError, require_count, require_within
from ...jobs.job import Job
from ...networks.critic import Critic
from ...networks.encoding import Encoding
from ...networks.experience import Actor, Collector, Interface
from ...networks.heads import Head, Normal, barrier
from ...networks.memory import Memory
from ...networks.network import Network
from ...networks.optimiser import Gains, Optimiser
from ...networks.pilot import Pilot
from ...networks.policy import Exploring
from ...simulation.compiled import CompiledSimulator
from ...simulation.evaluation import default_steps
from ...simulation.intervals import rarest
from ...simulation.returns import episode_length
from ...simulation.rollout import Schedule, sample_steps
from ...simulation.rules import Uniform
from ..job import Plan, Planner, Round
from ..measuring import require_room, spare_calls, spare_seconds
from ..selection import Entry, Verdict, enter
from .loops import PROBING_CALLS, calls_each, diverged, is_smooth, train
from .policy import PairedPolicy
from .training import TICKS, TWINS, Phase, Run, Trainer

# The updates in the first round, and how much longer each later one is.
_FIRST_ROUND, _GROWTH = 2400, 1.5
# The first round's heat at its start and end. A later one starts this many times as hot as it ends.
_FIRST_HEAT, _REHEAT, _MOST_REHEAT = (1.0, 0.25), 4.0, 0.5
# Each round ends this much cooler than the last. A normal law's gradient grows noisy as it narrows,
# so it cools within these limits, towards a cost of exploring of this share of the value.
_COOLING, _COOLING_LIMITS, _EXPLORING_COST = 0.5, (0.3, 0.9), 0.02
_MYOPIA = 0.03
# The groups behind one update of the networks, and the most updates in one pass over a block.
_BATCH_GROUPS, _MOST_BATCHES = 8, 4
# SMD looks only a short way ahead, so it would let gains fall too soon without the floor.
_LEAST_GAIN, _MOST_GAIN = 1e-3, 0.02
# The random steps that show a problem's scales, in lanes as long as a discount reaches.
_PILOT_STEPS, _PILOT_TICKS = 8192, (64, 256)
# Shares of a budget of calls: for the pilot, and for each trial beside its round.
_PILOT_SHARE, _TRIAL_SHARE = 0.05, 0.15
# Groups are made fewer until a budget has room for this many iterations.
_LEAST_GROUPS, _LEAST_ITERATIONS = 2, 400
# Nominal seconds: for a step of training, for each weight of the actor in it, and between reports.
_SECONDS_PER_STEP, _SECONDS_PER_WEIGHT, _CHUNK_SECONDS = 5e-7, 3.2e-10, 0.5
# With this many outputs, a batch leaves the cache and a weight costs twice as much.
_CACHED_OUTPUTS = 4000
# A later round is better trained, so it wins unless it loses by this many standard errors.
_DOUBT = 1.0
# Training weighs an event only after meeting it this many times as often as would show it.
_MEETINGS = 100
# In `q`, no action loses more than this many deviations of the values.
_WIDEST_GAP = 4.0


class State(NamedTuple):
    run: Run
    phase: Phase | None  # None between rounds
    pathwise: bool  # whether the gradient goes through the model
    cold: float = _FIRST_HEAT[1]  # the heat at which the next round ends
    history: tuple[Round, ...] = ()
    best: Entry[PairedPolicy] | None = None
    kept: Run | None = None  # the best policy's run, to go back to
    stale: int = 0  # rounds since one gained more than the tolerance
    stopped: str = ""

    @property
    def policy(self) -> PairedPolicy | None:
        return self.best and self.best.policy


@dataclass(frozen=True)
class PairedGradient(Planner):
    """A network policy, trained by twin episodes that share their noise. It takes any model.

    Four twins start from one state and differ only in the actions that they draw. With Â the GAE,

        ∇J ≈ Σ (Âᵢ − mean of Â over the twins) ∇ ln π(aᵢ | sᵢ),

    clipped as in PPO. Where a test finds that returns have no jumps, the gradient goes through the
    model instead. SMD sets a gain for each layer. docs/planning.md has the details.

    Attributes:
        tolerance: planning stops when a round gains less than this share of the value.
        effort: the most nominal seconds of training, where there is no budget of time.
        hidden: the units in each hidden layer of the actor and of the critic.
        groups: of twins, that run side by side.
        gain: where every gain starts.
        meta_gain: how fast gains adapt. With 0 they are fixed.
    """

    tolerance: float = 0.001
    effort: float = 40.0
    hidden: tuple[int, ...] = (32, 32)
    groups: int = 32
    gain: float = 0.005
    meta_gain: float = 0.01

    interval = 2.0

    def __post_init__(self) -> None:
        if not isinstance(self.hidden, tuple):
            raise SteadyError(f"hidden must be a tuple, such as (64, 64), not {self.hidden!r}.")
        for width in self.hidden:
            require_count("Each of hidden", width)
        require_count("groups", self.groups)
        require_within(0, math.inf, tolerance=self.tolerance, effort=self.effort, gain=self.gain)
        require_within(0, 1, meta_gain=self.meta_gain)

    def init(self, job: Job) -> State:
        require_room(job)
        job.report("exploring")
        rng = job.rng(10)
        pilot = random_steps(job)
        interface = self._trainer(job, 1).collector.interface
        encoding = pilot.encoding(interface)
        actor = Network.new(encoding.size, self.hidden, interface.head.outputs, rng)
        affordable = min(self._affordable(job, actor), 1e18) // (TWINS * TICKS * _LEAST_ITERATIONS)
        groups = min(self.groups, max(1 << int(affordable).bit_length() >> 1, _LEAST_GROUPS))
        trainer = self._trainer(job, groups)
        collector = trainer.collector
        rows = collector.extras(pilot.steps.states, pilot.steps.age).T
        extras = Encoding.of(rows, pilot.steps.rewards[:, None])
        values = Network.new(encoding.size + extras.size - 1, self.hidden, 1, rng)
        run = Run(
            iteration=np.zeros((), np.int32),
            episodes=collector.begin(np.arange(groups, dtype=np.uint32), trainer.schedule),
            actor=Actor(encoding, actor),
            critic=Critic.new(values, pilot.value_unit(interface)),
            extras=extras,
            optimisers=(Optimiser.new(actor, trainer.gains), Optimiser.new(values, trainer.gains)),
            spreads=np.zeros(2, np.float32),
            reach=_no_reach(encoding),
        )
        if not self._may_differentiate(job, run, _phase(0, 1, *_FIRST_HEAT, 0)):
            return State(run, None, pathwise=False)
        # A gradient through the model serves for one update only.
        few = take(run.episodes, slice(_BATCH_GROUPS))
        return State(run._replace(episodes=few), None, pathwise=True)

    def _may_differentiate(self, job: Job, run: Run, phase: Phase) -> bool:
        affordable = _PILOT_SHARE * spare_calls(job) > PROBING_CALLS
        return affordable and is_smooth(
            job.simulator, self._trainer(job, _BATCH_GROUPS), run, phase
        )

    def step(self, job: Job, state: State) -> State | Plan:
        if state.stopped:
            assert state.best is not None
            stopped = f"{state.stopped}; {rarest(job.simulator.calls / _MEETINGS)}"
            return Plan(state.best.policy, state.history, stopped)
        if state.phase is None:
            return self._begin_round(job, state)
        if state.run.iteration < state.phase.end and not diverged(state.run):
            return self._train(job, state, state.phase)
        return self._judge(job, state, state.phase)

    def is_milestone(self, state: Any) -> bool:
        return state.phase is None

    def _begin_round(self, job: Job, state: State) -> State:
        run, number = (
            state.run._replace(reach=_no_reach(state.run.actor.encoding)),
            len(state.history),
        )
        hot = min(_REHEAT * state.cold, _MOST_REHEAT) if number else _FIRST_HEAT[0]
        steps = spare_calls(job) if number else self._affordable(job, run.actor.network)
        room = steps * (1 - _TRIAL_SHARE) / calls_each(run)
        wanted = self._length(job, run, number)
        # A round that would leave too little for the next one takes all that is left.
        length = max(int(min(wanted if room > 2 * wanted else room, room)), 1)
        myopia = 0 if number else _MYOPIA
        phase = _phase(run.iteration + length, length, hot, state.cold, myopia)
        pathwise = state.pathwise and (not number or self._may_differentiate(job, run, phase))
        return state._replace(run=run, phase=phase, pathwise=pathwise)

    def _train(self, job: Job, state: State, phase: Phase) -> State:
        """A chunk of a round. Under a budget of time, the rest of the round is made to fit."""
        run, began = state.run, job.seconds
        job.report(
            f"round {len(state.history) + 1}: training", state.best and state.best.value.mean
        )
        chunk = max(int(_CHUNK_SECONDS / self._seconds_each(job, run)), 1)
        affordable = max(spare_calls(job) / calls_each(run), 1)
        stop = min(run.iteration + min(chunk, affordable), phase.end)
        trainer = self._trainer(job, len(run.episodes.age))
        after = train(job.simulator, trainer, run, phase, int(stop), state.pathwise)
        room = spare_calls(job) * (1 - _TRIAL_SHARE) / calls_each(run)
        if job.budget.seconds is not None and (run.iteration or spare_seconds(job) < 0):
            room = min(room, spare_seconds(job) * (stop - run.iteration) / (job.seconds - began))
        return state._replace(run=after, phase=phase.shortened(after.iteration, max(room, 0)))

    def _judge(self, job: Job, state: State, phase: Phase) -> State:
        """Try the round's policy beside the best so far, and decide whether to go on."""
        run, best, number = state.run, state.best, len(state.history) + 1
        if diverged(run):
            return self._go_back(job, state)
        job.report(f"round {number}: judging")
        policy = _policy(job, run, phase, self._trainer(job, 1).collector.interface)
        steps = min(default_steps(job.simulator, policy), _TRIAL_SHARE * job.simulator.calls)
        steps = (
            best.steps
            if best
            else int(max(min(steps * 4, default_steps(job.simulator, policy), spare_calls(job)), 1))
        )
        entry = enter(job, policy, steps)
        verdict = best and Verdict.of(entry, best, self.tolerance)
        kept = verdict is None or verdict.wins(_DOUBT)
        record = Round(0, job.simulator.calls, job.seconds, entry.value, kept=kept)
        stale = state.stale + 1 if verdict and not verdict.promises else 0
        state = state._replace(phase=None, history=(*state.history, record), stale=stale)
        state = state._replace(best=entry, kept=run) if kept else state
        if stopped := self._reason_to_stop(job, state, verdict):
            return state._replace(stopped=stopped)
        return state._replace(cold=state.cold * _cooling(job, state, entry))

    def _go_back(self, job: Job, state: State) -> State:
        """After a round that diverged: without the gradient through the model, if it had that."""
        if state.pathwise:
            return state._replace(run=state.kept or self.init(job).run, phase=None, pathwise=False)
        if state.best is None:
            raise SteadyError(
                f"Training on {job.simulator.spec.name} diverged: its values overflowed. Bound the "
                "state or the rewards, or narrow the actions."
            )
        return state._replace(stopped="training diverged, so this is an earlier round's policy")

    def _reason_to_stop(self, job: Job, state: State, verdict: Verdict | None) -> str:
        run, number, timed = state.run, len(state.history), job.budget.seconds is not None
        assert state.best is not None
        length, latest = self._length(job, run, number), state.history[-1]
        if spare_calls(job) < length * calls_each(run) / 4 + state.best.steps:
            return "the budget of simulator calls is spent"
        if timed and spare_seconds(job) < latest.seconds / 10:
            return "the time budget is spent"
        worse = verdict is not None and verdict.differs and not verdict.improves
        if verdict and state.stale >= (3 if timed else 1 if verdict.sharp and not worse else 2):
            if worse:
                return "later rounds were worse, so this is an earlier one's policy"
            if not np.ptp(state.best.returns) and not verdict.gain and not verdict.error:
                return "rounds earned the same, and exploring met nothing better"
            return f"the last round gained {verdict}"
        if not timed and (run.iteration + length) * self._seconds_each(job, run) > self.effort:
            return "rounds still differed at the limit of default effort"
        return ""

    def _trainer(self, job: Job, groups: int) -> Trainer:
        simulator, spec = job.simulator, job.simulator.spec
        observer, hidden = simulator.observer, bool(spec.hidden_state)
        features = observer.features(observer.layout.gather([observer.layout.example])).shape[1]
        interface = Interface(
            spec.objective, Head(spec.actions), features, Memory() if hidden else None
        )
        origin = job.seeds(12).generate_state(2)
        schedule = Schedule.of(origin, spec.objective, spec.objective.limit, groups)
        gains = Gains(*np.array([self.gain, self.meta_gain, _LEAST_GAIN, _MOST_GAIN], np.float32))
        # Where steps are dear or few, each is learned from more than once.
        scarce = groups < _BATCH_GROUPS and job.budget.calls is not None
        epochs = 4 if scarce else 1 if isinstance(simulator, CompiledSimulator) else 2
        batches = min(1 << max(groups // _BATCH_GROUPS, 1).bit_length() - 1, _MOST_BATCHES)
        collector = Collector(simulator, observer, interface, privileged=hidden)
        return Trainer(collector, schedule._replace(decay=None), gains, batches, epochs)

    def _length(self, job: Job, run: Run, number: int) -> int:
        trainer = self._trainer(job, len(run.episodes.age))
        return int(_FIRST_ROUND * _GROWTH**number / (trainer.batches * trainer.epochs))

    def _affordable(self, job: Job, actor: Network) -> float:
        """The steps that the budget and the effort have room for."""
        seconds = job.budget.seconds or self.effort
        return min(spare_calls(job), seconds / _step_seconds(job, actor))

    def _seconds_each(self, job: Job, run: Run) -> float:
        return _step_seconds(job, run.actor.network) * calls_each(run)


def _step_seconds(job: Job, actor: Network) -> float:
    """Nominal, in training."""
    weights = actor.size * (1 + len(actor.output) / _CACHED_OUTPUTS)
    return job.simulator.cost + _SECONDS_PER_STEP + _SECONDS_PER_WEIGHT * weights


def random_steps(job: Job) -> Pilot:
    simulator, steps = job.simulator, int(min(_PILOT_STEPS, _PILOT_SHARE * job.calls_left))
    objective, policy = simulator.spec.objective, Uniform(simulator.spec.actions)
    ticks = (
        np.clip(episode_length(objective, 0), *_PILOT_TICKS)
        if objective.discount < 1
        else _PILOT_TICKS[0]
    )
    lanes = max(steps // int(ticks), 2)
    sampled = partial(sample_steps, simulator, policy, job.seeds(11), steps, sample=True)
    try:
        trial = sampled(lanes=lanes)
    except SteadyError:  # an unstable system may overflow under random actions, given time
        trial = sampled(lanes=max(steps // TICKS, lanes))
    return Pilot.of(simulator.observer, trial)


def _phase(*numbers: float) -> Phase:
    return Phase(*(np.array(number, np.float32) for number in numbers))


def _cooling(job: Job, state: State, entry: Entry[PairedPolicy]) -> float:
    policy = entry.policy
    if state.pathwise or not any(isinstance(part, Normal) for part in policy.interface.head.parts):
        return _COOLING
    exploring = enter(job, Exploring(policy, np.array(state.cold, np.float32)), entry.steps)
    cost = abs(Verdict.of(exploring, entry).gain) + 1e-300
    return float(
        np.clip(math.sqrt(_EXPLORING_COST * abs(entry.value.mean) / cost), *_COOLING_LIMITS)
    )


def _policy(job: Job, run: Run, phase: Phase, interface: Interface) -> PairedPolicy:
    # Left out, the critic's extra inputs are at their means.
    (first, *rest), output, direct = run.critic.network
    own = slice(-run.actor.encoding.size, None)
    critic = run.critic._replace(network=Network((first[:, own], *rest), output, direct[:, own]))
    return PairedPolicy(
        job.simulator.observer,
        run.actor,
        interface.features,
        interface.memory,
        interface.head.settings,
        critic,
        barrier(phase.cold) * run.spreads[1],
        _WIDEST_GAP * (critic.scale + run.spreads[1]),
        *run.reach[:, : interface.features],
    )


def _no_reach(encoding: Encoding) -> np.ndarray:
    return np.outer([np.inf, -np.inf], np.ones(len(encoding.centre))).astype(np.float32)
