"""The three jobs that a GPU should speed up, by the clock.

python -m benchmarks.accelerator
"""

import time

import jax
import numpy as np

import steadyrl as sr
from benchmarks.planning import simulated_lost_sales
from steadyrl.experiments.settings import published
from steadyrl.learning.training import Training
from steadyrl.problems import LostSales, PuckWorld
from steadyrl.simulation.environments import environment_of


def seconds(job):
    """The time of a second call, after the first has compiled."""
    job()
    started = time.perf_counter()
    jax.block_until_ready(job())
    return time.perf_counter() - started


def weights(count=200_000):
    rng = np.random.default_rng(0)
    anchors, queries = rng.normal(size=(500, 32)), rng.normal(size=(count, 32))
    each = 1e6 * seconds(lambda: sr.min_l1_weights(anchors, queries)) / count
    print(f"min_l1_weights at (32, 500): {each:.2f} µs a query", flush=True)


def puck_world(runs=4096, steps=20_000):
    model, method = PuckWorld(), published("puck-world", "smd-pomdp")
    driver = Training(environment_of(model), method, steps, runs).driver
    group = driver.start(0, range(driver.group_size))
    each = 1e9 * seconds(lambda: driver.advance(group, 0, steps)) / (driver.group_size * steps)
    print(f"puck-world, {driver.group_size} runs at once: {each:.1f} ns a step and run", flush=True)


def lost_sales(seed=0):
    result = sr.plan(LostSales(10), seed=seed, budget=sr.Budget(seconds=60))
    for past in result.history:
        print(f"  {past.anchors} anchors at {past.seconds:.0f} s: {past.value}")
    cost = simulated_lost_sales(10, result.policy)
    print(f"lost-sales, lead time 10: {cost} in {result.seconds:.0f} s", flush=True)


if __name__ == "__main__":
    print(jax.devices()[0].device_kind, "with JAX", jax.__version__, flush=True)
    weights()
    puck_world()
    lost_sales()
