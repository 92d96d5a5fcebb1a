"""Weighted least squares."""

import numpy as np
from jaxtyping import Float


def least_squares(
    design: Float[np.ndarray, "n d"],
    weights: Float[np.ndarray, " n"],
    weakest: float,
    ridge: Float[np.ndarray, " d"] | float = 0.0,
) -> Float[np.ndarray, "d n"]:
    """The matrix that takes any targets to their coefficients: (ΦᵀWΦ + diag(ridge))⁺ ΦᵀW.

    Directions whose singular value is below `weakest` times the largest are dropped.
    """
    weighted = design.T * weights
    gram = weighted @ design + ridge * np.eye(design.shape[1])
    return np.linalg.pinv(gram, weakest**2, hermitian=True) @ weighted
