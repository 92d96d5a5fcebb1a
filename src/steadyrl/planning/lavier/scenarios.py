"""Accurate expectations from few simulator calls, by choosing the seeds.

A model's noise is a black box, so it cannot be stratified directly. But thousands of seeds can be
tried on a few state-action pairs. Seeds that act alike on all of those form a stratum, and one
seed, with the stratum's weight, stands for it everywhere else. Discrete noise is recovered
outcome by outcome, and a rare event gets a stratum of its own.
"""

import heapq
from typing import NamedTuple

import numpy as np

from ...approximation.quadratic import leading_pairs, products
from ...approximation.rows import distinct
from ...layout import Rows
from ...mdp.transitions import Scenarios
from ...simulation.environment import Steps
from ...simulation.noise import Seeds, draw_seeds
from ...simulation.simulator import Simulator

# The effects of a seed are summarised in this many random directions.
_DIRECTIONS = 24
# Directions with less than this share of the largest variance are not worth matching.
_NEGLIGIBLE = 1e-4
# Those with more than this share count as separate sources of noise.
_SEPARATE = 0.05
# Successors count as merging if there are this many draws to each different one.
_DRAWS_PER_SUCCESSOR, _DRAWS_COUNTED = 4, 1024
# Sets of representatives that are tried; the one whose moments need the least mending is kept.
_TRIES = 32
_NEWTON_STEPS = 8


class Trial(NamedTuple):
    """Many seeds, grouped by what they did to some state-action pairs."""

    seeds: Seeds
    kinds: np.ndarray  # for each seed, its row of `effects`
    effects: np.ndarray  # uncorrelated directions, the strongest first
    merging: bool  # whether successors repeat, so that more seeds add few solves

    @property
    def dimensions(self) -> int:
        """How many separate sources of noise show."""
        variances = self.effects[self.kinds].var(0)
        return int((variances > _SEPARATE * variances.max(initial=0)).sum())


def try_seeds(
    simulator: Simulator, states: Rows, actions: np.ndarray, draws: int, rng: np.random.Generator
) -> Trial:
    seeds = draw_seeds(rng, draws)
    steps = simulator.branch(seeds, states, actions)
    effects = _effects(steps)
    places, kinds = distinct(effects)
    effects = effects[places] @ rng.standard_normal((effects.shape[1], _DIRECTIONS))
    counts = np.bincount(kinds)
    effects -= np.average(effects, 0, counts)
    variances, axes = np.linalg.eigh(effects.T @ (effects * counts[:, None]))
    strong = np.flatnonzero(variances > 1e-12 * variances[-1])[::-1]
    some = steps.states[:, :_DRAWS_COUNTED]
    most = max(len(distinct(successors)[0]) for successors in some)
    merging = most * _DRAWS_PER_SUCCESSOR <= some.shape[1]
    return Trial(seeds, kinds, effects @ axes[:, strong], merging)


def choose_scenarios(trial: Trial, count: int, rng: np.random.Generator) -> Scenarios:
    """At most `count` weighted seeds, with the mean and spread of all those tried."""
    effects = trial.effects[trial.kinds]
    strata = _stratify(trial, count)
    weights = np.array([len(stratum) for stratum in strata]) / len(trial.seeds)
    tries = np.stack([rng.choice(stratum, _TRIES) for stratum in strata], 1)
    if len(trial.effects) <= count:
        return Scenarios(trial.seeds[tries[0]], weights)
    moments = _moments(effects, count)
    chosen = tries[np.argmin(np.linalg.norm(weights @ moments[tries], axis=1))]
    return Scenarios(trial.seeds[chosen], _tilted(weights, moments[chosen]))


def _effects(steps: Steps) -> np.ndarray:
    """One row for each seed. Each part of the state, and the reward, varies about equally."""
    parts = np.dstack(
        [steps.states, steps.rewards, steps.terminated, steps.durations, steps.metrics]
    )
    parts -= parts.mean(1, keepdims=True)
    spread = np.sqrt(np.einsum("pdw,pdw->pw", parts, parts))
    # Pairs count alike too, or one far-out state would decide everything. A part that a seed
    # moves by no more than rounding is left out.
    moved = spread > 1e-9 * spread.max(0)
    return parts.transpose(1, 0, 2)[:, moved] / spread[moved]


def _stratify(trial: Trial, count: int) -> list[np.ndarray]:
    """Split the seeds into `count` groups, always cutting the one that varies most.

    Once each kind stands alone, the largest groups are halved. That guards against differences
    which show only in states that were not tried.
    """
    counts = np.bincount(trial.kinds)

    def entry(kinds: np.ndarray) -> tuple[float, int, np.ndarray, np.ndarray]:
        centred = trial.effects[kinds] - np.average(trial.effects[kinds], 0, counts[kinds])
        return -float(counts[kinds] @ (centred**2).sum(1)), int(kinds.min()), kinds, centred

    labels = np.arange(len(counts))
    if len(counts) > count:
        heap = [entry(labels.copy())]
        while len(heap) < count and len(heap[0][2]) > 1:
            *_, kinds, centred = heapq.heappop(heap)
            for side in _cut(centred, counts[kinds]):
                heapq.heappush(heap, entry(kinds[side]))
        for label, (*_, kinds, _) in enumerate(heap):
            labels[kinds] = label
    labels = labels[trial.kinds]
    sizes = np.bincount(labels)
    groups = np.split(np.argsort(labels, kind="stable"), np.cumsum(sizes)[:-1])
    # The square root gives rare kinds more than their share: that is where surprises hide.
    shares = np.sqrt(sizes) / np.sqrt(sizes).sum()
    pieces = np.minimum(1 + (shares * (count - len(groups))).astype(int), sizes)
    return [part for g, n in zip(groups, pieces, strict=True) for part in np.array_split(g, n)]


def _cut(centred: np.ndarray, counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The best split of weighted points across their principal axis."""
    along = centred @ np.linalg.eigh(centred.T @ (centred * counts[:, None]))[1][:, -1]
    order = np.argsort(along)
    mass, moment = np.cumsum(counts[order])[:-1], np.cumsum((counts * along)[order])[:-1]
    place = 1 + np.argmax(moment**2 / (mass * (counts.sum() - mass)))
    return order[:place], order[place:]


def _moments(effects: np.ndarray, count: int) -> np.ndarray:
    """First and second moments, centred: as many as `count` weights can match with ease."""
    variances = effects.var(0)
    relative = (effects / np.sqrt(variances[0]))[:, variances > _NEGLIGIBLE * variances[0]]
    pairs = leading_pairs(relative.shape[1], count // 4)
    moments = np.hstack([relative[:, : count // 4], products(relative, pairs)])
    return moments - moments.mean(0)


def _tilted(weights: np.ndarray, moments: np.ndarray) -> np.ndarray:
    """The weights nearest in relative entropy under which the moments average about zero."""
    ridge = _NEGLIGIBLE * np.eye(moments.shape[1])
    tilt, tilted = np.zeros(len(ridge)), weights
    for _ in range(_NEWTON_STEPS):
        error = tilted @ moments
        covariance = (moments - error).T @ ((moments - error) * tilted[:, None])
        step = np.linalg.solve(covariance + ridge, error + ridge @ tilt)
        tilt -= step / max(1, np.abs(moments @ step).max())
        tilted = weights * np.exp(moments @ tilt)
        tilted /= tilted.sum()
    return tilted
