"""The default learner, with one set of settings: where its runs end.

    python -m benchmarks.learning [NAME ...] [--runs 10] [--seed 0] [--cases default ...]

A run schedules itself over its length, so each is judged by the policy that it hands over.
"""

import argparse
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial

import jax.numpy as jnp
import numpy as np

import steadyrl as sr
from benchmarks import textbook
from steadyrl import problems
from steadyrl.errors import NotFiniteError
from steadyrl.spec import ModelSpec, provides


@dataclass(frozen=True)
class Row:
    make: Callable[[], object]
    steps: int
    target: float  # a value; or, for a model with a `best` rule, the per cent lost beside that


def taxi():
    """Gymnasium's, with its mask of actions hidden."""
    import gymnasium

    class Unmasked(gymnasium.Wrapper):
        def reset(self, **options):
            return self.env.reset(**options)[0], {}

        def step(self, action):
            return *self.env.step(action)[:4], {}

    name = max(name for name in gymnasium.registry if name.startswith("Taxi-"))
    return sr.from_gymnasium(lambda: Unmasked(gymnasium.make(name)))


ROWS = {
    "backorders": Row(textbook.Backorders, 300_000, 2),
    "backlog": Row(textbook.Backlog, 1_000_000, 3),
    "triage": Row(textbook.Triage, 1_000_000, 3),
    "projects": Row(textbook.Projects, 1_000_000, 3),
    "serial": Row(textbook.Serial, 3_000_000, 5),
    "products": Row(textbook.Products, 3_000_000, 5),
    "merton": Row(textbook.Merton, 1_000_000, 5),
    "delayed": Row(textbook.Delayed, 300_000, 1),
    "delayed-average": Row(partial(textbook.Delayed, sr.Average()), 300_000, 1),
    "delayed-discounted": Row(partial(textbook.Delayed, sr.Discounted(0.999)), 300_000, 1),
    "slow-repair": Row(textbook.SlowRepair, 200_000, 1),
    "costly-car": Row(textbook.CostlyCar, 100_000, 80),
    "three-state-hard": Row(problems.ThreeStateHard, 32_000, 2.55),
    "call-admission": Row(problems.CallAdmission, 2_000_000, 0.8),
    "cartpole": Row(problems.Cartpole, 20_000, 475),
    "acrobot": Row(problems.Acrobot, 25_000, -100),
    "pendulum": Row(problems.Pendulum, 50_000, -200),
    "puck-world": Row(problems.PuckWorld, 1_000_000, -8),
    "puck-world-far": Row(problems.PuckWorld, 30_000_000, -6.5),
    "taxi": Row(taxi, 500_000, 7),
    "lunar-lander": Row(partial(sr.from_gymnasium, "LunarLander-v3"), 300_000, 200),  # needs Box2D
}


@dataclass(frozen=True)
class Case:
    method: sr.SmdActorCritic = sr.SmdActorCritic()  # noqa: RUF009
    length: int = 1  # as a multiple of the row's steps
    units: float = 1.0  # features are multiplied by this, and rewards divided


CASES = {
    "default": Case(),
    "fixed": Case(sr.SmdActorCritic(meta_gain=0)),
    "low": Case(sr.SmdActorCritic(gain=1e-6)),
    "low-fixed": Case(sr.SmdActorCritic(gain=1e-6, meta_gain=0)),
    "high": Case(sr.SmdActorCritic(gain=10)),
    "long": Case(length=10),
    "large-units": Case(units=1e4),
    "small-units": Case(units=1e-4),
}


class Rescaled(sr.Model):
    """A model whose state is an array, in other units."""

    model: sr.Model
    units: float

    objective = property(lambda self: self.model.objective)
    action_space = property(lambda self: ModelSpec.of(self.model).actions)

    def reset(self, key):
        return self.model.reset(key)

    def features(self, state):
        own = self.model.features(state) if provides(self.model, "features") else state
        return self.units * jnp.ravel(own)

    def step(self, key, state, action):
        step = self.model.step(key, state, action)
        return step._replace(reward=step.reward / self.units)


def value(model, policy):
    """Under noise that no run has seen."""
    steps = 2**21 if isinstance(model, sr.Model) else 30_000
    return sr.evaluate(model, policy, seed=10**6, steps=steps).mean


@cache
def optimum(row):
    model = row.make()
    return value(model, model.best) if hasattr(model, "best") else None


def outcome(row, case, seed):
    model = row.make() if case.units == 1 else Rescaled(row.make(), case.units)
    try:
        policy = sr.learn(model, case.method, steps=case.length * row.steps, seed=seed).policy
        found = case.units * value(model, policy)
    except NotFiniteError:  # the policy makes the model overflow
        found = -np.inf
    best = optimum(row)
    return found if best is None else 100 * (best - found) / abs(best)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=list(ROWS))
    parser.add_argument("--runs", type=int, default=10)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--cases", nargs="+", choices=CASES, default=["default"])
    options = parser.parse_args()
    for name in options.names:
        for case in options.cases:
            row, began = ROWS[name], time.process_time()
            ends = [outcome(row, CASES[case], options.seed + run) for run in range(options.runs)]
            sign, unit = (1, "") if optimum(row) is None else (-1, "% lost")
            ends = sign * np.sort(sign * np.array(ends))
            print(
                f"{name}, {case}: median {np.median(ends):.4g}{unit}, worst {ends[0]:.4g}; "
                f"{np.sum(sign * ends >= sign * row.target)} of {len(ends)} meet {row.target}; "
                f"{(time.process_time() - began) / len(ends):.1f} CPU seconds each",
                flush=True,
            )


if __name__ == "__main__":
    main()
