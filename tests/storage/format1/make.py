"""Wrote these folders, and `expected.npz` in each, with SteadyRL 0.1.0 (commit 48a2cd0).

Run from tests/, as `python -m storage.format1.make`. A later version would write another format.
"""

import warnings
from contextlib import suppress

import numpy as np
from storage.cases import FORMAT_1, MODELS, behaviour

import steadyrl as sr

PLANNERS = {
    "exact": sr.Exact(),
    "published": sr.PublishedLavier(samples=300),
    "least": sr.LeastSquares(samples=300),
    "lstd": sr.Lstd(samples=300),
}
CALLS = {"regression": 800_000, "unfinished-regression": 400_000, "listed": 200_000}


def stop_at(words):
    def report(progress):
        if words in progress.activity:
            raise KeyboardInterrupt

    return report


def write(name, model, folder):
    kind, budget = name.split("-")[0], sr.Budget(calls=CALLS.get(name, 30_000))
    if name == "unfinished-plan":
        sr.plan(model, budget=budget, out=folder, progress=stop_at("round 3"))
    elif name == "unfinished-regression":
        sr.plan(model, budget=budget, out=folder, progress=stop_at("step 3"))
    elif name == "unfinished-learn":
        sr.learn(model, steps=1000, out=folder, progress=stop_at("measuring"))
    elif name == "finished-job":
        sr.plan(model, budget=budget, out=folder)
    else:
        if kind == "network":
            method = (
                sr.OlPomdp(gain=0.5) if "published" in name else sr.SmdActorCritic(hidden=(8, 8))
            )
            result = sr.learn(model, method, steps=2000 if "continuous" in name else 1000)
        else:
            result = sr.plan(model, PLANNERS.get(kind, sr.Lavier()), budget=budget)
        result.save(folder)
        (folder / "figure.png").unlink()


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for name, make in MODELS.items():
        if not (folder := FORMAT_1 / name).exists():
            with suppress(KeyboardInterrupt):
                write(name, make(), folder)
            policy = sr.load(folder, make())
            np.savez_compressed(folder / "expected.npz", **behaviour(name, policy))
            print(name, type(policy).__name__)
