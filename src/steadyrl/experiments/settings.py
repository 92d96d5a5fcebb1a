"""The settings and networks that Schraudolph, Yu and Aberdeen (2005) used on each problem.

The paper does not give CONJPOMDP's first step or tolerance, nor its period on three-state, where
it tries a range. Those here are reconstructed.
"""

from typing import Any

from ..learning.learner import Learner
from ..learning.published.conjugate import ConjPomdp
from ..learning.published.mlp import Mlp
from ..learning.published.online import ActionGradientSmd, NaturalPomdp, OlPomdp, SmdPomdp

_LINEAR = Mlp.zeros((2, 2), output_bias=False)
_SIMPLE: dict[str, Any] = {"network": _LINEAR, "trace_decay": 0.0}
_HARD: dict[str, Any] = {"network": _LINEAR, "trace_decay": 0.6}
_PUCK: dict[str, Any] = {"network": Mlp.zeros((6, 8, 4), output_bias=False), "trace_decay": 0.95}

_PUBLISHED: dict[str, dict[str, Learner]] = {
    "three-state": {
        "ol-pomdp": OlPomdp(gain=1.0, **_SIMPLE),
        "smd-pomdp": SmdPomdp(gain=1.0, meta_gain=1.0, decay=1.0, **_SIMPLE),
        "conj-pomdp": ConjPomdp(period=100, first_step=10.0, tolerance=1e-4, **_SIMPLE),
    },
    "three-state-hard": {
        "ol-pomdp": OlPomdp(gain=1e-3, **_HARD),
        "smd-pomdp": SmdPomdp(gain=1e-3, meta_gain=0.002, decay=1.0, **_HARD),
        "conj-pomdp": ConjPomdp(period=100_000, **_HARD),
        "natural-pomdp": NaturalPomdp(gain=1e-3, damping=0.01, **_HARD),
    },
    "puck-world": {
        "ol-pomdp": OlPomdp(gain=2e-6, **_PUCK),
        "smd-pomdp": ActionGradientSmd(gain=2e-6, meta_gain=100.0, decay=0.999, **_PUCK),
        "conj-pomdp": ConjPomdp(period=1_000_000, penalty=0.5, **_PUCK),
        "natural-pomdp": NaturalPomdp(gain=2e-6, damping=0.01, **_PUCK),
    },
}


def published(problem_name: str, method_name: str) -> Learner | None:
    """The paper's form of a method on a problem, by their command-line names, if it has one."""
    return _PUBLISHED.get(problem_name, {}).get(method_name)
