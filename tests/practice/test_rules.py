"""Starting from a rule, tuning one, and planning under limits."""

import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from practice.models import ListedShop, PythonShop

import steadyrl as sr
from examples.shop import Shop, exact_averages, exact_cost, least_cost, top_up

pytestmark = pytest.mark.filterwarnings("ignore:Some observations", "ignore:The job in")


def cost_of(level, cap):
    return exact_cost(lambda states: top_up(states, level, cap))


@pytest.mark.parametrize(
    "solve",
    [
        lambda **o: sr.plan(ListedShop(), **o),
        lambda **o: sr.plan(Shop(), sr.PairedGradient(), budget=sr.Budget(calls=10**6), **o),
        lambda **o: sr.learn(Shop(), steps=50_000, **o),
    ],
)
@pytest.mark.slow
def test_the_gain_on_a_rule_is_the_true_one(solve):
    result = solve(start=lambda state: top_up(state, 20))
    truth = cost_of(20, 10) - exact_cost(result.policy.act)
    assert not result.kept_start
    assert abs(result.gain.mean - truth) < result.gain.high - result.gain.low
    assert "gains" in str(result)


@pytest.mark.slow
def test_a_network_begins_where_the_rule_is():
    frozen = sr.SmdActorCritic(gain=0.0)
    [policy] = sr.learn(Shop(), frozen, steps=20_000, start=top_up).policies
    assert exact_cost(policy.act) == pytest.approx(cost_of(18, 10), 0.03)


class Aim(sr.NumpyModel):
    action_bounds, objective = (0, 1), sr.Episodic(1)

    def reset(self, rng):
        return rng.random()

    def step(self, rng, target, action):
        return sr.Step(target, -abs(action - target), True)


def test_a_rule_that_nothing_beats_is_handed_back(tmp_path):
    options = {"start": lambda target: target, "out": tmp_path}
    result = sr.plan(Aim(), budget=sr.Budget(calls=20_000), **options)
    assert result.kept_start
    assert result.policy(0.3) == 0.3
    assert result.value.mean == 0 > result.gain.high
    assert "nothing beat" in result.stopped
    with pytest.raises(sr.SteadyError, match="Keep using that rule"):
        sr.load(tmp_path, Aim())
    with pytest.raises(sr.SteadyError, match="another job: start"):
        sr.plan(Aim(), budget=sr.Budget(calls=20_000), start=lambda _: 0.5, out=tmp_path)


def test_tuning_finds_the_best_whole_numbers():
    costs = {pair: cost_of(*pair) for pair in itertools.product(range(15, 20), range(4, 8))}
    tuned = sr.tune(Shop(), top_up, level=(0, 40), cap=(1, 10))
    assert costs[tuple(tuned.parameters.values())] == pytest.approx(min(costs.values()), 0.002)
    assert tuned.value.mean == pytest.approx(-min(costs.values()), 0.004)
    assert tuned.policy({"stock": 0, "coming": 0}) == tuned.parameters["cap"]


class Offers(sr.Model):
    num_actions, objective = 2, sr.FiniteHorizon(2)

    def reset(self, key):
        return jax.random.uniform(key)

    def step(self, key, offer, takes):
        return sr.Step(self.reset(key), offer * takes, takes == 1)


def test_tuning_finds_real_numbers_for_a_rule_that_reads_the_time():
    tuned = sr.tune(
        Offers(), lambda offer, time, least: offer > least * (time == 0), least=(0.0, 1)
    )
    assert tuned.parameters["least"] == pytest.approx(0.5, abs=0.04)


@pytest.mark.slow
def test_tuning_in_python_drops_settings_that_take_forbidden_actions():
    def rule(state, level):
        return max(level - sum(state.values()), 0)

    assert sr.tune(PythonShop(), rule, level=(0, 14)).parameters == {"level": 10}


def test_a_limit_is_met_near_the_linear_programs_cost_and_price():
    least, price = least_cost(0, 0.25)
    result = sr.plan(ListedShop(0.0), at_most={"lost": 0.25, "left": 20})
    left, lost = exact_averages(result.policy.act)
    assert lost <= 0.25
    assert result.value.metrics["lost"].mean <= 0.25
    assert left <= 1.01 * least
    assert result.prices == {"lost": pytest.approx(price, 0.1), "left": 0}


class Effort(sr.Model):
    """With x uniform, maximise E[x a] while E[a²] ≤ 1/12: a = x / 2, at the price 1."""

    objective: object = sr.Average()
    action_bounds = (0, 1)

    def reset(self, key):
        return jax.random.uniform(key)

    def step(self, key, x, a):
        return sr.Step(self.reset(key), x * a, metrics={"strain": a * a})


@pytest.mark.parametrize(
    "method", [sr.PairedGradient(effort=1, hidden=()), sr.Lavier(effort=0, points=9)]
)
@pytest.mark.slow
def test_limits_hold_for_networks_and_anchors(method):
    result = sr.plan(Effort(), method, at_most={"strain": 1 / 12}, evaluation_steps=150_000)
    assert result.value.metrics["strain"].mean <= 1 / 12
    assert result.value.mean == pytest.approx(1 / 6, 0.03)
    assert result.prices["strain"] == pytest.approx(1, 0.1)


def test_a_limit_that_cannot_be_met_is_reported():
    with pytest.raises(sr.SteadyError, match="No policy was found") as caught:
        sr.plan(ListedShop(), at_most={"lost": 0.25, "left": 2}, evaluation_steps=20_000)
    assert caught.value.policy is not None


def broken(state, level=0):
    return 1 // int(state["stock"])


@pytest.mark.parametrize(
    ("job", "cause"),
    [
        (lambda: sr.plan(Shop(), at_most={"late": 1}), "'late'.* are left, lost"),
        (lambda: sr.plan(PythonShop(), at_most={"lost": np.nan}), "finite"),
        (lambda: sr.plan(Shop(), sr.Lstd(), at_most={"lost": 1}), "no limits"),
        (lambda: sr.plan(Shop(), start=broken), "rule raised ZeroDivisionError.*'stock': 0"),
        (lambda: sr.learn(PythonShop(), steps=10**9, start=broken), "rule raised"),
        (lambda: sr.learn(Shop(), steps=10**9, start=lambda _: 11), "index from 0 to 10"),
        (lambda: sr.tune(Shop(), broken, level=(0, 3)), "rule raised"),
        (lambda: sr.tune(Shop(), top_up, levels=(0, 3)), "does not fit.*levels"),
        (lambda: sr.tune(Shop(), top_up, level=(3, 0)), "range of level"),
        (lambda: sr.tune(Shop(), lambda _, n: jnp.array(n), n=(11, 20)), "index from 0 to 10"),
    ],
)
def test_bad_input_is_named_before_any_long_work(job, cause):
    with pytest.raises(sr.SteadyError, match=cause):
        job()
