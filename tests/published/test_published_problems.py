import numpy as np
import pytest

import steadyrl as sr
from steadyrl.problems import BanditChain, Chain, TwoState


def covers(estimate, value):
    """Within twice the 95% margin."""
    return abs(estimate.mean - value) <= estimate.high - estimate.low


def test_the_chain_has_the_reference_value():
    assert Chain().action_features(np.array([0]), 0)[0, :, 0].max() == pytest.approx(
        0.3958, abs=5e-5
    )


def test_the_loss_of_staying_left_is_all_but_the_small_rewards():
    assert Chain().loss(lambda states, time: 0 * states) == pytest.approx(0.3958 - 0.1, abs=5e-5)


@pytest.mark.parametrize("action", [0, 1])
def test_the_chain_simulates_what_its_tables_say(action):
    chain = Chain(length=5)
    best = chain.action_features(np.array([0]), 0)[0, :, 0].max()
    value = best - chain.loss(lambda states, time: np.full(len(states), action))
    assert covers(sr.evaluate(chain, lambda state: action), value)


def test_two_state_episodes_are_worth_nothing_and_end_at_the_stated_rate():
    estimate = sr.evaluate(TwoState(), lambda state: 0)
    assert covers(estimate, 0)
    length = 1 + (1 - 0.99**49) / 0.01
    assert estimate.steps / estimate.episodes == pytest.approx(length, rel=0.02)


def test_the_bandits_pay_unit_noise_and_leaving_pays_ten():
    model = BanditChain(bandits=4)
    assert sr.evaluate(model, lambda state: model.left, steps=1000).mean == 10
    entered = sr.evaluate(model, lambda state: model.right, steps=100_000)
    assert covers(entered, 0)
    deviation = (entered.high - entered.mean) / 1.96 * np.sqrt(entered.episodes)
    assert deviation == pytest.approx(2, rel=0.03)


@pytest.mark.parametrize(("amplification", "anchors"), [(1.05, 8), (1.2, 4), (1.5, 2)])
def test_greedy_anchors_on_the_circle(amplification, anchors):
    circle = BanditChain().action_features(np.array([1]), 1)[0]
    assert len(sr.greedy_anchors(circle, amplification)) == anchors
