"""Independent samples of a policy's return, under each objective."""

import math
from itertools import islice
from typing import NamedTuple

import numpy as np

from ..objectives import Discounted
from ..policy import Policy
from .environment import Environment, Lanes
from .rollouts import roll

# A discounted episode is followed until this much weight is left. The rest is filled in at the
# rate of its second half, so the bias is a small part even of that.
_WEIGHT_LEFT = 1e-3
# No discounted episode or long-run average is followed for longer than this.
_LONGEST = 32_000
# The steps of a long-run average: the first of these lengths at which it has settled.
_AVERAGE_LENGTH, _SHORTEST_AVERAGE = 2000, 100
# Averages start after a fifth of the run, each lane a little later than the last, so that the
# lanes of a periodic chain cover its phases.
_WARM_UP, _STAGGER = 0.2, 0.03
# Halves of a run that differ by this many standard errors, and by more than rounding, drift.
_DRIFT_ERRORS, _DRIFT_FLOOR = 4.0, 1e-4
# Lanes are cheap beside steps in sequence, up to the memory that their states take.
_AVERAGE_LANES, _MOST_LANES = 128, 32_768


class Returns(NamedTuple):
    values: np.ndarray  # one for each episode, or for each lane of a long-run average
    steps: int
    drifting: bool = False


def sample_returns(
    environment: Environment,
    policies: list[Policy],
    seed: np.random.SeedSequence,
    steps: int,
    *,
    sample: bool = False,
    patience: int = 16,
    weight_left: float = _WEIGHT_LEFT,
) -> list[Returns]:
    """About `steps` steps of each policy, all under the same noise.

    A long-run average that has not settled is followed for up to `patience` times as long. A
    discounted episode is followed until `weight_left`.
    """
    objective = environment.spec.objective
    length, endless = (
        episode_length(environment, steps, weight_left),
        isinstance(objective, Discounted),
    )
    waves: list[list[Returns]] = []
    spent = count = 0
    wanted = max(steps // (length + endless), 2)
    # Episodes may end early, so each further wave is sized by the lengths seen so far.
    while wanted > count // 8 and count < 8 * _MOST_LANES:
        noise, choices = seed.spawn(2)
        wave = []
        for policy in policies:
            lanes = environment.open(min(wanted, _MOST_LANES), noise)
            rng = np.random.default_rng(choices) if sample else None
            if objective.continuing:
                wave.append(_average(lanes, policy, rng, length, patience))
            else:
                wave.append(_total(lanes, policy, rng, length, objective.discount, endless))
        waves.append(wave)
        spent += max(returns.steps for returns in wave)
        count += len(wave[0].values)
        wanted = max((steps - spent) * count // spent, 2 - count)
    return [_joined(parts) for parts in zip(*waves, strict=True)]


def episode_length(environment: Environment, steps: int, weight_left: float = _WEIGHT_LEFT) -> int:
    """How long one lane is followed, given `steps` for all of them."""
    objective = environment.spec.objective
    if objective.continuing:
        return int(np.clip(steps // _AVERAGE_LANES, _SHORTEST_AVERAGE, _AVERAGE_LENGTH))
    if limit := objective.limit:
        return limit
    needed = math.log(weight_left) / math.log(max(objective.discount, weight_left))
    return min(math.ceil(needed), _LONGEST)


def _joined(parts: tuple[Returns, ...]) -> Returns:
    values, steps, drifting = zip(*parts, strict=True)
    return Returns(np.concatenate(values), sum(steps), any(drifting))


def _total(
    lanes: Lanes,
    policy: Policy,
    rng: np.random.Generator | None,
    length: int,
    discount: float,
    endless: bool,
) -> Returns:
    totals, late = np.zeros((2, lanes.size))
    steps, running = 0, np.arange(0)
    for time, tick in enumerate(islice(roll(lanes, policy, rng), length + endless)):
        totals[tick.which] += discount**time * tick.rewards
        if time >= length // 2:
            late[tick.which] += tick.rewards
        steps += len(tick.which)
        running = tick.which if time == length else running
    if len(running):
        rate = late[running] / (length + 1 - length // 2)
        totals[running] += rate * discount ** (length + 1) / (1 - discount)
    return Returns(totals, steps)


def _average(
    lanes: Lanes, policy: Policy, rng: np.random.Generator | None, length: int, patience: int
) -> Returns:
    ticks = roll(lanes, policy, rng, restart=True)
    sums = np.zeros((1, lanes.size))
    longest = min(patience * length, _LONGEST)
    while True:
        rewards = [tick.rewards for tick in islice(ticks, length + 1 - len(sums))]
        sums = np.concatenate([sums, sums[-1] + np.cumsum(rewards, 0)])
        lane = np.arange(lanes.size)
        stagger = max(int(_STAGGER * length), 1)
        half = (length - int(_WARM_UP * length) - stagger) // 2
        end = length - lane % stagger
        first, second = np.diff([sums[end - k * half, lane] for k in (2, 1, 0)], axis=0) / half
        drifting = _differ(first, second)
        if not drifting or 2 * length > longest:
            return Returns((first + second) / 2, length * lanes.size, drifting)
        length *= 2


def _differ(first: np.ndarray, second: np.ndarray) -> bool:
    change = second - first
    if len(change) < 2:
        return False
    noise = _DRIFT_ERRORS * change.std(ddof=1) / math.sqrt(len(change))
    return bool(abs(change.mean()) > noise + _DRIFT_FLOOR * np.abs(second).mean())
