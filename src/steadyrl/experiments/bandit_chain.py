"""Figure 3 of Zanette et al. (2019): errors along a row of bandits, and the greedy anchors."""

from dataclasses import dataclass
from functools import cache, partial
from typing import Any, Self

import numpy as np
from matplotlib.figure import Figure

import steadyrl as sr

from .claims import Claim, Range
from .curves import Curves, Data
from .drawing import COLOURS, draw_series
from .experiment import DEFAULT, Experiment, Piece
from .planning_runs import LAVIER, LEAST_SQUARES, default_policy, plan_policy, simulations

_TIGHT, _MIDDLE, _LOOSE = (f"{LAVIER}, C = {c}" for c in (1.05, 1.2, 1.5))
_AMPLIFICATIONS = {_TIGHT: 1.05, _MIDDLE: 1.2, _LOOSE: 1.5}
_LSTD = "LSTD"
_METHODS = (*_AMPLIFICATIONS, LEAST_SQUARES, _LSTD)

_MODEL = sr.problems.BanditChain
# The actions whose features are e₁ and e₂, which are also the two that the start allows.
_AXES = (_MODEL.left, _MODEL.right)
_CIRCLE = _MODEL().action_features(np.ones(1), 1)[0]
# LSTD evaluates the feature vector (1/√2, 1/√2), as this combination of the actions.
_DIAGONAL = np.isin(np.arange(len(_CIRCLE)), _AXES) / np.sqrt(2)

_FIRST, _LAST = 0, -1  # bandits. Value iteration reaches the last one first.
# An order of magnitude stands for the paper's "significantly", "steeply" and "increasingly".
_MUCH = Range(low=10)
_ZOOMED_BANDITS = 8


@dataclass(frozen=True)
class BanditChainExperiment(Experiment):
    """The error |V̂ − V*| in each bandit, where V* = 0."""

    runs: int = 100
    default_runs: int = 10
    bandits: int = 50
    samples: int = 1000  # for each stage

    name = "bandit-chain"

    @classmethod
    def quick(cls) -> Self:
        return cls(runs=15, default_runs=2)

    def pieces(self) -> list[Piece]:
        runs = simulations(self.simulate, _METHODS, self.runs, self.default_runs)
        return [Piece("anchors", _anchor_points), *runs]

    def simulate(self, method: str, seed: int) -> Curves:
        model = _MODEL(self.bandits)
        if method == DEFAULT:
            policy = default_policy(model, self.samples * (self.bandits + 1), seed)
        else:
            policy = plan_policy(model, self._planner(method), seed)
        states = np.arange(1, self.bandits + 1)
        q = np.concatenate([policy.q([state], state) for state in states])
        return Curves.of(states, np.abs(q @ _DIAGONAL if method == _LSTD else q.max(1)))

    def _planner(self, method: str) -> Any:
        if method == LEAST_SQUARES:
            return sr.LeastSquares(samples=self.samples, design=partial(_pull, _AXES))
        if method == _LSTD:
            return sr.Lstd(samples=self.samples, design=partial(_pull, _AXES), target=_diagonal)
        anchors = partial(_pull, _anchors(method))
        return sr.PublishedLavier(samples=self.samples, anchors=anchors)

    def claims(self) -> list[Claim]:
        return [
            Claim(
                "Least squares diverges too far to identify the first action",
                "its error in the first bandit, against the prize of 10",
                lambda data: data[LEAST_SQUARES].mean[_FIRST],
                Range(low=10),
            ),
            Claim(
                "For small C, LAVIER significantly outperforms least squares",
                "error in the first bandit, least squares over C = 1.05",
                partial(_ratio, LEAST_SQUARES, _TIGHT, _FIRST),
                _MUCH,
            ),
            Claim(
                "C = 1.5 is more accurate in the first iterations",
                "error in the last bandit, C = 1.05 over C = 1.5",
                partial(_ratio, _TIGHT, _LOOSE, _LAST),
                Range(low=1),
            ),
            Claim(
                "C = 1.5 then diverges steeply, and C = 1.05 is far more stable",
                "error in the first bandit, C = 1.5 over C = 1.05",
                partial(_ratio, _LOOSE, _TIGHT, _FIRST),
                _MUCH,
            ),
            Claim(
                "LSTD is increasingly poor along the chain",
                "its error in the first bandit over that in the last",
                lambda data: data[_LSTD].mean[_FIRST] / data[_LSTD].mean[_LAST],
                _MUCH,
            ),
        ]

    def draw(self, figure: Figure, data: Data) -> None:
        panels = figure.subplot_mosaic(
            [["errors", "circle"], ["errors", "zoom"]], width_ratios=[2, 1]
        )
        errors, circle, zoom = panels["errors"], panels["circle"], panels["zoom"]
        draw_series(errors, data, _METHODS)
        errors.set(xlabel="bandit", ylabel="error of its value", yscale="log")
        errors.legend(fontsize="x-small")

        shown = slice(-_ZOOMED_BANDITS, None)
        last = {name: Curves(*(part[:, shown] for part in data[name])) for name in _METHODS}
        draw_series(zoom, last, _METHODS)
        zoom.set(xlabel="bandit", title="The first iterations")

        circle.plot(*_CIRCLE.T, ".", color="0.7", markersize=2)
        for method, size, colour in zip(_AMPLIFICATIONS, (4, 9, 14), COLOURS, strict=False):
            x, y = data[_anchors_of(method)]
            circle.plot(x[0], y[0], "o", color=colour, markersize=size, fillstyle="none")
        circle.set(aspect="equal", title="Greedy anchors", xlim=(-1.25, 1.25), ylim=(-1.25, 1.25))


@cache
def _anchors(method: str) -> tuple[int, ...]:
    return tuple(sr.greedy_anchors(_CIRCLE, _AMPLIFICATIONS[method]).tolist())


def _anchors_of(method: str) -> str:
    return f"anchors of {method}"


def _anchor_points() -> Data:
    return {
        _anchors_of(method): Curves.of(*_CIRCLE[list(_anchors(method))].T)
        for method in _AMPLIFICATIONS
    }


def _pull(actions: tuple[int, ...], stage: int) -> tuple[list[int], tuple[int, ...]]:
    """A design of these actions in the stage's bandit, and of both actions at the start."""
    actions = actions if stage else _AXES
    return [stage] * len(actions), actions


def _diagonal(observations: np.ndarray, time: int) -> np.ndarray:
    return np.tile(_DIAGONAL, (len(observations), 1))


def _ratio(over: str, under: str, bandit: int, data: Data) -> float:
    return data[over].mean[bandit] / data[under].mean[bandit]
