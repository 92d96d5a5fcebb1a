import pickle
from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import steadyrl as sr
from steadyrl.simulation.environments import environment_of
from steadyrl.simulation.noise import draw_seeds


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


def test_a_model_whose_numbers_change_is_not_compiled_again(caplog):
    class Priced(sr.Model):
        price: float
        table: np.ndarray
        most: int
        num_actions = 2
        objective = sr.Discounted(0.5)

        def reset(self, key):
            return jnp.zeros(())

        def step(self, key, state, action):
            return sr.Step(state, self.price * self.table[action] + jnp.minimum(self.most, 9))

    def measure(price, most):
        return sr.evaluate(Priced(price, np.full(2, price), most), lambda _: 1, steps=100).mean

    assert measure(2.0, 1) == pytest.approx(10)
    with jax.log_compiles():
        assert measure(3.0, 2) == pytest.approx(22)
    assert "Compiling" not in caplog.text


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


class Buffered(Clock):
    """Every method writes into a buffer of its own, and returns that."""

    objective = sr.FiniteHorizon(2)

    def __init__(self):
        self.state, self.mask = {"level": np.zeros(1)}, [True, True]

    def reset(self, rng):
        self.state["level"][0] = rng.integers(2)
        return self.state

    def allowed(self, state):
        self.mask[:] = state["level"][0] == 0, state["level"][0] == 1
        return self.mask

    def step(self, rng, state, action):
        self.state["level"][0] = 1 - action
        return sr.Step({"level": self.state["level"][:]}, action)


def test_a_model_may_return_the_same_buffers_again_and_again():
    value = sr.evaluate(Buffered(), lambda state: int(state["level"][0]), steps=200)
    assert (value.low, value.high) == (1, 1)
    states = environment_of(Buffered()).reset(draw_seeds(np.random.default_rng(0), 50))
    assert set(states.ravel()) == {0, 1}


def test_a_mask_that_is_one_boolean_is_explained():
    with pytest.raises(sr.SteadyError, match="one Boolean per action"):
        value(type("Unmasked", (Clock,), {"allowed": lambda *_: True})())


def test_a_batch_of_single_numbers_may_be_a_column_and_a_key_any_seed():
    policy = sr.plan(Clock(), budget=sr.Budget(calls=20_000)).policy
    for key in jax.random.key(0), jax.random.PRNGKey(0), jnp.int32(1), 1:
        assert policy.act(np.array([[0], [1]]), key=key).tolist() == [0, 1]
    with pytest.raises(sr.SteadyError, match="JAX key or a seed"):
        policy.act([0], key=-1)


def test_a_simulator_survives_pickling():
    world = pickle.loads(pickle.dumps(environment_of(Market(size=2))))
    assert world.reset(np.zeros((1, 2), np.uint32)).tolist() == [[1, 1]]


@pytest.mark.parametrize("stock", [2.9, 2.0**31, 1e30])
def test_an_observation_that_does_not_fit_the_models_integers_is_refused(stock):
    policy = sr.plan(sr.problems.LostSales(lead_time=1), sr.Exact()).policy
    with pytest.raises(sr.SteadyError, match="keeps int32"):
        policy.act([[stock]])
