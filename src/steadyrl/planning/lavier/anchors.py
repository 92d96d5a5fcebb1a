"""Choosing a round's anchors."""

import numpy as np

from ...approximation.rows import distinct
from ...approximation.scaling import Frame
from ...approximation.spread import spread, weighted_sample
from ...simulation.layout import Rows
from ...simulation.rollouts import random_actions
from ...simulation.simulator import Simulator, draw_seeds
from .interpolator import AnchorSet

# The shares of anchors that are drawn by visits, and kept for far states.
_VISITED, _FAR = 0.4, 0.25
# Anchors are chosen among this many times as many candidates.
CHOICE = 4


def choose_anchors(
    simulator: Simulator, visited: Rows, near: Rows, far: Rows, count: int, rng: np.random.Generator
) -> tuple[Rows, AnchorSet]:
    """Up to `count` states with different features, and their anchor set.

    Some are drawn from the `visited` states, so that detail goes where the policy does. Most of
    the rest fill the gaps among those and the states `near` them, where one other action leads.
    A few cover the `far` ones.
    """
    sources = [sample_rows(part, CHOICE * count, rng) for part in (visited, near, far)]
    states = np.vstack(sources)
    source = np.repeat(np.arange(3), [len(part) for part in sources])
    view = simulator.view(states)
    typical = view.features[source <= 1]
    points = Frame.of(view.features, typical)(view.features)
    places, inverse = distinct(points.round(5))
    visits, nearby = (np.bincount(inverse, source <= kind) for kind in (0, 1))
    points = points[places]
    chosen = weighted_sample(visits, max(int(_VISITED * count), 1), rng)
    for candidates, total in (
        (np.flatnonzero(nearby), count - int(_FAR * count) * bool(len(far))),
        (np.arange(len(places)), count),
    ):
        added = spread(points[candidates], points[chosen], total - len(chosen), rng)
        chosen = np.append(chosen, candidates[added])
    chosen = places[np.unique(chosen)]
    return states[chosen], AnchorSet.of(view.take(chosen), typical)


def one_step_from(simulator: Simulator, states: Rows, count: int, rng: np.random.Generator) -> Rows:
    """Where `count` random actions lead from some of these states, unless they terminate."""
    origins = states[rng.integers(len(states), size=count)]
    actions = random_actions(simulator.view(origins).allowed, rng)
    steps = simulator.step(draw_seeds(rng, count), origins, actions)
    return steps.states[~steps.terminated]


def sample_rows(rows: Rows, most: int, rng: np.random.Generator) -> Rows:
    return rows if len(rows) <= most else rows[rng.choice(len(rows), most, replace=False)]
