"""What a published learner hands over."""

from typing import Any

import equinox as eqx

from ...networks.experience import Interface
from ...networks.memory import Memory
from ...networks.policy import NetworkPolicy
from ...policy import Observer
from .distributions import Gaussian, Softmax
from .mlp import apply


class PublishedPolicy(NetworkPolicy, eqx.Module):
    """Unless the method was given another, `network` is an `Mlp` of NumPy arrays."""

    observer: Observer = eqx.field(repr=False)
    network: Any = eqx.field(repr=False)
    distribution: Softmax | Gaussian
    features: int
    memory: Memory | None  # only in a folder of format 1

    @property
    def interface(self) -> Interface:
        objective = self.observer.spec.objective
        return Interface(objective, self.distribution, self.features, self.memory)

    def law(self, inputs: Any, allowed: Any) -> Any:
        return self.distribution.law(apply(self.network, inputs), allowed)
