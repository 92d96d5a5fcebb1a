"""The default learner on six problems, with one set of settings.

    python benchmarks/learning.py reach      steps until the target is first met
    python benchmarks/learning.py sweep      the same from wrong gains and scales, and without SMD
    python benchmarks/learning.py collapse   where runs end, long after the target

The defaults are the full protocol, which takes hours. `--runs` and `--problems` make it smaller.
"""

import argparse
import math
import time
from dataclasses import dataclass

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np

import steadyrl as sr
from steadyrl import problems
from steadyrl.learning.exact import ExactEvaluator
from steadyrl.learning.training import Training
from steadyrl.simulation.environments import environment_of
from steadyrl.simulation.noise import KeyedRng


@dataclass(frozen=True)
class Trial:
    """How a policy is simulated: the sampling policy, or the most likely action."""

    episodes: int
    length: int
    sample: bool = False


@dataclass(frozen=True)
class Row:
    model: sr.Model
    target: float
    steps: int  # within which the target is to be met
    every: int  # steps between two looks
    trial: Trial | None = None  # None for the exact value of the sampling policy


ROWS = {
    "three-state-hard": Row(problems.ThreeStateHard(), 2.55, 50_000, 2_000),
    "puck-world": Row(problems.PuckWorld(), -8, 1_000_000, 100_000, Trial(1000, 300, True)),
    "puck-world-far": Row(
        problems.PuckWorld(), -6.5, 30_000_000, 1_000_000, Trial(20_000, 300, True)
    ),
    "cartpole": Row(problems.Cartpole(), 475, 7_000, 1_000, Trial(100, 500)),
    "acrobot": Row(problems.Acrobot(), -100, 25_000, 5_000, Trial(100, 500)),
    "call-admission": Row(problems.CallAdmission(), 0.80, 2_000_000, 100_000),
    "pendulum": Row(problems.Pendulum(), -200, 200_000, 5_000, Trial(200, 200)),
}


class Scaled(sr.Model):
    """A model with its features and rewards multiplied. As arrays, the factors share a program."""

    model: sr.Model
    feature_scale: np.ndarray
    reward_scale: np.ndarray

    objective = property(lambda self: self.model.objective)
    num_actions = property(lambda self: getattr(self.model, "num_actions", None))
    action_bounds = property(lambda self: getattr(self.model, "action_bounds", None))

    def reset(self, key):
        return self.model.reset(key)

    def features(self, observation):
        return self.feature_scale * jnp.ravel(
            getattr(self.model, "features", lambda seen: seen)(observation)
        )

    def step(self, key, state, action):
        step = self.model.step(key, state, action)
        return step._replace(reward=self.reward_scale * step.reward)


@eqx.filter_jit
def simulate(model, task, network, trial, key):
    """The mean return, or reward per step. Compiled whole, since it runs thousands of times."""
    actions = task.distribution

    def advance(carry, key):
        (state, running), (choose, move) = carry, jax.random.split(key)
        outputs = network(model.features(state))
        rng = KeyedRng(jax.random.key_data(choose)[None])
        drawn = actions.sample(outputs[None], np.True_, rng)[0]
        step = model.step(
            move, state, actions.action(drawn if trial.sample else actions.mode(outputs), None)
        )
        return (step.state, running & ~jnp.bool(step.terminated)), jnp.where(
            running, step.reward, 0
        )

    def episode(key):
        keys = jax.random.split(key, 1 + trial.length)
        rewards = jax.lax.scan(advance, (model.reset(keys[0]), True), keys[1:])[1]
        return rewards.mean() if task.objective.continuing else rewards.sum()

    return jax.vmap(episode)(jax.random.split(key, trial.episodes)).mean()


class Bench:
    """Runs of one method on one problem, measured in the problem's own units."""

    def __init__(self, row, method, steps, feature_scale=1.0, reward_scale=1.0):
        self.row, self.scales = row, (feature_scale, reward_scale)
        self.model = Scaled(row.model, *(np.array(scale, np.float32) for scale in self.scales))
        self.training = Training(environment_of(self.model), method, steps, 1)
        self.chain = ExactEvaluator.of(environment_of(row.model))

    def value(self, group):
        (policy,), (feature_scale, reward_scale) = self.training.policies(group), self.scales
        if group.diverged.any():
            return math.nan
        if self.chain:
            actions, features = policy.task.distribution, feature_scale * self.chain.view.features
            return self.chain.value(actions.probabilities(policy.network(features)))
        key = np.array([0, group.blocks], np.uint32)
        return (
            float(simulate(self.model, policy.task, policy.network, self.row.trial, key))
            / reward_scale
        )

    def looks(self, seed, run, every):
        """The steps so far and the value, every so many steps."""
        training, group = self.training, self.training.start(seed, [run])
        blocks = every // training.driver.block_steps
        for until in range(blocks, training.blocks + 1, blocks):
            while group.blocks < until:
                group = training.advance(group, until)
            yield until * training.driver.block_steps, self.value(group)

    def steps_to_target(self, seed, runs):
        looks = (self.looks(seed, run, self.row.every) for run in range(runs))
        return [
            next((n for n, value in run if value >= self.row.target), math.inf) for run in looks
        ]


def summary(steps):
    return f"median {np.median(steps):,.0f}, from {min(steps):,.0f} to {max(steps):,.0f}"


def reach(row, options):
    bench = Bench(row, sr.SmdActorCritic(), 3 * row.steps)
    steps = bench.steps_to_target(options.seed, options.runs or 20)
    within = sum(n <= row.steps for n in steps)
    yield f"{row.target}: {summary(steps)}; {within} of {len(steps)} within {row.steps:,}"


def sweep(row, options):
    cases = {f"gain {gain:g}": (sr.SmdActorCritic(gain), {}) for gain in options.gains}
    cases |= {f"fixed {gain:g}": (sr.SmdActorCritic(gain, 0.0), {}) for gain in options.gains}
    for power in (-4, 4):
        for name in ("feature_scale", "reward_scale"):
            cases[f"{name} 1e{power}"] = sr.SmdActorCritic(), {name: 10.0**power}
    for name, (method, scales) in cases.items():
        if name.startswith(tuple(options.cases)):
            bench = Bench(row, method, 3 * row.steps, **scales)
            yield f"{name}: {summary(bench.steps_to_target(options.seed, options.runs or 20))}"


def collapse(row, options):
    steps = options.steps or 10 * row.steps
    bench = Bench(row, sr.SmdActorCritic(options.gains[0], options.meta_gain), steps)
    ends = np.array(
        [next(bench.looks(options.seed, run, steps))[1] for run in range(options.runs or 100)]
    )
    yield (
        f"after {steps:,} steps: {np.isfinite(ends).sum()} of {len(ends)} finite, "
        f"{(ends >= row.target).sum()} at {row.target} or better; "
        f"median {np.median(ends):.4g}, worst {ends.min():.4g}"
    )


def main():
    protocols = {protocol.__name__: protocol for protocol in (reach, sweep, collapse)}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("protocol", choices=protocols)
    parser.add_argument("--problems", nargs="+", choices=ROWS)
    parser.add_argument("--runs", type=int)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--gains", nargs="+", type=float, default=[1e-3, 1e-6, 1e-5, 1e-4, 10])
    parser.add_argument("--cases", nargs="+", default=[""], help="sweep: gain, fixed, ...")
    parser.add_argument("--steps", type=int, help="collapse: the length of a run")
    parser.add_argument("--meta-gain", type=float, default=0.1, help="collapse: 0 fixes the gains")
    options = parser.parse_args()
    usual = [name for name in ROWS if options.protocol == "reach" or name != "puck-world-far"]
    for name in options.problems or usual:
        for line in protocols[options.protocol](ROWS[name], options):
            print(f"{name:17} {line}  [{time.process_time():.0f} CPU-s]", flush=True)


if __name__ == "__main__":
    main()
