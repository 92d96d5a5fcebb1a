"""A model for every kind of policy that a folder can hold."""

from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np

import steadyrl as sr

FORMAT_1 = Path(__file__).parent / "format1"


class Tank(sr.NumpyModel):
    """Keep a leaking tank half full. The largest inflow is forbidden near the top."""

    num_actions = 3
    objective = sr.FiniteHorizon(3)

    def reset(self, rng):
        return {"level": rng.random(), "rain": rng.random()}

    def allowed(self, state):
        return [True, True, state["level"] < 0.7]

    def step(self, rng, state, action):
        level = 0.5 * state["level"] + action / 4 + 0.2 * state["rain"]
        return sr.Step({"level": level, "rain": rng.random()}, -abs(level - 0.5))


class Regulator(sr.Model):
    """Push the first of some coupled, noisy numbers towards 0."""

    size: int = 2
    objective: object = sr.Discounted(0.7)

    num_actions = 3

    def reset(self, key):
        return jax.random.normal(key, (self.size,))

    def step(self, key, state, action):
        after = 0.7 * state + 0.2 * jnp.roll(state, 1) + 0.4 * self.reset(key)
        return sr.Step(after.at[0].add(0.5 * (action - 1)), -(state[0] ** 2) - 0.1 * (action != 1))


class Veiled(Regulator):
    hidden_state = True

    def observe(self, state):
        return state[:1]


class Seller(sr.Model):
    """Sell once, at a wandering price, and pay for every wait."""

    num_actions = 2
    objective = sr.Episodic(4)

    def reset(self, key):
        return 2 + jax.random.normal(key, (1,))

    def step(self, key, price, sell):
        after = 0.5 * (price + self.reset(key))
        return sr.Step(after, jnp.where(sell, price[0], -0.05), sell == 1)


def guessing():
    return sr.read_pomdp(FORMAT_1 / "guessing.pomdp")


MODELS = {
    "exact-average": lambda: sr.problems.LostSales(lead_time=2),
    "exact-beliefs": lambda: sr.read_pomdp(FORMAT_1 / "guessing.pomdp", horizon=3),
    "listed": lambda: sr.problems.Chain(length=6),
    "anchors": Regulator,
    "anchors-average": lambda: Regulator(objective=sr.Average()),
    "anchors-stages": Tank,
    "anchors-stopping": lambda: sr.problems.AmericanPut(years=0.1),
    "anchors-episodic": Seller,
    "anchors-wide": lambda: Regulator(size=18),
    "anchors-beliefs": guessing,
    "regression": lambda: sr.problems.LostSales(lead_time=7),
    "unfinished-regression": lambda: Regulator(size=5, objective=sr.FiniteHorizon(4)),
    "published-lavier": Tank,
    "published-lavier-features": lambda: sr.problems.Chain(length=6),
    "least-squares": Regulator,
    "lstd": Tank,
    "network": sr.problems.Cartpole,
    "network-stages": Tank,
    "network-continuous": sr.problems.Pendulum,
    "network-memory": Veiled,
    "network-published": sr.problems.ThreeState,
    "network-gymnasium": lambda: sr.from_gymnasium("Blackjack-v1"),
    "finished-job": Regulator,
    "unfinished-plan": Regulator,
    "unfinished-learn": Tank,
}


def observations(name, rng):
    """Observations among a policy's own states, and beyond them."""
    model, count = MODELS[name](), 64
    match model:
        case Tank():
            return {part: rng.uniform(-0.2, 1.3, count) for part in ("level", "rain")}
        case Veiled() | Seller():
            return rng.normal(2 * isinstance(model, Seller), 1.5, (count, 1))
        case Regulator():
            return rng.normal(0, 1.2, (count, model.size))
        case sr.problems.LostSales():
            return rng.integers(0, [20] + [8] * (model.lead_time - 1), (count, model.lead_time))
        case sr.problems.Chain() | sr.problems.ThreeState():
            return rng.integers(0, getattr(model, "length", 3), count)
        case sr.problems.AmericanPut():
            return rng.uniform(30, 44, (count, 1))
        case sr.problems.Cartpole():
            return rng.normal(0, 0.2, (count, 4))
        case sr.problems.Pendulum():
            return rng.normal(0, 2, (count, 2))
    sizes = (2, 2) if "beliefs" in name else (32, 11, 2)
    return [tuple(row) for row in rng.integers(0, sizes, (count, len(sizes))).tolist()]


def behaviour(name, policy):
    """What a policy does in three steps: actions and, where it has them, values or chances."""
    rng, memory, found = np.random.default_rng(0), None, {}
    for time in range(3):
        seen = observations(name, rng)
        if hasattr(policy, "probabilities") and "continuous" not in name:
            found[f"probabilities {time}"] = policy.probabilities(seen, time, memory=memory)
        found[f"actions {time}"], memory = policy.step(memory, seen, time)
        if hasattr(policy, "planned"):
            found[f"q {time}"] = policy.planned.q(memory, time)
        if hasattr(policy, "q"):
            found[f"q {time}"] = policy.q(seen, time)
    return found
