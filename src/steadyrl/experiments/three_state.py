"""Figure 2 (left) of Schraudolph, Yu and Aberdeen (2005): Baxter's three-state problem."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from matplotlib.figure import Figure

from .claims import Claim, Range
from .curves import Curves, Data
from .drawing import draw_series
from .experiment import DEFAULT, Experiment, Piece
from .learning_runs import CONJ, OL, SMD, draw_learning, history, learner, speed_claim, training

# Two thirds of the way from an untrained controller's 0.5 to the optimum, and within 1% of it.
_EARLY, _CONVERGED, _OPTIMUM = 0.7, 0.792, 0.8
# CONJPOMDP stops by itself. This many estimates, some ten line searches, is only a backstop.
_MOST_ESTIMATES = 100
_ITERATIONS = f"iterations of {CONJ}"


@dataclass(frozen=True)
class ThreeStateExperiment(Experiment):
    """Exact average rewards. CONJPOMDP has one point for each period T, where its runs stopped."""

    runs: int = 500
    default_runs: int = 10
    steps: int = 10_000
    periods: tuple[int, ...] = (1, 4, 16, 64, 256, 1024)

    name = "three-state"

    @classmethod
    def quick(cls) -> Self:
        return cls(runs=64, default_runs=2, periods=(1, 16, 256))

    def pieces(self) -> list[Piece]:
        return [
            *training(self.name, SMD, self.steps, self.runs),
            *training(self.name, OL, self.steps, self.runs),
            Piece(CONJ, self.sweep_periods),
            *training(self.name, DEFAULT, self.steps, self.default_runs),
        ]

    def sweep_periods(self) -> Data:
        """CONJPOMDP's final reward against all the steps it took, line searches included."""
        methods = (replace(learner(self.name, CONJ), period=period) for period in self.periods)
        ends = [history(self.name, m, _MOST_ESTIMATES * m.period, self.runs)[-1] for m in methods]
        steps, values, iterations = np.transpose(
            [(end.steps_used, end.values, end.iterations) for end in ends], (1, 2, 0)
        )
        return {CONJ: Curves.of(steps, values), _ITERATIONS: Curves.of(self.periods, iterations)}

    def claims(self) -> list[Claim]:
        return [
            speed_claim(
                "SMD converges about 3 times faster than OL", SMD, OL, _CONVERGED, Range.about(3)
            ),
            speed_claim(
                "Early on, CONJ is about 3 times faster than OL", CONJ, OL, _EARLY, Range.about(3)
            ),
            Claim(
                "CONJ converges to inferior solutions",
                "final reward of OL minus that of CONJ at its longest period",
                lambda data: data[OL].mean[-1] - data[CONJ].mean[-1],
                Range(low=0),
            ),
            Claim(
                "CONJ averages under two iterations",
                "line searches in a run, over all periods",
                lambda data: data[_ITERATIONS].y.mean(),
                Range(high=2),
            ),
        ]

    def draw(self, figure: Figure, data: Data) -> None:
        axes = draw_learning(figure, data, first_step=1, legend="lower right")
        axes.set_ylim(bottom=0.44)
        inset = axes.inset_axes((0.09, 0.74, 0.21, 0.24))
        draw_series(inset, data, (SMD, OL, CONJ))
        inset.set(xscale="log", xlim=(100, None), ylim=(0.78, _OPTIMUM + 0.001))
        inset.tick_params(labelsize="x-small")
