"""What the three experiments of Zanette et al. (2019) have in common."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import steadyrl as sr

from .curves import Curves, Data
from .experiment import DEFAULT, Piece

LAVIER, LEAST_SQUARES = "LAVIER", "least squares"


def plan_policy(model: sr.Model, method: Any, seed: int) -> Any:
    """The planned policy. The experiments score it exactly, so its simulation is the shortest."""
    return sr.plan(model, method, seed=seed, evaluation_steps=1).policy


def default_policy(model: sr.Model, calls: int, seed: int) -> Any:
    """The default planner's policy, from as many simulator calls as the paper's methods get."""
    return sr.plan(model, seed=seed, budget=sr.Budget(calls=calls), evaluation_steps=1).policy


def simulations(
    simulate: Callable[[str, int], Curves], methods: Iterable[str], runs: int, default_runs: int
) -> list[Piece]:
    """One piece for each method and seed."""
    counts = dict.fromkeys(methods, runs) | {DEFAULT: default_runs}
    return [
        Piece(f"{method}, run {seed}", partial(_labelled, simulate, method, seed))
        for method, count in counts.items()
        for seed in range(count)
    ]


def _labelled(simulate: Callable[[str, int], Curves], method: str, seed: int) -> Data:
    return {method: simulate(method, seed)}
