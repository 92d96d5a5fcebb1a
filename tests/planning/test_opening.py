"""Problems with many dimensions, which the default planner opens with policy iteration."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import linalg

import steadyrl as sr
from benchmarks.planning import simulated_lost_sales
from steadyrl.planning.lavier import planner as lavier
from steadyrl.planning.lavier.smooth_policy import SmoothPolicy
from steadyrl.problems import LostSales

FLOW = 0.9 * np.linalg.qr(np.random.default_rng(0).normal(size=(6, 6)))[0]
LEVER = np.random.default_rng(1).normal(size=(6, 1))
PUSHES, NOISE = np.linspace(-0.7, 0.7, 11), 0.3


class Linear(sr.Model):
    """A linear system with quadratic costs, which ends with a fixed chance at each step."""

    objective: Any = sr.Discounted(0.9)
    ending: Any = 0.0
    unit: Any = 1.0
    num_actions = len(PUSHES)

    def reset(self, key):
        return self.unit * 0.5 * jax.random.normal(key, (6,))

    def step(self, key, state, action):
        place, push = state / self.unit, jnp.asarray(PUSHES)[action]
        shocks, coin = jax.random.split(key)
        after = FLOW @ place + LEVER[:, 0] * push + NOISE * jax.random.normal(shocks, (6,))
        cost = place @ place + push**2
        return sr.Step(self.unit * after, -cost / self.unit, jax.random.uniform(coin) < self.ending)


def riccati(discount):
    """The best rule for a continuous push, as the nearest action, and the curvature of its cost."""
    flow, lever = np.sqrt(discount) * FLOW, np.sqrt(discount) * LEVER
    curvature = linalg.solve_discrete_are(flow, lever, np.eye(6), np.eye(1))
    gain = np.linalg.solve(1 + lever.T @ curvature @ lever, lever.T @ curvature @ flow)[0]
    return lambda place: jnp.argmin(abs(PUSHES + place @ gain)), curvature


def opened(model, calls=3_000_000, **options):
    return sr.plan(model, budget=sr.Budget(calls=calls), evaluation_steps=1000, **options)


@pytest.fixture(autouse=True)
def only_the_first_round(monkeypatch):
    monkeypatch.setattr(lavier, "_reason_to_stop", lambda job, state: "enough")


@pytest.mark.parametrize(
    ("objective", "ending", "unit", "discount"),
    [
        (sr.Discounted(0.9), 0.0, 1.0, 0.9),
        (sr.Discounted(0.9), 0.0, 1e5, 0.9),
        (sr.Average(), 0.0, 1.0, 1.0),
        (sr.Episodic(100), 0.1, 1.0, 0.9),
        (sr.FiniteHorizon(20), 0.0, 1.0, 1.0),
    ],
)
def test_the_policy_is_as_good_as_riccatis(objective, ending, unit, discount):
    model, rule = Linear(objective, jnp.array(ending), jnp.array(unit)), riccati(discount)[0]
    policies = {"ours": opened(model).policy, "best": lambda seen: rule(seen / unit)}
    assert isinstance(policies["ours"], SmoothPolicy)
    values = sr.compare(model, policies, steps=30_000)
    assert values["ours"].mean == pytest.approx(values["best"].mean, rel=0.02)


def test_values_are_near_riccatis_and_bounded_far_away():
    policy, curvature = opened(Linear()).policy, riccati(0.9)[1]
    places = 0.5 * np.random.default_rng(2).normal(size=(50, 6))
    costs = ((places @ curvature) * places).sum(1) + 9 * NOISE**2 * curvature.trace()
    assert policy.q(places).max(1) == pytest.approx(-costs, rel=0.15)
    assert (policy.q(1e6 * places).max(1) > -10 * costs.max()).all()
    assert np.median(policy.extrapolation(places)) == 1
    assert (policy.extrapolation(1e3 * places) > 100).all()


def test_lost_sales_at_lead_time_ten_beats_the_best_capped_base_stock(tmp_path):
    result = opened(LostSales(10), 2_000_000)
    assert simulated_lost_sales(10, result.policy, lanes=300, periods=400)["value"] > -5.08
    full = np.full((1, 10), 9)
    assert result.policy.act(full) == 0
    assert np.isinf(result.policy.q(full)[0, 1:]).all()
    result.save(tmp_path / "saved")
    assert (sr.load(tmp_path / "saved", LostSales(10)).q(full) == result.policy.q(full)).all()
    assert len(result.plot().axes) == 3


def test_an_interrupted_opening_resumes_to_the_same_policy(tmp_path):
    def interrupt(progress):
        if progress.activity.endswith("step 3"):
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt) as stop:
        opened(Linear(), 1_000_000, out=tmp_path, progress=interrupt)
    assert isinstance(stop.value.policy, SmoothPolicy)
    resumed, whole = opened(Linear(), 1_000_000, out=tmp_path), opened(Linear(), 1_000_000)
    assert (resumed.policy.preferences == whole.policy.preferences).all()
    assert resumed.samples == whole.samples <= 1_000_000


@pytest.mark.parametrize("objective", [sr.Episodic(5), sr.FiniteHorizon(1), sr.Average()])
def test_a_single_decision_among_many_features(objective):
    class Guess(Linear):
        def step(self, key, state, action):
            return sr.Step(state, -((state.sum() / 4 - jnp.asarray(PUSHES)[action]) ** 2), True)

    places = 0.5 * np.random.default_rng(3).normal(size=(200, 6))
    chosen = PUSHES[opened(Guess(objective), 1_000_000).policy.act(places, time=0)]
    assert abs(chosen - places.sum(1) / 4).mean() < 0.06
