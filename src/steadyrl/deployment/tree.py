"""Small decision trees whose leaves are constants, or straight lines in one term."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

# A split is sought at so many quantiles of the terms that tell most about the target.
_THRESHOLDS, _MOST_TERMS = 24, 24
# A leaf holds at least this share of the examples, and its line explains this much of its error.
_LEAST_SHARE, _WORTH_A_SLOPE = 0.005, 0.2
_DIGITS = 3


class Leaf(NamedTuple):
    """Where low < terms ≤ high, the prediction is level + slopes · terms."""

    low: np.ndarray
    high: np.ndarray
    level: float
    slopes: np.ndarray

    def holds(self, terms: np.ndarray) -> np.ndarray:
        return np.all((self.low < terms) & (terms <= self.high), axis=1)


def grown(terms: np.ndarray, targets: np.ndarray, ordered: bool) -> Iterator[list[Leaf]]:
    """Trees of 1, 2, 3, ... leaves, each made by the split that lowers the error most.

    The error is squared for `ordered` targets, and otherwise Gini's.
    """
    centred = terms - terms.mean(0)
    codes = (
        (targets - targets.mean())[:, None] if ordered else targets[:, None] == np.unique(targets)
    )
    strengths = ((centred.T @ codes) ** 2).sum(1) / ((centred**2).sum(0) + 1e-300)
    telling = np.argsort(-strengths, kind="stable")[:_MOST_TERMS]
    lines = centred[:, telling[: _MOST_TERMS * ordered]]
    moments = np.column_stack(
        [np.ones(len(terms)), (codes**2).sum(1), codes, lines, lines**2, lines * codes[:, :1]]
    )

    def errors(sums: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Of the best constant, and what a line in each term would take off that."""
        count, square, total, x, xx, xy = np.split(
            sums, np.cumsum([1, 1, codes.shape[1], *[lines.shape[1]] * 2]), -1
        )
        count = count.clip(min=1)
        flat = square - (total**2).sum(-1, keepdims=True) / count
        spread = xx - x**2 / count
        taken = (xy - x * total[..., :1] / count) ** 2 / np.where(
            spread > 1e-9 * xx, spread, np.inf
        )
        return flat[..., 0], np.where(taken > _WORTH_A_SLOPE * flat, taken, 0)

    def least(sums: np.ndarray) -> np.ndarray:
        flat, taken = errors(sums)
        return flat - taken.max(-1, initial=0)

    def fitted(leaf: Leaf) -> Leaf:
        rows, slopes = leaf.holds(terms), np.zeros(terms.shape[1])
        if not ordered:
            options, counts = np.unique(targets[rows], return_counts=True)
            return leaf._replace(level=options[counts.argmax()])
        if (taken := errors(moments[rows].sum(0))[1]).any():
            term = telling[taken.argmax()]
            slopes[term] = _rounded(np.polyfit(terms[rows, term], targets[rows], 1)[0])
        level = float(np.mean(targets[rows] - terms[rows] @ slopes))
        whole = not (slopes.any() or (targets % 1).any())
        return leaf._replace(level=round(level) if whole else _rounded(level, 4), slopes=slopes)

    def best_split(leaf: Leaf) -> tuple[float, int, float]:
        rows, found = leaf.holds(terms), (0.0, 0, 0.0)
        own = moments[rows]
        for term in telling:
            column = terms[rows, term]
            cuts = np.quantile(column, np.linspace(0, 1, _THRESHOLDS + 2)[:-1], method="lower")
            cuts = np.unique([_rounded(cut) if cut % 1 else cut for cut in cuts])
            below = (column <= cuts[:, None]) @ own
            above = own.sum(0) - below
            gains = least(own.sum(0)) - least(below) - least(above)
            gains *= np.minimum(below[:, 0], above[:, 0]) > _LEAST_SHARE * len(terms)
            found = max(
                found, (gains.max(), term, cuts[gains.argmax()]), key=lambda split: split[0]
            )
        return found

    everywhere = np.full(terms.shape[1], np.inf)
    leaves = [fitted(Leaf(-everywhere, everywhere, 0, np.zeros(terms.shape[1])))]
    splits = [best_split(leaves[0])]
    while True:
        yield list(leaves)
        place = int(np.argmax([gain for gain, *_ in splits]))
        (gain, term, cut), leaf = splits[place], leaves[place]
        if gain > 1e-6 * moments[:, 1].sum():
            at = np.arange(len(everywhere)) == term
            halves = (
                leaf._replace(high=np.where(at, cut, leaf.high)),
                leaf._replace(low=np.where(at, cut, leaf.low)),
            )
            leaves[place : place + 1] = map(fitted, halves)
            splits[place : place + 1] = map(best_split, halves)


def _rounded(number: float, digits: int = _DIGITS) -> float:
    """What is printed is what is run."""
    return float(f"{number:.{digits}g}")
