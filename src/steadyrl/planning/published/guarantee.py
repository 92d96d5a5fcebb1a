"""Algorithm 1's sample size and Theorem 1's bound."""

import math
from dataclasses import dataclass
from numbers import Real

from ...errors import SteadyError
from .backward import Record

# Norms may exceed the amplification by the solver's rounding.
_NORM_SLACK = 1e-6


@dataclass(frozen=True, kw_only=True)
class Guarantee:
    """Asks `PublishedLavier` for as many samples as Theorem 1 needs.

    The theorem assumes that rewards and optimal values lie in [0, 1], that no state-action pair
    has weights of norm above the amplification C, and that at every stage some linear function
    of the features is within `approximation_error` of Q*.

    Attributes:
        accuracy: ε, the loss that sampling may cause.
        approximation_error: ε_app. No planner can check it, so it has no default.
        failure: δ, the chance that the bound does not hold.
    """

    accuracy: float
    approximation_error: float
    failure: float = 0.05

    def __post_init__(self) -> None:
        numbers = all(isinstance(value, Real) for value in vars(self).values())
        if not (
            numbers
            and 0 < self.accuracy < math.inf
            and 0 <= self.approximation_error < math.inf
            and 0 < self.failure < 1
        ):
            raise SteadyError(
                "A Guarantee needs a positive accuracy, an approximation_error of at least 0, and "
                f"a failure between 0 and 1. Found {self}."
            )

    def samples_per_anchor(self, horizon: int, amplification: float, anchors: int) -> float:
        """n = ⌈H⁴ C̄² ln(2 ΣK_t / δ) / ε²⌉, for ΣK_t `anchors` in all; infinite on overflow."""
        try:
            size = (horizon**2 * _total(horizon, amplification) / self.accuracy) ** 2
            return math.ceil(size * math.log(2 * anchors / self.failure))
        except OverflowError:
            return math.inf

    def loss_bound(self, horizon: int, amplification: float) -> float:
        """ε + 4 H² C̄ ε_app."""
        growth = 4 * horizon**2 * _total(horizon, amplification)
        return self.accuracy + growth * self.approximation_error

    def objection(self, record: Record, horizon: int, amplification: float) -> str | None:
        """What planning has met that contradicts the theorem's assumptions, if anything."""
        norm = max(norms.max() for norms in record.norms)
        slack = self.loss_bound(horizon, amplification)
        if record.hurried:
            return "it took too few samples"
        if record.lowest_reward < 0 or record.highest_reward > 1:
            return "a reward lay outside [0, 1]"
        if norm > amplification + _NORM_SLACK:
            return f"weights had norm {norm:.3g}, above the amplification of {amplification:g}"
        if record.lowest_value < -slack or record.highest_value > 1 + slack:
            return "a value lay outside [0, 1]"
        return None


def _total(horizon: int, amplification: float) -> float:
    """C̄, the amplification over all stages."""
    return float(amplification) ** horizon
