"""The public Cassandra files against their known values.

    python benchmarks/pomdp.py read     time to load each file, and its exact MDP value
    python benchmarks/pomdp.py plan     planning over beliefs, where the optimum is known
    python benchmarks/pomdp.py learn    learning with memory, over several seeds

Name files after the job to run only those.
"""

import argparse
import json
import resource
import time
from pathlib import Path

import steadyrl as sr

PUBLIC = Path(__file__).parents[2] / "shared" / "pomdp"
# Bounds on the optimum meet if they are this close.
MEETING = 1e-4


def model_of(name, entry, **options):
    return sr.read_pomdp(PUBLIC / "files" / name, discount=entry.get("discount_used"), **options)


def read(files, options):
    _ = sr.read_pomdp, sr.Exact  # imports are not part of loading
    for name in options.files or files:
        entry, began = files[name], time.process_time()
        try:
            model_of(name, entry)
        except sr.SteadyError as error:
            print(f"{name:26}refused (expected: {entry['status']}): {error}")
            continue
        seconds = time.process_time() - began
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
        value = sr.plan(model_of(name, entry, fully_observed=True), sr.Exact()).value.mean
        error = value - entry["mdp_optimal_value"]
        print(f"{name:26}{seconds:5.2f} CPU-s   peak {peak:.2f} GB   MDP value off by {error:.0e}")


def plan(files, options):
    bounds = {name: entry.get("pomdp_optimum_bounds") for name, entry in files.items()}
    known = [name for name, ends in bounds.items() if ends and ends[1] - ends[0] < MEETING]
    for name in options.files or [*known, "hallway.pomdp"]:
        model, began = model_of(name, files[name]), time.process_time()
        result = sr.plan(model, seed=options.seed)
        seconds = time.process_time() - began
        on_the_pomdp = sr.evaluate(model, result.policy, steps=100_000)
        print(
            f"{name:20}optimum {bounds[name]}   on beliefs {result.value}   "
            f"on the POMDP {on_the_pomdp}   {result.seconds:.0f} s, {seconds:.0f} CPU-s"
        )


def learn(files, options):
    for name in options.files or ["loadunload.pomdp", "cheese.95.pomdp", "tiger.95.pomdp"]:
        model, optimum = model_of(name, files[name]), files[name]["pomdp_optimum_bounds"][0]
        seeds = range(options.seed, options.seed + options.seeds)
        values = [sr.learn(model, steps=options.steps, seed=seed).value.mean for seed in seeds]
        close = sum(value >= optimum - 0.05 * abs(optimum) for value in values)
        shown = " ".join(f"{value:.3f}" for value in values)
        print(f"{name:20}optimum {optimum}   {close} of {len(values)} within 5%: {shown}")


if __name__ == "__main__":
    jobs = {job.__name__: job for job in (read, plan, learn)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("job", choices=jobs)
    parser.add_argument("files", nargs="*")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--steps", type=int, default=1_000_000)
    options = parser.parse_args()
    jobs[options.job](json.loads((PUBLIC / "expected.json").read_text())["files"], options)
