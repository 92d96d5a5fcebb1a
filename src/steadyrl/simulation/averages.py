"""A long-run average: lanes side by side, made longer until cycles and slow starts are over."""

from collections.abc import Callable, Iterator

import numpy as np

from ..errors import SteadyError
from .environment import Environment
from .intervals import HEAVY_TAILS, Returns, heavy_tailed, with_metrics
from .rollout import Rollout, Trajectory

# Many lanes are quickest, and few long ones settle soonest. Each try is this much longer.
_MANY_LANES, _LANES, _FEW_LANES, _GROWTH = 1024, 128, 32, 4
# Lanes are at least this long, and there are many only if they can be the second length.
_SHORTEST, _LONG = 100, 2048
# A run is cut into blocks at random, so that no cycle fits them. The first few are left out.
_BLOCKS, _WARM_UP = 32, 6
# Rewards that all lanes share are a cycle if their running sum ranges over less than this many
# blocks' worth. One that fits twice into the run gives 3.5, and a trend 11.
_CYCLIC = 3.5
# As shares of a typical reward: a shared error that is rounding, and one worth a longer run.
_NEGLIGIBLE, _MATERIAL = 2e-5, 0.01
# A part of the state is slow if it moves by less than this share of its variance in a block. A
# start is then remembered for over a sixteenth of the run.
_SLOW = 0.4
# It has come to rest if it moves by less than this share of the way that it came.
_AT_REST = 1e-3
# The states of a run are like its first ones within so many standard errors, and this factor.
_ALIKE_ERRORS, _ALIKE_VARIANCES = 5.0, 2.0
_WATCHED_COLUMNS = 512


def sample_averages(
    starts: list[Callable[..., Rollout]],
    environment: Environment,
    seed: np.random.SeedSequence,
    steps: int,
    patience: int,
) -> list[Returns]:
    """The mean reward in each lane of the first run that has settled, or else of the last.

    Args:
        starts: one maker of rollouts for each policy.
    """
    found, spent, names = [], 0, environment.state_names
    for lanes, length in _sizes(steps, patience):
        [noise] = seed.spawn(1)
        cuts = np.arange(1, _BLOCKS + 1) - np.random.default_rng(noise).random(_BLOCKS)
        edges = np.append(0, cuts) / cuts[-1] * (length - _BLOCKS) + np.arange(_BLOCKS + 1)
        edges = np.rint(edges).astype(int)
        runs = (_run(start, noise, lanes, edges, environment) for start in starts)
        found = [[_judged(own, states, edges, names) for own in sums] for sums, states in runs]
        spent += lanes * length
        if all(done for columns in found for _, done in columns):
            break
    return [
        with_metrics([own._replace(steps=spent) for own, _ in columns], environment.metric_names)
        for columns in found
    ]


def first_length(steps: int) -> int:
    return next(_sizes(steps, 1))[1]


def _sizes(steps: int, patience: int) -> Iterator[tuple[int, int]]:
    """The lanes and the length of each try. Together they take about `patience` × `steps`."""
    many = steps >= _MANY_LANES * _LONG
    lanes = _MANY_LANES if many else min(_LANES, max(steps // _SHORTEST, 2))
    yield lanes, (length := max(steps // lanes, _SHORTEST))
    fewer = _LANES if many else min(lanes, _FEW_LANES)
    length *= max(lanes // fewer, _GROWTH)
    while patience > 1 and fewer * length <= patience * steps:
        yield fewer, length
        length *= _GROWTH


def _run(
    start: Callable[..., Rollout],
    seed: np.random.SeedSequence,
    lanes: int,
    edges: np.ndarray,
    environment: Environment,
) -> tuple[np.ndarray, np.ndarray]:
    """Each lane's sums in each block, and state at each edge. Lanes may have to take turns.

    The sums have a first axis: the reward, and then each metric.
    """
    turns, done, columns = [], 0, _watched(len(environment.state_names))
    while done < lanes:
        noise = np.random.SeedSequence(seed.entropy, spawn_key=(*seed.spawn_key, done))
        rollout = start(noise, lanes - done, "rewards", "metrics", "durations", endless=True)
        sums, states = [], [rollout.states()[:, columns]]
        for length in np.diff(edges).tolist():
            sums.append(sum(_sums(part, environment.timed) for part in rollout.run(length)))
            states.append(rollout.states()[:, columns])
        turns.append((sums, states))
        done += rollout.count
    sums, states = (np.concatenate(parts, 1) for parts in zip(*turns, strict=True))
    *sums, times = np.moveaxis(sums, 2, 0)
    return _per_unit_time(np.array(sums), times, np.diff(edges), environment), states


def _sums(part: Trajectory, timed: bool) -> np.ndarray:
    times = (
        part.durations.sum(0, float) if timed else np.full(part.rewards.shape[1], len(part.rewards))
    )
    return np.column_stack([part.rewards.sum(0, float), part.metrics.sum(0, float), times])


def _per_unit_time(
    sums: np.ndarray, times: np.ndarray, lengths: np.ndarray, environment: Environment
) -> np.ndarray:
    """Sums whose mean per step is their ratio to the time, by the delta method."""
    if not environment.timed:
        return sums
    if not (time := times[_WARM_UP:].sum()):
        raise SteadyError(
            f"No time passes in {environment.spec.name} under this policy: every duration is 0, so "
            "there is no average per unit of time."
        )
    rates = sums[:, _WARM_UP:].sum((1, 2), keepdims=True) / time
    pace = time / (lengths[_WARM_UP:].sum() * times.shape[1])
    return rates * lengths[:, None] + (sums - rates * times) / pace


def _watched(width: int) -> np.ndarray:
    return np.linspace(0, width - 1, min(width, _WATCHED_COLUMNS)).astype(int)


def _judged(
    sums: np.ndarray, states: np.ndarray, edges: np.ndarray, names: list[str]
) -> tuple[Returns, bool]:
    """A run's returns, and whether a longer run would add little."""
    sums, lengths = sums[_WARM_UP:], np.diff(edges)[_WARM_UP:]
    values, rates = sums.sum(0) / lengths.sum(), sums / lengths[:, None]
    shared = (sums.mean(1) - lengths * values.mean()) / lengths.sum()
    returns, scale = Returns(values, 0, np.cumsum(shared)), np.abs(rates).mean()

    if returns.bias > max(_CYCLIC * shared.std(), _NEGLIGIBLE * scale):
        unsettled, drifting = "rewards are still drifting", True
    elif (slow := _unsettled_columns(states[0], states[_WARM_UP:])).any():
        # A clock may count for ever and do no harm, if rewards vary and quickly forget their past.
        name = names[_watched(len(names))[slow.argmax()]]
        unsettled = f"{name} is still drifting after {edges[-1]:,} steps"
        drifting = np.ptp(rates) <= _NEGLIGIBLE * scale or _slow(rates)
    elif heavy_tailed(sums - np.median(sums, 1, keepdims=True)):
        return returns._replace(unsettled=HEAVY_TAILS, drifting=True), True
    else:
        return returns, returns.bias <= _MATERIAL * scale
    return returns._replace(unsettled=unsettled, drifting=bool(drifting)), False


def _unsettled_columns(first: np.ndarray, later: np.ndarray) -> np.ndarray:
    """Which parts of the state move slowly, and away from how `reset` drew them.

    `later` has the axes (blocks, lanes, columns).
    """
    moving = later.var(0).mean(0) > _AT_REST**2 * ((later[-1] - first) ** 2).mean(0)
    before, after = first.var(0), later.var((0, 1))
    shifted = (later.mean((0, 1)) - first.mean(0)) ** 2 > _ALIKE_ERRORS**2 * before / len(first)
    respread = np.maximum(before, after) > _ALIKE_VARIANCES * np.minimum(before, after)
    return _slow(later) & moving & (shifted | respread)


def _slow(series: np.ndarray) -> np.ndarray:
    return (np.diff(series, axis=0) ** 2).mean((0, 1)) < _SLOW * 2 * series.var(0).mean(0)
