"""The jobs that a GPU should speed up, by the clock.

python -m benchmarks.accelerator [weights] [puck-world] [Triage] [Products] [Stores] ...
"""

import argparse
import time

import jax
import numpy as np

import steadyrl as sr
from benchmarks import textbook
from benchmarks.theory import loss
from steadyrl.experiments.settings import published
from steadyrl.learning.training import Training
from steadyrl.problems import PuckWorld
from steadyrl.simulation.environments import environment_of


def seconds(job):
    """The time of a second call, after the first has compiled."""
    job()
    started = time.perf_counter()
    jax.block_until_ready(job())
    return time.perf_counter() - started


def weights(count=400_000):
    rng = np.random.default_rng(0)
    anchors, queries = rng.normal(size=(500, 32)), rng.normal(size=(count, 32))
    each = 1e6 * seconds(lambda: sr.min_l1_weights(anchors, queries)) / count
    return f"{each:.2f} µs a query at (32, 500)"


def puck_world(runs=4096, steps=10_000):
    model, method = PuckWorld(), published("puck-world", "smd-pomdp")
    driver = Training(environment_of(model), method, steps, runs).driver
    group = driver.start(0, range(driver.group_size))
    each = 1e9 * seconds(lambda: driver.advance(group, 0, steps)) / (driver.group_size * steps)
    return f"{each:.1f} ns a step and run, with {driver.group_size} runs at once"


def planned(model, seed):
    reports = []

    def note(progress):
        if "training" in progress.activity:
            reports.append((progress.samples, time.perf_counter()))

    result = sr.plan(model, seed=seed, progress=note)
    rate = np.median(np.divide(*np.diff(reports, axis=0).T))
    lost, margin = loss(model, result.policy)
    rounds = ", ".join(f"{past.value.mean:.5g} at {past.seconds:.0f} s" for past in result.history)
    return (
        f"loses {lost:.2%} ± {margin:.2%} in {result.seconds:.0f} s, at {rate / 1e6:.2f} million "
        f"steps a second. Rounds: {rounds}"
    )


if __name__ == "__main__":
    jobs = {"weights": weights, "puck-world": puck_world}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=[*jobs, "Triage", "Products", "Stores"])
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    print(jax.devices()[0].device_kind, "with JAX", jax.__version__, flush=True)
    for name in options.names:
        found = jobs[name]() if name in jobs else planned(getattr(textbook, name)(), options.seed)
        print(f"{name}: {found}", flush=True)
