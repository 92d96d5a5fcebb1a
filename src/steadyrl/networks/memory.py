"""Memory for hidden state: a linear recurrent layer with fixed weights."""

from dataclasses import dataclass
from typing import Any

from ..arrays import namespace


@dataclass(frozen=True)
class Memory:
    """Holds the last few events exactly, and running averages of all of them.

    An *event* is the features that were seen and the action that was then taken. The network learns
    what to read from the memory, so no gradient has to flow back through time.
    """

    recent: int = 4
    rates: tuple[float, ...] = (1 / 4, 1 / 16, 1 / 64)  # each reaches back four times as far

    @property
    def slots(self) -> int:
        return self.recent + len(self.rates)

    def __call__(self, memory: Any, event: Any) -> Any:
        """The memory after one more event. It has `slots` times its width, and starts at 0."""
        width = event.shape[-1]
        means = (
            memory[..., at * width : (at + 1) * width] for at in range(self.recent, self.slots)
        )
        updated = [
            mean + rate * (event - mean) for mean, rate in zip(means, self.rates, strict=True)
        ]
        older = memory[..., : (self.recent - 1) * width]
        return namespace(memory, event).concatenate([event, older, *updated], -1)
