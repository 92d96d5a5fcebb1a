"""One round of LAVIER: explore, choose anchors, sample transitions, sweep."""

from typing import NamedTuple

import numpy as np

from ...approximation.rows import RowIndex, distinct
from ...approximation.scaling import Frame
from ...approximation.spread import sample_rows, spread, weighted_sample
from ...layout import Rows
from ...mdp.listing import count_outcomes, find_starts
from ...mdp.transitions import expand
from ...objectives import Episodic
from ...policy import Policy
from ...simulation.noise import draw_seeds
from ...simulation.returns import episode_length
from ...simulation.simulator import Simulator
from .anchor_policy import AnchorPolicy
from .exploration import EpsilonGreedy, StickyRandom, grow_pool, holds_news, visit
from .interpolator import AnchorSet
from .rare import RareSeeds
from .scenarios import Scenarios, choose_scenarios, try_seeds
from .settings import LavierSettings
from .sizes import RoundSizes
from .sweeps import Sweep, sweep_backward, sweep_episodic, sweep_stationary

# Exploring rollouts are this long, where the objective sets no limit. A random policy may run
# off to states that no good one sees, so its rollouts are shorter.
_ROLLOUT, _RANDOM_ROLLOUT, _LONGEST_EPISODE = 300, 24, 2000
_FEWEST_LANES = 8
_RESTART_DRAWS = 1024
# Steps spent on growing the pool, for each state that is then tried for a better reward.
_POOL_STEPS_EACH = 64
# Anchors are chosen among this many times as many candidates.
_CANDIDATES_EACH = 4


class StatePool(NamedTuple):
    """The states that a round draws its anchors from."""

    visits: list[Rows]  # by step
    distant: Rows  # found by random actions
    covered: bool  # whether the distant states get anchors


def explore(
    simulator: Simulator,
    guide: Policy | None,
    before: StatePool | None,
    sizes: RoundSizes,
    rng: np.random.Generator,
) -> StatePool:
    """Roll out the `guide`, or random actions if there is none, and grow the pool."""
    settings, staged, calls = sizes.settings, simulator.spec.objective.staged, sizes.exploring_steps
    policy = EpsilonGreedy(guide, settings.epsilons, staged) if guide else StickyRandom()
    steps = _rollout_length(simulator, calls, guided=bool(guide))
    origins = simulator.reset(draw_seeds(rng, max(calls // steps, 2)))
    visits = visit(simulator, policy, origins, steps, rng)
    if staged:
        return StatePool(visits, origins[:0], covered=False)
    known = sample_rows(np.vstack(visits), sizes.pool_steps // _POOL_STEPS_EACH + 1, rng)
    pool = before.distant if before else known
    distant = grow_pool(simulator, known, pool, sizes.pool_steps, settings.longest_hold, rng)
    covered = simulator.spec.has_sampler or (before is not None and before.covered)
    covered = covered or holds_news(simulator, sample_rows(distant, len(known), rng), known, rng)
    return StatePool(visits, distant, covered)


def _rollout_length(simulator: Simulator, calls: int, guided: bool) -> int:
    objective = simulator.spec.objective
    if objective.staged:
        return objective.stages
    longest = _LONGEST_EPISODE if isinstance(objective, Episodic) else _ROLLOUT
    longest = min(longest if guided else _RANDOM_ROLLOUT, max(calls // _FEWEST_LANES, 1))
    return longest if objective.continuing else min(longest, episode_length(objective, 0))


def find_scenarios(
    simulator: Simulator, states: Rows, sizes: RoundSizes, rng: np.random.Generator, count: int = 0
) -> Scenarios | None:
    """Seeds that stand for the model's noise near these states; None if it lists its outcomes."""
    if simulator.spec.has_outcomes:
        return None
    allowed = simulator.view(states := sample_rows(states, 4 * sizes.probes, rng)).allowed
    rows, actions = sample_rows(np.argwhere(allowed), sizes.probes, rng).T
    draws = sizes.draws if simulator.step_draws_noise() else 2
    trial = try_seeds(simulator, states[rows], actions, draws, rng)
    count = count or sizes.scenarios(trial)
    return choose_scenarios(trial, count, rng)


def plan_round(
    simulator: Simulator,
    pool: StatePool,
    rare: RareSeeds,
    guide: AnchorPolicy | None,
    prices: np.ndarray | None,
    sizes: RoundSizes,
    rng: np.random.Generator,
) -> Sweep:
    """A policy planned on fresh anchors."""
    objective, settings = simulator.spec.objective, sizes.settings
    visited = np.vstack(pool.visits)
    far = pool.distant if pool.covered else visited[:0]
    probed = np.vstack(
        [sample_rows(visited, 3 * sizes.probes, rng), sample_rows(far, sizes.probes, rng)]
    )
    scenarios = rare.added_to(find_scenarios(simulator, probed, sizes, rng))
    actions = simulator.spec.num_actions
    branching = count_outcomes(simulator, visited) if scenarios is None else len(scenarios.seeds)
    each = np.array(
        [actions * (1 if scenarios is None else branching) + _CANDIDATES_EACH, actions * branching]
    )
    if objective.staged:
        share = max(1 / objective.stages, settings.stage_share)
        count = int(share * sizes.anchors(*each * share * objective.stages))
        return _staged(simulator, pool, scenarios, prices, max(count, 4), settings, rng)
    count = sizes.anchors(*each)
    near = _one_step_from(simulator, visited, _CANDIDATES_EACH * count, rng)
    anchors, anchor_set = _choose_anchors(simulator, visited, near, far, count, settings, rng)
    if guide is not None:
        anchor_set = anchor_set.focused(guide.continuation_value(simulator.view(anchors)))
    successors = RowIndex(simulator.layout.width)
    starts = find_starts(simulator, min(_RESTART_DRAWS, 4 * count), rng)
    first = successors.add(starts.states)
    transitions = expand(simulator, anchors, scenarios, successors).priced(prices)
    if isinstance(objective, Episodic):
        return sweep_episodic(simulator, anchor_set, transitions, successors.rows)
    restart = np.bincount(first, starts.probabilities, len(successors)) * objective.continuing
    return sweep_stationary(
        simulator, anchor_set, transitions, successors.rows, restart, settings.accuracy
    )


def _staged(
    simulator: Simulator,
    pool: StatePool,
    scenarios: Scenarios | None,
    prices: np.ndarray | None,
    count: int,
    settings: LavierSettings,
    rng: np.random.Generator,
) -> Sweep:
    """Each stage's anchors come from its visits and from the successors of the stage before."""
    layers = []
    nowhere = pool.visits[0][:0]
    likely, possible = nowhere, nowhere
    for stage in range(simulator.spec.objective.limit or 0):
        visited = pool.visits[stage] if stage < len(pool.visits) else nowhere
        # Where rollouts have mostly ended, the successors of likely anchors stand in for them.
        visited = np.vstack([visited, likely[: max(count - len(visited), 0)]])
        if not len(visited):
            visited = layers[-1][3]
        far = possible
        if simulator.spec.has_sampler:
            far = np.vstack(
                [sample_rows(far, count, rng), simulator.sample(draw_seeds(rng, count))]
            )
        anchors, anchor_set = _choose_anchors(simulator, visited, likely, far, count, settings, rng)
        successors = RowIndex(simulator.layout.width)
        transitions = expand(simulator, anchors, scenarios, successors).priced(prices)
        possible = successors.rows
        likely = _one_step_from(simulator, visited, 2 * _CANDIDATES_EACH * count, rng)
        layers.append((anchor_set, transitions, possible, anchors))
    return sweep_backward(simulator, [layer[:3] for layer in layers])


def _choose_anchors(
    simulator: Simulator,
    visited: Rows,
    near: Rows,
    far: Rows,
    count: int,
    settings: LavierSettings,
    rng: np.random.Generator,
) -> tuple[Rows, AnchorSet]:
    """Up to `count` states with different features, and their anchor set.

    Some are drawn from the `visited` states, so that detail goes where the policy does. Most of
    the rest fill the gaps among those and the states `near` them, where one other action leads.
    A few cover the `far` ones.
    """
    sources = [sample_rows(part, _CANDIDATES_EACH * count, rng) for part in (visited, near, far)]
    states = np.vstack(sources)
    source = np.repeat(np.arange(3), [len(part) for part in sources])
    view = simulator.view(states)
    typical = view.features[source <= 1]
    points = Frame.of(view.features, typical)(view.features)
    places, inverse = distinct(points.round(5))
    visits, nearby = (np.bincount(inverse, source <= kind) for kind in (0, 1))
    points = points[places]
    chosen = weighted_sample(visits, max(int(settings.visited_share * count), 1), rng)
    for candidates, total in (
        (np.flatnonzero(nearby), count - int(settings.far_share * count) * bool(len(far))),
        (np.arange(len(places)), count),
    ):
        added = spread(points[candidates], points[chosen], total - len(chosen), rng)
        chosen = np.append(chosen, candidates[added])
    chosen = places[np.unique(chosen)]
    return states[chosen], AnchorSet.of(view.take(chosen), typical)


def _one_step_from(
    simulator: Simulator, states: Rows, count: int, rng: np.random.Generator
) -> Rows:
    """Where `count` random actions lead from some of these states, unless they terminate."""
    origins = states[rng.integers(len(states), size=count)]
    actions = simulator.spec.actions.sample(simulator.view(origins).allowed, rng)
    steps = simulator.step(draw_seeds(rng, count), origins, actions)
    return steps.states[~steps.terminated]
