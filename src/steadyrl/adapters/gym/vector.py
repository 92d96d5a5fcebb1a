"""Episodes of Gymnasium environments, run side by side."""

import warnings
from abc import ABC, abstractmethod
from typing import Any, NamedTuple

import numpy as np
from gymnasium import Env
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import iterate

from ...errors import SteadyError
from ...layout import Rows
from ...simulation.environment import Environment, Steps
from ...simulation.noise import Seeds, generators
from .masks import Masks
from .spaces import Actions, Observations
from .wrappers import BuiltInVectorEnv, infos_of

Which = np.ndarray  # the numbers of some lanes, which stand for their states


class Interface(NamedTuple):
    """How to read an environment and act in it."""

    observations: Observations
    actions: Actions
    masks: Masks
    assumed_limit: int | None  # on an episode's steps, where nobody stated one


class _GymVector(ABC):
    """Keeps the latest observation and mask of each lane. An ended episode allows every action."""

    def __init__(self, environment: Environment, interface: Interface, size: int) -> None:
        self.environment, self.size = environment, size
        self._observations, self._actions, self._masks, self._assumed_limit = interface
        self._ages = np.zeros(size, int)
        self._rows = np.zeros((size, environment.observation_layout.width))
        self._allowed = np.tile(environment.spec.actions.unlimited, (size, 1))

    def reset(self, seeds: Seeds) -> Which:
        which = np.arange(len(seeds))
        return self.restart(which >= 0, seeds, which)

    def restart(self, ended: np.ndarray, seeds: Seeds, states: Which) -> Which:
        # Some environments take only 31 bits of a seed.
        numbers = [int(rng.integers(2**31)) for rng in generators(seeds[ended])]
        self._ages[states[ended]] = 0
        self._begin(states[ended], numbers)
        return states

    def observe(self, states: Which) -> Rows:
        return self._rows[states]

    def allowed(self, states: Which, observations: Rows) -> np.ndarray:
        return self.environment.observer.mask(observations, self._allowed[states])

    @abstractmethod
    def _begin(self, which: Which, seeds: list[int]) -> None: ...

    def _show(self, lane: int) -> str:
        return self.environment.observation_layout.show(self._rows[lane])

    def _see(self, which: Which, observations: Any) -> None:
        self._rows[which] = self._observations.rows(observations)

    def _outcome(self, which: Which, rewards: Any, terminated: Any, truncated: Any) -> Steps:
        self.environment.calls += len(which)
        try:
            numbers = np.array(rewards, float).reshape(len(which))
        except (TypeError, ValueError):
            raise SteadyError(
                f"{self.environment.spec.name} gave a reward that is not one number: "
                f"{max(rewards, key=np.size)!r}. Combine its parts with "
                "gymnasium.wrappers.TransformReward."
            ) from None
        if not (finite := np.isfinite(numbers)).all():
            raise SteadyError(
                f"{self.environment.spec.name} gave a reward that is NaN or infinite, after the "
                f"observation {self._show(which[finite.argmin()])}."
            )
        flags = (np.array(flag, bool).reshape(len(which)) for flag in (terminated, truncated))
        outcome = Steps.plain(which, numbers, *flags)
        self._ages[which] += 1
        going = which[~(outcome.terminated | outcome.truncated)]
        if self._assumed_limit and (self._ages[going] == self._assumed_limit).any():
            warnings.warn(
                f"{self.environment.spec.name} states no time limit, and an episode was cut after "
                f"{self._assumed_limit:,} steps, so later rewards are left out. Say what counts "
                "with from_gymnasium(..., objective=...).",
                stacklevel=1,
            )
        return outcome


class SeparateEnvs(_GymVector):
    """One environment for each lane."""

    def __init__(self, environment: Environment, interface: Interface, envs: list[Env]) -> None:
        super().__init__(environment, interface, len(envs))
        self._envs = envs

    def step(self, seeds: Seeds, states: Which, actions: np.ndarray) -> Steps:
        which = states
        plain = self._actions.items(actions)
        seen, *results = zip(*map(self._step, which.tolist(), plain), strict=True)
        outcome = self._outcome(which, *results)
        going = np.flatnonzero(~outcome.terminated)
        self._see(which[going], [seen[i] for i in going.tolist()])
        return outcome

    def _begin(self, which: Which, seeds: list[int]) -> None:
        self._see(which, list(map(self._reset, which.tolist(), seeds)))

    def _reset(self, lane: int, seed: int) -> Any:
        observation, info = self._envs[lane].reset(seed=seed)
        self._allowed[lane] = self._masks.of(self._envs[lane], observation, info)
        return observation

    def _step(self, lane: int, action: Any) -> tuple[Any, Any, Any, Any]:
        env = self._envs[lane]
        try:
            observation, reward, terminated, truncated, info = env.step(action)
        except Exception as error:
            name, seen = self.environment.spec.name, self._show(lane)
            error.add_note(f"In {name}, action {action} after observation {seen} raised this.")
            raise
        ended, every = terminated or truncated, self._actions.space.unlimited
        self._allowed[lane] = every if ended else self._masks.of(env, observation, info)
        return observation, reward, terminated, truncated


class SubEnvs(_GymVector):
    """The lanes of a vector environment, which always steps them all.

    A sub-environment is reset as soon as its episode ends, so that no step is lost to an automatic
    reset, and one that is not in use has allowed actions to take. Where they cannot be reset
    singly, only the first is used.
    """

    def __init__(
        self, environment: Environment, interface: Interface, env: VectorEnv, count: int
    ) -> None:
        super().__init__(environment, interface, env.num_envs)
        self._env, self._resets_singly = env, _resets_singly(env)
        self.size = min(count, env.num_envs) if self._resets_singly else 1
        # How each sub-environment stands, which is ahead of the view of a lane that has ended:
        self._latest: list[Any] = [None] * env.num_envs  # observation and info, until it ends
        self._latest_allowed = self._allowed.copy()
        self._fresh = np.zeros(env.num_envs, bool)  # not stepped since its reset

    def step(self, seeds: Seeds, states: Which, actions: np.ndarray) -> Steps:
        which = states
        space = self._actions.space
        if len(stuck := np.flatnonzero(~space.possible(self._latest_allowed))):
            self._catch_up(stuck)
            self.allowed(stuck, self.observe(stuck))
        # Sub-environments whose results nobody reads take any allowed action.
        every = space.pick(np.zeros((len(self._latest), space.size)), self._latest_allowed)
        every[which] = actions
        batch, rewards, terminated, truncated, info = self._env.step(self._actions.batch(every))
        results = (np.asarray(part)[which] for part in (rewards, terminated, truncated))
        outcome, steps = self._outcome(which, *results), self._split(batch, info)
        ended = np.logical_or(terminated, truncated)
        self._fresh = ended & ["final_obs" in own for _, own in steps]  # reset in the same step
        going = which[~outcome.terminated]
        last = [steps[i][1]["final_obs"] if self._fresh[i] else steps[i][0] for i in going]
        self._see(going, last)
        waiting = ended & ~self._fresh
        self._latest = [None if waits else now for waits, now in zip(waiting, steps, strict=True)]
        self._reset(waiting)
        self._allowed[which] = np.where(
            ended[which, None], space.unlimited, self._latest_allowed[which]
        )
        return outcome

    def _begin(self, which: Which, seeds: list[int]) -> None:
        wanted, own = np.zeros_like(self._fresh), np.full(len(self._fresh), seeds[0], object)
        wanted[which], own[which] = True, seeds
        wanted |= not any(self._latest)  # the first time, idle ones are reset too
        self._reset(
            wanted, own.tolist() if isinstance(self._env.unwrapped, BuiltInVectorEnv) else seeds[0]
        )
        self._catch_up(which)

    def _catch_up(self, which: Which) -> None:
        self._see(which, [self._latest[lane][0] for lane in which])
        self._allowed[which] = self._latest_allowed[which]

    def _reset(self, wanted: np.ndarray, seed: Any = None) -> None:
        """Reset these sub-environments, if any, and read the masks of all."""
        if not self._resets_singly:
            wanted = np.full_like(wanted, wanted[0])
        if wanted.any():
            options = None if wanted.all() else {"reset_mask": wanted.copy()}
            firsts = self._split(*self._env.reset(seed=seed, options=options))
            for lane in np.flatnonzero(wanted):
                self._latest[lane], self._fresh[lane] = firsts[lane], True
        self._latest_allowed = self._masks.of_vector(self._env, self._latest)

    def _split(self, batch: Any, info: Any) -> list[tuple[Any, dict[str, Any]]]:
        observations = iterate(self._env.observation_space, batch)
        return list(zip(observations, infos_of(self._env, info), strict=True))


def _resets_singly(env: VectorEnv) -> bool:
    """Whether `reset_mask` is honoured. Other environments, and some wrappers, reset every lane."""
    # The attribute comes first: vector environments of one class can share their `metadata`.
    mode = getattr(env.unwrapped, "autoreset_mode", env.metadata.get("autoreset_mode"))
    return isinstance(env, BuiltInVectorEnv) or mode == AutoresetMode.DISABLED
