"""Measure policies by simulation, with common random numbers and confidence intervals."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import stdtrit

from ..errors import SteadyError, as_count, require_count
from ..parallel import worker_pool
from ..policy import Policy
from .environment import Environment
from .environments import environment_of
from .managed import Journal, managed
from .returns import Returns, sample_returns
from .rules import as_policy

# By default a policy is simulated for about a second's worth of steps, within these limits.
_FEWEST_STEPS, _MOST_STEPS = 50_000, 500_000
# The nominal time that a policy may spend on choosing its actions.
_THINKING_SECONDS = 8


@dataclass(frozen=True)
class Estimate:
    """A mean with its 95% interval. A long-run average that is `drifting` has NaN for both ends."""

    mean: float
    low: float
    high: float
    episodes: int = 0  # 0 for an exact calculation
    steps: int = 0
    form: str = "deterministic"  # or "most likely action", or "sampled actions"
    drifting: bool = False

    @classmethod
    def exact(cls, value: float) -> "Estimate":
        return cls(value, value, value)

    @classmethod
    def of(cls, returns: Returns, form: str = "deterministic") -> "Estimate":
        """Student's interval for the mean of independent returns."""
        values, count = returns.values, len(returns.values)
        mean, margin = float(values.mean()), math.nan
        if count > 1 and not returns.drifting:
            margin = float(stdtrit(count - 1, 0.975) * values.std(ddof=1)) / math.sqrt(count)
        return cls(mean, mean - margin, mean + margin, count, returns.steps, form, returns.drifting)

    def __str__(self) -> str:
        if self.drifting:
            return f"{self.mean:.6g} (still drifting, so no interval)"
        form = "" if self.form == "deterministic" else f", {self.form}"
        if not self.episodes:
            return f"{self.mean:.6g} (exact{form})"
        return f"{self.mean:.6g} (95%: {self.low:.6g} to {self.high:.6g}{form})"


@dataclass(frozen=True)
class Comparison(Mapping[str, Estimate]):
    """Each policy's value by name, and paired differences between them."""

    estimates: dict[str, Estimate]
    returns: dict[str, Returns]

    @property
    def best(self) -> str:
        return max(self.estimates, key=lambda name: self.estimates[name].mean)

    def difference(self, first: str, second: str) -> Estimate:
        """The value of `first` minus that of `second`, from their paired returns."""
        return paired_difference(self.returns[first], self.returns[second])

    def __getitem__(self, name: str) -> Estimate:
        return self.estimates[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self.estimates)

    def __len__(self) -> int:
        return len(self.estimates)

    def __str__(self) -> str:
        best, width = self.best, max(len(str(name)) for name in self)
        return "\n".join(
            f"{name!s:<{width}}  {estimate}  "
            + ("best" if name == best else f"minus {best}: {self.difference(name, best)}")
            for name, estimate in self.items()
        )


def paired_difference(first: Returns, second: Returns) -> Estimate:
    drifting = first.drifting or second.drifting
    return Estimate.of(Returns(first.values - second.values, first.steps + second.steps, drifting))


def evaluate(
    model: Any,
    policy: Any,
    seed: int = 0,
    *,
    steps: int | None = None,
    sample: bool = False,
    workers: Any = None,
) -> Estimate:
    """The value of a policy under the model's objective, by simulation.

    Args:
        policy: one of ours, or a function of one observation (and of `time`, if it asks).
        steps: about how many steps to simulate. Four times as many halve the interval.
        sample: whether a stochastic policy samples its actions or takes the most likely one.
        workers: who shares the calls to a Python simulator, as in `plan`.
    """
    values = compare(model, {"policy": policy}, seed, steps=steps, sample=sample, workers=workers)
    return values["policy"]


def compare(
    model: Any,
    policies: Mapping[str, Any],
    seed: int = 0,
    *,
    steps: int | None = None,
    sample: bool = False,
    workers: Any = None,
) -> Comparison:
    """`evaluate` several named policies under the same noise, which sharpens their differences."""
    if not isinstance(policies, Mapping) or not policies:
        raise SteadyError('compare needs policies by name, as in {"mine": policy, "rule": rule}.')
    environment = environment_of(model)
    require_count("seed", seed, least=0)
    runnable = [as_policy(environment, policy) for policy in policies.values()]
    steps = default_steps(environment, *runnable) if steps is None else as_count("steps", steps)
    with worker_pool(workers) as executor, managed(environment, executor, Journal()) as shared:
        noise = np.random.SeedSequence(seed)
        returns = sample_returns(shared, runnable, noise, steps, sample=sample)
    estimates = (Estimate.of(r, _form(p, sample)) for r, p in zip(returns, runnable, strict=True))
    return Comparison(
        dict(zip(policies, estimates, strict=True)), dict(zip(policies, returns, strict=True))
    )


def default_steps(environment: Environment, *policies: Policy) -> int:
    affordable = _THINKING_SECONDS / max([1e-9, *(policy.cost for policy in policies)])
    return int(max(min(environment.speed, affordable, _MOST_STEPS), _FEWEST_STEPS))


def _form(policy: Policy, sample: bool) -> str:
    if not policy.stochastic:
        return "deterministic"
    return "sampled actions" if sample else "most likely action"
