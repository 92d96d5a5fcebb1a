"""An interval covers the truth, or the result says that it has not settled."""

import jax
import numpy as np
import pytest

import steadyrl as sr
from benchmarks import coverage
from steadyrl.simulation.intervals import Estimate, Returns, heavy_tailed


def idle(_):
    return 0


@pytest.mark.parametrize(
    "name", ["overhaul-8760-noisy", "flip-1e-4", "plant-40000", "growth-1.04", *coverage.ORDINARY]
)
def test_a_known_value_is_covered(name):
    model, truth = (coverage.HARD | coverage.ORDINARY)[name]
    value = sr.evaluate(model, idle, steps=2**21)
    assert value.settled
    assert abs(value.mean - truth) < value.high - value.low < 0.3 * max(abs(truth), 1)


@pytest.mark.parametrize(
    ("model", "words"),
    [
        (coverage.Overhaul(1e6), "x is still drifting"),
        (coverage.Flip(3e-5), "still drifting"),
        (coverage.Queue(1.1), "rewards are still drifting"),
        (coverage.Pareto(1.1), "heavy a tail"),
        (coverage.Growth(1.06), "beyond the end"),
        (coverage.Plant(1e6, sr.Discounted(0.999999)), "beyond the end"),
    ],
)
def test_what_cannot_be_measured_has_no_interval(model, words):
    value = sr.evaluate(model, idle, steps=200_000)
    assert value.drifting and not value.settled and np.isnan(value.low)
    assert words in str(value)


def test_a_long_cycle_in_plain_python_is_covered_or_flagged():
    class Overhaul(sr.NumpyModel):
        num_actions = 1
        objective = sr.Average()

        def reset(self, rng):
            return 0

        def step(self, rng, clock, action):
            return sr.Step((clock + 1) % 250, 1 - 250 * (clock == 249))

    value = sr.evaluate(Overhaul(), idle, steps=10_000)
    assert value.drifting or value.low <= 0 <= value.high


def test_a_clock_that_counts_for_ever_keeps_the_interval_but_is_named():
    class Ticking(coverage.Process):
        def reset(self, key):
            return {"clock": 0}

        def step(self, key, state, action):
            return sr.Step({"clock": state["clock"] + 1}, jax.random.uniform(key))

    value = sr.evaluate(Ticking(), idle, steps=50_000)
    assert value.low < 0.5 < value.high
    assert "not settled: clock is still drifting" in str(value)


@pytest.mark.parametrize("aversion", [2, 3, 5])
def test_cake_eating_matches_its_closed_form(aversion):
    share = 1 - 0.95 ** (1 / aversion)

    class Cake(coverage.Process):
        objective = sr.Discounted(0.95)

        def reset(self, key):
            return 2.0

        def step(self, key, cake, action):
            return sr.Step(cake * (1 - share), (cake * share) ** (1 - aversion) / (1 - aversion))

    value = sr.evaluate(Cake(), idle, steps=5000)
    truth = share**-aversion * 2 ** (1 - aversion) / (1 - aversion)
    assert value.low <= truth <= value.high
    assert value.mean == pytest.approx(truth, rel=1e-4)


def test_an_event_seen_once_gets_poissons_interval():
    value = Estimate.of(Returns(np.eye(1, 10_000)[0] * 10_000, 10_000))
    assert value.high == pytest.approx(5.57, abs=0.15)


def test_a_sample_without_variation_says_what_it_could_miss():
    value = sr.evaluate(coverage.Rare(1e-9), idle, steps=300_000)
    assert "rarer than 1 in 100,000 steps" in str(value)


def test_only_heavy_tails_are_called_so():
    rng = np.random.default_rng(0)
    heavy = [heavy_tailed(rng.pareto(1.1, 20_000)) for _ in range(40)]
    light = [rng.normal(size=32), rng.exponential(size=1000), rng.random(1000) < 0.003]
    assert np.mean(heavy) > 0.9
    assert not any(heavy_tailed(1.0 * samples) for samples in light)


class Arms(sr.Model):
    """The second arm pays `gap` more. Each has noise of its own."""

    gap: float
    num_actions = 2
    objective = sr.Episodic(1)

    def reset(self, key):
        return 0

    def step(self, key, state, action):
        return sr.Step(state, self.gap * action + jax.random.normal(key, (2,))[action])


def test_compare_names_only_a_winner_that_it_has_shown():
    rules = {"first": idle, "second": lambda _: 1}
    assert sr.compare(Arms(0.3), rules, steps=2000).best == "second"
    tied = sr.compare(Arms(0.0), rules, steps=2000)
    assert tied.best is None
    assert "not shown to be better" in str(tied)


def test_policies_stay_paired_after_an_episode_ends_early():
    class Quitting(sr.Model):
        """Action 1 ends one episode in a hundred at once. All else is the same for both."""

        num_actions = 2
        objective = sr.Episodic(20)

        def reset(self, key):
            return jax.random.uniform(key)

        def step(self, key, luck, action):
            return sr.Step(luck, jax.random.normal(key), (action == 1) & (luck < 0.01))

    rules = {"stay": idle, "quit": lambda _: 1, "in Python": lambda luck: 1 if luck >= 0 else 0}
    values = sr.compare(Quitting(), rules, steps=100_000)
    stay, quit_, python = (values.returns[name].values for name in rules)
    assert np.mean(stay != quit_) < 0.02
    assert python == pytest.approx(quit_, abs=1e-4)
