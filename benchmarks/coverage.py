"""How often `evaluate`'s 95% interval covers a known value, or the result says that it has not
settled. Models that are called ordinary should never say so.

    python -m benchmarks.coverage [NAME ...] [--seeds 100] [--first 1000]
"""

import argparse
import time

import jax
import jax.numpy as jnp
import numpy as np

import steadyrl as sr


class Process(sr.Model):
    """A reward process: the action does nothing."""

    num_actions = 1
    objective = sr.Average()

    def reset(self, key):
        return jnp.zeros(())


class Season(Process):
    period: float

    def step(self, key, clock, action):
        reward = 1 + jnp.cos(2 * jnp.pi * clock / self.period) + jax.random.uniform(key) - 0.5
        return sr.Step(jnp.where(clock + 1 < self.period, clock + 1, 0), reward)


class Overhaul(Process):
    """Earns 1 a step, and pays it all back once in a period."""

    period: float
    noise: float = 0.0

    def step(self, key, clock, action):
        due = clock + 1 == self.period
        reward = 1 - self.period * due + self.noise * (jax.random.uniform(key) - 0.5)
        return sr.Step(jnp.where(due, 0, clock + 1), reward)


class Flip(Process):
    chance: float

    def step(self, key, up, action):
        return sr.Step(jnp.where(jax.random.uniform(key) < self.chance, 1 - up, up), up)


class Autoregression(Process):
    """Of unit variance, from a start five deviations out. It earns its square."""

    memory: float

    def reset(self, key):
        return jnp.full((), 5.0)

    def step(self, key, level, action):
        shock = jnp.sqrt(12 * (1 - self.memory**2)) * (jax.random.uniform(key) - 0.5)
        return sr.Step(self.memory * level + shock, level**2)


class Queue(Process):
    """At each step a customer comes or, failing that, one leaves."""

    load: float

    def step(self, key, waiting, action):
        arrives = jax.random.uniform(key) < self.load / (1 + self.load)
        return sr.Step(jnp.maximum(waiting + 2 * arrives - 1, 0), waiting)


class Pareto(Process):
    index: float
    objective: object = sr.Average()

    def step(self, key, state, action):
        # With 32 random bits, where a float32 uniform has 23, the tail is cut much further out.
        uniform = (jax.random.bits(key).astype(float) + 0.5) / 2.0**32
        return sr.Step(state, uniform ** (-1 / self.index) * (self.index - 1) / self.index)


class Rare(Process):
    """Loses 1 a step on average, all at once."""

    chance: float
    objective: object = sr.Average()

    def step(self, key, state, action):
        hit = jax.random.bits(key).astype(float) < self.chance * 2.0**32
        return sr.Step(state, -(hit / self.chance))


class Plant(Process):
    """Earns 1 a step until it wears out."""

    life: float
    objective: object

    def step(self, key, age, action):
        return sr.Step(age + 1, 2 * jax.random.uniform(key), age + 1 >= self.life)


class Growth(Process):
    """A reward that grows nearly as fast as it is discounted."""

    rate: float
    objective = sr.Discounted(0.95)

    def reset(self, key):
        return jnp.ones(())

    def step(self, key, size, action):
        return sr.Step(self.rate * size, 2 * size * jax.random.uniform(key))


HARD = {
    "season-8760": (Season(8760.0), 1),
    "overhaul-8760-noisy": (Overhaul(8760.0, 10.0), 0),
    "flip-1e-4": (Flip(1e-4), 0.5),
    "flip-1e-6": (Flip(1e-6), 0.5),
    "autoregression-0.9995": (Autoregression(0.9995), 1),
    "queue-0.99": (Queue(0.99), 99),
    "pareto-1.2": (Pareto(1.2), 1),
    "pareto-1.5": (Pareto(1.5), 1),
    "pareto-1.8-discounted": (Pareto(1.8, sr.Discounted(0.9)), 10),
    "rare-1e-6": (Rare(1e-6), -1),
    "rare-1e-6-horizon": (Rare(1e-6, sr.FiniteHorizon(10)), -10),
    "plant-40000": (Plant(40_000.0, sr.Discounted(0.99999)), (1 - 0.99999**40_000) / 1e-5),
    "growth-1.04": (Growth(1.04), 1 / (1 - 0.95 * 1.04)),
}
ORDINARY = {
    "season-24": (Season(24.0), 1),
    "flip-0.01": (Flip(0.01), 0.5),
    "autoregression-0.95": (Autoregression(0.95), 1),
    "queue-0.8": (Queue(0.8), 4),
    "pareto-3": (Pareto(3.0), 1),
    "rare-1e-3": (Rare(1e-3), -1),
    "plant-100": (Plant(100.0, sr.Discounted(0.99)), (1 - 0.99**100) / 0.01),
    "growth-1": (Growth(1.0), 20),
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=[*HARD, *ORDINARY])
    parser.add_argument("--seeds", type=int, default=100)
    parser.add_argument("--first", type=int, default=1000)
    options = parser.parse_args()
    print("| Model | Covered | Flagged | Missed | Median margin | CPU seconds |")
    print("|---" * 6 + "|")
    for name in options.names:
        (model, truth), began = (HARD | ORDINARY)[name], time.process_time()
        seeds = range(options.first, options.first + options.seeds)
        values = [sr.evaluate(model, lambda _: 0, seed) for seed in seeds]
        settled = [value for value in values if value.settled]
        covered = sum(value.low <= truth <= value.high for value in settled)
        margin = f"{np.median([v.high - v.mean for v in settled]):.2g}" if settled else ""
        seconds = (time.process_time() - began) / len(values)
        cells = name, covered, len(values) - len(settled), len(settled) - covered, margin
        print("|", " | ".join(map(str, cells)), f"| {seconds:.2f} |", flush=True)


if __name__ == "__main__":
    main()
