"""What every policy can do, whether it was planned, learned or written by hand."""

from abc import ABC, abstractmethod
from typing import Any, NamedTuple, Protocol

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Bool, Float

from .contract import Contract
from .errors import SteadyError, require_count


class View(NamedTuple):
    """All that a controller may know about a batch of states."""

    observations: Float[np.ndarray, "n width"]  # flattened, one to a row
    features: Float[np.ndarray, "n features"]
    allowed: Bool[np.ndarray, "n actions"]

    def take(self, which: Any) -> "View":
        return View(*(part[which] for part in self))


class Observer(Protocol):
    """The part of a model that a policy needs in order to act."""

    contract: Contract

    def read(self, observations: Any) -> View:
        """View a user's batch of observations."""
        ...


class Policy(ABC):
    """A rule for choosing actions. Subclasses implement `decide`."""

    observer: Observer
    stochastic: bool = False

    @property
    def cost(self) -> float:
        """Nominal seconds for one decision in a batch. A dear policy is simulated less."""
        return 0.0

    @abstractmethod
    def decide(
        self, view: View, memory: np.ndarray, time: int | None, rng: np.random.Generator | None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Actions and the next memory. A stochastic policy samples when it is given `rng`."""

    def initial_memory(self, count: int = 1) -> np.ndarray:
        """The memory at the start of `count` episodes, one row each; no columns if it has none."""
        return np.zeros((count, 0))

    def act(self, observations: Any, time: int | None = None, *, key: Any = None) -> np.ndarray:
        """One action for each observation, batched on the first axis.

        `time` is the stage, from 0. A stochastic policy gives its most likely action, or samples
        when `key` is a JAX key or a seed.
        """
        if self.initial_memory().size:
            raise SteadyError(
                "This policy has memory. Start with `memory = policy.initial_memory(n)`, then call "
                "`actions, memory = policy.step(memory, observations)`."
            )
        return self.step(None, observations, time, key=key)[0]

    def step(
        self, memory: Any, observations: Any, time: int | None = None, *, key: Any = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """The stateful form of `act`: returns the actions and the memory to pass next time."""
        view = self.observer.read(observations)
        fresh = self.initial_memory(len(view.features))
        memory = fresh if memory is None else np.asarray(memory)
        if memory.shape != fresh.shape:
            raise SteadyError(
                f"The memory has shape {memory.shape}; these observations need {fresh.shape}. "
                "Start from policy.initial_memory(n)."
            )
        if time is not None:
            require_count("time", time, least=0)
        return self.decide(view, memory, time, None if key is None else _generator(key))


def _generator(key: Any) -> np.random.Generator:
    if isinstance(key, jax.Array):
        typed = jnp.issubdtype(key.dtype, jax.dtypes.prng_key)
        key = np.asarray(jax.random.key_data(key) if typed else key).tolist()
    try:
        return np.random.default_rng(key)
    except (TypeError, ValueError):
        raise SteadyError(f"key must be a JAX key or a seed of 0 or more, not {key!r}.") from None
