"""Value iteration on anchors. Weights are solved once; each sweep is then sparse algebra."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from ...layout import Rows
from ...mdp.solvers import FixedPoint, backward_pass, discounted_values, per_unit_time
from ...mdp.tabular import PROMPT, tables_kept
from ...mdp.transitions import Table, Transitions, row_max
from ...objectives import Episodic
from ...simulation.simulator import Simulator
from .anchor_policy import AnchorPolicy, Stage, continuation_value
from .interpolator import AnchorSet, Stencil

# Average reward is planned at this discount: a horizon far longer than a simulation can check,
# under which values stay finite even if interpolation cuts the anchors into separate classes.
_AVERAGE_DISCOUNT = 1 - 1e-6
# Sweeps before a fallback: more when they are cheap, up to this many products.
_SWEEPS, _MOST_SWEEPS, _SWEEP_WORK = 320, 5000, 2e8
# Past this many actions, the best is found at the anchors and interpolated, rather than each one.
# That takes a fraction of the time, and actions so finely graded leave no sharp kinks to miss.
MANY_ACTIONS = 24
# An episodic policy holds tables of at most this many numbers in all.
_CLOCK_NUMBERS = 1 << 24


@dataclass(frozen=True)
class Successors:
    """The states that anchors lead to, ready to be valued under any table of anchor values."""

    stencil: Stencil
    penalties: Table | None  # −inf for actions that are forbidden or stop, and 0 for the rest
    stopping: np.ndarray  # the best reward for stopping, or −inf
    stops: np.ndarray

    @classmethod
    def of(
        cls, simulator: Simulator, states: Rows, anchors: AnchorSet, stops: np.ndarray
    ) -> "Successors":
        view = simulator.view(states)
        stopping = row_max(simulator.observer.stop_rewards(view, stops))
        stencil = anchors.locate(view, simulator.workers)
        penalties = (
            np.where(view.allowed & ~stops, 0, -np.inf) if len(stops) <= MANY_ACTIONS else None
        )
        return cls(stencil, penalties, stopping, stops)

    def values(self, table: Table) -> np.ndarray:
        continuing = self.stencil.clip_values(
            self._greatest(table), continuation_value(table, self.stops)
        )
        return np.maximum(continuing, self.stopping)

    def capped(self, table: Table) -> np.ndarray:
        """Which successors would be valued above the average of their anchors."""
        average = self.stencil.average(continuation_value(table, self.stops))
        return self._greatest(table) > average + 1e-9 * np.abs(table).max()

    def _greatest(self, table: Table) -> np.ndarray:
        if self.penalties is None:
            return self.stencil.extend(continuation_value(table, self.stops))
        values = self.stencil.extend(table)
        values += self.penalties
        return row_max(values)


class Sweep(NamedTuple):
    """A round's policy, and how its values were reached."""

    policy: AnchorPolicy
    norms: np.ndarray  # ‖θ‖₁ at every successor
    capped: float
    settled: bool = True


def known_stops(simulator: Simulator, transitions: Transitions) -> np.ndarray:
    """The stops whose reward a policy can ask for: it needs the state, and no restart to follow."""
    spec = simulator.spec
    return transitions.stops & (not spec.observes and not spec.objective.continuing)


def sweep_stationary(
    simulator: Simulator,
    anchors: AnchorSet,
    transitions: Transitions,
    states: Rows,
    restart: np.ndarray,
    accuracy: float,
) -> Sweep:
    """Values that hold at every step. `restart` is the distribution of `states` after an ending."""
    continuing = simulator.spec.objective.continuing
    transitions, stops = replace(transitions, restart=restart), known_stops(simulator, transitions)
    successors = Successors.of(simulator, states, anchors, stops)
    rewards = transitions.rewards[transitions.allowed]
    tolerance = accuracy * (np.abs(rewards - np.median(rewards)).mean() or np.abs(rewards).max())

    def per_step(transitions: Transitions) -> tuple[tuple[Stage, bool], float]:
        stage, settled = _fixed_point(anchors, transitions, successors, tolerance, continuing)
        level = np.median(transitions.best(stage.table)) * continuing
        stage = Stage(stage.table - level, stops, stage.floor - level)
        return (stage, settled), (1 - _AVERAGE_DISCOUNT) * level

    timed = continuing and transitions.timed
    (stage, settled), _ = (
        per_unit_time(per_step, transitions, 10 * tolerance) if timed else per_step(transitions)
    )
    policy = AnchorPolicy(simulator.observer, (anchors,), (stage,))
    return Sweep(policy, successors.stencil.norms, _share(successors.capped(stage.table)), settled)


def _fixed_point(
    anchors: AnchorSet,
    transitions: Transitions,
    free: Successors,
    tolerance: float,
    continuing: bool,
) -> tuple[Stage, bool]:
    """If sweeps do not settle, the curvature is dropped, and then the negative weights.

    That leaves a contraction.
    """
    endless = transitions.endless
    discount = _AVERAGE_DISCOUNT if continuing else transitions.discount
    transitions = replace(transitions, discount=discount)
    # The shortest steps discount least.
    kept = discount * max(transitions.probabilities.sum(1).max(), 1) if not continuing else discount
    steps = 1 / max(1 - kept, 1 - _AVERAGE_DISCOUNT) if transitions.timed else 1 / (1 - discount)
    low, high = _limits(transitions, endless, steps)
    slack = tolerance * steps + 1e-9 * max(-low, high)

    def solve(stencil: Stencil, sweeps: int) -> FixedPoint:
        successors = replace(free, stencil=stencil)
        table, settled = discounted_values(
            lambda table: anchors.filled(transitions.backup(successors.values(table))),
            np.zeros_like(transitions.rewards),
            discount,
            endless=endless,
            tolerance=tolerance,
            sweeps=sweeps,
        )
        return FixedPoint(table, settled and transitions.best(table).min() >= low - slack)

    work = (len(free.stopping) + 1) * min(len(free.stops), MANY_ACTIONS)
    sweeps = int(np.clip(_SWEEP_WORK / work, _SWEEPS, _MOST_SWEEPS))
    table, settled = solve(free.stencil, sweeps)
    if not settled:
        table, settled = solve(free.stencil.flat(), sweeps)
    if not settled:
        table, settled = solve(free.stencil.convex(), 4 * sweeps)
    return Stage(table, free.stops, low), settled


def sweep_episodic(
    simulator: Simulator, anchors: AnchorSet, transitions: Transitions, states: Rows
) -> Sweep:
    """Values with 1, 2, ... steps to go, all on one set of anchors, until they stop changing."""
    objective = simulator.spec.objective
    assert isinstance(objective, Episodic)
    transitions = replace(transitions, discount=PROMPT)
    stops = known_stops(simulator, transitions)
    successors = Successors.of(simulator, states, anchors, stops)
    worst, first = _limits(transitions, False, 1)[0], anchors.filled(transitions.rewards)

    def backup(table: Table, to_go: int) -> Table:
        values = transitions.backup(successors.values(table))
        return anchors.filled(np.maximum(values, worst * to_go))

    room = min(tables_kept(objective), max(_CLOCK_NUMBERS // first.size, 2))
    tables = backward_pass(first, backup, objective.max_steps, room)
    stages = [Stage(table, stops, worst * to_go) for to_go, table in enumerate(tables[:-1], 1)]
    stages.append(Stage(table := tables[-1], stops, worst * objective.max_steps))
    policy = AnchorPolicy(simulator.observer, (anchors,), tuple(stages))
    return Sweep(policy, successors.stencil.norms, _share(successors.capped(table)))


def sweep_backward(
    simulator: Simulator, layers: list[tuple[AnchorSet, Transitions, Rows]]
) -> Sweep:
    """One backward pass over each stage's own anchors, their transitions and their successors."""
    discount = simulator.spec.objective.discount
    anchor_sets, stages, norms, capped = [], [], [np.ones(0)], [np.ones(0)]
    floor = 0.0
    for anchors, transitions, states in reversed(layers):
        values = np.zeros(len(states))
        if stages and len(states):
            successors = Successors.of(simulator, states, anchor_sets[-1], stages[-1].stops)
            values = np.maximum(successors.values(stages[-1].table), floor)
            norms.append(successors.stencil.norms)
            capped.append(successors.capped(stages[-1].table))
        floor = discount * floor + _limits(transitions, False, 1)[0]
        table = anchors.filled(transitions.backup(values))
        stages.append(Stage(table, known_stops(simulator, transitions), floor))
        anchor_sets.append(anchors)
    policy = AnchorPolicy(simulator.observer, tuple(anchor_sets), tuple(stages))
    return Sweep(policy, np.concatenate(norms), _share(np.concatenate(capped)))


def _limits(transitions: Transitions, endless: bool, steps: float) -> tuple[float, float]:
    """The worst and best return over so many steps that the sampled rewards allow."""
    rewards = transitions.rewards[transitions.allowed]
    rewards = rewards if endless else np.append(rewards, 0)
    return float(rewards.min() * steps), float(rewards.max() * steps)


def _share(flags: np.ndarray) -> float:
    return float(flags.mean()) if flags.size else 0.0
