"""Paired policy gradient: rounds of training, each longer and less exploring, while they gain."""

import math
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ... import xla
from ...arrays import fitting, take
from ...errors import SteadyError, require_count, require_within
from ...jobs.job import Job
from ...networks.actor_critic import ActorCritic, Update
from ...networks.experience import Collector, Interface
from ...networks.heads import Normal, barrier
from ...networks.imitation import starting_from
from ...networks.network import Network, require_widths
from ...networks.optimiser import Gains
from ...networks.pilot import MOST_STEPS, Pilot
from ...networks.policy import ActorPolicy
from ...simulation.compiled import CompiledSimulator
from ...simulation.evaluation import default_steps
from ...simulation.intervals import rarest
from ...simulation.rollout import Schedule
from ..job import Plan, Planner, Round
from ..measuring import require_room, spare_calls, spare_seconds
from ..selection import Entry, Verdict, enter
from .loops import PROBING_CALLS, calls_each, diverged, is_smooth, is_wide, train
from .policy import PairedPolicy
from .training import TICKS, TWINS, Phase, Run, Trainer

# Only rewards can raise the critic. A floor at its targets would invite gambles in bad states.
_MARGINS = (2.0, 0.0)
# The updates in the first round, and how much longer each later one is.
_FIRST_ROUND, _GROWTH = 2400, 1.5
# The exploration scale at the first round's start and end.
_FIRST_SCALES = (1.0, 0.25)
# A later round, or one from a rule, starts at this many times its last scale, up to a limit.
_RENEWAL, _MOST_RENEWED = 4.0, 0.5
# Each round ends at this share of the last one's scale. A normal law's gradient grows noisy as it
# narrows, so its share is within these limits, and aims at this relative cost of exploring.
_NARROWING, _NARROWING_LIMITS, _EXPLORING_COST = 0.5, (0.3, 0.9), 0.02
# The first round begins by looking about 30 steps ahead, where even a bad policy's values are tame.
_MYOPIA = 0.03
# The groups behind one update of the networks, and the most updates in one pass over a block.
_BATCH_GROUPS, _MOST_BATCHES = 8, 4
# The hidden layers and the groups: on a CPU, and on an accelerator. It is used from so many inputs
# and outputs of the actor, and so many steps in the budget. It takes a step this much sooner.
_CPU_SIZES, _ACCELERATOR_SIZES = ((32, 32), 32), ((128, 128), 4096)
_ACCELERATED_WIDTH, _ACCELERATED_STEPS, _SPEED_UP = 64, 2e7, 300
# SMD looks only a short way ahead, so it would let gains fall too soon without the floor.
_LEAST_GAIN, _MOST_GAIN = 1e-3, 0.02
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
    kept: Run  # the best policy's run, or else the first, to go back to
    last_scale: float = _FIRST_SCALES[1]  # of exploration, in the next round
    history: tuple[Round, ...] = ()
    best: Entry[PairedPolicy] | None = None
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
        hidden: the units in each hidden layer of the actor and of the critic. By default there are
            two layers of 32, and of 128 where training is on a GPU.
        groups: of twins, that run side by side. By default 32, and up to 4,096 on a GPU.
        gain: where every gain starts.
        meta_gain: how fast gains adapt. With 0 they are fixed.

    >>> model = sr.problems.LostSales(lead_time=1)
    >>> result = sr.plan(model, sr.PairedGradient(), budget=sr.Budget(calls=500_000))
    >>> result.value.mean > -4.2
    True
    """

    tolerance: float = 0.002
    effort: float = 40.0
    hidden: tuple[int, ...] | None = None
    groups: int | None = None
    gain: float = 0.005
    meta_gain: float = 0.01

    interval = 2.0
    semi_markov = True

    def __post_init__(self) -> None:
        if self.hidden is not None:
            require_widths(self.hidden)
        if self.groups is not None:
            require_count("groups", self.groups)
        require_within(0, math.inf, tolerance=self.tolerance, effort=self.effort, gain=self.gain)
        require_within(0, 1, meta_gain=self.meta_gain)

    def init(self, job: Job, pilot: Pilot | None = None) -> State:
        require_room(job)
        job.report("exploring")
        collector = _collector(job)
        scales, interface = (pilot or run_pilot(job)).scales(collector), collector.interface
        hidden, groups = self._sizes(job, scales.inputs.size + interface.head.outputs)
        if job.start:
            given = job.simulator, interface, scales, hidden, job.seeds(16), _pilot_steps(job)
            scales = starting_from(job.start, *given)
        nets = ActorCritic.new(interface, scales, hidden, self._gains, job.rng(10))
        steps = min(self._affordable(job, nets, groups), 1e18)
        affordable = steps // (TWINS * TICKS * _LEAST_ITERATIONS)
        groups = min(groups, max(1 << int(affordable).bit_length() >> 1, _LEAST_GROUPS))
        episodes = collector.begin(np.arange(groups, dtype=np.uint32), _schedule(job, groups))
        run = Run(np.zeros((), np.int32), episodes, nets, _no_reach(nets))
        if pathwise := self._may_differentiate(job, run, _phase(0, 1, _FIRST_SCALES, 0)):
            # A gradient through the model serves for one update only.
            batches, _ = _passes(job, groups, pathwise=False)
            run = run._replace(episodes=take(episodes, slice(groups // batches)))
        return State(run, None, pathwise, kept=run)

    def step(self, job: Job, state: State) -> State | Plan:
        if state.stopped:
            assert state.best is not None
            stopped = f"{state.stopped}; {rarest(job.simulator.calls / _MEETINGS)}"
            replan = partial(self._replanned, state._replace(run=state.kept), stopped)
            return Plan(state.best.policy, state.history, stopped, replan=replan)
        if state.phase is None:
            return self._begin_round(job, state, len(state.history))
        if state.run.iteration < state.phase.end and not diverged(state.run):
            return self._train(job, state, state.phase)
        return self._judge(job, state, state.phase)

    def is_milestone(self, state: Any) -> bool:
        return state.phase is None

    def _replanned(self, state: State, stopped: str, job: Job) -> Plan:
        """One more short round, at the job's prices."""
        after = self._begin_round(job, state, 0)
        while after.phase and after.run.iteration < after.phase.end and not diverged(after.run):
            after = self._train(job, after, after.phase)
        assert after.phase is not None
        state = state if diverged(after.run) else after
        replan = partial(self._replanned, state, stopped)
        return Plan(_policy(job, state.run, after.phase), state.history, stopped, replan=replan)

    def _may_differentiate(self, job: Job, run: Run, phase: Phase) -> bool:
        affordable = _PILOT_SHARE * spare_calls(job) > PROBING_CALLS
        return affordable and is_smooth(
            job.simulator, self._trainer(job, _BATCH_GROUPS, True), run, phase
        )

    def _begin_round(self, job: Job, state: State, size: int) -> State:
        run, later = state.run._replace(reach=_no_reach(state.run.nets)), bool(state.history)
        steps = spare_calls(job) if later else self._affordable(job, run.nets, run.groups)
        room, wanted = steps * (1 - _TRIAL_SHARE) / calls_each(run), _length(job, state, size)
        # A round that would leave too little for the next one takes all that is left.
        length = max(int(wanted if room > 2 * wanted else room), 1)
        if later or job.start:
            scales, myopia = (min(_RENEWAL * state.last_scale, _MOST_RENEWED), state.last_scale), 0
        else:
            scales, myopia = _FIRST_SCALES, _MYOPIA
        phase = _phase(run.iteration, length, scales, myopia)
        pathwise = state.pathwise and (not later or self._may_differentiate(job, run, phase))
        return state._replace(run=run, phase=phase, pathwise=pathwise)

    def _train(self, job: Job, state: State, phase: Phase) -> State:
        """A chunk of a round. Under a budget of time, the rest of the round is made to fit."""
        run, began = state.run, job.seconds
        job.report(
            f"round {len(state.history) + 1}: training", state.best and state.best.value.mean
        )
        chunk = max(int(_CHUNK_SECONDS / _seconds_each(job, run)), 1)
        affordable = max(spare_calls(job) / calls_each(run), 1)
        stop = min(run.iteration + min(chunk, affordable), phase.end)
        trainer = self._trainer(job, run.groups, state.pathwise)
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
        policy = _policy(job, run, phase)
        entry = enter(job, policy, best.steps if best else _trial_steps(job, policy))
        verdict = best and Verdict.of(entry, best, self.tolerance)
        kept = verdict is None or verdict.wins(_DOUBT)
        record = Round(0, job.simulator.calls, job.seconds, entry.value, kept=kept)
        stale = state.stale + 1 if verdict and not verdict.promises else 0
        state = state._replace(phase=None, history=(*state.history, record), stale=stale)
        state = state._replace(best=entry, kept=run) if kept else state
        if stopped := self._reason_to_stop(job, state, verdict):
            return state._replace(stopped=stopped)
        return state._replace(last_scale=state.last_scale * _narrowing(job, state, entry))

    def _go_back(self, job: Job, state: State) -> State:
        """After a round that diverged: without the gradient through the model, if it had that."""
        if state.pathwise:
            return state._replace(run=state.kept, phase=None, pathwise=False)
        if state.best is None:
            raise SteadyError(
                f"Training on {job.simulator.spec.name} diverged: its values overflowed. Bound the "
                "state or the rewards, or narrow the actions."
            )
        return state._replace(stopped="training diverged, so this is an earlier round's policy")

    def _reason_to_stop(self, job: Job, state: State, verdict: Verdict | None) -> str:
        run, number, timed = state.run, len(state.history), job.budget.seconds is not None
        assert state.best is not None
        length, latest = _length(job, state, number), state.history[-1]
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
        if not timed and (run.iteration + length) * _seconds_each(job, run) > self.effort:
            return "rounds still differed at the limit of default effort"
        return ""

    @property
    def _gains(self) -> Gains:
        return Gains(*np.array([self.gain, self.meta_gain, _LEAST_GAIN, _MOST_GAIN], np.float32))

    def _sizes(self, job: Job, width: int) -> tuple[tuple[int, ...], int]:
        """The hidden layers and the groups, for an actor with so many inputs and outputs."""
        hidden, groups = _CPU_SIZES
        steps = min(spare_calls(job), (job.budget.seconds or self.effort) / _SECONDS_PER_STEP)
        large = width >= _ACCELERATED_WIDTH and steps >= _ACCELERATED_STEPS
        if _can_accelerate(job) and (large or not xla.on_cpu()):
            hidden, groups = _ACCELERATOR_SIZES
            groups = fitting(groups, width + job.simulator.layout.width)
        return hidden if self.hidden is None else self.hidden, self.groups or groups

    def _trainer(self, job: Job, groups: int, pathwise: bool) -> Trainer:
        collector, passes = _collector(job), _passes(job, groups, pathwise)
        update = Update(self._gains, collector.interface, _MARGINS, TWINS, *passes)
        return Trainer(collector, _schedule(job, groups), update)

    def _affordable(self, job: Job, nets: ActorCritic, groups: int) -> float:
        """The steps that the budget and the effort have room for."""
        seconds = job.budget.seconds or self.effort
        return min(spare_calls(job), seconds / _step_seconds(job, nets.actor.network, groups))


def run_pilot(job: Job) -> Pilot:
    """The same under every seed, so that all pick one method and compile one program."""
    return Pilot.run(job.simulator, np.random.SeedSequence(0, spawn_key=(11, 0)), _pilot_steps(job))


def _pilot_steps(job: Job) -> int:
    return int(min(MOST_STEPS, _PILOT_SHARE * job.calls_left))


def _collector(job: Job) -> Collector:
    simulator, spec = job.simulator, job.simulator.spec
    interface = Interface.of(spec, simulator.observer.feature_count)
    return Collector(simulator, simulator.observer, interface, job.prices, bool(spec.hidden_state))


def _can_accelerate(job: Job) -> bool:
    return xla.has_accelerator() and isinstance(job.simulator, CompiledSimulator)


def _schedule(job: Job, groups: int) -> Schedule:
    origin, objective = job.seeds(12).generate_state(2), job.simulator.spec.objective
    return Schedule.of(origin, objective, objective.limit, groups)._replace(decay=None)


def _passes(job: Job, groups: int, pathwise: bool) -> tuple[int, int]:
    """A block's batches and epochs. Where steps are dear or few, each is learned from again."""
    scarce = groups < _BATCH_GROUPS and job.budget.calls is not None
    epochs = 4 if scarce else 1 if isinstance(job.simulator, CompiledSimulator) else 2
    batches = min(1 << max(groups // _BATCH_GROUPS, 1).bit_length() - 1, _MOST_BATCHES)
    return 1 if pathwise else batches, epochs


def _length(job: Job, state: State, number: int) -> int:
    """The iterations of a round."""
    passes = _passes(job, state.run.groups, state.pathwise)
    return int(_FIRST_ROUND * _GROWTH**number / math.prod(passes))


def _seconds_each(job: Job, run: Run) -> float:
    return _step_seconds(job, run.nets.actor.network, run.groups) * calls_each(run)


def _step_seconds(job: Job, actor: Network, groups: int) -> float:
    """Nominal, in training."""
    weights = actor.size * (1 + len(actor.output) / _CACHED_OUTPUTS)
    seconds = job.simulator.cost + _SECONDS_PER_STEP + _SECONDS_PER_WEIGHT * weights
    return seconds / _SPEED_UP if is_wide(groups) and _can_accelerate(job) else seconds


def _trial_steps(job: Job, policy: PairedPolicy) -> int:
    """For every round: in proportion to the first one's training, if that was short."""
    most = min(default_steps(job.simulator, policy), spare_calls(job))
    return int(max(min(4 * _TRIAL_SHARE * job.simulator.calls, most), 1))


def _phase(start: int, length: int, scales: tuple[float, float], myopia: float) -> Phase:
    return Phase(*(np.array(n, np.float32) for n in (start + length, length, *scales, myopia)))


def _narrowing(job: Job, state: State, entry: Entry[PairedPolicy]) -> float:
    policy = entry.policy
    if state.pathwise or not any(isinstance(part, Normal) for part in policy.interface.head.parts):
        return _NARROWING
    sampling = ActorPolicy.of(policy.observer, policy.interface, policy.actor, policy.deviations)
    cost = abs(Verdict.of(enter(job, sampling, entry.steps), entry).gain) + 1e-300
    share = math.sqrt(_EXPLORING_COST * abs(entry.value.mean) / cost)
    return float(np.clip(share, *_NARROWING_LIMITS))


def _policy(job: Job, run: Run, phase: Phase) -> PairedPolicy:
    nets, interface = run.nets, _collector(job).interface
    # Left out, the critic's privileged inputs are at their means.
    critic = nets.critic._replace(network=nets.critic.network.on_last(nets.actor.encoding.size))
    return PairedPolicy.of(
        job.simulator.observer,
        interface,
        nets.actor,
        nets.deviations,
        critic,
        barrier(phase.last_scale) * nets.spreads[1],
        _WIDEST_GAP * (critic.scale + nets.spreads[1]),
        *run.reach[:, : interface.features],
    )


def _no_reach(nets: ActorCritic) -> np.ndarray:
    return np.outer([np.inf, -np.inf], np.ones(len(nets.actor.encoding.centre))).astype(np.float32)
