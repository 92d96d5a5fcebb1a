"""Paired policy gradient, against closed forms."""

import copy

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import linalg

import steadyrl as sr
from steadyrl.planning.paired import planner
from steadyrl.planning.paired.training import Phase

pytestmark = pytest.mark.filterwarnings("ignore:The job in .* (resumes|is reused)")
DYNAMICS = np.array([[0.9, 0.3], [-0.2, 0.8]])


def plan(model, calls, **options):
    return sr.plan(model, sr.PairedGradient(), budget=sr.Budget(calls=calls), **options)


class Regulator(sr.Model):
    """Linear dynamics and a quadratic cost, and perhaps a fee for pushing at all."""

    fee: float = 0.0
    action_space = sr.Reals(-3, 3, shape=2)
    objective = sr.Discounted(0.9)

    def reset(self, key):
        return jax.random.normal(key, (2,))

    def step(self, key, x, u):
        after = DYNAMICS @ x + u + 0.3 * jax.random.normal(key, (2,))
        return sr.Step(after, -(x @ x + u @ u) - self.fee * (u[0] > 0))


@pytest.fixture
def smoothness(monkeypatch):
    """What the test for jumps has said so far."""
    said, test = [], planner.is_smooth
    monkeypatch.setattr(planner, "is_smooth", lambda *given: said.append(test(*given)) or said[-1])
    return said


def test_a_smooth_model_gets_riccatis_gain_through_its_own_gradient(smoothness):
    a, b = 0.9**0.5 * DYNAMICS, 0.9**0.5 * np.eye(2)
    p = linalg.solve_discrete_are(a, b, np.eye(2), np.eye(2))
    gain, states = np.linalg.solve(np.eye(2) + b @ p @ b, b @ p @ a), np.eye(2) - 0.3
    result = plan(Regulator(), 1_500_000)
    assert smoothness == [True]
    assert result.policy.act(states) == pytest.approx(-states @ gain.T, abs=0.04)
    assert jax.jit(result.policy.act)(jnp.array(states)) == pytest.approx(
        result.policy.act(states), abs=1e-5
    )
    assert result.samples <= 1_500_000
    with pytest.raises(sr.SteadyError, match="needs a model with `num_actions`"):
        result.policy.q(states)


def test_a_small_fixed_cost_rules_that_gradient_out(smoothness):
    def stop(progress):
        if "training" in progress.activity:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        plan(Regulator(fee=0.3), 1_500_000, progress=stop)
    assert smoothness == [False]


class Market(sr.NumpyModel):
    """Sell what is held, at the price that earns most, on the shift that suits the weather."""

    objective = sr.Episodic(1)
    action_space = {
        "sell": sr.Integers(0, 9),
        "price": sr.Reals(0, 4),
        "shift": sr.Choice(2),
    }

    def reset(self, rng):
        return {"held": int(rng.integers(1, 8)), "rain": int(rng.integers(2))}

    def allowed(self, state):
        return {"sell": (0, state["held"])}

    def step(self, rng, state, action):
        assert action["sell"] <= state["held"]
        fit = (action["shift"] == state["rain"]) - (action["price"] - 1 - state["rain"]) ** 2
        return sr.Step(state, action["sell"] + fit + 10 * rng.normal(), True)


def test_a_python_model_with_mixed_actions_is_solved_saved_and_resumed(tmp_path):
    def stop(progress):
        if progress.samples > 20_000:
            raise KeyboardInterrupt

    result, states = plan(Market(), 40_000), {"held": np.array([2, 6]), "rain": np.array([0, 1])}
    actions = result.policy.act(states)
    assert actions["sell"].tolist() == [2, 6]
    assert actions["shift"].tolist() == [0, 1]
    assert actions["price"] == pytest.approx([1, 2], abs=0.15)
    assert result.samples <= 40_000
    with pytest.raises(KeyboardInterrupt):
        plan(Market(), 40_000, out=tmp_path, progress=stop)
    assert plan(Market(), 40_000, out=tmp_path).value == result.value
    np.testing.assert_equal(sr.load(tmp_path, Market()).act(states), actions)


class Recall(sr.Model):
    """A cue is shown at the first stage, and must be named at the third."""

    num_actions = 2
    objective = sr.FiniteHorizon(3)
    hidden_state = True

    def reset(self, key):
        return jax.random.randint(key, (), 0, 2), 0

    def observe(self, state):
        return (2 * state[0] - 1) * (state[1] == 0)

    def step(self, key, state, action):
        return sr.Step((state[0], state[1] + 1), (state[1] == 2) & (action == state[0]))


@pytest.mark.slow
def test_hidden_state_is_remembered():
    result = sr.plan(Recall(), budget=sr.Budget(calls=200_000))
    assert isinstance(result.method, sr.PairedGradient)
    assert result.value.mean == 1


class Kinds(sr.Model):
    """Name the parity of a category, or whether a size of any magnitude is below 1."""

    num_actions = 4
    objective = sr.Discounted(0.5)

    def reset(self, key):
        kind, size = jax.random.uniform(key, (2,))
        return jnp.array([jnp.floor(10 * kind), 10 ** (8 * size - 3)])

    def step(self, key, state, action):
        right = (action % 2 == state[0] % 2) * 1.0 + (action // 2 == (state[1] < 1))
        return sr.Step(self.reset(key), right / 4)


@pytest.mark.slow
def test_categories_and_wide_ranges_need_no_help():
    result = sr.plan(Kinds(), budget=sr.Budget(calls=600_000))
    assert result.value.mean > 0.98
    states = [[3, 0.01], [4, 1e4], [4, 1e7]]
    values = result.policy.q(states)
    assert values.argmax(1).tolist() == result.policy.act(states).tolist() == [3, 0, 0]
    assert values.max(1) == pytest.approx(1, abs=0.15)
    assert (result.policy.extrapolation(states) > 1).tolist() == [False, False, True]


def test_a_bad_reward_in_the_compiled_loop_is_named():
    class Spoilt(Kinds):
        def step(self, key, state, action):
            step = super().step(key, state, action)
            rare = jax.random.uniform(jax.random.fold_in(key, 1)) < 1e-4
            return step._replace(reward=jnp.where(rare, jnp.nan, step.reward))

    with pytest.raises(sr.SteadyError, match=r"action \d in state .* gave a reward that is NaN"):
        plan(Spoilt(), 1_000_000, seed=1)


def test_a_phase_that_is_cut_short_goes_on_from_the_same_exploration():
    phase = Phase(end=100, length=100, first_scale=1.0, last_scale=0.1, myopia=0)
    short = phase.shortened(40, 6)
    assert short.exploration(40) == pytest.approx(phase.exploration(40))
    assert (short.end, short.exploration(46)) == (46, pytest.approx(0.1))


@pytest.mark.slow
def test_learn_takes_the_same_mixed_actions(tmp_path, monkeypatch):
    class Calm(Market):
        def step(self, rng, state, action):
            noise = 10 * copy.deepcopy(rng).normal()
            step = super().step(rng, state, action)
            return step._replace(reward=step.reward - noise)

    monkeypatch.setattr("steadyrl.learning.measuring.default_steps", lambda *_: 500)
    sr.learn(Calm(), steps=6000, out=tmp_path)
    actions = sr.load(tmp_path, Calm()).act({"held": np.array([2, 6]), "rain": np.array([0, 1])})
    assert actions["sell"].tolist() == [2, 6]
    assert actions["shift"].tolist() == [0, 1]
    assert actions["price"] == pytest.approx([1, 2], abs=0.3)


class Cake(sr.Model):
    """At a risk aversion of 2. Random actions have an infinite cost."""

    num_actions, objective = 8, sr.Discounted(0.95)
    shares = (1 - 0.95**0.5) * np.array([0.25, 0.5, 0.75, 1, 1.5, 2, 4, 8])

    def reset(self, key):
        return 2.0

    def features(self, left):
        return jnp.log(left)

    def step(self, key, left, action):
        eaten = left * jnp.asarray(self.shares)[action]
        return sr.Step(left - eaten, -1 / eaten)


@pytest.mark.slow
def test_the_critic_recovers_from_infinite_values():
    assert sr.plan(Cake()).value.mean == pytest.approx(-1 / (2 * Cake.shares[3] ** 2), 0.01)
