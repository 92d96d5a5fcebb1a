"""Times every public function and command, on a small and a large input.

    python -m benchmarks.interfaces [functions] [commands] [--size small|large]

Functions share a fresh process, whose compilation cache starts empty: a first call pays for what
no earlier row has imported or compiled. Each command is a process, run cold and then warm.
Times are CPU seconds over all cores, with the clock's in brackets.
"""

import argparse
import os
import shlex
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from importlib import import_module
from multiprocessing import get_context
from pathlib import Path
from typing import NamedTuple

from benchmarks.peers.arena import environment


class Size(NamedTuple):
    """No default was tuned on these."""

    lead_time: int  # of lost sales, with a penalty of 7
    steps: int  # to learn, to evaluate, and to step an environment a hundredth as often
    rows: int  # to act on, and to find weights for
    features: int
    anchors: int
    states: int  # of a .pomdp file
    parameters: int
    experiment: str


SIZES = {
    "small": Size(2, 10_000, 10, 3, 20, 10, 10, "two-state"),
    "large": Size(7, 1_000_000, 100_000, 12, 400, 5000, 1_000_000, "bandit-chain"),
}
PENALTY = 7
# A call that took longer than this is not repeated.
REPEATABLE_SECONDS = 12.0


def clocks():
    children = os.times()
    cpu = time.process_time() + children.children_user + children.children_system
    return cpu, time.perf_counter()


def timed(name, *calls):
    """Print a row for a first call and a second, and return the result of the first."""
    results, cells = [], []
    for call in (calls[0], calls[-1]):
        before = clocks()
        results.append(call())
        cpu, wall = (now - then for now, then in zip(clocks(), before, strict=True))
        cells.append(f"{cpu:.3g} ({wall:.3g})")
        if cpu > REPEATABLE_SECONDS:
            cells.append("not repeated")
            break
    print(f"| {name} | {cells[0]} | {cells[1]} |", flush=True)
    return results[0]


def stocks(size):
    import numpy as np

    return np.random.default_rng(0).integers(0, 8, (size.rows, size.lead_time))


def order_up_to(level, state):
    return (level - state.sum()).clip(0, 5)


def policies(size, folder):
    timed("`import steadyrl`", lambda: import_module("steadyrl"))
    import steadyrl as sr

    model = timed("First model", lambda: sr.problems.LostSales(size.lead_time, PENALTY))
    results = {
        "planned": timed("`plan`", lambda: sr.plan(model)),
        "learned": timed(
            f"`learn`, {size.steps:,} steps", lambda: sr.learn(model, steps=size.steps)
        ),
    }
    states = stocks(size)
    for kind, result in results.items():
        policy, places = result.policy, (folder / kind, folder / f"{kind}-again")
        timed(f"`act`, {kind}, one row", *(partial(policy.act, states[[n]]) for n in (0, 1)))
        timed(f"`act`, {kind}, {size.rows:,} rows", partial(policy.act, states))
        timed(f"`evaluate`, {kind}", partial(sr.evaluate, model, policy))
        timed(f"`plot`, {kind}", result.plot)
        timed(f"`save`, {kind}", *(partial(result.save, place) for place in places))
        timed(f"`load`, {kind}", partial(sr.load, places[0], model))
    timed(f"`q`, {size.rows:,} rows", partial(results["planned"].policy.q, states))
    rules = {f"up to {level}": partial(order_up_to, level * size.lead_time) for level in (4, 5)}
    timed(
        f"`compare`, two rules, {size.steps:,} steps",
        partial(sr.compare, model, rules, steps=size.steps),
    )


def numerics(size):
    import jax
    import jax.numpy as jnp
    import numpy as np

    import steadyrl as sr
    from steadyrl.learning.published.mlp import Mlp

    rng = np.random.default_rng(0)
    anchors, queries = (rng.normal(size=(n, size.features)) for n in (size.anchors, size.rows))
    timed(
        f"`min_l1_weights`, {anchors.shape}, {size.rows:,} queries",
        lambda: sr.min_l1_weights(anchors, queries),
    )
    timed(f"`greedy_anchors`, {anchors.shape}", lambda: sr.greedy_anchors(anchors, 2.0))

    def loss(x):
        return jnp.sum(jnp.cosh(x - 1))

    optimiser, x = sr.smd(), jnp.zeros(size.parameters)
    update = jax.jit(lambda x, state: optimiser.update(jax.grad(loss)(x), state, x, value_fn=loss))
    state = optimiser.init(x)
    timed(f"`smd`, {size.parameters:,} parameters", lambda: jax.block_until_ready(update(x, state)))
    network = Mlp.zeros((2, size.anchors, 2))
    timed(
        f"`exact_gradient`, {size.anchors} hidden units",
        lambda: sr.exact_gradient(sr.problems.ThreeState(), network),
    )


def ring(states):
    """A .pomdp file: a walk around a ring, which pays in one place."""
    lines = [f"discount: 0.9\nvalues: reward\nstates: {states}\nactions: 2\nobservations: 2"]
    for state in range(states):
        for action, move in enumerate((-1, 1)):
            lines.append(f"T: {action} : {state} : {(state + move) % states} 0.8")
            lines.append(f"T: {action} : {state} : {state} 0.2")
        lines.append(f"O: * : {state} : {state % 2} 1")
    return "\n".join([*lines, "R: * : 0 : * : * 1\n"])


def adapters(size, folder):
    import steadyrl as sr

    def push(_):
        return 0

    def walk(steps):
        env = sr.to_gymnasium(sr.problems.LostSales(size.lead_time, PENALTY), fallback="nearest")
        env.reset(seed=0)
        return [env.step(4) for _ in range(steps)]

    (file := folder / "ring.pomdp").write_text(ring(size.states))
    timed(f"`read_pomdp`, {size.states:,} states", lambda: sr.read_pomdp(file))
    timed(f"`to_gymnasium`, {size.steps // 100:,} steps", lambda: walk(size.steps // 100))
    for name in ("from_gymnasium", "from_gymnax"):
        model = timed(f"`{name}`", partial(getattr(sr, name), "MountainCar-v0"))
        steps = size.steps // 10
        timed(f"`evaluate` on it, {steps:,} steps", partial(sr.evaluate, model, push, steps=steps))


def other_methods(size):
    import steadyrl as sr

    problems = sr.problems
    finite = problems.Perishable(min(size.lead_time, 4), "fifo")
    timed(f"`plan`, `Exact`, life {finite.life}", lambda: sr.plan(finite, sr.Exact()))
    for planner in (sr.PublishedLavier, sr.LeastSquares, sr.Lstd):
        timed(f"`plan`, `{planner.__name__}`", partial(sr.plan, problems.TwoState(), planner()))
    for learner in (sr.SmdPomdp, sr.ActionGradientSmd, sr.OlPomdp, sr.ConjPomdp, sr.NaturalPomdp):
        timed(
            f"`learn`, `{learner.__name__}`, {size.steps:,} steps",
            partial(sr.learn, problems.CallAdmission(), learner(), steps=size.steps),
        )


def in_process(size, folder):
    os.environ.update(environment(folder / "cache"))
    policies(size, folder)
    numerics(size)
    adapters(size, folder)
    other_methods(size)


def functions(size, folder):
    with ProcessPoolExecutor(1, get_context("spawn")) as fresh:
        fresh.submit(in_process, size, folder).result()


def commands(size, folder):
    def run(line):
        command = [sys.executable, "-m", "steadyrl", *shlex.split(line)]
        env = environment(folder / "cache")
        done = subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True)
        if done.returncode:
            sys.exit(f"steadyrl {line} failed:\n{done.stderr}")

    table = [[f"x{n}" for n in range(size.lead_time)], *stocks(size).tolist()]
    (folder / "stock.csv").write_text("\n".join(",".join(map(str, row)) for row in table))
    problem = f"lost-sales --set lead_time={size.lead_time} --set penalty={PENALTY}"
    for line in (
        "--help",
        "problems",
        f"check {problem}",
        f"plan {problem} --out planned{{}}",
        f"learn {problem} --steps {size.steps} --out learned{{}}",
        "evaluate planned0 learned0",
        "act planned0 stock.csv",
        f"reproduce {size.experiment} --quick --out reproduced{{}}",
    ):
        name = line.format("").replace(problem, "…")
        timed(f"`steadyrl {name}`", *(partial(run, line.format(n)) for n in range(2)))


def main():
    parts = {"functions": functions, "commands": commands}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("parts", nargs="*", help="functions, commands, or by default both")
    parser.add_argument("--size", choices=SIZES, help="by default both")
    options = parser.parse_args()
    if not set(options.parts) <= set(parts):
        parser.error(f"choose from {', '.join(parts)}")
    for size in [options.size] if options.size else SIZES:
        for part in options.parts or parts:
            print(f"\n| {part.capitalize()}, {size} | First | Second |\n|---|---|---|", flush=True)
            with tempfile.TemporaryDirectory() as folder:
                parts[part](SIZES[size], Path(folder))


if __name__ == "__main__":
    main()
