"""The published planners' policy: a basis φ_t(s, a), and action values that are linear in it.

Actions fall into groups that share one set of weights. A basis describes a state by one vector
for each member of a group, and action a is member `a // groups` of group `a % groups`. Weights
per action are then many groups of one member, and cost no block-sparse vectors.
"""

from typing import Any

import equinox as eqx
import numpy as np
from jaxtyping import Float, Int

from ...approximation.quadratic import quadratic_basis
from ...approximation.rows import distinct
from ...approximation.scaling import Scaling
from ...approximation.weights import min_l1_weights
from ...errors import SteadyError
from ...mdp.transitions import Table
from ...policy import Observer, View
from ..greedy_policy import GreedyPolicy

Vectors = Float[np.ndarray, "n members d"]


class Quadratics(eqx.Module):
    """Polynomials of the standardised `features` up to degree two, with weights for each action."""

    scaling: Scaling
    crossed: bool = eqx.field(static=True)  # whether it has products of different features

    def __call__(self, observer: Any, view: View, stage: int) -> Vectors:
        pairs = (np.triu_indices if self.crossed else np.diag_indices)(view.features.shape[1])
        return quadratic_basis(self.scaling.standard(view.features), pairs)[:, None]


class ActionFeatures(eqx.Module):
    """The model's own `action_features(observations, time)`, with one set of weights."""

    def __call__(self, observer: Any, view: View, stage: int) -> Vectors:
        method, layout = f"{observer.spec.name}.action_features", observer.layout
        describe = getattr(observer.model, "action_features", None)
        if describe is None:
            raise SteadyError(f"This policy was planned on {method}, which is gone. Plan again.")
        vectors = np.asarray(describe(layout.unpack(view.observations), stage), float)
        if vectors.ndim != 3 or vectors.shape[:2] != view.allowed.shape or not vectors.shape[2]:
            count, actions = view.allowed.shape
            raise SteadyError(
                f"{method} must return a vector for each observation and action, of shape "
                f"({count}, {actions}, d), but returned shape {vectors.shape}."
            )
        vectors = np.where(view.allowed[..., None], vectors, 0.0)
        if not (finite := np.isfinite(vectors).all((1, 2))).all():
            shown = layout.show(view.observations[finite.argmin()])
            raise SteadyError(f"{method} must be finite, but is not for {shown} at time {stage}.")
        return vectors


class LinearValues(eqx.Module):
    """Q̂ = wᵀφ, with one w for each group of actions."""

    weights: Float[np.ndarray, "groups d"]

    def __call__(self, vectors: Vectors) -> tuple[Table, None]:
        count, members, size = vectors.shape
        values = vectors.reshape(-1, size) @ self.weights.T
        return values.reshape(count, members * len(self.weights)), None


class AnchorValues(eqx.Module):
    """Q̂ = Σ θ_i Q_i, with the θ of least ℓ1 norm such that Σ θ_i φ_i = φ.

    A vector outside the anchors' span has no such θ. Its norm is infinite, and so that the policy
    can still act, its value is that of its projection. A group without anchors gets the worst one.
    """

    vectors: Float[np.ndarray, "anchors d"]
    group: Int[np.ndarray, " anchors"]
    groups: int = eqx.field(static=True)
    values: Float[np.ndarray, " anchors"]

    def __call__(self, vectors: Vectors) -> tuple[Table, Table]:
        """The action values, and the norm ‖θ‖₁ behind each."""
        queries = vectors.reshape(-1, vectors.shape[2])
        values = np.full((len(queries), self.groups), self.values.min())
        norms = np.full_like(values, np.inf)
        for group in np.unique(self.group):
            anchors, known = self.vectors[self.group == group], self.values[self.group == group]
            found = min_l1_weights(anchors, queries)
            values[:, group] = (found.weights * known[found.indices]).sum(1)
            norms[:, group] = found.norm
            if (outside := ~found.in_span).any():
                values[outside, group] = queries[outside] @ np.linalg.lstsq(anchors, known)[0]
        shape = (len(vectors), vectors.shape[1] * self.groups)
        return values.reshape(shape), norms.reshape(shape)


Basis = Quadratics | ActionFeatures
LinearFit = LinearValues | AnchorValues


class FittedPolicy(eqx.Module, GreedyPolicy):
    """Greedy in fitted values. The fits end at the last stage; the first serves all before it."""

    observer: Observer = eqx.field(repr=False)
    basis: Basis
    fits: tuple[LinearFit, ...]

    def inputs(self, view: View, times: Any) -> np.ndarray:
        if times is None or not isinstance(self.basis, ActionFeatures):
            return view.features
        stages = (times * self.observer.spec.objective.staged).tolist()
        vectors = (self.basis(self.observer, view.take([i]), at) for i, at in enumerate(stages))
        return np.array([vector.ravel() for vector in vectors])

    def values(self, view: View, stage: int) -> Table:
        return self._predict(view, stage)[0]

    def norms(self, view: View, stage: int) -> Float[np.ndarray, " n"] | None:
        norms = self._predict(view, stage)[1]
        return None if norms is None else largest_allowed(norms, view)

    def _predict(self, view: View, stage: int) -> tuple[Table, Table | None]:
        fit = self.fits[-1 - self.stage_index(stage, len(self.fits))]
        places, index = distinct(view.observations)
        stage = stage if self.observer.spec.objective.staged else 0
        values, norms = fit(self.basis(self.observer, view.take(places), stage))
        return values[index], None if norms is None else norms[index]


def largest_allowed(table: Table, view: View, stage: int = 0) -> Float[np.ndarray, " n"]:
    """The maximum over each state's allowed actions, at any stage."""
    return table.max(1, where=view.allowed, initial=-np.inf)
