"""Tuning, limits, callbacks and arrays, each beside a yardstick. Times are CPU seconds.

    python -m benchmarks.practice [capped] [echelons] [limits] [callback] [arrays] [--seeds 0 1 2]

`arrays` needs QuantEcon, as in `uv run --with quantecon`.
"""

import argparse
import sys
import time
from pathlib import Path

import jax.numpy as jnp
import numpy as np
from scipy import sparse

import steadyrl as sr
from benchmarks.textbook import Serial
from benchmarks.theory import loss

sys.path.append(str(Path(__file__).parents[1] / "examples"))


def timed(job, *arguments, **options):
    began = time.process_time()
    return job(*arguments, **options), time.process_time() - began


def capped(seed):
    def rule(pipeline, level, cap):
        return jnp.clip(level - pipeline.sum(), 0, cap)

    model, tune = sr.problems.LostSales(10), sr.tune
    tuned, seconds = timed(tune, model, rule, level=(0, 60), cap=(1, 7), seed=seed)
    return f"{tuned} in {seconds:.1f} s; Xin (2021) has 5.27"


def echelons(seed):
    model, ranges = Serial(), dict.fromkeys(("first", "second", "third", "fourth"), (0.0, 80.0))
    tuned, seconds = timed(sr.tune, model, model.echelons, seed=seed, **ranges)
    return "loses {:.2%} ± {:.2%} in {:.1f} s".format(*loss(model, tuned.policy), seconds)


def limits(seed):
    import shop

    _, plain = timed(sr.plan, shop.Shop(), seed=seed)
    result, seconds = timed(sr.plan, shop.Shop(0.0), at_most={"lost": 0.25}, seed=seed)
    (held, lost), least = shop.exact_averages(result.policy.act), shop.least_cost(0, 0.25)[0]
    return (
        f"holds {held / least - 1:.2%} more than the linear program, and loses {lost:.4f}, in "
        f"{seconds:.1f} s; a plain plan takes {plain:.1f}"
    )


def callback(seed):
    import simpy_press as press

    result, seconds = timed(sr.learn, press.model, steps=100_000, seed=seed)
    share = 1 - press.hourly_profit(result.policy.act(range(6))) / press.OPTIMUM
    return f"loses {share:.2%} in {seconds:.0f} s"


def arrays(seed, states=100_000, actions=4, successors=5, discount=0.95):
    from quantecon.markov import DiscreteDP

    rng, pairs = np.random.default_rng(seed), states * actions
    rows = np.repeat(np.arange(pairs), successors)
    columns = (rows // actions + rng.integers(-20, 21, len(rows))) % states
    chances = rng.dirichlet(np.ones(successors), pairs).ravel()
    moves = sparse.csr_matrix((chances, (rows, columns)), (pairs, states))
    rewards, by_action = rng.random((states, actions)), [moves[a::actions] for a in range(actions)]

    def ours():
        return sr.plan(sr.from_arrays(by_action, rewards, sr.Discounted(discount))).value.mean

    def theirs(method):
        indices = np.divmod(np.arange(pairs), actions)
        return DiscreteDP(rewards.ravel(), moves, discount, *indices).solve(method).v.mean()

    jobs = {"ours": ours, "pi": lambda: theirs("pi"), "mpi": lambda: theirs("mpi")}
    found = {name: [timed(job), timed(job)] for name, job in jobs.items()}
    return "; ".join(
        f"{name} {value:.6f} in {first:.2f} s, then {second:.2f}"
        for name, ((value, first), (_, second)) in found.items()
    )


if __name__ == "__main__":
    jobs = {job.__name__: job for job in (capped, echelons, limits, callback, arrays)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=list(jobs))
    parser.add_argument("--seeds", nargs="+", type=int, default=[0])
    options = parser.parse_args()
    for name in options.names:
        for seed in options.seeds:
            print(f"{name}, seed {seed}: {jobs[name](seed)}", flush=True)
