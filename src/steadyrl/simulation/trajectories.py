"""`simulate`: what a policy does, step by step."""

from typing import TYPE_CHECKING, Any

import jax
import numpy as np

from .. import xla
from ..errors import SteadyError, as_count, require_count
from .environments import Problem, environment_of
from .managed import managed
from .rollout import Rollout, Trajectory
from .rules import PolicyLike, as_policy

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MOST_NUMBERS = 10**8
_FIELDS = "number", "age", "observations", "actions", "rewards", "durations", "metrics"
# A picture shows at most so many columns and episodes.
_PANELS, _LINES = 12, 10
# Shorter simulations do not repay compiling.
_COMPILED_STEPS = 2000


class Trajectories(dict[str, np.ndarray]):
    """Columns by name, with one row for each step. `pandas.DataFrame` takes it as it is."""

    def plot(self) -> "Figure":
        """Each column over time, with the first episode in front of the others."""
        from ..figure import Figure, plain_text

        episodes, times, *_ = self.values()
        names = list(self)[2:]
        names = names if len(names) <= _PANELS else names[: _PANELS // 2] + names[-_PANELS // 2 :]
        with plain_text():
            figure = Figure(figsize=(8, 0.6 + 1.3 * len(names)), layout="constrained")
            panels = figure.subplots(len(names), sharex=True, squeeze=False)[:, 0]
            for axes, name in zip(panels, names, strict=True):
                for episode in reversed(range(min(episodes.max() + 1, _LINES))):
                    rows, style = episodes == episode, "0.8" if episode else "C0"
                    axes.plot(times[rows], self[name][rows], color=style, drawstyle="steps-post")
                axes.set_ylabel(name)
            panels[-1].set_xlabel("step")
        return figure


@xla.preferring_cpu()
def simulate(
    model: Problem,
    policy: PolicyLike,
    episodes: int = 10,
    steps: int | None = None,
    *,
    seed: int = 0,
    sample: bool = False,
) -> Trajectories:
    """Run a policy, and keep every step.

    Args:
        policy: one of ours, or a function of one observation (and of `time`, if it asks).
        steps: the most in an episode. By default, the objective's limit, or else 200.
        sample: whether a stochastic policy samples its actions or takes the most likely one.

    Returns:
        The columns `episode` and `time`, the observation's and the action's as `steadyrl act` names
        them, `reward`, any `duration`, and each metric. Its `plot()` draws them.

    >>> from steadyrl.problems import LostSales
    >>> list(simulate(LostSales(lead_time=2), lambda stock: 1, episodes=2, steps=5))
    ['episode', 'time', 'x0', 'x1', 'action', 'reward']
    """
    require_count("seed", seed, least=0)
    with managed(environment_of(model)) as environment:
        limit, layout = environment.spec.objective.limit, environment.observer.layout
        steps = as_count("steps", limit or 200 if steps is None else steps)
        episodes, steps = as_count("episodes", episodes), min(steps, limit or steps)
        if episodes * steps * (layout.width + environment.spec.actions.size + 3) > _MOST_NUMBERS:
            raise SteadyError(
                f"{episodes:,} episodes of {steps:,} steps could make more than {_MOST_NUMBERS:,} "
                "numbers. Ask for fewer, or use `evaluate`."
            )
        runnable, parts, done = as_policy(environment, policy), [], 0
        options: Any = {
            "limit": steps,
            "sample": sample,
            "compiled": episodes * steps > _COMPILED_STEPS,
        }
        while done < episodes:
            noise = np.random.SeedSequence(seed)
            rollout = Rollout(
                environment, runnable, noise, episodes - done, *_FIELDS, first=done, **options
            )
            parts += [_live(part, rollout.end) for part in rollout.run()]
            done += rollout.count
        taken = jax.tree.map(lambda *arrays: np.concatenate(arrays), *parts)
        order = np.lexsort((taken.age, taken.number))
        taken = jax.tree.map(lambda array: array[order], taken)
        actions = environment.spec.actions.columns(taken.actions)
        return _table(
            [("episode", taken.number.astype(int)), ("time", taken.age)],
            zip(layout.names, layout.columns(taken.observations), strict=True),
            actions.items(),
            [("reward", taken.rewards), *[("duration", taken.durations)] * environment.timed],
            zip(environment.metric_names, taken.metrics.T, strict=True),
        )


def _live(part: Trajectory, end: Any) -> Trajectory:
    return jax.tree.map(lambda array: array[part.number < end], part)


def _table(*groups: Any) -> Trajectories:
    """Where a name is taken, the observation keeps it, as it does for `steadyrl act`."""
    counters, observed, *rest = map(list, groups)
    table, own = Trajectories(), {name for name, _ in observed}
    for prefix, group in zip(
        ("", "", "policy_", "step_", "metric_"), (counters, observed, *rest), strict=True
    ):
        for name, column in group:
            if group is counters and name in own:
                name = {"time": "stage", "episode": "episode_number"}[name]
            while name in table:
                name = (prefix or "_") + name
            table[name] = np.asarray(column)
    return table
