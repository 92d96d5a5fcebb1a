"""The errors that a user can cause."""

import math
import re
from numbers import Integral, Real
from typing import Any

# Control characters other than the line feed, and bytes that were not UTF-8.
_UNPRINTABLE = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f\ud800-\udfff]")


class SteadyError(Exception):
    """A mistake in a model, a setting or a file. The message names the cause and the cure.

    >>> try:
    ...     sr.Budget(seconds=-1)
    ... except sr.SteadyError as error:
    ...     print(error)
    A budget's seconds must be positive, not -1.
    """


class NotFiniteError(SteadyError):
    """A model gave a reward or a state that is NaN or infinite."""


def printable(text: str) -> str:
    """Text that a terminal will show rather than obey."""
    return _UNPRINTABLE.sub("\N{REPLACEMENT CHARACTER}", text)


def require_count(name: str, value: object, least: int = 1) -> None:
    """Refuse a setting that is not a whole number of at least `least`."""
    if not isinstance(value, Integral) or int(value) < least:
        raise SteadyError(f"{name} must be a whole number of at least {least}, not {value!r}.")


def as_count(name: str, value: Any) -> int:
    """A positive whole number as a plain `int`, though it be written 1e6 or come from NumPy."""
    value = int(value) if isinstance(value, float) and value.is_integer() else value
    require_count(name, value)
    return int(value)


def require_within(low: float, high: float, **settings: Any) -> None:
    """Refuse a setting that is not a finite number from `low` to `high`."""
    for name, value in settings.items():
        if not (isinstance(value, Real) and low <= float(value) <= high and math.isfinite(value)):
            wanted = f"of at least {low:g}" if high == math.inf else f"from {low:g} to {high:g}"
            raise SteadyError(f"{name} must be a number {wanted}, not {value!r}.")
