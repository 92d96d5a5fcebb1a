"""The two conversions. Gymnasium is an extra, so it is imported only when they are called."""

from typing import Any, Literal

from ...extras import needs_extra
from ...objectives import Objective


def from_gymnasium(
    env_or_id: Any,
    *,
    objective: Objective | None = None,
    hidden_state: bool = False,
    **options: Any,
) -> Any:
    """A Gymnasium environment as a problem for `learn` and `evaluate`, and if tabular for `plan`.

    Discrete actions are indices from 0; `action_values` has the environment's own numbers. Masks of
    actions are honoured. To see whether `info` has one, the environment is reset once.

    Args:
        env_or_id: an id or a function that makes an environment, so that many can run side by
            side; or one environment or vector environment, which is used as it is.
        objective: by default, the total reward of an episode.
        hidden_state: whether observations leave something out, so that a policy needs memory.
        options: for `gymnasium.make`, with an id.

    Returns:
        A problem, which takes the place of a model.

    >>> model = sr.from_gymnasium("MountainCar-v0")
    >>> sr.evaluate(model, lambda observation: 1, steps=1000).mean
    -200.0
    """
    with needs_extra("gymnasium"):
        from .environment import problem_of
    return problem_of(env_or_id, objective, hidden_state, options)


def to_gymnasium(model: Any, *, fallback: int | Literal["nearest"] | None = None) -> Any:
    """A model as a `gymnasium.Env`. Observations keep their structure, as float64 arrays.

    `info["action_mask"]` and `action_masks()` say which actions are allowed, and
    `action_space.sample()` draws among them. An action that is forbidden or out of bounds is an
    error.

    Args:
        fallback: for agents that know no masks, what to do instead of such an action: take the
            action of this index, or the "nearest" allowed one. `info["action"]` is the one taken.

    Returns:
        The environment.

    >>> print(sr.to_gymnasium(sr.problems.Cartpole()).action_space)
    Discrete(2)
    """
    with needs_extra("gymnasium"):
        from .model_env import ModelEnv
    return ModelEnv(model, fallback)
