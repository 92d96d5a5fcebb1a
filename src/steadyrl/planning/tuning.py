"""`tune`: the best parameters of a rule, by the cross-entropy method under common noise."""

import inspect
import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from numbers import Integral, Real
from typing import Any, cast

import jax
import jax.numpy as jnp
import numpy as np

from .. import xla
from ..arrays import select
from ..errors import SteadyError, require_count
from ..policy import Policy
from ..simulation.compiled import CompiledSimulator, TracedEnv
from ..simulation.environment import Environment
from ..simulation.environments import Problem, environment_of
from ..simulation.evaluation import default_steps
from ..simulation.intervals import Estimate
from ..simulation.managed import managed
from ..simulation.returns import episode_length, mean_duration, sample_returns
from ..simulation.rollout import Episodes, Schedule, advance, are_sound
from ..simulation.rules import ForbiddenActionError, Rule, blaming_rule, traced_rule
from ..simulation.tracing import Traced

# A generation has a batch of candidates for every so many parameters, up to the most batches.
_BATCH, _PARAMETERS_EACH, _MOST_BATCHES = 32, 2, 8
# The best share of them shape the next.
_ELITE = 0.15
# This share are the best so far with one parameter drawn afresh. A level that never binds has no
# slope to lead back from it.
_MUTANTS = 0.5
# The law of the candidates moves this share of the way to the elite's.
_PACE = 0.6
# Generations for each parameter that explore, that close in, and that have so many times the steps.
_EXPLORING, _CLOSING, _FINAL, _FINAL_FACTOR = 8, 1, 2, 8
# A whole number's deviation stays above this, so that its neighbours are still tried.
_LEAST_DEVIATION = 0.45
# A candidate's episodes side by side, and its steps in all: in a compiled loop, and on the host.
_LANES, _COMPILED_STEPS, _HOST_STEPS = 32, 16_000, 1_000
# Under `Average`, the share of a run that is left out. A discounted one ends at this weight.
_WARM_UP, _WEIGHT_LEFT = 0.2, 1e-3
_MOST_PARAMETERS = 100

Scorer = Callable[[np.ndarray, np.random.SeedSequence, int], np.ndarray]


@dataclass(frozen=True, eq=False)
class Tuned:
    """A rule's best `parameters`, the `policy` that they give, and its `value` on fresh noise."""

    parameters: dict[str, float]
    policy: Policy
    value: Estimate

    def __str__(self) -> str:
        settings = ", ".join(f"{name}={number:.6g}" for name, number in self.parameters.items())
        return f"{settings}: {self.value}"


@xla.preferring_cpu()
def tune(
    model: Problem, rule: Callable[..., Any], /, *, seed: int = 0, **ranges: tuple[float, float]
) -> Tuned:
    """Find the best parameters for a rule of your own.

    Candidates meet the same noise, and run side by side if JAX can trace the model and the rule.
    One that takes a forbidden action is dropped.

    Args:
        rule: a function of one observation, of `time` if it asks, and of its parameters by name.
        ranges: each parameter's least and greatest value. Two integers mean whole numbers.

    Returns:
        The winner's `parameters` and `policy`, and its `value` from a fresh simulation.

    >>> from steadyrl.problems import LostSales
    >>> def top_up(stock, level):
    ...     return jnp.clip(level - stock.sum(), 0, 7)
    >>> tune(LostSales(lead_time=1), top_up, level=(0, 13)).parameters
    {'level': 12}
    """
    with managed(environment_of(model)) as environment, blaming_rule():
        parameters = best_parameters(environment, rule, ranges, seed)
        policy = Rule(environment.observer, partial(rule, **parameters))
        noise, steps = np.random.SeedSequence(seed), default_steps(environment, policy)
        [returns] = sample_returns(environment, [policy], noise, steps)
        return Tuned(parameters, policy, Estimate.of(returns))


def best_parameters(
    environment: Environment, rule: Callable[..., Any], ranges: dict[str, Any], seed: int = 0
) -> dict[str, Any]:
    """Each generation draws candidates from a normal law, which then moves to the best of them."""
    require_count("seed", seed, least=0)
    box = _Box.of(rule, ranges)
    score, rng = _scorer(environment, rule, box), np.random.default_rng([seed, 1])
    exploring, closing, final = len(box.names) * np.cumsum([_EXPLORING, _CLOSING, _FINAL])
    mean, covariance = np.full(len(box.names), 0.5), np.eye(len(box.names)) / 12
    batches = min(math.ceil(len(mean) / _PARAMETERS_EACH), _MOST_BATCHES)
    points, best = rng.random((batches * _BATCH, len(mean))), mean
    floor = np.diag((box.whole * _LEAST_DEVIATION / (box.high - box.low + 1)) ** 2)
    for number in range(final):
        noise = np.random.SeedSequence(seed, spawn_key=(1, number))
        factor, parts = 1 if number < closing else _FINAL_FACTOR, np.split(points, batches)
        scores = np.concatenate([score(box.values(part), noise, factor) for part in parts])
        ranked = np.argsort(-scores, kind="stable")
        elite = points[ranked[: min(int(_ELITE * len(points)), np.isfinite(scores).sum())]]
        if not len(elite):
            break
        # Spread is measured from the old mean, so that the law stretches along a slope.
        covariance += _PACE * ((elite - mean).T @ (elite - mean) / len(elite) - covariance)
        mean, best = mean + _PACE * (elite.mean(0) - mean), elite[0]
        drawn = rng.multivariate_normal(mean, covariance + floor, len(points) - 2, method="eigh")
        mutants = rng.random(len(drawn)) < _MUTANTS * (number < exploring)
        drawn[mutants] = best
        drawn[mutants, rng.integers(len(mean), size=mutants.sum())] = rng.random(mutants.sum())
        points = np.vstack([mean, best, drawn]).clip(0, 1)
    else:
        return box.named(box.values(best[None])[0])
    # The host's loop names what is wrong with the first of them.
    failed = box.named(box.values(points)[0])
    policy = Rule(environment.observer, partial(rule, **failed))
    sample_returns(environment, [policy], noise, _COMPILED_STEPS * _FINAL_FACTOR, patience=1)
    raise SteadyError(
        f"With every setting that was tried, such as {failed}, the rule took a forbidden action."
    )


@dataclass(frozen=True)
class _Box:
    """The parameters' ranges. The search is over the unit cube."""

    names: tuple[str, ...]
    low: np.ndarray
    high: np.ndarray
    whole: np.ndarray

    @classmethod
    def of(cls, rule: Any, ranges: dict[str, Any]) -> "_Box":
        if not (callable(rule) and 0 < len(ranges) <= _MOST_PARAMETERS):
            raise SteadyError(
                f"tune takes a rule and a range for each of 1 to {_MOST_PARAMETERS} parameters, "
                "as in tune(model, rule, level=(0, 40))."
            )
        for name, ends in ranges.items():
            pair = isinstance(ends, tuple | list) and len(ends) == 2
            if not (
                pair
                and all(isinstance(end, Real) and math.isfinite(end) for end in ends)
                and ends[0] <= ends[1]
            ):
                raise SteadyError(f"The range of {name} must be (low, high), not {ends!r}.")
        signature = inspect.signature(rule)
        try:
            signature.bind(None, **ranges, **dict.fromkeys(signature.parameters.keys() & {"time"}))
        except TypeError as error:
            raise SteadyError(
                f"The rule takes {signature}, which does not fit an observation and ranges for "
                f"{', '.join(ranges)}: {error}."
            ) from None
        low, high = np.array(list(ranges.values()), float).T
        whole = [all(isinstance(end, Integral) for end in ends) for ends in ranges.values()]
        return cls(tuple(ranges), low, high, np.array(whole))

    def values(self, points: np.ndarray) -> np.ndarray:
        values = self.low + points * (self.high - self.low + self.whole)
        return np.where(self.whole, np.floor(values), values).clip(max=self.high)

    def named(self, values: Any) -> dict[str, Any]:
        """One candidate's: Python's own numbers, or in a trace, JAX's."""
        kinds = [int if whole else float for whole in self.whole]
        typed = (
            kind(value) if isinstance(values, np.ndarray) else value.astype(kind)
            for kind, value in zip(kinds, values, strict=True)
        )
        return dict(zip(self.names, typed, strict=True))


def _scorer(environment: Environment, rule: Callable[..., Any], box: _Box) -> Scorer:
    """From candidates, a seed and a factor on the steps, to values. A failed one's is −inf."""
    objective, observer = environment.spec.objective, environment.observer
    middle = box.values(np.full((1, len(box.names)), 0.5))[0]

    def bound(values: Any) -> Callable[..., Any]:
        return partial(rule, **box.named(values))

    def on_host(values: np.ndarray, noise: np.random.SeedSequence, factor: int) -> np.ndarray:
        different, places = np.unique(values, axis=0, return_inverse=True)
        scores = np.full(len(different), -np.inf)
        for place, own in enumerate(different):
            same = np.random.SeedSequence(noise.entropy, spawn_key=noise.spawn_key)
            policy = Rule(observer, bound(own), traced=False)
            try:
                [returns] = sample_returns(
                    environment, [policy], same, _HOST_STEPS * factor, patience=1
                )
                scores[place] = returns.values.mean()
            except ForbiddenActionError:
                continue
        return scores[places]

    traced = isinstance(environment, CompiledSimulator) and traced_rule(observer, bound, middle)
    if not traced:
        return on_host
    env = cast(CompiledSimulator, environment).traced
    pace = mean_duration(environment, Rule(observer, bound(middle)), False)
    length = episode_length(objective, 0, _WEIGHT_LEFT, pace)

    def compiled(values: np.ndarray, noise: np.random.SeedSequence, factor: int) -> np.ndarray:
        schedule = Schedule.of(noise.generate_state(2), objective, objective.limit, _LANES)
        ticks = _COMPILED_STEPS // _LANES * factor
        # A compiled call has all of an average's ticks, or else some waves of episodes.
        counts = (
            (1, ticks) if objective.continuing else (max(ticks // min(length, 64), factor), length)
        )
        given = (
            env,
            traced,
            schedule,
            values.astype(np.float32),
            np.array(counts, np.int32),
        )
        return np.asarray(_scores(*given), float)

    return compiled


@xla.jit
def _scores(env: TracedEnv, rule: Traced, schedule: Schedule, candidates: Any, counts: Any) -> Any:
    """Episodes keep in step, so that all candidates share each draw of the noise."""
    (waves, ticks), continuing = counts, schedule.decay is None
    first = _WARM_UP * ticks if continuing else 0

    def tick(values: Any, episodes: Episodes, live: Any, sums: Any) -> tuple[Episodes, Any, Any]:
        observations = env.observe(episodes.states)
        allowed = env.allowed(episodes.states, observations)
        chosen = jax.vmap(rule, (0, 0, None))(observations, episodes.age, values)
        actions = env.space.conform(chosen, allowed)
        after, steps, ended = advance(env, episodes, actions, schedule)
        sound = env.space.permits(actions, allowed) & are_sound(after, steps)
        if continuing:
            fresh = env.reset(after.seeds(schedule._replace(origin=~schedule.origin)))
            after = after._replace(states=select(ended, fresh, after.states))
            gains = jnp.stack([steps.rewards, steps.durations]) * (episodes.age >= first)
        else:
            gains = jnp.stack([after.earned.total[:, 0], jnp.ones(_LANES)]) * (
                ended | (after.age == ticks)
            )
        sums += jnp.where(live, jnp.where(sound, gains, jnp.nan), 0)
        return after, live & (continuing | ~ended), sums

    def wave(number: Any, sums: Any) -> Any:
        numbers = (number * _LANES + jnp.arange(_LANES)).astype(np.uint32)
        start = Episodes.begin(None, None, numbers)
        start = start._replace(states=env.reset(start.seeds(schedule)))

        def each(carry: tuple[Any, ...]) -> tuple[Any, ...]:
            age, episodes, live, sums = carry
            shared = {"number": numbers, "age": jnp.full(_LANES, age)}
            step = jax.vmap(lambda v, own, *rest: tick(v, own._replace(**shared), *rest))
            return age + 1, *step(candidates, episodes, live, sums)

        copies = jax.vmap(lambda _: (start, jnp.ones(_LANES, bool)))(candidates)
        return jax.lax.while_loop(
            lambda c: (c[0] < ticks) & c[2].any(), each, (np.int32(0), *copies, sums)
        )[-1]

    earned, counted = (
        jax.lax.fori_loop(0, waves, wave, jnp.zeros((len(candidates), 2, _LANES))).sum(2).T
    )
    return jnp.nan_to_num(earned / counted, nan=-jnp.inf, neginf=-jnp.inf)
