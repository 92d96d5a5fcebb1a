"""What every policy can do, whether it was planned, learned or written by hand."""

from abc import ABC, abstractmethod
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Float

from . import xla
from .arrays import is_traced, namespace, select, take
from .errors import SteadyError, require_count
from .layout import Layout, Rows, frame_rows, is_frame
from .spaces import Choice, Space
from .spec import ModelSpec


class View(NamedTuple):
    """All that a controller may know about a batch of states."""

    observations: Float[np.ndarray, "n width"]  # flattened, one to a row
    features: Float[np.ndarray, "n features"]
    allowed: np.ndarray  # a row of the action space's: for a single choice, its mask

    def take(self, which: Any) -> "View":
        return View(*(part[which] for part in self))

    def restricted(self, space: Space, mask: Any) -> "View":
        """The view with only the actions that `mask` allows too: one for each row, or for all."""
        if not isinstance(space, Choice):
            raise SteadyError("Only a Choice takes a mask. Other limits come from the model.")
        if is_traced((self, mask)):
            return self._replace(
                allowed=self.allowed & jnp.asarray(mask, bool).reshape(-1, space.width)
            )
        allowed = self.allowed & space.mask(mask, len(self.allowed))
        if not (some := space.possible(allowed)).all():
            raise SteadyError(f"The mask allows no action for observation {some.argmin()}.")
        return self._replace(allowed=allowed)


class Observer:
    """The part of a model that a policy needs in order to act: how to read an observation.

    On the host, observations are rows. In a trace they are a batch in the model's own structure.
    """

    spec: ModelSpec
    layout: Layout
    traceable = False

    @property
    def feature_count(self) -> int:
        return self.features(self.layout.gather([self.layout.example])).shape[1]

    @property
    def clock(self) -> str:
        """The name of a table's column for the stage."""
        return "stage" if "time" in self.layout.names else "time"

    @property
    def mask_columns(self) -> list[str]:
        count = self.spec.separate_mask and self.spec.actions.unlimited.sum()
        return [f"action_mask.{option}" for option in range(count)]

    @property
    def columns(self) -> list[str]:
        """Those that a table of observations must have."""
        return self.layout.names + self.mask_columns + [self.clock] * self.spec.objective.staged

    def features(self, observations: Any) -> Any:
        return observations

    def allowed(self, observations: Any) -> Any:
        return np.repeat(self.spec.actions.unlimited[None], len(observations), 0)

    def own_mask(self, observations: Rows) -> Any:
        """The masks that are a part of these observations, as in some Gymnasium environments."""
        return None

    def stop_rewards(self, view: View, stops: np.ndarray) -> Any:
        """The rewards of the actions that end an episode without noise, and −inf for the rest."""
        raise NotImplementedError

    def view(self, observations: Rows, allowed: Any = None) -> View:
        """The checked view of some observations, under their own masks unless others are given."""
        features = self.features(observations)
        self._require(
            np.isfinite(features).all(1), observations, "has features that are not finite"
        )
        return View(observations, features, self.mask(observations) if allowed is None else allowed)

    def mask(self, observations: Rows, allowed: Any = None) -> np.ndarray:
        """The checked masks of some observations: their own, unless others are given."""
        allowed = self.allowed(observations) if allowed is None else allowed
        problem = "allows no action; allow one, or end the episode with terminated=True"
        self._require(self.spec.actions.possible(allowed), observations, problem)
        return allowed

    def read(self, observations: Any) -> View:
        """View a user's batch of observations."""
        return self.view(self.layout.read(observations))

    def _require(self, fine: Any, observations: Rows, problem: str) -> None:
        if not fine.all():
            shown = self.layout.show(observations[np.argmin(fine)])
            noun = "observation" if self.spec.observes else "state"
            raise SteadyError(f"In {self.spec.name}, the {noun} {shown} {problem}.")


class Policy(ABC):
    """A rule for choosing actions. Subclasses implement `decide`.

    Those that `plan` and `learn` give are pytrees. Where one is `traceable`, `act` and `step` work
    inside `jax.jit` and `jax.lax.scan` too.

    >>> class Threshold(Policy):
    ...     def decide(self, view, memory, time, rng):
    ...         return (view.features[:, 0] > 5).astype(int), memory
    """

    observer: Observer
    stochastic = False

    @property
    def traceable(self) -> bool:
        """Whether JAX can compile `decide`."""
        return False

    @property
    def cost(self) -> float:
        """Nominal seconds for one decision in a batch. A dear policy is simulated less."""
        return 0.0

    @property
    def listed_observations(self) -> Rows | None:
        """Those for which it has a table, if it has one."""
        return None

    @abstractmethod
    def decide(self, view: View, memory: Any, time: Any, rng: Any) -> tuple[Any, Any]:
        """An action for each row of the view, and the next memory.

        A stochastic policy samples when it is given `rng`, a NumPy generator.
        """

    def initial_memory(self, count: int = 1) -> np.ndarray:
        """The memory at the start of `count` episodes, one row each; no columns if it has none."""
        return np.zeros((count, 0))

    def inputs(self, view: View, times: Any) -> Rows:
        """What the policy reads of its model's in each row, given the stages if they are known."""
        return view.features

    def for_rollouts(self) -> "Policy | None":
        """What a compiled rollout should run in this policy's place; None for the host's loop."""
        return self if self.traceable else None

    def choose(self, memory: Any, observations: Any, allowed: Any, time: Any, rng: Any) -> Any:
        """`decide`, as a rollout calls it: with the masks of the model that is being run."""
        view = self.observer.view(observations, allowed)
        actions, memory = self.decide(view, memory, time, rng)
        if namespace(actions) is np:
            return actions, memory
        finite = jnp.isfinite(view.features).all(1)
        return select(~finite, self.observer.spec.actions.invalid, actions), memory

    def __call__(self, observation: Any, time: int | None = None, **options: Any) -> Any:
        """The action for one observation, as a rule gives it. `options` are those of `act`."""
        batch = (
            jax.tree.map(lambda leaf: leaf[None], observation)
            if is_traced(observation)
            else [observation]
        )
        actions = self.act(batch, time, **options)
        if is_traced(actions):
            return take(actions, 0)
        space = self.observer.spec.actions
        return space.items(space.flattened(actions, 1))[0]

    def act(
        self, observations: Any, time: int | None = None, *, key: Any = None, allowed: Any = None
    ) -> Any:
        """One action for each observation, with a first axis on every array.

        `observations` is a batch, or a data frame with the columns that `steadyrl act` reads.
        `time` is the stage, from 0. A stochastic policy gives its most likely action, or samples
        when `key` is a JAX key or a seed. `allowed` is a mask of actions for each observation, or
        one for all. An environment that gives its mask beside the observation needs it.
        """
        if self.initial_memory().size:
            raise SteadyError(
                "This policy has memory. Start with `memory = policy.initial_memory(n)`, then call "
                "`actions, memory = policy.step(memory, observations)`."
            )
        if time is None and is_frame(observations) and self._observer.spec.objective.staged:
            return self._act_by_stage(observations, key, allowed)
        return self.step(None, observations, time, key=key, allowed=allowed)[0]

    @xla.preferring_cpu()
    def step(
        self,
        memory: Any,
        observations: Any,
        time: int | None = None,
        *,
        key: Any = None,
        allowed: Any = None,
    ) -> tuple[Any, np.ndarray]:
        """The stateful form of `act`: returns the actions and the memory to pass next time."""
        view = self._view(observations, allowed)
        xp, fresh = namespace(view.features), self.initial_memory(len(view.features))
        memory = xp.asarray(fresh if memory is None else memory)
        if memory.shape != fresh.shape:
            raise SteadyError(
                f"The memory has shape {memory.shape}; these observations need {fresh.shape}. "
                "Start from policy.initial_memory(n)."
            )
        if time is not None and not is_traced(time):
            require_count("time", time, least=0)
        rng = None if key is None else _generator(key) if xp is np else _JaxGenerator(key)
        actions, memory = self.decide(view, memory, time, rng)
        return self.observer.spec.actions.structured(actions), memory

    def decide_by_stage(self, view: View, stages: np.ndarray, rng: Any = None) -> np.ndarray:
        """The actions of a policy without memory, each row at its own stage."""
        order, parts = np.argsort(stages, kind="stable"), []
        for rows in np.split(order, np.flatnonzero(np.diff(stages[order])) + 1):
            stage = int(stages[rows[0]]) if len(rows) else 0
            parts.append(
                self.decide(view.take(rows), self.initial_memory(len(rows)), stage, rng)[0]
            )
        return np.concatenate(parts)[np.argsort(order)]

    def _act_by_stage(self, frame: Any, key: Any, allowed: Any) -> Any:
        spec, [stages] = self.observer.spec, frame_rows(frame, [self.observer.clock]).T
        if not np.isin(stages, np.arange(count := spec.objective.stages)).all():
            raise SteadyError(
                f"The column {self.observer.clock} must hold stages from 0 to {count - 1}."
            )
        rng = None if key is None else _generator(key)
        return spec.actions.structured(
            self.decide_by_stage(self._view(frame, allowed), stages, rng)
        )

    @property
    def _observer(self) -> Observer:
        if not hasattr(self, "observer"):
            raise SteadyError(
                f"{type(self).__name__} belongs to no model, so it cannot read observations. Pass "
                "it to `evaluate` or `compare`, or call its `decide`."
            )
        return self.observer

    def _view(self, observations: Any, allowed: Any) -> View:
        observer = self._observer
        if allowed is None and observer.mask_columns and is_frame(observations):
            allowed = frame_rows(observations, observer.mask_columns)
        if not self.traceable and is_traced(observations):
            raise SteadyError("This policy runs Python code, so it cannot act inside a JAX trace.")
        view, spec = observer.read(observations), observer.spec
        if allowed is not None:
            return view.restricted(spec.actions, allowed)
        if spec.separate_mask:
            raise SteadyError(
                f"{spec.name} gives its mask of actions beside the observation, so the policy "
                'must be told it. Pass allowed=info["action_mask"] or allowed=env.action_masks().'
            )
        return view


class _JaxGenerator(NamedTuple):
    key: Any

    def random(self, size: tuple[int, ...]) -> jax.Array:
        return jax.random.uniform(self.key, size)


def _generator(key: Any) -> np.random.Generator:
    if isinstance(key, jax.Array):
        typed = jnp.issubdtype(key.dtype, jax.dtypes.prng_key)
        key = np.asarray(jax.random.key_data(key) if typed else key).tolist()
    try:
        return np.random.default_rng(key)
    except (TypeError, ValueError):
        raise SteadyError(f"key must be a JAX key or a seed of 0 or more, not {key!r}.") from None
