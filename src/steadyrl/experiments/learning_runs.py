"""What the three experiments of Schraudolph, Yu and Aberdeen (2005) have in common."""

import math
import time
import warnings
from functools import partial
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

import steadyrl as sr

from .claims import Claim, Range
from .curves import Curves, Data
from .drawing import COLOURS, draw_series
from .experiment import DEFAULT, Piece
from .settings import published

SMD, OL, CONJ, NATURAL = "SMDPOMDP", "OLPOMDP", "CONJPOMDP", "natural gradient"
_COMMAND_NAMES = {SMD: "smd-pomdp", OL: "ol-pomdp", CONJ: "conj-pomdp", NATURAL: "natural-pomdp"}
# The series of percentiles over a run's gains, in the order of a snapshot's columns.
_GAINS = tuple(f"SMD gains, {which}" for which in ("10th percentile", "median", "90th percentile"))


def learner(problem: str, method: str) -> Any:
    """A method with the paper's settings for this problem."""
    return sr.SmdActorCritic() if method == DEFAULT else published(problem, _COMMAND_NAMES[method])


def history(problem: str, method: Any, steps: int, runs: int, seed: int = 0) -> Any:
    """The snapshots of some runs. Divergence is a result here, so it raises no warning."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".* runs diverged", RuntimeWarning)
        model = sr.problems.BUILT_IN[problem]()
        return sr.learn(model, method, steps=steps, runs=runs, seed=seed).history


def training(problem: str, method: str, steps: int, runs: int, batch: int = 0) -> list[Piece]:
    """A method's runs, in pieces of at most `batch`. Piece k has seed k under every method."""
    batch = batch or max(runs, 1)
    return [
        Piece(
            f"{method}, batch {seed}",
            partial(_train, problem, method, steps, min(batch, runs - first), seed),
        )
        for seed, first in enumerate(range(0, runs, batch))
    ]


def cost_of(method: str) -> str:
    """The name of the series with a method's processor seconds: one point for each piece."""
    return f"processor seconds of {method}"


def _train(problem: str, method: str, steps: int, runs: int, seed: int) -> Data:
    started = time.process_time()
    snapshots = history(problem, learner(problem, method), steps, runs, seed)
    marks = [snapshot.steps for snapshot in snapshots]
    values = np.column_stack([snapshot.values for snapshot in snapshots])
    # A run whose parameters overflow scores its worst value from then on.
    values = np.where(np.isnan(values), np.nanmin(values, 1, keepdims=True), values)
    data = {
        method: Curves.of(marks, values),
        cost_of(method): Curves.of([steps * runs], [time.process_time() - started]),
    }
    if method == SMD:
        gains = np.array([snapshot.gains for snapshot in snapshots]).T
        data |= {name: Curves.of(marks, part) for name, part in zip(_GAINS, gains, strict=True)}
    return data


def steps_to(curves: Curves, level: float) -> float:
    """When the mean curve first reaches a level, between snapshots; infinite if it never does."""
    steps, means = np.log(curves.x.mean(0)), curves.mean
    if not (means >= level).any():
        return math.inf
    after = int(np.argmax(means >= level))
    around = slice(max(after - 1, 0), after + 1)
    return math.exp(np.interp(level, means[around], steps[around]))


def values_at(curves: Curves, steps: float) -> np.ndarray:
    """Each run's value at the first snapshot from `steps` on; NaN if the runs are shorter."""
    later = np.flatnonzero(curves.x[0] >= steps)
    return curves.y[:, later[0]] if len(later) else np.full(curves.runs, np.nan)


def speed_claim(text: str, fast: str, slow: str, level: float, expected: Range) -> Claim:
    """A claim on how many times more steps `slow` needs than `fast`."""
    decisive = expected.high if math.isfinite(expected.high) else expected.low

    def ratio(data: Data) -> float:
        quick, late = (steps_to(data[method], level) for method in (fast, slow))
        if math.isfinite(quick) and math.isfinite(late):
            return late / quick
        # A method that never gets there needs more steps than it had, which may settle the matter.
        if data[slow].x.mean(0)[-1] / quick > decisive:
            return math.inf
        return 0.0 if late / data[fast].x.mean(0)[-1] < expected.low else math.nan

    return Claim(text, f"steps to a reward of {level:g}, {slow} over {fast}", ratio, expected)


def draw_learning(figure: Figure, data: Data, first_step: int, legend: Any = "upper left") -> Axes:
    """The learning curves from `first_step` on, beside SMD's gains. Returns the curves' axes."""
    rewards, gains = figure.subplots(1, 2, width_ratios=[2, 1])
    shown = {name: _from(curves, first_step) for name, curves in data.items()}
    draw_series(rewards, shown, _COMMAND_NAMES)
    rewards.set(xlabel="steps", ylabel="average reward", xscale="log")
    rewards.legend(loc=legend, fontsize="x-small")

    steps = shown[SMD].x[0]
    low, middle, high = (np.nanmedian(shown[name].y, 0) for name in _GAINS)
    gains.plot(steps, middle, color=COLOURS[0], label="median")
    gains.fill_between(steps, low, high, color=COLOURS[0], alpha=0.15, label="10% to 90%")
    gains.set(xlabel="steps", title="SMD gains of a typical run", xscale="log", yscale="log")
    gains.grid(alpha=0.25)
    gains.legend(fontsize="small")
    return rewards


def _from(curves: Curves, first_step: int) -> Curves:
    kept = curves.x.mean(0) >= first_step
    return Curves(curves.x[:, kept], curves.y[:, kept])
