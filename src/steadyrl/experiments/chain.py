"""Figure 2 of Zanette et al. (2019): the loss on a chain, for equal numbers of samples."""

from dataclasses import dataclass
from functools import cache, partial
from typing import Any, Self

import numpy as np
from matplotlib.figure import Figure

import steadyrl as sr

from .claims import Claim, Range
from .curves import Curves, Data
from .drawing import draw_series
from .experiment import DEFAULT, Experiment, Piece
from .planning_runs import LAVIER, LEAST_SQUARES, default_policy, plan_policy, simulations

_METHODS = (LAVIER, LEAST_SQUARES)
_AMPLIFICATION = 1.2

Pairs = tuple[np.ndarray, np.ndarray]


@dataclass(frozen=True)
class ChainExperiment(Experiment):
    """The exact loss of each method's policy. Each run draws its own second feature."""

    runs: int = 100
    default_runs: int = 10
    length: int = 50
    budgets: tuple[int, ...] = (100, 1000, 10_000, 100_000)  # samples for each stage

    name = "chain"

    @classmethod
    def quick(cls) -> Self:
        return cls(runs=20, default_runs=2, budgets=(100, 1000, 10_000))

    def pieces(self) -> list[Piece]:
        return simulations(self.simulate, _METHODS, self.runs, self.default_runs)

    def simulate(self, method: str, seed: int) -> Curves:
        model = sr.problems.Chain(self.length, feature_seed=seed)
        anchors = cache(partial(_anchors, model, seed))

        def policy(samples: int) -> Any:
            if method == DEFAULT:
                return default_policy(model, samples * self.length, seed)
            planners = {
                LAVIER: sr.PublishedLavier(samples=samples, anchors=anchors),
                LEAST_SQUARES: sr.LeastSquares(
                    samples=samples, design=partial(_at_random, samples, seed)
                ),
            }
            return plan_policy(model, planners[method], seed)

        return Curves.of(self.budgets, [model.loss(policy(size).act) for size in self.budgets])

    def claims(self) -> list[Claim]:
        return [
            Claim(
                f"LAVIER is consistently better: at {samples:,} samples a stage",
                "loss of least squares minus LAVIER's",
                partial(_advantage, index),
                Range(low=0),
            )
            for index, samples in enumerate(self.budgets)
        ]

    def draw(self, figure: Figure, data: Data) -> None:
        axes = figure.subplots()
        draw_series(axes, data, _METHODS, marker="o")
        axes.set(xlabel="samples per stage", ylabel="loss at the start", xscale="log")
        axes.set_yscale("symlog", linthresh=1e-4, linscale=0.5)
        axes.set_ylim(0, 1)
        axes.legend(fontsize="small")


def _reachable(stage: int) -> Pairs:
    """Both actions, in each state that the walk can have reached."""
    return np.divmod(np.arange(2 * (stage + 1)), 2)


def _at_random(samples: int, seed: int, stage: int) -> Pairs:
    """Independent, uniform draws from the reachable pairs."""
    states, actions = _reachable(stage)
    drawn = np.random.default_rng((seed, stage, 1)).integers(len(states), size=samples)
    return states[drawn], actions[drawn]


def _anchors(model: sr.problems.Chain, seed: int, stage: int) -> Pairs:
    """Greedy anchors among the reachable pairs. The paper's "arbitrary" first one is random."""
    states, actions = _reachable(stage)
    vectors = model.action_features(np.arange(stage + 1), stage)[states, actions]
    first = int(np.random.default_rng((seed, stage, 2)).integers(len(states)))
    chosen = sr.greedy_anchors(vectors, _AMPLIFICATION, first)
    return states[chosen], actions[chosen]


def _advantage(budget: int, data: Data) -> float:
    return data[LEAST_SQUARES].mean[budget] - data[LAVIER].mean[budget]
