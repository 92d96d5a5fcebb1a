"""Simulating a POMDP, and planning over its beliefs."""

import numpy as np
import pytest

import steadyrl as sr
from steadyrl.simulation.environments import environment_of
from steadyrl.simulation.simulator import draw_seeds

# A prize lies behind one of two doors. Peeking costs 1 and is right four times in five.
DOORS = """\
discount: 1
states: left right done
actions: peek open-left open-right
observations: see-left see-right nothing
start: 0.5 0.5 0
T: peek identity
T: open-left : * : done 1
T: open-right : * : done 1
O: * : * : nothing 1
O: peek : left 0.8 0.2 0
O: peek : right 0.2 0.8 0
R: peek : * : * : * -1
R: open-left : left : * : * 10
R: open-right : right : * : * 10
"""


def read(tmp_path, text, **options):
    (tmp_path / "model.pomdp").write_text(text)
    return sr.read_pomdp(tmp_path / "model.pomdp", **options)


@pytest.fixture(scope="module")
def doors(tmp_path_factory):
    return sr.plan(read(tmp_path_factory.mktemp("doors"), DOORS, horizon=2), sr.Exact())


def test_rewards_follow_the_drawn_end_state_and_observation(tmp_path):
    text = """discount: 0.9 values: cost states: 2 actions: 1 observations: 3
        T: 0 : * 0.25 0.75   O: 0 : 0 0.5 0.5 0   O: 0 : 1 0.2 0.2 0.6
        R: 0 : *  1 2 3  4 5 6"""
    simulator = environment_of(read(tmp_path, text))
    seeds = draw_seeds(np.random.default_rng(0), 8000)
    steps = simulator.step(seeds, simulator.reset(seeds[::-1]), np.zeros(len(seeds), int))
    end, seen, _ = steps.states.T
    assert np.array_equal(-steps.rewards, 1 + 3 * end + seen)
    shares = np.bincount(-steps.rewards.astype(int) - 1) / len(seeds)
    assert shares == pytest.approx([0.125, 0.125, 0, 0.15, 0.15, 0.45], abs=0.02)


def test_the_plan_over_beliefs_has_the_optimal_value_on_the_pomdp_itself(doors):
    assert doors.value.mean == pytest.approx(-1 + 0.8 * 10)
    simulated = sr.evaluate(doors.model, doors.policy, steps=20_000)
    assert simulated.mean == pytest.approx(7, abs=0.15)
    assert simulated.low < simulated.high


def test_the_memory_is_the_belief(doors):
    actions, memory = doors.policy.step(None, [(-1, -1)] * 2, time=0)
    assert actions.tolist() == [0, 0]
    actions, memory = doors.policy.step(memory, [(0, 0), (1, 0)], time=1)
    assert memory == pytest.approx(np.array([[0.8, 0.2, 0], [0.2, 0.8, 0]]))
    assert actions.tolist() == [1, 2]


@pytest.mark.parametrize("percept", [(0, 1), (3, 0), (0, -1)])
def test_an_impossible_observation_is_refused(doors, percept):
    with pytest.raises(sr.SteadyError, match="cannot follow"):
        doors.policy.step(None, [percept], time=1)


def test_seeing_the_state_is_worth_more(tmp_path):
    model = read(tmp_path, DOORS, horizon=2, fully_observed=True)
    assert sr.plan(model, sr.Exact()).value.mean == 10


def test_too_many_states_for_beliefs_are_refused(tmp_path):
    text = "discount: 0.9 states: 2000 actions: 1 observations: 1 T: 0 identity O: 0 uniform"
    with pytest.raises(sr.SteadyError, match="fully_observed"):
        sr.plan(read(tmp_path, text))
