"""Measure policies by simulation, with common random numbers and confidence intervals."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from .. import xla
from ..errors import SteadyError, as_count, require_count
from ..parallel import worker_pool
from ..policy import Policy
from .environment import Environment
from .environments import Problem, environment_of
from .intervals import Estimate, Returns
from .managed import managed
from .returns import sample_returns
from .rollout import compilable
from .rules import PolicyLike, as_policy

# By default a compiled loop runs for these nominal seconds, and the host's for a second's worth of
# calls or of slow decisions. Each has its fewest and its most steps.
_COMPILED_SECONDS, _COMPILED_STEPS = 0.25, (100_000, 2**23)
_THINKING_SECONDS, _HOST_STEPS = 8, (50_000, 500_000)
# Each episode costs the host something too.
_MOST_EPISODES = 2**18
# From so many nominal seconds, an accelerator repays its longer compilation.
_ACCELERATED_SECONDS = 4


@dataclass(frozen=True)
class Comparison(Mapping[str, Estimate]):
    """Each policy's value by name, and paired differences between them."""

    estimates: dict[str, Estimate]
    returns: dict[str, Returns]

    @property
    def highest(self) -> str:
        """The policy with the highest mean, which may be luck."""
        return max(self.estimates, key=lambda name: self.estimates[name].mean)

    @property
    def best(self) -> str | None:
        """The policy that is shown to beat every other, if one is."""
        top = self.highest
        leads = (self.difference(top, name) for name in self if name != top)
        return top if all(lead.settled and lead.low > 0 for lead in leads) else None

    def difference(self, first: str, second: str) -> Estimate:
        """The value of `first` minus that of `second`, from paired returns; and of each metric."""
        return Estimate.of(self.returns[first].minus(self.returns[second]))

    def __getitem__(self, name: str) -> Estimate:
        return self.estimates[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self.estimates)

    def __len__(self) -> int:
        return len(self.estimates)

    def __str__(self) -> str:
        top, width = self.highest, max(len(str(name)) for name in self)
        verdict = "highest, but not shown to be better" if self.best is None else "best"
        lines = []
        for name, estimate in self.items():
            gap = None if name == top else self.difference(name, top)
            lines.append(
                f"{name!s:<{width}}  {estimate}  {f'minus {top}: {gap}' if gap else verdict}"
            )
            for metric, own in estimate.metrics.items():
                beside = f"  minus {top}: {gap.metrics[metric]}" if gap else ""
                lines.append(f"{'':<{width}}  {metric}: {own}{beside}")
        return "\n".join(lines)


def evaluate(
    model: Problem,
    policy: PolicyLike,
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

    Returns:
        An estimate with its `mean`, a 95% interval from `low` to `high`, and its `metrics`.

    >>> model = sr.problems.LostSales(lead_time=1)
    >>> round(sr.evaluate(model, lambda stock: 0).mean)  # every sale is lost, at a cost of 4
    -20
    """
    values = compare(model, {"policy": policy}, seed, steps=steps, sample=sample, workers=workers)
    return values["policy"]


@xla.preferring_cpu()
def compare(
    model: Problem,
    policies: Mapping[str, PolicyLike],
    seed: int = 0,
    *,
    steps: int | None = None,
    sample: bool = False,
    workers: Any = None,
) -> Comparison:
    """`evaluate` several named policies under the same noise, which sharpens their differences.

    Args:
        policies: by name. The other arguments are those of `evaluate`.

    Returns:
        Each policy's estimate by name, their paired `difference`, and the `best` if one is shown.

    >>> model = sr.problems.LostSales(lead_time=1)
    >>> rules = {"never": lambda stock: 0, "top up": lambda stock: jnp.clip(12 - stock[0], 0, 7)}
    >>> sr.compare(model, rules).best
    'top up'
    """
    if not isinstance(policies, Mapping) or not policies:
        raise SteadyError('compare needs policies by name, as in {"mine": policy, "rule": rule}.')
    environment = environment_of(model)
    require_count("seed", seed, least=0)
    runnable = [as_policy(environment, policy) for policy in policies.values()]
    steps = default_steps(environment, *runnable) if steps is None else as_count("steps", steps)
    with (
        worker_pool(workers) as executor,
        managed(environment, executor) as shared,
        xla.placed(large=_seconds(environment, runnable, steps) > _ACCELERATED_SECONDS),
    ):
        noise = np.random.SeedSequence(seed)
        returns = sample_returns(shared, runnable, noise, steps, sample=sample)
    estimates = (Estimate.of(r, _form(p, sample)) for r, p in zip(returns, runnable, strict=True))
    return Comparison(
        dict(zip(policies, estimates, strict=True)), dict(zip(policies, returns, strict=True))
    )


def default_steps(environment: Environment, *policies: Policy) -> int:
    thinking = max([1e-9, *(policy.cost for policy in policies)])
    if all(compilable(environment, policy) for policy in policies):
        rate, (fewest, most) = 1 / (environment.cost + thinking), _COMPILED_STEPS
        most = min(most, _MOST_EPISODES * (environment.spec.objective.limit or most))
        return int(np.clip(_COMPILED_SECONDS * rate, min(fewest, _THINKING_SECONDS * rate), most))
    return int(np.clip(min(environment.speed, _THINKING_SECONDS / thinking), *_HOST_STEPS))


def _seconds(environment: Environment, policies: list[Policy], steps: int) -> float:
    """Nominal, in the longest of the compiled loops."""
    compiled = [policy for policy in policies if compilable(environment, policy)]
    return steps * max((environment.cost + policy.cost for policy in compiled), default=0)


def _form(policy: Policy, sample: bool) -> str:
    if not policy.stochastic:
        return "deterministic"
    return "sampled actions" if sample else "most likely action"
