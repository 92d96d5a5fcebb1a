"""What lies under an environment's wrappers, and inside a vector environment."""

from collections.abc import Iterator
from contextlib import closing
from typing import Any

from gymnasium import Env, Wrapper
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv, VectorEnv, VectorWrapper

from ...errors import SteadyError

BuiltInVectorEnv = SyncVectorEnv | AsyncVectorEnv


def layers(env: Any) -> Iterator[Any]:
    """The wrappers from the outside in, and then the environment itself."""
    while isinstance(env, Wrapper | VectorWrapper):
        yield env
        env = env.env
    yield env


def time_limit(env: Env | VectorEnv) -> int | None:
    """The most steps that an episode can have, if the environment states it."""
    base = env.unwrapped
    if isinstance(base, SyncVectorEnv):
        limits = [time_limit(lane) for lane in base.envs]
    elif isinstance(base, AsyncVectorEnv):  # the wrappers in its processes cannot be listed
        limits = [_limit_of_new(make) for make in set(base.env_fns)]
    else:
        # `make_vec` records its argument in `kwargs`, and leaves the registered limit in the spec.
        stated = base.spec and base.spec.kwargs.get(
            "max_episode_steps", base.spec.max_episode_steps
        )
        if isinstance(base, VectorEnv):
            return getattr(base, "max_episode_steps", stated)
        wrapped = (vars(layer).get("_max_episode_steps") for layer in layers(env))
        return min(filter(None, wrapped), default=stated)
    return max(filter(None, limits)) if all(limits) else None


def require_true_resets(env: VectorEnv) -> None:
    """Without shared memory, Gymnasium's workers forget that an ended episode has been reset."""
    base = env.unwrapped
    if not isinstance(base, AsyncVectorEnv) or base.shared_memory:
        return
    if base.autoreset_mode == AutoresetMode.NEXT_STEP:
        raise SteadyError(
            "Without shared memory, AsyncVectorEnv drops the first step after a reset. Give it "
            'shared_memory=True, or autoreset_mode="SameStep".'
        )


def infos_of(env: Env | VectorEnv, info: Any) -> list[dict[str, Any]]:
    """The entries of `info` that are read here, in a dictionary for each sub-environment."""
    if not isinstance(env, VectorEnv):
        return [info]
    if isinstance(info, list):  # under `DictInfoToList`
        return info
    keys = [key for key in ("action_mask", "final_obs") if key in info]
    return [
        {key: info[key][lane] for key in keys if f"_{key}" not in info or info[f"_{key}"][lane]}
        for lane in range(env.num_envs)
    ]


def _limit_of_new(make: Any) -> int | None:
    with closing(make()) as env:
        return time_limit(env)
