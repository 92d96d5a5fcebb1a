"""Greedy choice of anchors (Zanette et al., 2019, section 4)."""

import numpy as np

from steadyrl.interpolation.weights import min_l1_weights


def greedy_anchors(candidates: np.ndarray, amplification: float, first: int = 0) -> np.ndarray:
    """Indices of anchors on which every candidate has weights of norm at most `amplification`."""
    candidates = np.asarray(candidates, float)
    chosen = [first]
    pending = np.arange(len(candidates))
    while True:
        anchors, queries = candidates[chosen], candidates[pending]
        norms = min_l1_weights(anchors, queries).norm
        above = norms > amplification + 1e-7
        if not above.any():
            return np.array(chosen)
        if np.isinf(norms).any():
            norms = np.linalg.norm(queries - queries @ np.linalg.pinv(anchors) @ anchors, axis=1)
        chosen.append(int(pending[norms.argmax()]))
        pending = pending[above]
