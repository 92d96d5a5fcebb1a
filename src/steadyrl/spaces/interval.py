"""Whole or real numbers between two ends."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ..arrays import namespace
from ..errors import SteadyError
from .space import Shape, Space, broadcast_ends, written

# Float32 holds every whole number up to this.
LARGEST_WHOLE = 2**24
# A real limit may be missed by this share of its size, which is float32's rounding over some steps.
_ROUNDING = 1e-5


@dataclass(frozen=True, init=False, repr=False)
class Interval(Space):
    """Numbers between two ends, both included. `allowed` gives narrower ends, as (low, high)."""

    low: tuple[float, ...]  # flattened
    high: tuple[float, ...]
    shape: tuple[int, ...]

    def __init__(self, low: Any, high: Any, shape: Shape | None = None) -> None:
        name = type(self).__name__
        lows, highs = ends = np.array(broadcast_ends(name, shape, low, high))
        if not ((lows <= highs) & (lows < np.inf) & (highs > -np.inf)).all():
            raise SteadyError(f"{name} needs low at most high, not {low!r} and {high!r}.")
        finite = ends[np.isfinite(ends)]
        if self.whole and ((finite % 1).any() or (abs(finite) > LARGEST_WHOLE).any()):
            raise SteadyError(f"The ends of Integers must be whole, and within ±{LARGEST_WHOLE:,}.")
        vars(self).update(
            low=tuple(map(float, lows.flat)), high=tuple(map(float, highs.flat)), shape=lows.shape
        )

    def __repr__(self) -> str:
        return written(type(self).__name__, self.shape, self.low, self.high)

    def __str__(self) -> str:
        return f"actions {self!r}"

    @property
    def bounds(self) -> tuple[np.ndarray, np.ndarray]:
        return np.reshape(self.low, self.shape), np.reshape(self.high, self.shape)

    @cached_property
    def unlimited(self) -> np.ndarray:
        return np.array(self.low + self.high)

    @property
    def requirement(self) -> str:
        return f"one of {self!r}"

    def ends(self, allowed: Any) -> tuple[Any, Any]:
        """The least and the greatest of each number, flattened."""
        return allowed[:, : self.size], allowed[:, self.size :]

    def limits(self, given: Sequence[Any], xp: Any = np) -> Any:
        pairs = [self.bounds if pair is None else pair for pair in given]
        try:
            lows, highs = (self._spread(ends, xp) for ends in zip(*pairs, strict=True))
        except (TypeError, ValueError):
            raise ValueError(f"(low, high), each a number or of shape {self.shape}") from None
        if self.whole:
            lows, highs = xp.ceil(lows), xp.floor(highs)
        low, high = xp.maximum(lows, np.array(self.low)), xp.minimum(highs, np.array(self.high))
        # A stock of −1e-7 is rounding, and leaves the action 0.
        high = xp.where(
            low - high <= self._slack(low) * (not self.whole), xp.maximum(low, high), high
        )
        return xp.concatenate([low, high], 1)

    def possible(self, allowed: Any) -> Any:
        low, high = self.ends(allowed)
        return (low <= high).all(1)

    def permits(self, actions: Any, allowed: Any) -> Any:
        (low, high), flat = self.ends(allowed), actions.reshape(len(actions), self.size)
        known = flat != self.invalid if self.whole else namespace(flat).isfinite(flat)
        return (known & (low <= flat) & (flat <= high)).all(1)

    def nearest(self, actions: Any, allowed: Any) -> Any:
        inside = actions.reshape(-1, self.size).clip(*self.ends(allowed)).reshape(actions.shape)
        return inside.round().astype(int) if self.whole else inside

    def pick(self, uniforms: Any, allowed: Any) -> Any:
        xp, (low, high) = namespace(uniforms, allowed), self.ends(allowed)
        # An open side reaches as far as the other end lies from 0, and 3 more.
        near = xp.clip(0.0, low, high)
        low, high = (
            xp.where(xp.isinf(end), near + side * (abs(near) + 3), end)
            for side, end in ((-1, low), (1, high))
        )
        drawn = low + (high - low + self.whole) * uniforms
        drawn = (
            xp.minimum(xp.floor(drawn), high).astype(int) if self.whole else drawn.clip(low, high)
        )
        return drawn.reshape(-1, *self.shape)

    def includes(self, other: Space) -> bool:
        if not (
            isinstance(other, Interval) and (other.whole, other.size) == (self.whole, self.size)
        ):
            return False
        # The same bound may have been written in float32.
        ours, theirs = (np.array([one.low, one.high], np.float32) for one in (self, other))
        return bool(np.all((ours[0] <= theirs[0]) & (theirs[1] <= ours[1])))

    def description(self) -> Any:
        ends = [np.where(np.isinf(end), None, end).tolist() for end in self.bounds]  # type: ignore[call-overload]
        return ends + ["whole"] * self.whole

    def _spread(self, ends: Sequence[Any], xp: Any) -> Any:
        """One end for each observation, as rows."""
        if self.shape:
            zeros = np.zeros(self.shape)
            ends = [xp.asarray(end, float) + zeros for end in ends]
        return xp.array(ends, float).reshape(len(ends), self.size)

    def _slack(self, end: Any) -> Any:
        widths = np.nan_to_num(np.subtract(self.high, self.low), posinf=1).clip(max=1)
        return _ROUNDING * (abs(end) + widths)


class Integers(Interval):
    """Ordered whole numbers from `low` to `high`. `allowed` gives narrower ends, as (low, high).

    Args:
        low: a number, or an array with one for each entry. It may be infinite.
        high: likewise. It is included.
        shape: of an array of numbers that are chosen at once.

    >>> Integers(0, 20, shape=10)
    Integers(0, 20, shape=(10,))
    """

    whole = True
    invalid = -2 * LARGEST_WHOLE

    def conform(self, actions: Any, allowed: Any) -> Any:
        xp = namespace(actions)
        fits = (abs(1.0 * actions) <= LARGEST_WHOLE) & (actions == xp.floor(1.0 * actions))
        return xp.where(fits, actions, self.invalid).astype(int)


class Reals(Interval):
    """Real numbers from `low` to `high`. `allowed` gives narrower ends, as (low, high).

    Args:
        low: a number, or an array with one for each entry. It may be infinite.
        high: likewise.
        shape: of an array of numbers that are chosen at once.

    >>> Reals(-1, [1, 2.5])
    Reals(-1, [1, 2.5], shape=(2,))
    """

    def conform(self, actions: Any, allowed: Any) -> Any:
        """Clipped to the bounds, and to the allowed ends where only rounding passes them."""
        xp, (low, high) = namespace(actions, allowed), self.ends(allowed)
        given = 1.0 * actions.reshape(len(actions), self.size)
        flat = xp.clip(given, np.array(self.low), np.array(self.high))
        inside = xp.clip(flat, low, high)
        flat = xp.where(abs(flat - inside) <= self._slack(inside), inside, flat)
        return xp.where(xp.isfinite(given), flat, self.invalid).reshape(actions.shape)
