"""What more workers gain, and what ten times the size costs.

python benchmarks/scaling.py waiting|computing|cheap [--calls N]
python benchmarks/scaling.py growth
"""

import argparse
import multiprocessing
import resource
import tempfile
import time
import warnings

import numpy as np

import steadyrl as sr


class Walk(sr.NumpyModel):
    """Keep a noisy point near 0. A call waits, or computes, for so many seconds."""

    num_actions = 3
    objective = sr.Discounted(0.9)
    waits = computes = 0.0

    def reset(self, rng):
        return rng.normal()

    def step(self, rng, state, action):
        if self.waits:
            time.sleep(self.waits)
        if self.computes:
            end = time.thread_time() + self.computes
            while time.thread_time() < end:
                pass
        return sr.Step(0.9 * state + 0.5 * (action - 1) + 0.3 * rng.normal(), -(state**2))


# A model, its number of workers, and its budget of calls.
SHARING = {
    "waiting": (Walk(waits=0.01), 8, 100_000),
    "computing": (Walk(computes=0.001), 2, 200_000),
    "cheap": (Walk(), 2, 1_000_000),
}


def timed(model, calls, **options):
    """A plan and its seconds by the clock, with the start and end of any cluster."""
    began = time.perf_counter()
    result = sr.plan(model, budget=sr.Budget(calls=calls), **options)
    return result, time.perf_counter() - began


def sharing(model, workers, calls):
    expected, _ = timed(Walk(), calls)  # also compiles the solver
    result, shared = timed(model, calls, workers=workers)
    # One worker would wait out every call in turn, so it cannot take less than their sum.
    alone = model.waits * result.samples or timed(model, calls)[1]
    print(
        f"{result.samples:,} calls: {alone:.1f} s alone, {shared:.1f} s on {workers} workers, "
        f"{alone / shared:.2f} times as fast; same result: {result.value == expected.value}"
    )
    if not (model.waits or model.computes):
        with tempfile.TemporaryDirectory() as folder:
            print(f"{timed(model, calls, out=folder)[1]:.1f} s alone with a folder")


def weights(anchors=500, queries=20_000):
    rng = np.random.default_rng(0)
    sr.min_l1_weights(rng.normal(size=(anchors, 8)), rng.normal(size=(queries, 8)))


def learning(steps=20_000, runs=32):
    warnings.filterwarnings("ignore", ".* runs diverged")  # their steps cost the same
    sr.learn(sr.problems.PuckWorld(), sr.SmdPomdp(), steps=steps, runs=runs)


def planning(calls=200_000, horizon=None):
    objective = sr.FiniteHorizon(horizon) if horizon else Walk.objective
    budget = sr.Budget(calls=20_000 * horizon if horizon else calls)
    sr.plan(Walk(objective=objective), budget=budget)


GROWTH = [
    (weights, "anchors", 500),
    (weights, "queries", 20_000),
    (planning, "calls", 200_000),
    (planning, "horizon", 10),
    (learning, "steps", 20_000),
    (learning, "runs", 32),
]


def cost(job, name, size):
    """Processor seconds once everything is compiled, and the process's peak megabytes."""
    job(**{name: size})
    began = time.process_time()
    job(**{name: size})
    return time.process_time() - began, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def growth():
    for job, name, size in GROWTH:
        with multiprocessing.get_context("spawn").Pool(1) as pool:
            small, large = (pool.apply(cost, (job, name, times * size)) for times in (1, 10))
        print(
            f"{job.__name__}, {name} {size:,} to {10 * size:,}: {small[0]:.2f} to {large[0]:.2f} s,"
            f" {small[1]:.0f} to {large[1]:.0f} MB"
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=[*SHARING, "growth"])
    parser.add_argument("--calls", type=int)
    options = parser.parse_args()
    if options.what == "growth":
        growth()
    else:
        model, workers, calls = SHARING[options.what]
        sharing(model, workers, options.calls or calls)
