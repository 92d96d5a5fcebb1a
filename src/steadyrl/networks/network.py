"""The network of an actor or a critic."""

from typing import Any, NamedTuple, Self

import numpy as np

from ..arrays import namespace
from ..errors import SteadyError, require_count

# Hidden units start a little above unit variance, and the outputs near 0.
_HIDDEN_SPREAD, _OUTPUT_SPREAD = 1.2, 0.01


class Network(NamedTuple):
    """Layers of rectified units, and a linear path around them. Batches are on the last axis.

    That layout keeps a softmax over a few actions vectorised. A constant input gives the biases.
    """

    hidden: tuple[Any, ...]  # each of shape (outputs, inputs)
    output: Any
    direct: Any

    @classmethod
    def new(
        cls, inputs: int, hidden: tuple[int, ...], outputs: int, rng: np.random.Generator
    ) -> Self:
        def drawn(rows: int, columns: int, spread: float) -> np.ndarray:
            return (spread / columns**0.5 * rng.standard_normal((rows, columns))).astype(np.float32)

        sizes = inputs, *hidden
        layers = tuple(drawn(*shape, _HIDDEN_SPREAD) for shape in zip(hidden, sizes, strict=False))
        return cls(layers, drawn(outputs, sizes[-1], _OUTPUT_SPREAD), drawn(outputs, inputs, 0))

    def __call__(self, inputs: Any) -> Any:
        units = inputs
        for weights in self.hidden:
            units = weights @ units
            units = namespace(units).where(units > 0, units, 0)
        return self.output @ units + self.direct @ inputs

    def on_last(self, count: int) -> "Network":
        """The network of the last so many inputs, with the others at 0."""
        first, *rest = *self.hidden, self.output
        *hidden, output = first[:, -count:], *rest
        return Network(tuple(hidden), output, self.direct[:, -count:])

    @property
    def size(self) -> int:
        return sum(weights.size for weights in (*self.hidden, self.output, self.direct))


def require_widths(hidden: Any) -> None:
    if not isinstance(hidden, tuple):
        raise SteadyError(f"hidden must be a tuple, such as (64, 64), not {hidden!r}.")
    for width in hidden:
        require_count("Each of hidden", width)
