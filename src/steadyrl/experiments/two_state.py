"""Figure 1 of Zanette et al. (2019): least squares diverges on two states, and LAVIER does not."""

from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np
from matplotlib.figure import Figure

import steadyrl as sr

from .claims import Claim, Range
from .curves import Curves, Data
from .drawing import draw_series
from .experiment import DEFAULT, Experiment, Piece
from .planning_runs import LAVIER, LEAST_SQUARES, default_policy, plan_policy, simulations

_METHODS = (LAVIER, LEAST_SQUARES)


@dataclass(frozen=True)
class TwoStateExperiment(Experiment):
    """The error at the first state, whose value is 0, after each number of stages."""

    runs: int = 100
    default_runs: int = 10
    stages: int = 50
    samples: int = 1000  # for each stage

    name = "two-state"

    @classmethod
    def quick(cls) -> Self:
        return cls(runs=20, default_runs=2)

    def pieces(self) -> list[Piece]:
        return simulations(self.simulate, _METHODS, self.runs, self.default_runs)

    def simulate(self, method: str, seed: int) -> Curves:
        model = sr.problems.TwoState(self.stages)
        planners = {
            LAVIER: sr.PublishedLavier(samples=self.samples, anchors=_both_states),
            LEAST_SQUARES: sr.LeastSquares(samples=self.samples, design=_both_states),
        }
        if method == DEFAULT:
            policy = default_policy(model, self.samples * self.stages, seed)
        else:
            policy = plan_policy(model, planners[method], seed)
        done = np.arange(1, self.stages + 1)
        return Curves.of(done, [abs(policy.q([1], self.stages - k).item()) for k in done])

    def claims(self) -> list[Claim]:
        # The paper's line between polynomial and exponential growth (section 3.2).
        benign = 1 + 1 / self.stages
        measure = "growth of its error per stage, over the second half"
        return [
            Claim(
                "The error of least squares rapidly diverges",
                measure,
                partial(_growth, LEAST_SQUARES),
                Range(low=benign),
            ),
            Claim(
                "LAVIER's error remains stable",
                measure,
                partial(_growth, LAVIER),
                Range(high=benign),
            ),
        ]

    def draw(self, figure: Figure, data: Data) -> None:
        axes = figure.subplots()
        draw_series(axes, data, _METHODS)
        axes.set(
            xlabel="stages of value iteration", ylabel="error at the first state", yscale="log"
        )
        axes.legend()


def _both_states(stage: int) -> tuple[list[int], list[int]]:
    return [1, 2], [0, 0]


def _growth(method: str, data: Data) -> float:
    errors = data[method].mean
    half = len(errors) // 2
    return (errors[-1] / errors[-1 - half]) ** (1 / half)
