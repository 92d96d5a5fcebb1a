"""The feature map φ_t(s, a) in which action values are linear.

Actions fall into groups that share one set of weights. A basis describes a state by one vector
for each member of a group, and action a is member `a // groups` of group `a % groups`. Weights
per action are then many groups of one member, and cost no block-sparse vectors.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

import numpy as np
from jaxtyping import Float

from ...approximation.quadratic import quadratic_basis
from ...approximation.scaling import Scaling
from ...errors import SteadyError
from ...policy import View
from ...spec import provides

Vectors = Float[np.ndarray, "n members d"]

# Past this many features, products of pairs (153 terms here) would swamp the default samples.
_MOST_CROSSED_FEATURES = 16


class Basis(ABC):
    @abstractmethod
    def vectors(self, simulator: Any, view: View, stage: int) -> Vectors: ...


@dataclass(frozen=True, eq=False)
class Quadratics(Scaling, Basis):
    """Polynomials of the standardised `features` up to degree two, with weights for each action."""

    def vectors(self, simulator: Any, view: View, stage: int) -> Vectors:
        count = len(self.centre)
        crossed = count <= _MOST_CROSSED_FEATURES
        pairs = np.triu_indices(count) if crossed else np.diag_indices(count)
        return quadratic_basis(self.standard(view.features), pairs)[:, None]


@dataclass(frozen=True)
class ActionFeatures(Basis):
    """The model's own `action_features(observations, time)`, with one set of weights."""

    @staticmethod
    def offered_by(simulator: Any) -> bool:
        return provides(getattr(simulator, "model", None), "action_features")

    def vectors(self, simulator: Any, view: View, stage: int) -> Vectors:
        method = f"{simulator.spec.name}.action_features"
        describe = getattr(simulator.model, "action_features", None)
        if describe is None:
            raise SteadyError(f"This policy was planned on {method}, which is gone. Plan again.")
        observations = simulator.observation_layout.unpack(view.observations)
        vectors = np.asarray(describe(observations, stage), float)
        if vectors.ndim != 3 or vectors.shape[:2] != view.allowed.shape or not vectors.shape[2]:
            count, actions = view.allowed.shape
            raise SteadyError(
                f"{method} must return a vector for each observation and action, of shape "
                f"({count}, {actions}, d), but returned shape {vectors.shape}."
            )
        vectors = np.where(view.allowed[..., None], vectors, 0.0)
        if not np.isfinite(vectors).all():
            row = np.argmin(np.isfinite(vectors).all((1, 2)))
            shown = simulator.observation_layout.show(view.observations[row])
            raise SteadyError(f"{method} must be finite, but is not for {shown} at time {stage}.")
        return vectors
