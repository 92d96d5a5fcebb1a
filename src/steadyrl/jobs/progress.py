"""How a run tells its caller where it stands."""

from collections.abc import Callable
from dataclasses import dataclass


@dataclass(frozen=True)
class Progress:
    activity: str  # such as "round 3: 1,024 anchors"
    samples: int  # simulator calls so far
    fraction: float | None = None  # of the whole run, where that is known
    value: float | None = None  # the latest estimate, as a reward


Reporter = Callable[[Progress], None]
