import gymnasium
import jax
import numpy as np
import pytest

import steadyrl as sr
from benchmarks.stopping import Option
from steadyrl.problems import AmericanPut, LostSales, MaxCall, MountainCar, Perishable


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
