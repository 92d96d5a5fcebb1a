"""Figure 3 of Schraudolph, Yu and Aberdeen (2005): Puck World."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np
from matplotlib.figure import Figure

from .claims import Claim, Range
from .curves import Data
from .experiment import DEFAULT, Experiment, Piece
from .learning_runs import (
    CONJ,
    NATURAL,
    OL,
    SMD,
    cost_of,
    draw_learning,
    speed_claim,
    training,
    values_at,
)

_PAPER_STEPS, _NATURAL_STEPS = 10**8, 10**7
# Shorter runs time the compiler more than the method.
_TIMED_STEPS = 10**7
# An untrained controller earns about −55, and a trained one −7. This is half way.
_EARLY = -30.0
# The paper's −6.5 is read as within 5%, since the physics are reconstructed.
_PAPER_REWARD = Range(-6.5 * 1.05, -6.5 * 0.95)
# Runs in one piece of work, which then takes some minutes.
_BATCH = 50


@dataclass(frozen=True)
class PuckWorldExperiment(Experiment):
    """The reward earned between snapshots. Natural gradient, being O(n³), gets one short run."""

    runs: int = 100
    default_runs: int = 4
    steps: int = _PAPER_STEPS
    natural_steps: int = _NATURAL_STEPS
    default_steps: int = 2 * 10**6

    name = "puck-world"

    @classmethod
    def quick(cls) -> Self:
        return cls(
            runs=8, default_runs=1, steps=2 * 10**6, natural_steps=40_000, default_steps=50_000
        )

    def pieces(self) -> list[Piece]:
        return [
            *(
                piece
                for method in (SMD, OL, CONJ)
                for piece in training(self.name, method, self.steps, self.runs, _BATCH)
            ),
            *training(self.name, NATURAL, self.natural_steps, 1),
            *training(self.name, DEFAULT, self.default_steps, self.default_runs),
        ]

    def claims(self) -> list[Claim]:
        end = f"after {_PAPER_STEPS:,} steps"
        return [
            speed_claim("Early on, SMD matches OL", SMD, OL, _EARLY, Range.about(1)),
            Claim(
                "SMD then reaches superior solutions",
                f"reward {end}, SMD minus OL",
                lambda data: _final(data, SMD).mean() - _final(data, OL).mean(),
                Range(low=0),
            ),
            Claim(
                "SMD's solutions have small variance",
                f"standard deviation over runs {end}, OL over SMD",
                lambda data: _final(data, OL).std() / _final(data, SMD).std(),
                Range(low=1),
            ),
            Claim(
                "SMD achieves an average reward of −6.5",
                f"its reward {end}",
                lambda data: _final(data, SMD).mean(),
                _PAPER_REWARD,
            ),
            Claim(
                "SMD takes under 3 times the work of OL for each step",
                "processor time, SMD over OL",
                _relative_work,
                Range(high=3),
            ),
            speed_claim(
                "CONJ is inferior by over an order of magnitude", SMD, CONJ, _EARLY, Range(low=10)
            ),
            Claim(
                "Natural gradient is even less efficient than CONJ",
                f"reward after {_NATURAL_STEPS:,} steps, CONJ minus natural gradient's one run",
                _natural_deficit,
                Range(low=0),
            ),
        ]

    def draw(self, figure: Figure, data: Data) -> None:
        axes = draw_learning(figure, data, first_step=10**4, legend="lower right")
        axes.set_ylim(-90, 0)


def _final(data: Data, method: str) -> np.ndarray:
    return values_at(data[method], _PAPER_STEPS)


def _relative_work(data: Data) -> float:
    if data[SMD].x[0, -1] < _TIMED_STEPS:
        return math.nan
    return data[cost_of(SMD)].y.sum() / data[cost_of(OL)].y.sum()


def _natural_deficit(data: Data) -> float:
    conjugate, natural = (values_at(data[name], _NATURAL_STEPS) for name in (CONJ, NATURAL))
    return conjugate.mean() - natural.mean()
