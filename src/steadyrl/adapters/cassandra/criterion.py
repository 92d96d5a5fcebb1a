"""The objective of a file, which the file alone may not settle."""

from dataclasses import dataclass

from ...errors import SteadyError
from ...objectives import Discounted, FiniteHorizon, Objective


@dataclass(frozen=True)
class Criterion:
    """A discount and a horizon. A file with neither can be read, but not solved."""

    discount: float | None
    horizon: int | None

    @property
    def objective(self) -> Objective:
        if self.horizon is not None:
            return FiniteHorizon(self.horizon, 1.0 if self.discount is None else self.discount)
        if self.discount is None or self.discount == 1:
            raise SteadyError(
                "The file's discount is 1 or missing, so its rewards may add up for ever. Set "
                "discount=0.95, say, or horizon=100: as an argument of read_pomdp, or with --set."
            )
        return Discounted(self.discount)
