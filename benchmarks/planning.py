"""The default planner on every reference problem, each run in a process of its own.

    python -m benchmarks.planning [GROUP ...] [--seeds 0 1 2]

Times run from process start until `plan` returns. The policy is then measured by an oracle that
shares no code with the planner, or beside the rule that theory shows to be optimal.
"""

import argparse
import json
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import product
from typing import NamedTuple

import numpy as np

import steadyrl as sr
from benchmarks import newcomers, oracles, plain_python, textbook, theory
from benchmarks.stopping import Option
from steadyrl import problems
from steadyrl.problems.references import references
from steadyrl.simulation.environments import environment_of


class Case(NamedTuple):
    model: object
    measure: Callable  # from a policy to its value, a standard error, and anything else to show
    least: Callable  # gives the lowest value that meets the target


def exactly(value):
    return lambda policy: {"value": value(policy), "error": 0.0}


def reference(model, share=0.0, margin=0.0):
    return lambda: (low := references(model)[0].low) - share * abs(low) - margin


def simulated_lost_sales(lead_time, policy, lanes=1000, periods=1100, warm_up=100):
    """Expected costs along simulated paths, which have less noise than the costs themselves."""
    rng, chain = np.random.default_rng(12345), oracles.LostSalesChain(lead_time)
    states, totals = np.zeros((lanes, lead_time), int), np.zeros(lanes)
    for period in range(periods):
        after, _, rewards, _ = chain.moves(states, policy.act(states))
        totals += rewards[:, 0] * (period >= warm_up) / (periods - warm_up)
        states = after[np.arange(lanes), np.minimum(rng.poisson(5, lanes), states[:, 0])]
    return {"value": totals.mean(), "error": totals.std() / np.sqrt(lanes)}


def beside_longstaff_schwartz(option, policy):
    """Both rules on the same paths. Five assets add that difference to the regression's value."""
    started = time.perf_counter()
    rule = option.longstaff_schwartz(option.paths(100_000, 1))
    seconds = time.perf_counter() - started
    if option.assets == 2:
        value, theirs = option.quadrature(policy.act), option.quadrature(rule)
        return {"value": value, "error": 0.0, "gain": value - theirs, "their seconds": seconds}
    paths = option.paths(400_000, 2)
    gains = option.returns(policy.act, paths) - option.returns(rule, paths)
    theirs = np.concatenate([option.returns(rule, option.paths(500_000, 3 + n)) for n in range(16)])
    errors = [part.std() / np.sqrt(len(part)) for part in (gains, theirs)]
    return {
        "value": theirs.mean() + gains.mean(),
        "error": np.hypot(*errors),
        "gain": gains.mean(),
        "gain error": errors[0],
        "their seconds": seconds,
    }


def beside_best(model, policy):
    """The gain on the optimal rule, as a share of its value. A plain twin's policy is compiled."""
    lost, margin = theory.loss(model, replace(policy, observer=environment_of(model).observer))
    return {"value": -lost, "error": margin / 2}


def driven(policy, count=2000):
    """Mountain car in Gymnasium's own environment."""
    import gymnasium

    envs = [gymnasium.make("MountainCar-v0") for _ in range(count)]
    seen, steps = {n: env.reset(seed=n)[0] for n, env in enumerate(envs)}, np.zeros(count)
    while seen:
        for n, action in zip(list(seen), policy.act(list(seen.values())), strict=True):
            seen[n], _, *ended, _ = envs[n].step(action)
            steps[n] += 1
            if any(ended):
                del seen[n]
    return {"value": -steps.mean(), "error": steps.std() / np.sqrt(count)}


def cases():
    """Each case under its group and name."""
    found = {}
    for (demand, penalty), lead in product(
        [("poisson", 4), ("poisson", 9), ("geometric", 4)], range(1, 5)
    ):
        model, chain = (kind(lead, penalty, demand) for kind in LOST_SALES)
        found["lost-sales", f"{demand} {penalty} {lead}"] = Case(
            model, exactly(chain.value), reference(model, 0.005)
        )
    for lead, cost in ((6, 4.90), (10, 5.08)):
        found[f"lead-{lead}", "poisson 4"] = Case(
            problems.LostSales(lead), partial(simulated_lost_sales, lead), partial(float, -cost)
        )
    for life, issuing in product(range(2, 6), ["lifo", "fifo"]):
        model, chain = problems.Perishable(life, issuing), oracles.PerishableChain(life, issuing)
        found["perishable", f"{life} {issuing}"] = Case(
            model, exactly(chain.value), reference(model, 0.003)
        )
    for (volatility, years), spot in product([(0.2, 1), (0.4, 1), (0.2, 2)], [36, 40, 44]):
        model = problems.AmericanPut(spot, volatility, years)
        value = Option.american_put(spot, volatility, years).quadrature
        found["american-put", f"{spot} {volatility} {years}"] = Case(
            model, exactly(lambda policy, of=value: of(policy.act)), reference(model, margin=0.02)
        )
    for assets, spot in product([2, 5], [90, 100, 110]):
        model, option = problems.MaxCall(assets, spot), Option.max_call(assets, spot)
        found[f"max-call-{assets}", f"{spot}"] = Case(
            model, partial(beside_longstaff_schwartz, option), reference(model)
        )
    found["mountain-car", ""] = Case(problems.MountainCar(), driven, lambda: -105)
    for model, chain in NEWCOMERS:
        found["newcomers", type(model).__name__] = Case(
            model, exactly(chain.value), lambda of=chain: (best := of.optimum()) - abs(best) / 100
        )
    for name, share in TEXTBOOK.items():
        model = getattr(textbook, name)()
        found["textbook", name] = Case(model, partial(beside_best, model), partial(float, -share))
    for plain, model in plain_python.TWINS.items():
        found["plain-python", plain.__name__] = Case(
            plain(), partial(beside_best, model), partial(float, -0.02)
        )
    return found


# The share of the optimal value that each may lose.
TEXTBOOK = dict.fromkeys(
    ["Backlog", "Projects", "Buses", "Flights", "Serial", "Regulator", "Stores"], 0.005
)
TEXTBOOK |= dict.fromkeys(["Triage", "Products", "Merton"], 0.01)
LOST_SALES = problems.LostSales, oracles.LostSalesChain
NEWCOMERS = [
    (newcomers.TwoQueues(), oracles.QueueChain(newcomers.TwoQueues())),
    (newcomers.Battery(), oracles.BatteryChain()),
    (newcomers.Machine(), oracles.MachineChain()),
    (newcomers.Lake(), oracles.LakeChain()),
    (newcomers.Fishery(), oracles.FisheryChain()),
    (newcomers.Seats(), oracles.SeatsChain()),
]


def run_one(group, name, seed, method, started):
    case = cases()[group, name]
    result = sr.plan(case.model, getattr(sr, method)(), seed=int(seed))
    row = {"group": group, "case": name, "seed": int(seed), "seconds": time.time() - float(started)}
    row |= {"cpu": time.process_time(), "least": case.least(), **case.measure(result.policy)}
    print(json.dumps(row | {"met": bool(row["value"] >= row["least"])}))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("groups", nargs="*")
    parser.add_argument("--seeds", nargs="+", default=["0", "1", "2"])
    parser.add_argument("--method", default="Auto")
    parser.add_argument("--one", nargs=5, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.one:
        return run_one(*options.one)
    for seed, (group, name) in product(options.seeds, cases()):
        if group in options.groups or not options.groups:
            one = ["--one", group, name, seed, options.method, str(time.time())]
            subprocess.run([sys.executable, "-m", "benchmarks.planning", *one], check=False)
    return None


if __name__ == "__main__":
    main()
