"""Where work is placed. JAX's default device stands in for an accelerator."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import steadyrl as sr
from steadyrl import xla
from steadyrl.planning.paired import loops


@pytest.fixture
def accelerated(monkeypatch):
    """For each compiled call so far, whether it went to the accelerator."""
    calls, precision = [], xla.full_precision
    monkeypatch.setattr(xla, "on_cpu", lambda: jax.config.jax_default_device == "cpu")
    monkeypatch.setattr(
        xla, "full_precision", lambda: calls.append(not xla.on_cpu()) or precision()
    )
    return calls


def test_only_a_long_evaluation_leaves_the_cpu_and_its_value_is_the_same(accelerated, monkeypatch):
    def evaluate():
        return sr.evaluate(sr.problems.Cartpole(), lambda x: jnp.int32(x[2] > 0), steps=20_000)

    small = evaluate()
    assert not any(accelerated[-1:])
    monkeypatch.setattr("steadyrl.simulation.evaluation._ACCELERATED_SECONDS", 0)
    assert evaluate().mean == pytest.approx(small.mean)
    assert accelerated[-1]
    assert jax.config.jax_default_device is None


class Dials(sr.Model):
    count: int
    objective = sr.Average()
    action_space = property(lambda self: sr.Integers(0, 3, shape=self.count))

    def reset(self, key):
        return jax.random.uniform(key)

    def step(self, key, state, action):
        return sr.Step(self.reset(key), state * action.sum())


@pytest.mark.parametrize(("count", "wide"), [(1, False), (12, True)])
def test_a_large_actor_is_trained_on_the_accelerator(accelerated, monkeypatch, count, wide):
    def stop(trainer, run, *_):
        raise KeyboardInterrupt(
            not xla.on_cpu(), run.groups, np.shape(run.nets.actor.network.output)
        )

    monkeypatch.setattr(loops, "_loop", stop)
    with pytest.raises(KeyboardInterrupt) as caught:
        sr.plan(Dials(count), sr.PairedGradient())
    assert caught.value.args == ((True, 4096, (72, 128)) if wide else (False, 32, (6, 32)))
