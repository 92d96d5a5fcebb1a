"""The default learner on simulators in Python.

python benchmarks/learning_host.py rate                 steps a second on Gymnasium's CartPole
python benchmarks/learning_host.py memory FILE OPTIMUM STEPS RUNS    a .pomdp file
"""

import sys
import time
import timeit

import numpy as np

import steadyrl as sr


def rate():
    seen = []
    result = sr.learn(
        sr.from_gymnasium("CartPole-v1"),
        steps=200_000,
        progress=lambda progress: seen.append((progress.samples, time.process_time())),
    )
    # From the first report to the last but one: neither compilation nor the final evaluation.
    steps, seconds = np.subtract(seen[-2], seen[0])
    print(f"{steps / seconds:,.0f} steps per CPU-second; value {result.value}")
    one = np.zeros((1, 4))
    print(f"act: {min(timeit.repeat(lambda: result.policy.act(one), number=1000)):.3f} ms")


def memory(file, optimum, steps, runs):
    model = sr.read_pomdp(file)
    policies = sr.learn(model, steps=int(steps), runs=int(runs)).policies
    found = [sr.evaluate(model, policy, seed=1, steps=1_000_000) for policy in policies]
    near = sum(value.mean >= 0.95 * float(optimum) for value in found)
    print(*found, f"{near} of {runs} within 5% of {optimum}", sep="\n")


if __name__ == "__main__":
    {"rate": rate, "memory": memory}[sys.argv[1]](*sys.argv[2:])
