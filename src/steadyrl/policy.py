"""What every policy can do, whether it was planned, learned or written by hand."""

from abc import ABC, abstractmethod
from typing import Any, NamedTuple, Protocol

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Bool, Float

from .errors import SteadyError, require_count
from .spec import ModelSpec


class View(NamedTuple):
    """All that a controller may know about a batch of states."""

    observations: Float[np.ndarray, "n width"]  # flattened, one to a row
    features: Float[np.ndarray, "n features"]
    allowed: Bool[np.ndarray, "n actions"]

    def take(self, which: Any) -> "View":
        return View(*(part[which] for part in self))

    def restricted(self, mask: Any) -> "View":
        """The view with only the actions that `mask` allows too: a row for each, or one for all."""
        allowed = self.allowed & as_mask(mask, self.allowed.shape, self.allowed.shape[1:])
        if not (some := allowed.any(1)).all():
            raise SteadyError(f"The mask allows no action for observation {some.argmin()}.")
        return self._replace(allowed=allowed)


class Observer(Protocol):
    """The part of a model that a policy needs in order to act."""

    spec: ModelSpec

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

    def act(
        self, observations: Any, time: int | None = None, *, key: Any = None, allowed: Any = None
    ) -> np.ndarray:
        """One action for each observation, batched on the first axis.

        `time` is the stage, from 0. A stochastic policy gives its most likely action, or samples
        when `key` is a JAX key or a seed. `allowed` is a mask of actions for each observation, or
        one for all. An environment that gives its mask beside the observation needs it.
        """
        if self.initial_memory().size:
            raise SteadyError(
                "This policy has memory. Start with `memory = policy.initial_memory(n)`, then call "
                "`actions, memory = policy.step(memory, observations)`."
            )
        return self.step(None, observations, time, key=key, allowed=allowed)[0]

    def step(
        self,
        memory: Any,
        observations: Any,
        time: int | None = None,
        *,
        key: Any = None,
        allowed: Any = None,
    ) -> tuple[np.ndarray, np.ndarray]:
        """The stateful form of `act`: returns the actions and the memory to pass next time."""
        view = self._view(observations, allowed)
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

    def _view(self, observations: Any, allowed: Any) -> View:
        view, spec = self.observer.read(observations), self.observer.spec
        if allowed is not None:
            return view.restricted(allowed)
        if spec.separate_mask:
            raise SteadyError(
                f"{spec.name} gives its mask of actions beside the observation, so the policy "
                'must be told it. Pass allowed=info["action_mask"] or allowed=env.action_masks().'
            )
        return view


def as_mask(given: Any, *shapes: tuple[int, ...]) -> np.ndarray:
    """A Boolean copy of a mask of actions, which must have one of these shapes."""
    try:
        mask = np.asarray(given, float)
    except (TypeError, ValueError):
        mask = np.array(np.nan)
    if mask.shape not in shapes or not ((mask == 0) | (mask == 1)).all():
        raise SteadyError(
            f"A mask must have a 0 or 1 for each action, in the shape {shapes[0]}. Found "
            f"{given!r:.200}."
        )
    return mask == 1


def _generator(key: Any) -> np.random.Generator:
    if isinstance(key, jax.Array):
        typed = jnp.issubdtype(key.dtype, jax.dtypes.prng_key)
        key = np.asarray(jax.random.key_data(key) if typed else key).tolist()
    try:
        return np.random.default_rng(key)
    except (TypeError, ValueError):
        raise SteadyError(f"key must be a JAX key or a seed of 0 or more, not {key!r}.") from None
