"""The policy of the published planners: a basis, and a fit for each stage."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from ...approximation.rows import distinct
from ...policy import Observer, View
from ..greedy_policy import GreedyPolicy
from .basis import Basis, Vectors


class Prediction(NamedTuple):
    values: Float[np.ndarray, "n actions"]
    norms: Float[np.ndarray, "n actions"] | None = None  # only from a fit that interpolates


class Fit(ABC):
    """One stage's estimate of the action values, Q̂_t."""

    @abstractmethod
    def predict(self, vectors: Vectors) -> Prediction: ...


@dataclass(frozen=True, eq=False)
class FittedPolicy(GreedyPolicy):
    """Greedy in `fits[t]` at stage t. A single fit serves every stage."""

    observer: Observer = field(repr=False)
    basis: Basis
    fits: tuple[Fit, ...]

    def values(self, view: View, stage: int) -> Float[np.ndarray, "n actions"]:
        return self._predict(view, stage).values

    def norms(self, view: View, stage: int) -> Float[np.ndarray, " n"] | None:
        norms = self._predict(view, stage).norms
        return None if norms is None else largest_allowed(norms, view)

    def _predict(self, view: View, stage: int) -> Prediction:
        stage = min(stage, len(self.fits) - 1)
        places, index = distinct(view.observations)
        vectors = self.basis.vectors(self.observer, view.take(places), stage)
        values, norms = self.fits[stage].predict(vectors)
        return Prediction(values[index], None if norms is None else norms[index])


def largest_allowed(values: Float[np.ndarray, "n actions"], view: View) -> Float[np.ndarray, " n"]:
    """The maximum over each state's allowed actions."""
    return np.where(view.allowed, values, -np.inf).max(1)
