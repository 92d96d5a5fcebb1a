"""Memory for hidden state: a linear recurrent layer with fixed weights.

An *event* is the features that were seen and the action that was then taken. The memory holds the
last few events exactly, and running averages of all of them at three speeds. The network learns
what to read from it, so no gradient has to flow back through time.
"""

from typing import Any

from ..arrays import namespace

_RECENT = 4
# Each average reaches four times as far back as the one before.
_RATES = (1 / 4, 1 / 16, 1 / 64)

SLOTS = _RECENT + len(_RATES)


def remember(memory: Any, event: Any) -> Any:
    """The memory after one more event. It has `SLOTS` times an event's width, and starts at 0."""
    width = event.shape[-1]
    averages = (memory[..., slot * width : (slot + 1) * width] for slot in range(_RECENT, SLOTS))
    updated = [mean + rate * (event - mean) for mean, rate in zip(averages, _RATES, strict=True)]
    older = memory[..., : (_RECENT - 1) * width]
    return namespace(memory, event).concatenate([event, older, *updated], -1)
