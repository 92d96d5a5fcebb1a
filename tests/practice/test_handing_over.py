"""Explaining a policy, exporting it, and calling it."""

import jax
import jax.numpy as jnp
import numpy as np
import onnxruntime
import pandas as pd
import pytest
from practice.models import ListedShop

import steadyrl as sr
from examples.shop import exact_cost
from steadyrl.deployment.export import export
from steadyrl.deployment.lifting import lifted
from steadyrl.deployment.onnx_graph import to_onnx
from steadyrl.simulation.environments import environment_of
from steadyrl.simulation.rules import as_policy

pytestmark = pytest.mark.filterwarnings("ignore:Some observations")
TABLE = np.arange(12, dtype=np.float32).reshape(4, 3)


def run(source, rows, **others):
    given = {"observations": np.asarray(rows, np.float32)} | others
    return onnxruntime.InferenceSession(source).run(None, given)


@pytest.fixture(scope="module")
def shop():
    return sr.plan(ListedShop())


def test_an_explanation_does_what_it_says_and_loses_what_it_says(shop):
    explanation = shop.explain()

    def written(stock, coming):
        for line in explanation.lines:
            condition, _, formula = line.removeprefix("if ").rpartition(": ")
            if eval(condition or "True"):
                return np.clip(round(eval(formula.removeprefix("action = "))), 0, 10)
        return None

    stock, coming = np.divmod(np.arange(31 * 11), 11)
    orders = np.array(list(map(written, stock, coming)))
    assert np.mean(explanation.policy.act({"stock": stock, "coming": coming}) == orders) > 0.99
    loss = shop.value.mean + exact_cost(lambda _: orders)
    assert len(explanation.lines) <= 9
    assert loss < 0.01 * -shop.value.mean
    assert explanation.loss.mean == pytest.approx(loss, abs=0.005)


def test_a_policy_is_a_rule_and_reads_a_frame(shop):
    frame = pd.DataFrame({"note": ["a", "b"], "Stock": [3, 12], " coming": [4, 0]})
    one_by_one = [shop.policy({"stock": 3, "coming": 4}), shop.policy({"stock": 12, "coming": 0})]
    assert shop.policy.act(frame).tolist() == one_by_one
    assert jax.jit(shop.policy.__call__)({"stock": 3, "coming": 4}) == one_by_one[0]
    with pytest.raises(sr.SteadyError, match="one column stock"):
        shop.policy.act(frame.drop(columns="Stock"))
    with pytest.raises(sr.SteadyError, match="'stock': nan"):
        shop.policy.act(frame.assign(Stock=[1, np.nan]))
    assert [line.split()[0] for line in str(shop).splitlines()[:4]] == [
        "ListedShop,",
        "Value",
        "left",
        "lost",
    ]


def test_a_table_is_exported_whole(shop, tmp_path):
    assert shop.export(tmp_path / "shop.onnx") is None
    rows = shop.policy.listed_observations
    expected = shop.policy.act({"coming": rows[:, 0], "stock": rows[:, 1]})
    assert run(tmp_path / "shop.onnx", rows)[0].tolist() == expected.tolist()
    assert 0 <= run(tmp_path / "shop.onnx", [[2, 45]])[0] <= 10


class Stall(sr.Model):
    action_space = {"order": sr.Integers(0, 9), "price": sr.Reals(0, 10), "shift": sr.Choice(5)}
    objective = sr.FiniteHorizon(6)

    def reset(self, key):
        return {"stock": jax.random.randint(key, (), 0, 9), "mood": jax.random.normal(key, (2,))}

    def features(self, state):
        return jnp.append(jnp.sort(state["mood"]), jnp.log1p(state["stock"]))

    def allowed(self, state):
        shifts = jnp.ones(5, bool).at[state["stock"] % 5].set(False)
        return {"order": (0, 12 - state["stock"]), "shift": shifts}

    def step(self, key, state, action):
        sold = jnp.minimum(stock := state["stock"] + action["order"], 10 - action["price"])
        reward = action["price"] * sold - stock + action["shift"] * state["mood"][0]
        return sr.Step(state | {"stock": stock - sold.astype(int)}, reward)


class PythonStall(sr.NumpyModel):
    action_space, objective, hidden_state = sr.Integers(0, 100), sr.Average(), True

    def reset(self, rng):
        return np.array([rng.integers(60), 0.0])

    def features(self, state):
        return [np.sqrt(state[0]), state[1] if state[1] > 1 else 0]

    def allowed(self, state):
        return 0, min(40, max(60 - state[0], 0))

    def step(self, rng, state, action):
        return sr.Step(np.array([rng.integers(60), rng.normal()]), action)


def test_a_network_is_exported_with_its_features_limits_and_stages(tmp_path):
    result = sr.learn(Stall(), steps=4000)
    assert result.export(tmp_path / "stall.onnx") is None
    frame = pd.DataFrame(sr.simulate(Stall(), result.policy, 50))
    [found] = run(tmp_path / "stall.onnx", frame[["mood.0", "mood.1", "stock", "time"]])
    assert found == pytest.approx(frame[["order", "price", "shift"]].to_numpy(), abs=1e-4)
    assert result.policy.act(frame)["order"].tolist() == frame.order.tolist()


@pytest.mark.slow
def test_a_python_models_limits_and_a_memory_are_exported(tmp_path):
    result = sr.learn(PythonStall(), steps=4000)
    result.export(tmp_path / "stall.onnx")
    rng, memory = np.random.default_rng(0), result.policy.initial_memory(99)
    own = memory.astype(np.float32)
    for _ in range(3):
        rows = np.column_stack([rng.integers(70, size=99), 2 * rng.normal(size=99)])
        expected, memory = result.policy.step(memory, rows)
        found, own = run(tmp_path / "stall.onnx", rows, memory=own)
        assert found.tolist() == expected.tolist()
        assert np.all(found <= (60 - rows[:, 0]).clip(0, 40))


def test_limits_that_no_graph_can_hold_are_refused(tmp_path):
    class Opaque(PythonStall):
        def allowed(self, state):
            return 0, len(str(state[0]))

    with pytest.raises(sr.SteadyError, match="allowed cannot be put"):
        export(
            environment := environment_of(Opaque()),
            as_policy(environment, lambda _: 0),
            tmp_path / "x",
        )


class Guess(sr.Model):
    stripes: float
    num_actions, objective = 2, sr.Episodic(1)

    def reset(self, key):
        return jax.random.uniform(key)

    def answer(self, x):
        return jnp.floor(self.stripes * x) % 2

    def step(self, key, x, action):
        return sr.Step(x, action == self.answer(x), True)


@pytest.mark.slow
def test_anything_else_is_distilled_and_refused_if_that_loses(tmp_path):
    def exported(model):
        environment = environment_of(model)
        return export(environment, as_policy(environment, model.answer), tmp_path / "guess.onnx")

    with pytest.raises(sr.SteadyError, match=r"loses .* more than 0.5%"):
        exported(Guess(3000.0))
    assert not list(tmp_path.iterdir())
    loss, rows = exported(Guess(3.0)), np.linspace(0, 0.9999, 10_000)
    wrong = np.mean(run(tmp_path / "guess.onnx", rows[:, None])[0] != Guess(3.0).answer(rows))
    assert wrong == pytest.approx(loss.mean, abs=5e-4)
    assert wrong < 0.005


@pytest.mark.parametrize(
    "function",
    [
        lambda x: jnp.cumsum(x[::-1]) ** 3 / (1 + x**2) ** -2,
        lambda x: jnp.asarray(TABLE)[(abs(x) % 4).astype(int)] @ x[:3],
        lambda x: x[jnp.argmax(x)] + x[x.argmin() // 2][None],
        lambda x: x.reshape(2, 2).T.at[1].add(x[:2]).at[0, (x[0] > 0).astype(int)].set(7),
        lambda x: jax.lax.dynamic_slice(x, (x[0].astype(int) % 3,), (2,)),
        lambda x: jnp.stack([x.astype(int) // 3, x.astype(int) % 3, jnp.round(x).astype(int)]),
        lambda x: jnp.where((x > 0).any() & (x != 1).all(), x > 1, ~(x < -1)),
        lambda x: jnp.pad(jnp.tile(jnp.roll(x, 1), 2), (1, 2)) + jnp.prod(x) * jnp.std(x),
        lambda x: jax.nn.one_hot(x[0].astype(int), 4) + jax.nn.softmax(x) + jax.nn.relu(x),
        lambda x: jax.lax.cond(x[0] > 0, jnp.expm1, jnp.sin, x) + jnp.diff(x).max(),
    ],
)
def test_a_graph_computes_what_jax_does(function):
    rows = 3 * np.random.default_rng(0).normal(size=(50, 4)).astype(np.float32)
    graph = to_onnx(lambda row: [function(row)], {"observations": 4}, ["found"])
    [found] = run(graph.SerializeToString(), rows)
    np.testing.assert_allclose(found, jax.vmap(function)(rows), 1e-4, 1e-4)


def test_python_branches_become_selections():
    def function(item):
        x, y = item["pair"]
        if x > 0 and not y > 1:
            return [min(x, y, 0.5), np.maximum(item["pair"], 0).sum()]
        return np.array([abs(x) if x < y else y, 3])

    pairs = np.random.default_rng(0).normal(size=(200, 2)).astype(np.float32)
    found = jax.vmap(lifted(function, lambda given: jnp.array(given, float)))({"pair": pairs})
    np.testing.assert_allclose(found, [function({"pair": pair}) for pair in pairs], 1e-6)
