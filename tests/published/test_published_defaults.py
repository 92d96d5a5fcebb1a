"""The published planners as a user meets them: no settings, any model, a budget."""

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from published.tables import quick_plan

import steadyrl as sr

METHODS = [sr.LeastSquares(), sr.Lstd(), sr.PublishedLavier()]
OBJECTIVES = [sr.FiniteHorizon(4), sr.Discounted(0.8), sr.Average(), sr.Episodic(10)]


class Steer(sr.Model):
    """Stay near 0, in the given units. The last action pays most, and is forbidden."""

    objective: object
    unit: float = 1.0
    num_actions = 4

    def reset(self, key):
        return jnp.array([self.unit * jax.random.uniform(key, minval=-3, maxval=3), 7.0])

    def allowed(self, observation):
        return jnp.arange(4) < 3

    def step(self, key, state, action):
        x = state[0] / self.unit / 2 + action - 1 + 0.1 * jax.random.normal(key)
        return sr.Step(state.at[0].set(x * self.unit), 100 * (action == 3) - x**2)


def steers_home(result, unit=1.0):
    observations = np.array([[-2 * unit, 7], [0, 7], [2 * unit, 7]])
    return result.policy.act(observations, 0).tolist() == [2, 1, 0]


@pytest.mark.parametrize("objective", OBJECTIVES)
@pytest.mark.parametrize("method", METHODS[:2])
def test_least_squares_needs_no_settings_under_any_objective(objective, method):
    assert steers_home(quick_plan(Steer(objective), method))


@pytest.mark.parametrize("unit", [1e-6, 1e6])
@pytest.mark.parametrize("method", METHODS)
def test_the_units_of_a_state_do_not_matter(method, unit):
    assert steers_home(quick_plan(Steer(sr.FiniteHorizon(4), unit), method), unit)


class Countdown(sr.NumpyModel):
    """Stop at once for 1, or wait to the last of three stages for 5. A final state is NaN."""

    num_actions = 2
    objective = sr.FiniteHorizon(3)

    def reset(self, rng):
        return 0.0

    def step(self, rng, state, action):
        if action == 1 or state == 2:
            return sr.Step(np.nan, 5.0 if state == 2 else 1.0, True)
        return sr.Step(state + 1, 0.0)


@pytest.mark.parametrize("method", [sr.LeastSquares(samples=50), sr.PublishedLavier(samples=50)])
def test_a_python_model_whose_random_episodes_end_early(method):
    assert quick_plan(Countdown(), method).value.mean == 5


@pytest.mark.parametrize("method", METHODS)
def test_a_budget_of_calls_is_kept(method):
    result = sr.plan(Steer(sr.FiniteHorizon(4)), method, budget=sr.Budget(calls=3000))
    assert 1500 < result.samples <= 3000
    with pytest.raises(sr.SteadyError, match="too small"):
        sr.plan(Steer(sr.FiniteHorizon(4)), method, budget=sr.Budget(calls=10))


@pytest.mark.parametrize("objective", OBJECTIVES[1:])
def test_a_budget_of_calls_is_kept_without_a_horizon(objective):
    result = sr.plan(Steer(objective), sr.LeastSquares(), budget=sr.Budget(calls=20_000))
    assert result.samples <= 20_000


@pytest.mark.parametrize("objective", OBJECTIVES[:2])
def test_a_spent_time_budget_ends_planning_and_says_so(objective):
    result = quick_plan(Steer(objective), sr.LeastSquares(), budget=sr.Budget(seconds=1e-6))
    assert result.history[0].samples < 5000
    assert "time budget" in result.stopped


@pytest.mark.parametrize("limit", ["seconds", "calls"])
def test_an_infinite_budget_is_no_limit_and_nan_is_refused(limit):
    free, infinite = (
        quick_plan(Steer(sr.Average()), sr.LeastSquares(), budget=budget)
        for budget in (None, sr.Budget(**{limit: np.inf}))
    )
    assert (infinite.samples, infinite.stopped) == (free.samples, free.stopped)
    for bad in (np.nan, -np.inf):
        with pytest.raises(sr.SteadyError, match=limit):
            sr.Budget(**{limit: bad})


def test_a_policy_is_a_tree_of_all_that_acting_needs(monkeypatch, tmp_path):
    model, observations = Steer(sr.Discounted(0.8)), [[1.0, 7.0]]
    result = quick_plan(model, sr.LeastSquares(samples=500))
    wanted = result.policy.q(observations)
    doubled = eqx.tree_at(lambda p: p.fits[0].weights, result.policy, replace_fn=lambda w: 2 * w)
    assert doubled.q(observations) == pytest.approx(2 * wanted)
    result.save(tmp_path)
    monkeypatch.setattr("steadyrl.planning.published.sampling._MOST_CROSSED_FEATURES", 1)
    np.testing.assert_array_equal(sr.load(tmp_path, model).q(observations), wanted)


@pytest.mark.parametrize("method", METHODS)
def test_a_seed_fixes_the_result(method):
    first, again, other = (
        quick_plan(Steer(sr.FiniteHorizon(4)), method, seed=seed).policy.q([[1.0, 7.0]], 0)
        for seed in (1, 1, 2)
    )
    assert (first == again).all()
    assert (first != other).any()


@pytest.mark.parametrize(
    ("design", "message"),
    [
        (lambda stage: [[0.0, 7.0]], "must return"),
        (lambda stage: ([[0.0, 7.0]], [4]), "from 0 to 3"),
        (lambda stage: ([[0.0, 7.0]], [0, 1]), "for each an action"),
        (lambda stage: ([[0.0, 7.0]], [3]), "forbidden"),
    ],
)
def test_a_faulty_design_is_explained(design, message):
    with pytest.raises(sr.SteadyError, match=message):
        sr.plan(Steer(sr.FiniteHorizon(4)), sr.LeastSquares(design=design))


@pytest.mark.parametrize(("shape", "fill"), [((), 0.0), ((2, 1), np.nan)])
def test_faulty_action_features_are_explained(shape, fill):
    class Faulty(Countdown):
        def action_features(self, observations, time):
            return np.full((len(observations), *shape), fill)

    with pytest.raises(sr.SteadyError, match=r"Faulty\.action_features must"):
        sr.plan(Faulty(), sr.LeastSquares(samples=10))


@pytest.mark.parametrize("method", [sr.PublishedLavier(), sr.LeastSquares(samples=500)])
@pytest.mark.parametrize("model", [sr.problems.Chain(5, 3), sr.problems.AmericanPut(years=0.06)])
def test_a_policy_loads_with_only_the_model_at_hand(model, method, tmp_path):
    result = sr.plan(model, method, evaluation_steps=100)
    result.save(tmp_path)
    observations = [1] if isinstance(model, sr.problems.Chain) else [[36.5]]
    np.testing.assert_array_equal(
        sr.load(tmp_path, model).q(observations, 2), result.policy.q(observations, 2)
    )
