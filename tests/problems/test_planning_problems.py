import gymnasium
import jax
import numpy as np
import pytest
from scipy import stats

import steadyrl as sr
from benchmarks.oracles import battery_optimum
from benchmarks.stopping import Option
from steadyrl.problems import AmericanPut, LostSales, MaxCall, MountainCar, Perishable
from steadyrl.problems.heuristics import heuristics
from steadyrl.problems.references import references


def test_mountain_car_follows_gymnasium_step_by_step():
    env, step = gymnasium.make("MountainCar-v0"), jax.jit(MountainCar().step)
    state, _ = env.reset(seed=0)
    terminated = truncated = False
    while not (terminated or truncated):
        action = 2 * int(state[1] > 0)
        ours = step(jax.random.key(0), state, action)
        state, reward, terminated, truncated, _ = env.step(action)
        assert np.allclose(ours.state, state, atol=1e-6)
        assert (ours.reward, ours.terminated) == (reward, terminated)
    assert terminated


@pytest.mark.parametrize("model", [LostSales(2, demand="geometric"), Perishable(2, "fifo")])
def test_stepping_gives_the_value_that_outcomes_do(model):
    exact = sr.plan(model, sr.Exact())
    value = sr.evaluate(model, exact.policy, steps=200_000)
    assert abs(value.mean - exact.value.mean) < value.high - value.low


def test_the_quadrature_matches_published_prices():
    assert Option.american_put(36, 0.2, 1).quadrature() == pytest.approx(4.478, abs=1e-3)
    assert 13.892 < Option.max_call(2, 100).quadrature() < 13.934


@pytest.mark.parametrize(
    ("model", "last", "closed_form"), [(AmericanPut(), 50, 3.844), (MaxCall(1), 9, 6.021)]
)
def test_exercise_at_expiry_gives_the_black_scholes_price(model, last, closed_form):
    value = sr.evaluate(model, lambda prices, time: time == last)
    assert abs(value.mean - closed_form) < value.high - value.low


@pytest.mark.parametrize(
    "make", [lambda: LostSales(0), lambda: Perishable(issuing="FIFO?"), lambda: MaxCall(spot=-1.0)]
)
def test_bad_parameters_are_refused(make):
    with pytest.raises(sr.SteadyError):
        make()


def test_the_batterys_optimum_is_that_of_a_grid():
    model = sr.problems.Battery()
    [optimum] = references(model)
    assert battery_optimum(model) == pytest.approx(optimum.low, abs=2e-3)


def test_one_stage_in_series_is_a_newsvendor():
    model = sr.problems.Serial(stages=1)
    value = sr.evaluate(model, heuristics(model)[0].rule)
    assert value.mean == pytest.approx(
        -10 * 1.5 * 3**0.5 * stats.norm.pdf(stats.norm.ppf(0.9)), 3e-3
    )


@pytest.mark.slow
def test_one_product_is_replenished_as_by_the_best_s_and_big_s():
    model = sr.problems.JointReplenishment(products=1)
    stock, demand = np.arange(-20, 41), np.arange(15)
    left, values = stock[:, None] - demand, np.zeros(len(stock))
    for _ in range(500):
        costs = np.maximum(left, -9 * left) + values[(left + 20).clip(0)]
        level = costs @ stats.poisson.pmf(demand, 1)
        gain = np.minimum(level, 33 + level.min()) - values
        values += (gain - gain[20]) / 2
    assert sr.evaluate(model, heuristics(model)[0].rule).mean == pytest.approx(-gain[20], 5e-3)


def test_without_express_dual_sourcing_is_a_newsvendor():
    model = sr.problems.DualSourcing(lead_time=1, premium=1e3)
    totals = np.convolve(*[np.full(5, 0.2)] * 2)
    left = np.arange(9)[:, None] - np.arange(9)
    best = (np.maximum(5 * left, -95 * left) @ totals).min()
    assert sr.evaluate(model, heuristics(model)[0].rule).mean == pytest.approx(-best, 5e-3)
