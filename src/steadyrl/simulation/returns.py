"""Independent samples of a policy's return, under each objective."""

import math
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from ..objectives import Objective
from ..policy import Policy
from .averages import first_length, sample_averages
from .environment import Environment
from .intervals import HEAVY_TAILS, Returns, heavy_tailed, with_metrics
from .rollout import Rollout, sample_steps

# How many times the steps that were asked for may be spent on a value that has not settled.
PATIENCE = 16
# A discounted episode is followed until this much weight is left, and the rest is filled in.
WEIGHT_LEFT = 1e-4
# The rest is small enough at this share of a typical return, or of the standard error. Past the
# third share, no interval is given.
_SMALL_REST, _SMALL_BESIDE_NOISE, _LARGE_REST = 3e-4, 0.3, 0.01
# Each quarter of an episode is taken to earn at most this share of the one before.
_SLOWEST_DECAY = 0.9
# Where rewards grow, episodes are made up to this many times as long. Float32 would then overflow.
_MOST_STRETCH = 6
# A discounted episode is cut short if there would be room for fewer than these.
_FEWEST_EPISODES, _MOST_EPISODES = 16, 2**22
# The mean duration is taken from so many steps, and to be at least this.
_PACING_STEPS, _LEAST_DURATION = 512, 1e-9


def sample_returns(
    environment: Environment,
    policies: Sequence[Policy],
    seed: np.random.SeedSequence,
    steps: int,
    *,
    sample: bool = False,
    patience: int = PATIENCE,
    weight_left: float = WEIGHT_LEFT,
) -> list[Returns]:
    """About `steps` steps of each policy, all under the same noise.

    A value that has not settled is simulated again for longer, up to `patience` times in all.
    """
    starts = [partial(Rollout, environment, policy, sample=sample) for policy in policies]
    objective, names = environment.spec.objective, environment.metric_names
    if objective.continuing:
        return sample_averages(starts, environment, seed, steps, patience)
    length = longest = spent = 0
    timed = None
    while True:
        if timed != environment.timed:  # Python code may have shown that only in the last wave
            timed = environment.timed
            pace = min(mean_duration(environment, policy, sample) for policy in policies)
            usual = episode_length(objective, steps, weight_left, pace)
            longest = objective.limit or min(
                _MOST_STRETCH * usual, patience * steps // _FEWEST_EPISODES
            )
            length = min(usual, max(longest, first_length(steps)))
        count = 2 if objective.limit or patience == 1 else _FEWEST_EPISODES
        earned, used = _waves(
            starts, seed, steps, length, count, 1 + len(names), not objective.limit
        )
        spent += used
        filled = [
            [_filled_in(own, n) for own in sums]
            for sums, n in zip(earned, spent.tolist(), strict=True)
        ]
        needed = max(factor for columns in filled for _, factor in columns)
        if (
            patience == 1
            or needed <= 1
            or not (1.1 * length < longest or timed != environment.timed)
        ):
            return [with_metrics([own for own, _ in columns], names) for columns in filled]
        length = int(min(needed * length, longest))


def mean_duration(environment: Environment, policy: Policy, sample: bool) -> float:
    """Of a step, roughly, where that decides how far a discount reaches."""
    if not environment.timed or environment.spec.objective.limit:
        return 1.0
    steps = sample_steps(
        environment, policy, np.random.SeedSequence(0), _PACING_STEPS, sample=sample
    )
    return max(float(steps.durations.mean()), _LEAST_DURATION)


def episode_length(
    objective: Objective, steps: int, weight_left: float = WEIGHT_LEFT, pace: float = 1
) -> int:
    """How long one lane is followed at first, given `steps` for all and their mean duration."""
    if objective.continuing:
        return first_length(steps)
    if objective.limit:
        return objective.limit
    needed = math.log(weight_left) / math.log(max(objective.discount, weight_left))
    return 4 * math.ceil(needed / pace / 4)


def _waves(
    starts: list[Callable[..., Rollout]],
    seed: np.random.SeedSequence,
    steps: int,
    length: int,
    fewest: int,
    columns: int,
    marked: bool,
) -> tuple[np.ndarray, np.ndarray]:
    """What each policy's episodes earn, and its steps. They may end early, so more waves follow."""
    waves, spent, count = [], np.zeros(len(starts), int), 0
    wanted = max(steps // (length + 1), fewest)
    while wanted > count // 8 and count < _MOST_EPISODES:
        [noise], wanted = seed.spawn(1), min(wanted, _MOST_EPISODES)
        wave = [_earned(partial(start, noise), wanted, length, columns, marked) for start in starts]
        waves.append([earned for earned, _ in wave])
        spent, count = spent + [used for _, used in wave], count + wanted
        wanted = (steps - spent.max()) * count // spent.max()
    return np.concatenate(waves, -1), spent


def _earned(
    start: Callable[..., Rollout], count: int, length: int, columns: int, marked: bool
) -> tuple[np.ndarray, int]:
    """For each episode its total and, if it was cut, what each of its last two quarters earned.

    Those three are on the second axis. The first has the reward, and then each metric.
    """
    (totals, *marks), cut, steps, done = np.zeros((3, count, columns)), np.zeros(count, bool), 0, 0
    ages = [length - 1 - quarters * (length // 4) for quarters in (2, 1)]
    while done < count:
        rollout = start(count - done, "number", "age", "earned", "ended", first=done, limit=length)
        for part in rollout.run():
            numbers = part.number.ravel()
            age = part.age.ravel()
            earned = part.earned.reshape(-1, columns)
            events = [(totals, part.ended)]
            events += [(mark, age == at) for mark, at in zip(marks, ages, strict=True) if marked]
            for table, happens in events:
                places = np.flatnonzero(happens)
                places = places[numbers[places] < rollout.end]
                table[numbers[places]] = earned[places]
                if table is totals:
                    cut[numbers[places]] = marked & (age[places] == length - 1)
        steps, done = steps + rollout.steps, done + rollout.count
    quarters = cut[:, None] * np.diff([*marks, totals], axis=0)
    return np.stack([totals, *quarters]).transpose(2, 0, 1), steps


def _filled_in(earned: np.ndarray, steps: int) -> tuple[Returns, float]:
    """Returns whose rest is a geometric series, and how many times as long episodes should be."""
    totals, _, fourth = earned
    sizes = np.abs(earned).mean(1)
    decay = min(sizes[2] / (sizes[1] or math.inf), _SLOWEST_DECAY) or _SLOWEST_DECAY
    rests = fourth * decay / (1 - decay)
    returns = Returns(totals + rests, steps, np.array([0, rests.mean()]))
    rest = np.abs(rests).mean()
    noise = _SMALL_BESIDE_NOISE * returns.standard_error
    if rest > max(_LARGE_REST * sizes[0], noise):
        unsettled = "too much of the value lies beyond the end of the simulation"
        returns = returns._replace(unsettled=unsettled, drifting=True)
    elif heavy_tailed(returns.values):
        returns = returns._replace(unsettled=HEAVY_TAILS, drifting=True)
    excess = rest / max(_SMALL_REST * sizes[0], noise, 1e-300)
    # One quarter more is for safety, and doubling at most lets the decay be measured again.
    return returns, min(1.25 + math.log(excess, 1 / decay) / 4, 2) if excess > 1 else 1
