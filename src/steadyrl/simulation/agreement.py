"""Whether draws from a model agree with the distribution that it lists."""

import numpy as np
from jaxtyping import Float

from ..layout import Rows

# A check makes thousands of comparisons. At this many standard errors, none fails by chance.
_ERRORS = 6.0
# Numbers that agree to this share of their size differ by float32 rounding.
_ROUNDING = 1e-4
# Up to this many different outcomes are compared one by one; more, by their moments alone.
_MOST_COUNTED = 200


def disagreement(
    drawn: Rows, listed: Rows, probabilities: Float[np.ndarray, " listed"], names: list[str]
) -> str | None:
    """How the draws depart from the listed rows, in words, or None if they do not.

    Means and spreads are always compared. Frequencies are compared only where most draws are
    among the listed rows, which they are not if those are the nodes of a quadrature.
    """
    if words := mean_disagreement(drawn, listed, probabilities, names):
        return words
    centre, size = probabilities @ listed, np.abs(listed).max(0)
    rows = np.unique(listed, axis=0)
    if len(rows) <= _MOST_COUNTED:
        hits, places = (_matches(some, rows, size) for some in (drawn, listed))
        counted = hits.any(1).mean() > 0.5
        if counted and (found := _departure(hits, places, probabilities, np.ones(len(rows)))):
            return f"an outcome listed with probability {found[2]:.3g} has {found[1]:.3g}"
    if found := _departure(
        (drawn - centre) ** 2, (listed - centre) ** 2, probabilities, _ROUNDING * size**2
    ):
        return f"the variance of {names[found[0]]} is {found[1]:.4g}, not {found[2]:.4g}"
    return None


def mean_disagreement(
    drawn: Rows, listed: Rows, probabilities: Float[np.ndarray, " listed"], names: list[str]
) -> str | None:
    """`disagreement`, for the means alone."""
    if found := _departure(drawn, listed, probabilities, np.abs(listed).max(0)):
        return f"the mean of {names[found[0]]} is {found[1]:.4g}, not {found[2]:.4g}"
    return None


def _matches(some: Rows, rows: Rows, size: np.ndarray) -> np.ndarray:
    """A column for each of `rows`: 1 where it equals one of `some`."""
    equal = [(np.abs(some - row) <= _ROUNDING * size).all(1) for row in rows]
    return np.array(equal, float).T


def _departure(
    drawn: Rows, listed: Rows, probabilities: np.ndarray, size: np.ndarray
) -> tuple[int, float, float] | None:
    """The first column whose drawn mean is too far from its listed mean, and those two."""
    mean, expected = drawn.mean(0), probabilities @ listed
    variance = np.maximum(drawn.var(0), probabilities @ (listed - expected) ** 2)
    far = np.abs(mean - expected) > _ERRORS * np.sqrt(variance / len(drawn)) + _ROUNDING * size
    column = int(far.argmax())
    return (column, mean[column], expected[column]) if far.any() else None
