"""A tiny job of each kind, to try the installed wheel beside other versions of its dependencies."""

import os
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import gymnasium
import jax
import jax.numpy as jnp
import numpy as np
import optax

import steadyrl as sr
from steadyrl.cli import main

LEADER = os.getpid()


class Match(sr.Model):
    """An action earns 1 if it names the side on which the state lies."""

    num_actions = 2
    objective = sr.Discounted(0.5)

    def reset(self, key):
        return jax.random.uniform(key, (1,), minval=-1)

    def step(self, key, state, action):
        return sr.Step(self.reset(key), 1.0 * (action == (state[0] > 0)))


class Slow(sr.NumpyModel):
    """Slow enough to be sent to workers, and leaves a mark there."""

    num_actions = 2
    objective = sr.FiniteHorizon(1)
    mark = None

    def reset(self, rng):
        return 0.0

    def step(self, rng, state, action):
        time.sleep(0.002)
        if os.getpid() != LEADER:
            self.mark.touch()
        return sr.Step(state, 1.0)


for solve in (
    lambda out: sr.plan(Match(), sr.Lavier(), budget=sr.Budget(calls=5_000), out=out),
    lambda out: sr.plan(Match(), sr.PairedGradient(), budget=sr.Budget(calls=50_000), out=out),
    lambda out: sr.learn(Match(), steps=20_000, out=out),
):
    with TemporaryDirectory() as folder:
        solve(folder)
        assert sr.load(folder, Match()).act(np.array([[-0.8], [0.8]])).tolist() == [0, 1]

with TemporaryDirectory() as folder:
    slow = Slow(mark=Path(folder, "mark"))
    assert sr.evaluate(slow, lambda _: 0, steps=1_000, workers=2).mean == 1
    assert slow.mark.exists()

cart = sr.from_gymnasium(lambda: gymnasium.make("CartPole-v1"))
assert sr.evaluate(cart, lambda _: 0, steps=1_000).mean > 0

optimiser, x = optax.inject_hyperparams(sr.smd)(gain=0.01), jnp.ones(2)
updates, _ = optimiser.update(2 * x, optimiser.init(x), x, value_fn=lambda x: x @ x)
np.testing.assert_allclose(updates, -0.01, rtol=1e-5)

print(f"JAX {jax.__version__}, NumPy {np.__version__}")
main(["problems"])
