"""LAVIER beside paired policy gradient, at equal simulator calls and at equal time.

    python -m benchmarks.methods [NAME ...] [--seeds 0 1 2]

Each cell is the median value by an oracle of benchmarks/planning.py. Compilation is left out.
"""

import argparse

import numpy as np

import steadyrl as sr
from benchmarks.planning import cases

CASES = {
    "battery": ("newcomers", "Battery"),
    "fishery": ("newcomers", "Fishery"),
    "seats": ("newcomers", "Seats"),
    "american-put": ("american-put", "36 0.2 1"),
    "max-call": ("max-call-2", "100"),
    "mountain-car": ("mountain-car", ""),
    "perishable": ("perishable", "5 lifo"),
    "lost-sales": ("lead-6", "poisson 4"),
}
BUDGETS = {"300,000 calls": sr.Budget(calls=300_000), "4 seconds": sr.Budget(seconds=4)}


def value(case, method, budget, seeds):
    if budget.seconds:  # to compile
        sr.plan(case.model, method, budget=budget, seed=seeds[0])
    policies = [sr.plan(case.model, method, budget=budget, seed=seed).policy for seed in seeds]
    return np.median([case.measure(policy)["value"] for policy in policies])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=list(CASES))
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    options = parser.parse_args()
    for name in options.names:
        case = cases()[CASES[name]]
        for label, budget in BUDGETS.items():
            found = (
                value(case, m, budget, options.seeds) for m in (sr.Lavier(), sr.PairedGradient())
            )
            print("{}, {}: LAVIER {:.6g}, gradient {:.6g}".format(name, label, *found), flush=True)
