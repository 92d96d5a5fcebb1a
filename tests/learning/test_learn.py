"""`learn` and its default learner, on problems whose answers are known."""

from dataclasses import replace

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import steadyrl as sr
from benchmarks.textbook import CostlyCar, Delayed, SlowRepair
from steadyrl.learning.history import marks
from steadyrl.learning.novelty import Novelty
from steadyrl.learning.training import Training
from steadyrl.networks.experience import Interface, Seen, Tick
from steadyrl.simulation.environments import environment_of

# A linear default learner has all the same parts, and compiles sooner.
LINEAR = sr.SmdActorCritic(hidden=())


class Ticker(sr.NumpyModel):
    """One state, one action and a constant reward, cut every five steps."""

    num_actions = 1
    objective = sr.Discounted(0.9)
    reward, ending = 1.0, "truncated"

    def reset(self, rng):
        return 0

    def features(self, observation):
        return [7.0]

    def step(self, rng, state, action):
        return sr.Step(state + 1, self.reward, **{self.ending: state == 4})


class TwoRooms(Ticker):
    """Pays 0 and then 1 for ever, so the restart is worth less than where the cut falls."""

    def features(self, observation):
        return [min(observation, 1)]

    def step(self, rng, state, action):
        return sr.Step(state + 1, min(state, 1), truncated=state == 4)


def trained(model, method, steps, seed=0):
    training = Training(environment_of(model), method, steps, 1)
    group = training.start(seed, [0])
    while group.blocks < training.blocks:
        group = training.advance(group)
    return group


def critic_values(group, inputs):
    return group.runs.learner.nets.height(Seen(np.array([inputs], float), np.zeros((0, 1))))


@pytest.mark.parametrize(
    ("model", "inputs", "values"),
    [
        (Ticker(), [7], [10]),
        (Ticker(reward=0.0), [7], [0]),
        (TwoRooms(), [0, 1], [9, 10]),
    ],
)
def test_the_critic_bootstraps_through_truncation(model, inputs, values):
    group = trained(model, LINEAR, 6000)
    np.testing.assert_allclose(critic_values(group, inputs), values, atol=0.15)
    assert all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(group.runs.learner))


def test_the_critic_does_not_bootstrap_through_termination():
    group = trained(Ticker(ending="terminated"), LINEAR, 6000)
    # It cannot tell the five steps apart. Their returns average 2.63, and one-step TD gives 3.57.
    assert 2.5 < critic_values(group, [7])[0] < 3.6


class Echo(sr.NumpyModel):
    """Shows a cue once, and ten steps later pays for repeating it."""

    num_actions = 2
    objective = sr.Episodic(11)
    hidden_state = True

    def reset(self, rng):
        return int(rng.integers(2)), 0

    def observe(self, state):
        return (2 * state[0] - 1) * (state[1] == 0)

    def step(self, rng, state, action):
        cue, time = state
        return sr.Step((cue, time + 1), float(time == 10 and action == cue), time == 10)


def test_memory_carries_a_cue():
    policy = sr.learn(Echo(), LINEAR, steps=10_000).policy
    with pytest.raises(sr.SteadyError, match="memory"):
        policy.act([1])
    memory = policy.initial_memory(2)
    for observations in [[-1, 1]] + [[0, 0]] * 10:
        actions, memory = policy.step(memory, observations)
    assert actions.tolist() == [0, 1]


class Secretary(sr.Model):
    """Take one of five uniform offers. Action 2 would pay best, and is never allowed."""

    num_actions = 3
    objective = sr.FiniteHorizon(5)
    scale: np.ndarray

    def reset(self, key):
        return jax.random.uniform(key)

    def features(self, offer):
        return offer / self.scale

    def allowed(self, offer):
        return jnp.array([True, True, False])

    def step(self, key, offer, action):
        reward = self.scale * jnp.array([0, offer, jnp.nan])[action]
        return sr.Step(jnp.where(action == 1, jnp.nan, self.reset(key)), reward, action == 1)


@pytest.mark.parametrize("scale", [1e-4, 1e4])
def test_stages_and_masks_at_any_scale(scale):
    best = 0.0
    for _ in range(5):
        best = (1 + best**2) / 2
    result = sr.learn(Secretary(np.array(scale)), steps=30_000)
    assert result.value.mean / scale == pytest.approx(best, rel=0.015)
    assert [result.policy.act([0.4], time)[0] for time in (0, 4)] == [0, 1]
    assert result.policy.probabilities([0.4], 0)[0, 2] == 0
    with pytest.raises(sr.SteadyError, match="stage"):
        result.policy.act([0.4])
    offers = np.linspace(0, 1, 21)
    assert [result.policy(offer, 2) for offer in offers] == result.policy.act(offers, 2).tolist()
    if scale < 1:
        with pytest.raises(sr.SteadyError, match="features that are not finite"):
            result.policy.act([1e35], 0)


def test_a_run_depends_on_neither_its_chunks_nor_the_other_runs():
    model = Secretary(np.array(1.0))
    together = sr.learn(model, steps=2000, runs=3, seed=5)
    training = Training(environment_of(model), sr.SmdActorCritic(), 2000, 1)
    whole = training.start(5, [2])
    runs, _ = training.driver.advance(whole.runs, 0, training.blocks)
    alone = training.driver.read(runs)[0][0].network.output[0]
    np.testing.assert_array_equal(alone, together.policies[2].network.output)
    assert not np.array_equal(alone, together.policies[1].network.output)
    assert together.samples == 6000


def test_learning_goes_on_past_two_to_the_31_steps():
    training = Training(
        environment_of(Secretary(np.array(1.0))), sr.OlPomdp(0.0), 2**32 + 40_000, 1
    )
    group = replace(training.start(0, [0]), blocks=training.blocks - 40_000)
    while group.blocks < training.blocks:
        group = training.advance(group)
    assert group.history[-1].steps == 2**32 + 40_000
    # The first policy takes an offer about at random.
    assert group.history[-1].mean == pytest.approx((1 - 2**-5) / 2, abs=0.02)


@pytest.mark.parametrize(
    ("model", "steps"), [(Delayed(), 300_000), (SlowRepair(), 200_000)], ids=["reward", "cost"]
)
@pytest.mark.slow
def test_no_hidden_discount_loses_what_comes_late(model, steps):
    first = model.reset(None)
    assert sr.learn(model, steps=steps).policy(first) == model.best(first)


@pytest.mark.slow
def test_a_small_cost_of_acting_does_not_hide_a_far_goal():
    assert sr.learn(CostlyCar(), steps=150_000).value.mean > 80


@pytest.mark.parametrize("persistent", [False, True])
def test_novelty_pays_only_where_rewards_do_not_persist_however_heavy_their_tail(persistent):
    noise = np.random.default_rng(0).normal(size=(2, 25, 32))
    rewards = -np.exp(3 * (noise[0] + persistent * noise[1].cumsum(0)))
    ticks = Tick(*[None] * 9)._replace(reward=rewards, terminal=rewards > 0)
    interface = Interface(sr.Average(), None, 1)
    novelty = Novelty.unknown().including(interface, ticks, rewards.size)
    assert (novelty.bonus(np.ones(1), np.float32(0)).item() == 0) == persistent


class Fading(sr.SmdActorCritic):
    """Learns its rewards upside down in the second half of a run."""

    def update(self, interface, state, block, clock):
        rewards = block.ticks.reward * jnp.where(clock.steps > clock.total / 2, -10, 1)
        return super().update(
            interface, state, block._replace(ticks=block.ticks._replace(reward=rewards)), clock
        )


def test_a_run_that_collapses_hands_over_its_best():
    result = sr.learn(Aim(), Fading(hidden=()), steps=40_000)
    values = [snapshot.mean for snapshot in result.history]
    assert values[-1] < 0 < 0.8 < result.value.mean


def test_history_grows_with_the_logarithm_of_the_steps():
    assert marks(1000, 1)[-11:] == [100, 130, 160, 200, 250, 320, 400, 500, 630, 790, 1000]
    assert len(marks(10**9, 200)) < 100


class Aim(sr.Model):
    """A two-dimensional action, of which the second part would like to pass its bound."""

    action_bounds = (np.array([0.0, -1.0]), np.array([10.0, 1.0]))
    objective = sr.Average()

    def reset(self, key):
        return jax.random.uniform(key, minval=4, maxval=6)

    def step(self, key, target, action):
        return sr.Step(target, action[1] - (action[0] - target) ** 2 / 10, True)


@pytest.mark.slow
def test_continuous_actions_find_an_inner_optimum_and_a_bound():
    actions = sr.learn(Aim(), LINEAR, steps=200_000).policy.act([4.0, 6.0])
    np.testing.assert_allclose(actions, [[4, 1], [6, 1]], atol=0.15)


@pytest.mark.slow
def test_gains_rise_from_a_tiny_start_and_the_policy_then_stays_put():
    result = sr.learn(sr.problems.ThreeStateHard(), sr.SmdActorCritic(gain=1e-6), steps=200_000)
    assert result.exact
    assert result.value.mean == pytest.approx(2.6)
    assert all(snapshot.mean > 2.55 for snapshot in result.history if snapshot.steps >= 130_000)
    assert min(result.history[-1].gains[0, 1], result.history[-1].critic_gains[0, 1]) > 1e-5


class Faulty(sr.Model):
    num_actions = 2
    objective = sr.Average()
    spoiled: np.ndarray  # added to the reward and the state at step 70

    def reset(self, key):
        return jnp.zeros(())

    def step(self, key, state, action):
        reward, after = jnp.where(state == 69, self.spoiled, 0)
        return sr.Step(state + 1 + after, action + reward)


class FaultyInPython(sr.NumpyModel):
    num_actions = 2
    objective = sr.Average()

    def reset(self, rng):
        return 0.0

    def step(self, rng, state, action):
        return sr.Step(state + 1, np.inf if state == 69 else action)


@pytest.mark.parametrize(
    ("model", "cause"),
    [
        (Faulty(np.array([np.nan, 0])), "reward"),
        (Faulty(np.array([0, np.inf])), "observation"),
        (FaultyInPython(), "reward"),
    ],
)
def test_a_fault_names_its_step_and_keeps_the_last_good_policy(model, cause):
    with pytest.raises(sr.LearningError, match=f"step 70 of run 0.*{cause}") as caught:
        sr.learn(model, sr.OlPomdp(0.1, trace_decay=0), steps=1000)
    assert caught.value.policy.probabilities([50.0])[0, 1] > 0.6


class Lottery(sr.Model):
    """About half of the runs are paid enough to overflow their parameters."""

    num_actions = 2
    objective = sr.Average()

    def reset(self, key):
        return jnp.where(jax.random.bernoulli(key), 3e38, 1.0)

    def features(self, observation):
        return jnp.ones(1)

    def step(self, key, prize, action):
        return sr.Step(prize, prize * action)


def test_diverged_runs_are_flagged_and_the_others_go_on():
    method = sr.OlPomdp(10.0, network=eqx.nn.Linear(1, 2, key=jax.random.key(0)), trace_decay=0)
    with pytest.warns(RuntimeWarning, match="runs diverged"):
        result = sr.learn(Lottery(), method, steps=100, runs=8)
    assert 0 < result.diverged.sum() < 8
    np.testing.assert_array_equal(np.isnan(result.history[-1].values), result.diverged)
    assert result.history[-1].mean == 1
    assert all(np.isfinite(policy.network.weight).all() for policy in result.policies)
    assert result.policy.act([1.0]) == 1
    assert "diverged" in result.plot().get_suptitle()


@pytest.mark.parametrize(
    "wrong", [{"steps": 0}, {"steps": 1.5}, {"steps": 1e12}, {"runs": 0}, {"method": sr.Lavier()}]
)
def test_wrong_arguments_are_refused(wrong):
    with pytest.raises(sr.SteadyError):
        sr.learn(Ticker(), **{"steps": 10} | wrong)
