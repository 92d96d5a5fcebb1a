"""Metrics, durations and trajectories."""

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from practice.models import (
    ListedPress,
    Press,
    PythonPress,
    PythonShop,
    press_optimum,
    press_value,
)

import steadyrl as sr
from examples.shop import Shop, exact_averages, top_up


def covers(estimate, truth):
    return abs(estimate.mean - truth) <= estimate.high - estimate.low + 1e-5 * abs(truth)


@pytest.mark.parametrize("model", [Shop(0.0), PythonShop(penalty=0.0)])
def test_metrics_have_intervals_and_paired_differences(model):
    def rule(level):
        return lambda state: (
            (level - state["stock"] - state["coming"] + jnp.array(0)).clip(0, 10)
            if isinstance(model, sr.Model)
            else min(max(level - sum(state.values()), 0), 10)
        )

    found = sr.compare(model, {level: rule(level) for level in (18, 19)}, steps=30_000)
    truths = [exact_averages(lambda states, s=s: top_up(states, s)) for s in (18, 19)]
    assert covers(found[18].metrics["lost"], truths[0][1])
    assert found[18].metrics["left"].mean == pytest.approx(-found[18].mean)
    gap = found.difference(18, 19).metrics["lost"]
    assert covers(gap, truths[0][1] - truths[1][1])
    assert gap.high - gap.low < (found[18].metrics["lost"].high - found[18].metrics["lost"].low) / 2
    assert "lost" in str(found)


class Toss(sr.Model):
    objective: object = sr.FiniteHorizon(4)
    hours: float = 1.0
    num_actions = 1

    def reset(self, key):
        return 0

    def step(self, key, state, action):
        heads = jax.random.bernoulli(key)
        return sr.Step(state, heads, duration=self.hours, metrics={"tails": ~heads})


def test_an_estimate_keeps_its_returns():
    value = sr.evaluate(Toss(), lambda _: 0, steps=40_000)
    assert np.bincount(value.returns.astype(int)) / value.episodes == pytest.approx(
        np.array([1, 4, 6, 4, 1]) / 16, abs=0.02
    )
    assert np.all(value.returns + value.metrics["tails"].returns == 4)


@pytest.mark.parametrize("hours", [0.02, 7.0])
def test_a_discount_is_per_unit_of_time_for_rewards_and_metrics(hours):
    value = sr.evaluate(Toss(sr.Discounted(0.9), hours), lambda _: 0, steps=400_000)
    assert value.settled
    assert value.mean + value.metrics["tails"].mean == pytest.approx(1 / (1 - 0.9**hours), 1e-3)


@pytest.mark.parametrize("model", [Press(), PythonPress()])
def test_an_average_is_per_unit_of_time(model):
    value = sr.evaluate(model, lambda wear: 2 * (wear >= 2), steps=50_000)
    assert covers(value, press_value([0, 0, 2, 2]))
    assert covers(value.metrics["down"], 10 / (10 + 2 / 0.3))


@pytest.mark.parametrize("discount", [1.0, 0.97])
def test_exact_finds_the_semi_markov_optimum(discount):
    model = ListedPress(sr.Discounted(discount) if discount < 1 else sr.Average())
    result = sr.plan(model, sr.Exact())
    assert result.value.mean == pytest.approx(press_optimum(discount), 1e-5)
    assert result.value.metrics["down"].episodes


@pytest.mark.filterwarnings("ignore:Some observations")
@pytest.mark.parametrize(
    "solve",
    [
        lambda: sr.plan(PythonPress(), budget=sr.Budget(calls=30_000)),
        lambda: sr.plan(Press(), sr.PairedGradient(), budget=sr.Budget(calls=400_000)),
        lambda: sr.learn(Press(), steps=40_000),
    ],
)
@pytest.mark.slow
def test_every_default_method_allows_for_durations(solve):
    assert press_value(solve().policy.act(range(4))) == pytest.approx(press_optimum(), 0.01)


class Tank(sr.Model):
    """Fill at a rate that falls with the level, or sell it all, which takes three hours."""

    objective: object = sr.Average()
    num_actions = 2

    def reset(self, key):
        return jax.random.uniform(key)

    def step(self, key, level, sells):
        filled = level + (10 - level) * jax.random.uniform(key, minval=0.019, maxval=0.021)
        return sr.Step(
            jnp.where(sells, 0, filled), sells * level, duration=jnp.where(sells, 3, 0.1)
        )


@pytest.mark.slow
def test_anchors_allow_for_durations():
    fills = np.arange(1, 300)
    best = np.max(10 * (1 - 0.98**fills) / (3 + 0.1 * fills))
    assert sr.plan(Tank(), sr.Lavier(effort=0)).value.mean == pytest.approx(best, 0.01)


@pytest.mark.parametrize(
    ("job", "cause"),
    [
        (lambda: sr.evaluate(Toss(hours=-1.0), lambda _: 0), "duration that is negative"),
        (lambda: sr.plan(Toss(hours=-1.0)), "duration that is negative"),
        (lambda: sr.learn(Toss(hours=-1.0), steps=10**9), "duration.*negative"),
        (lambda: sr.evaluate(Toss(sr.Average(), 0.0), lambda _: 0), "No time passes"),
        (lambda: sr.learn(PythonPress(), sr.OlPomdp(), steps=10**9), "published methods"),
        (lambda: sr.plan(Press(), sr.Lstd()), "published methods"),
    ],
)
def test_bad_durations_are_refused(job, cause):
    with pytest.raises(sr.SteadyError, match=cause):
        job()


def test_metrics_that_come_and_go_are_refused():
    class Fickle(PythonShop):
        def step(self, rng, state, action):
            return sr.Step(state, 0, metrics={"rare": 1} if rng.random() < 0.1 else None)

    with pytest.raises(sr.SteadyError, match=r"rare.* in every step"):
        sr.evaluate(Fickle(), lambda _: 0)


@pytest.mark.parametrize(("model", "episodes"), [(Shop(), 200), (PythonShop(), 3)])
def test_a_simulation_is_a_table_that_obeys_the_model(model, episodes):
    table = sr.simulate(model, top_up, episodes, steps=20)
    frame = pd.DataFrame(table)
    assert list(frame) == ["episode", "time", "coming", "stock", "action", "reward", "left", "lost"]
    assert frame.time.tolist() == list(range(20)) * episodes
    assert (frame.action == (18 - frame.stock - frame.coming).clip(0, 10)).all()
    later = frame.groupby("episode").shift(-1).dropna()
    assert (later.stock == (frame.left + frame.coming)[later.index]).all()
    assert [axes.get_ylabel() for axes in table.plot().axes] == list(frame)[2:]


def test_episodes_end_when_the_model_says():
    table = sr.simulate(sr.problems.Cartpole(), lambda _: 0, episodes=5)
    assert set(np.bincount(table["episode"])) <= set(range(8, 12))
