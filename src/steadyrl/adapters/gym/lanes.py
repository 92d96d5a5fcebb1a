"""Episodes of Gymnasium environments, run side by side."""

from typing import TYPE_CHECKING, Any

import numpy as np
from gymnasium import Env
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv, VectorEnv
from gymnasium.vector.utils import iterate

from ...errors import SteadyError
from ...policy import View
from ...simulation.world import Outcome, Which

if TYPE_CHECKING:
    from .world import GymWorld


class _GymLanes:
    """Keeps the latest observation of each lane."""

    def __init__(self, world: "GymWorld", size: int) -> None:
        self.world, self.size = world, size
        self._rows = np.zeros((size, world.observation_layout.width))

    def view(self, which: Which) -> View:
        return self.world.look(self._rows[which])

    def _see(self, which: Which, observations: list[Any]) -> None:
        self._rows[which] = self.world.observations.rows(observations)

    def _record(self, which: Which, observations: Any, *results: Any) -> Outcome:
        self.world.calls += len(which)
        kinds = zip(results, (float, bool, bool), strict=True)
        outcome = Outcome(*(np.array(part, kind).reshape(len(which)) for part, kind in kinds))
        if not np.isfinite(outcome.rewards).all():
            row = self._rows[which[np.argmin(np.isfinite(outcome.rewards))]]
            raise SteadyError(
                f"{self.world.contract.name} gave a reward that is NaN or infinite, after the "
                f"observation {self.world.observation_layout.show(row)}."
            )
        going = np.flatnonzero(~outcome.terminated)
        self._see(which[going], [observations[i] for i in going.tolist()])
        return outcome


class SeparateLanes(_GymLanes):
    """One environment for each lane."""

    def __init__(self, world: "GymWorld", envs: list[Env], seed: np.random.SeedSequence) -> None:
        super().__init__(world, len(envs))
        self._envs = envs
        seeded = zip(envs, seed.generate_state(len(envs)).tolist(), strict=True)
        self._see(np.arange(len(envs)), [env.reset(seed=own)[0] for env, own in seeded])

    def step(self, which: Which, actions: np.ndarray) -> Outcome:
        native = self.world.actions.native(actions)
        plain = native.tolist() if self.world.contract.num_actions else native
        steps = list(map(self._step, which.tolist(), plain))
        return self._record(which, *zip(*steps, strict=True))

    def restart(self, which: Which) -> None:
        self._see(which, [self._envs[i].reset()[0] for i in which.tolist()])

    def _step(self, lane: int, action: Any) -> tuple:
        try:
            return self._envs[lane].step(action)[:4]
        except Exception as error:
            name, seen = (
                self.world.contract.name,
                self.world.observation_layout.show(self._rows[lane]),
            )
            error.add_note(f"In {name}, action {action} after observation {seen} raised this.")
            raise


class VectorLanes(_GymLanes):
    """The lanes of a vector environment, which always steps them all.

    An ended lane is reset explicitly, so the step that an automatic reset would swallow never
    happens. Where lanes cannot be reset singly, only the first one is used.
    """

    def __init__(
        self, world: "GymWorld", env: VectorEnv, count: int, seed: np.random.SeedSequence
    ) -> None:
        self._env, self._resets_singly = env, _resets_singly(env)
        super().__init__(world, min(count, env.num_envs) if self._resets_singly else 1)
        self._ended = np.zeros(env.num_envs, bool)
        # Lane i gets this seed + i. Drawing it keeps the streams of neighbouring seeds apart.
        first, _ = env.reset(seed=int(seed.generate_state(1)[0]))
        self._see(np.arange(self.size), self._split(first)[: self.size])

    def step(self, which: Which, actions: np.ndarray) -> Outcome:
        if self._resets_singly and self._ended.any():
            self._reset(self._ended.copy())
        native = self.world.actions.idle(self._env.num_envs)
        native[which] = self.world.actions.native(actions)
        batch, rewards, terminated, truncated, info = self._env.step(native)
        self._ended = np.logical_or(terminated, truncated)
        seen = self._split(batch)
        if "final_obs" in info:  # it has reset in the same step
            seen = [info["final_obs"][i] if self._ended[i] else seen[i] for i in range(len(seen))]
        results = (np.asarray(part)[which] for part in (rewards, terminated, truncated))
        return self._record(which, [seen[i] for i in which], *results)

    def restart(self, which: Which) -> None:
        if len(which):
            seen = self._reset(np.isin(np.arange(self._env.num_envs), which))
            self._see(which, [seen[i] for i in which])

    def _reset(self, mask: np.ndarray) -> list[Any]:
        self._ended &= ~mask
        options = {"reset_mask": mask} if self._resets_singly else None
        return self._split(self._env.reset(options=options)[0])

    def _split(self, batch: Any) -> list[Any]:
        return list(iterate(self._env.observation_space, batch))


def _resets_singly(env: VectorEnv) -> bool:
    """Whether `reset_mask` is honoured. Other environments, and some wrappers, reset every lane."""
    built_in = isinstance(env, SyncVectorEnv | AsyncVectorEnv)
    # The attribute comes first: vector environments of one class can share their `metadata`.
    mode = getattr(env.unwrapped, "autoreset_mode", env.metadata.get("autoreset_mode"))
    return built_in or mode == AutoresetMode.DISABLED
