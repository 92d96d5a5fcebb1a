"""Figure 2 (right) of Schraudolph, Yu and Aberdeen (2005): the deceptive three-state problem."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from matplotlib.figure import Figure

from .claims import Claim, Range
from .curves import Data
from .experiment import DEFAULT, Experiment, Piece
from .learning_runs import CONJ, NATURAL, OL, SMD, draw_learning, speed_claim, training, values_at

_PAPER_STEPS = 10**7
# Within 2% of the optimum of 2.6: the closest that OLPOMDP comes well inside the paper's steps.
_CONVERGED = 2.548
# A fall of more than 1% of the optimum is taken for divergence.
_FALL = 0.026


@dataclass(frozen=True)
class ThreeStateHardExperiment(Experiment):
    """Exact average rewards, against all the steps that each method has simulated."""

    runs: int = 100
    default_runs: int = 4
    steps: int = _PAPER_STEPS
    default_steps: int = 200_000

    name = "three-state-hard"

    @classmethod
    def quick(cls) -> Self:
        return cls(runs=16, default_runs=2, steps=4 * 10**6, default_steps=50_000)

    def pieces(self) -> list[Piece]:
        methods = (SMD, OL, CONJ, NATURAL)
        return [
            *(piece for m in methods for piece in training(self.name, m, self.steps, self.runs)),
            *training(self.name, DEFAULT, self.default_steps, self.default_runs),
        ]

    def claims(self) -> list[Claim]:
        return [
            speed_claim(
                "SMD converges about 20 times faster than OL", SMD, OL, _CONVERGED, Range.about(20)
            ),
            speed_claim(
                "Natural gradient takes 2 to 3 times fewer steps than SMD",
                NATURAL,
                SMD,
                _CONVERGED,
                Range.about(2, 3),
            ),
            Claim(
                "Natural gradient diverges asymptotically",
                f"its best mean reward minus that after {_PAPER_STEPS:,} steps",
                lambda data: data[NATURAL].mean.max() - _final(data, NATURAL),
                Range(low=_FALL),
            ),
            Claim(
                "CONJ performs the worst",
                f"reward after {_PAPER_STEPS:,} steps, the worse of SMD and OL minus CONJ",
                lambda data: np.minimum(_final(data, SMD), _final(data, OL)) - _final(data, CONJ),
                Range(low=0),
            ),
        ]

    def draw(self, figure: Figure, data: Data) -> None:
        draw_learning(figure, data, first_step=100, legend="lower left")


def _final(data: Data, method: str) -> float:
    return values_at(data[method], _PAPER_STEPS).mean()
