"""What it costs to bring a simulator in plain Python, and to ask a policy for one action.

python benchmarks/adapters.py overhead | lost-sales | gymnasium | act
"""

import sys
import time
import timeit

import numpy as np

import steadyrl as sr
from steadyrl.simulation.environments import environment_of
from steadyrl.simulation.noise import draw_seeds


class LostSales(sr.NumpyModel):
    """Lead time 2, Poisson demand and penalty 4. The optimal cost is 4.3953."""

    num_actions = 11
    objective = sr.Average()

    def reset(self, rng):
        return 0, 0

    def step(self, rng, state, action):
        stock, arriving = state
        demand = rng.poisson(5)
        left = max(stock - demand, 0)
        return sr.Step((left + arriving, action), -left - 4 * max(demand - stock, 0))


class Idle(sr.NumpyModel):
    """Does nothing, so that a step's time is all the library's."""

    num_actions = 1
    objective = sr.Average()
    first = 0

    def reset(self, rng):
        return self.first

    def step(self, rng, state, action):
        return sr.Step(state, 0.0)


def cpu_seconds(function, calls):
    return min(timeit.repeat(function, timer=time.process_time, number=calls, repeat=5)) / calls


def overhead():
    seeds, pairs = draw_seeds(np.random.default_rng(0), 256), 200
    for first in 0, (0, 0), np.zeros(6), {"stock": 0, "orders": np.zeros(3)}:
        simulator = environment_of(Idle(first=first))
        batch = seeds, simulator.reset(seeds[:pairs]), np.zeros(pairs, int)
        seconds = cpu_seconds(lambda: simulator.branch(*batch), 1)  # noqa: B023
        print(f"{seconds / len(seeds) / pairs * 1e6:.1f} µs a call with states like {first}")


def lost_sales():
    began = time.process_time()
    result = sr.plan(LostSales())
    print(f"planned in {result.seconds:.0f} s, {time.process_time() - began:.0f} CPU-s")
    print("value", sr.evaluate(LostSales(), result.policy, seed=1, steps=3_000_000))


def gymnasium():
    marks = []
    mark = lambda progress: marks.append((progress.samples, time.process_time()))  # noqa: E731
    result = sr.learn(sr.from_gymnasium("CartPole-v1"), steps=100_000, progress=mark)
    steps, seconds = np.subtract(marks[-1], marks[0])
    print(f"{steps / seconds:,.0f} learning steps a CPU-second after compiling; {result.value}")


def act():
    model = sr.problems.LostSales(lead_time=6)
    results = sr.plan(model, budget=sr.Budget(seconds=10)), sr.learn(model, steps=1000)
    states = iter(np.random.default_rng(0).integers(0, 7, (10_000, 1, 6)))
    for result in results:
        seconds = cpu_seconds(lambda: result.policy.act(next(states)), 100)  # noqa: B023
        print(f"{type(result.method).__name__}: {seconds * 1e3:.2f} ms for one observation")


if __name__ == "__main__":
    jobs = {"overhead": overhead, "lost-sales": lost_sales, "gymnasium": gymnasium, "act": act}
    for job in sys.argv[1:] or jobs:
        jobs[job]()
