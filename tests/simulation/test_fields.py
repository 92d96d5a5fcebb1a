from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import steadyrl as sr
from steadyrl.simulation.worlds import world_of


@dataclass
class Prices:
    bonus: float = 0.0


class Market(sr.Model):
    size: int = 1
    table: object = None
    prices: object = None
    action_values: object = None

    num_actions = 2
    objective = sr.FiniteHorizon(2)
    fee = 0.0
    fees = np.zeros(2)

    def reset(self, key):
        return jnp.ones(self.size)

    def step(self, key, state, action):
        reward = state.sum() - self.fee - jnp.asarray(self.fees)[action]
        reward += 0 if self.table is None else self.table[action]
        return sr.Step(state, reward + (self.prices.bonus if self.prices else 0))


def value(model):
    return sr.evaluate(model, lambda _: 1, steps=10).mean


def test_numpy_scalars_give_shapes_and_numpy_arrays_are_indexed():
    model = Market(np.int64(3), np.array([0.0, 4.0]), action_values=np.array(["hold", "buy"]))
    assert value(model) == 2 * (3 + 4)


def test_an_unhashable_field_works_and_may_change():
    model = Market(prices=Prices(1.0))
    assert value(model) == 4
    model.prices.bonus = 2.0
    assert value(model) == 6


@pytest.mark.parametrize(("name", "changed"), [("fee", 3.0), ("fees", np.array([0.0, 3.0]))])
def test_a_changed_class_attribute_is_not_hidden_by_an_earlier_compilation(
    monkeypatch, name, changed
):
    assert value(Market()) == 2
    monkeypatch.setattr(Market, name, changed)
    assert value(Market()) == -4


def test_an_unchanged_model_shares_its_compilations():
    traces = []

    class Counted(Market):
        def sample_state(self, key):
            traces.append(key)
            return jax.random.normal(key, (1,))

    for table in np.eye(2):
        world_of(Counted(table=table)).sample(np.zeros(1, np.uint64))
    assert len(traces) == 1


class Clock(sr.NumpyModel):
    num_actions = 2
    objective = sr.Average()

    def reset(self, rng):
        return 0

    def step(self, rng, state, action):
        return sr.Step(1 - state, float(action == state))


def test_a_rule_is_given_the_time_under_average_reward():
    assert sr.evaluate(Clock(), lambda _, time: time % 2, steps=2e3).mean == 1


def test_counts_may_be_numpy_integers_or_whole_floats(tmp_path):
    model = Clock(objective=sr.FiniteHorizon(np.int64(3), np.float32(0.5)))
    result = sr.plan(model, budget=sr.Budget(calls=2e4), evaluation_steps=1e2, out=tmp_path)
    assert result.value.mean == 1.75
    assert sr.load(tmp_path, model).act([0, 1], time=2).tolist() == [0, 1]
    with pytest.raises(sr.SteadyError, match="whole number"):
        sr.Budget(calls=2.5)
