"""One round of the default planner: explore, choose anchors, branch out, sweep."""

from collections.abc import Sequence
from itertools import zip_longest
from typing import NamedTuple

import numpy as np

from ...approximation.rows import RowIndex
from ...mdp.listing import count_outcomes, find_starts
from ...mdp.transitions import expand
from ...objectives import Episodic
from ...policy import Policy
from ...simulation.layout import Rows
from ...simulation.returns import episode_length
from ...simulation.simulator import Simulator, draw_seeds
from .anchors import CHOICE, choose_anchors, one_step_from, sample_rows
from .exploration import EpsilonGreedy, Wandering, grow_pool, holds_news, visit
from .scenarios import Scenarios, choose_scenarios, try_seeds
from .selection import Candidate
from .sizes import RoundSizes
from .sweeps import Sweep, sweep_backward, sweep_episodic, sweep_stationary

# Exploring rollouts are this long, where the objective sets no limit. A random policy may run
# off to states that no good one sees, so its rollouts are shorter.
_ROLLOUT, _RANDOM_ROLLOUT, _LONGEST_EPISODE = 300, 24, 2000
_FEWEST_LANES = 8
# Each stage of a finite horizon gets this share of a round's anchors.
_STAGE_SHARE = 0.25
_RESTART_DRAWS = 1024
# Steps spent on growing the pool, for each state that is then tried for news.
_POOL_STEPS_EACH = 64


class StatePool(NamedTuple):
    """The states that a round draws its anchors from."""

    visits: list[Rows]  # by step
    pool: Rows
    covered: bool  # whether the pool gets anchors


def survey(
    simulator: Simulator,
    guides: Sequence[Policy],
    before: StatePool | None,
    effort: RoundSizes,
    rng: np.random.Generator,
) -> StatePool:
    """Roll out each of the `guides`, or random actions if there are none, and grow the pool."""
    policies = [EpsilonGreedy(guide) for guide in guides] or [Wandering()]
    calls = effort.exploring_steps // len(policies)
    steps = _rollout_length(simulator, calls, guided=bool(guides))
    origins = simulator.reset(draw_seeds(rng, max(calls // steps, 2)))
    rollouts = [visit(simulator, policy, origins, steps, rng) for policy in policies]
    visits = [np.vstack(step) for step in zip_longest(*rollouts, fillvalue=origins[:0])]
    if simulator.spec.objective.staged:
        return StatePool(visits, origins[:0], covered=False)
    known = sample_rows(np.vstack(visits), effort.pool_steps // _POOL_STEPS_EACH + 1, rng)
    pool = grow_pool(simulator, known, before.pool if before else known, effort.pool_steps, rng)
    covered = simulator.spec.has_sampler or (before is not None and before.covered)
    covered = covered or holds_news(simulator, sample_rows(pool, len(known), rng), known, rng)
    return StatePool(visits, pool, covered)


def _rollout_length(simulator: Simulator, calls: int, guided: bool) -> int:
    objective = simulator.spec.objective
    if objective.staged:
        return objective.stages
    longest = _LONGEST_EPISODE if isinstance(objective, Episodic) else _ROLLOUT
    longest = min(longest if guided else _RANDOM_ROLLOUT, max(calls // _FEWEST_LANES, 1))
    return longest if objective.continuing else min(longest, episode_length(simulator, 0))


def find_scenarios(
    simulator: Simulator, states: Rows, effort: RoundSizes, rng: np.random.Generator, count: int = 0
) -> Scenarios | None:
    """Seeds that stand for the model's noise near these states; None if it lists its outcomes."""
    if simulator.spec.has_outcomes:
        return None
    allowed = simulator.view(states := sample_rows(states, 4 * effort.probes, rng)).allowed
    rows, actions = sample_rows(np.argwhere(allowed), effort.probes, rng).T
    trial = try_seeds(simulator, states[rows], actions, effort.draws, rng)
    count = count or effort.scenarios(trial)
    return choose_scenarios(trial, count, rng)


def plan_round(
    simulator: Simulator,
    ground: StatePool,
    guide: Candidate | None,
    effort: RoundSizes,
    rng: np.random.Generator,
) -> Sweep:
    """A policy planned on fresh anchors."""
    objective = simulator.spec.objective
    visited = np.vstack(ground.visits)
    far = ground.pool if ground.covered else visited[:0]
    probed = np.vstack(
        [sample_rows(visited, 3 * effort.probes, rng), sample_rows(far, effort.probes, rng)]
    )
    scenarios = find_scenarios(simulator, probed, effort, rng)
    actions = simulator.spec.num_actions
    branching = count_outcomes(simulator, visited) if scenarios is None else len(scenarios.seeds)
    each = np.array(
        [actions * (1 if scenarios is None else branching) + CHOICE, actions * branching]
    )
    if objective.staged:
        share = max(1 / objective.stages, _STAGE_SHARE)
        count = int(share * effort.anchors(*each * share * objective.stages))
        return _staged(simulator, ground, scenarios, max(count, 4), rng)
    count = effort.anchors(*each)
    near = one_step_from(simulator, visited, CHOICE * count, rng)
    anchors, anchor_set = choose_anchors(simulator, visited, near, far, count, rng)
    if guide is not None:
        anchor_set = anchor_set.focused(guide.continuation_value(simulator.view(anchors)))
    successors = RowIndex(simulator.layout.width)
    starts = find_starts(simulator, min(_RESTART_DRAWS, 4 * count), rng)
    first = successors.add(starts.states)
    transitions = expand(simulator, anchors, scenarios, successors)
    if isinstance(objective, Episodic):
        return sweep_episodic(simulator, anchor_set, transitions, successors.rows)
    restart = np.bincount(first, starts.probabilities, len(successors)) * objective.continuing
    return sweep_stationary(simulator, anchor_set, transitions, successors.rows, restart)


def _staged(
    simulator: Simulator,
    ground: StatePool,
    scenarios: Scenarios | None,
    count: int,
    rng: np.random.Generator,
) -> Sweep:
    """Each stage's anchors come from its visits and from the successors of the stage before."""
    layers = []
    nowhere = ground.visits[0][:0]
    likely, possible = nowhere, nowhere
    for stage in range(simulator.spec.objective.limit or 0):
        visited = ground.visits[stage] if stage < len(ground.visits) else nowhere
        # Where rollouts have mostly ended, the successors of likely anchors stand in for them.
        visited = np.vstack([visited, likely[: max(count - len(visited), 0)]])
        if not len(visited):
            visited = layers[-1][3]
        far = possible
        if simulator.spec.has_sampler:
            far = np.vstack(
                [sample_rows(far, count, rng), simulator.sample(draw_seeds(rng, count))]
            )
        anchors, anchor_set = choose_anchors(simulator, visited, likely, far, count, rng)
        successors = RowIndex(simulator.layout.width)
        transitions = expand(simulator, anchors, scenarios, successors)
        possible = successors.rows
        likely = one_step_from(simulator, visited, 2 * CHOICE * count, rng)
        layers.append((anchor_set, transitions, possible, anchors))
    return sweep_backward(simulator, [layer[:3] for layer in layers])
