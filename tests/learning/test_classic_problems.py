"""The learning problems against Gymnasium, the C baseline and their known values."""

import math

import gymnasium
import jax
import jax.numpy as jnp
import numpy as np
import pytest

from steadyrl import problems
from steadyrl.learning.exact import ExactEvaluator
from steadyrl.simulation.environments import environment_of

KEY = jax.random.key(0)


@pytest.mark.parametrize(
    ("model", "name"),
    [
        (problems.Cartpole(), "CartPole-v1"),
        (problems.Acrobot(), "Acrobot-v1"),
        (problems.Pendulum(), "Pendulum-v1"),
    ],
)
def test_steps_match_gymnasium(model, name):
    env = gymnasium.make(name)
    assert env.spec.max_episode_steps == model.objective.max_steps
    env.action_space.seed(0)
    env.reset(seed=0)
    step, endings = jax.jit(lambda state, action: model.step(KEY, state, action)), 0
    for _ in range(1000):
        state, action = np.array(env.unwrapped.state), env.action_space.sample()
        if name == "Acrobot-v1":  # push with the elbow's swing, or it would never reach the line
            action = 2 * int(state[3] > 0)
        seen, reward, terminated, truncated, _ = env.step(action)
        ours = step(state, np.reshape(action, ()))
        features = getattr(model, "features", np.asarray)(ours.state)
        np.testing.assert_allclose(features, seen, atol=2e-4)
        assert ours.reward == pytest.approx(reward, abs=1e-4)
        assert ours.terminated == terminated
        if terminated or truncated:
            endings += 1
            env.reset()
    assert endings >= 5


def push_as_in_c(position, velocity, action):
    force = [5 if action & 1 else -5, 5 if action & 2 else -5]
    for _ in range(10):
        drag = 0.005 * math.hypot(*velocity)
        for k in range(2):
            velocity[k] += 0.01 * (force[k] - drag * velocity[k])
            position[k] += 0.01 * velocity[k]
            if not 1 <= position[k] <= 99:
                velocity[k] *= -0.9
                position[k] = min(max(position[k], 1), 99)


def test_the_puck_moves_and_bounces_as_in_the_baseline():
    model = problems.PuckWorld()
    step, state, bounces = jax.jit(model.step), model.reset(KEY), 0
    for time in range(300):
        position, velocity, action = state.position.tolist(), state.velocity.tolist(), time // 75
        push_as_in_c(position, velocity, action)
        bounces += np.abs(velocity - np.array(state.velocity)).max() > 2
        state, reward, _, truncated, *_ = step(KEY, state, jnp.array(action))
        np.testing.assert_allclose(state[:2], [position, velocity], atol=1e-3)
        assert reward == pytest.approx(-math.dist(position, state.target), abs=1e-3)
        assert truncated == (time == 299)
    assert bounces


@pytest.mark.parametrize(
    ("model", "optimum"), [(problems.ThreeState(), 0.8), (problems.ThreeStateHard(), 2.6)]
)
def test_three_state_optima(model, optimum):
    chain = ExactEvaluator.of(environment_of(model))
    values = [chain.value(np.eye(2)[list(actions)]) for actions in np.ndindex(2, 2, 2)]
    assert max(values) == pytest.approx(optimum, abs=1e-6)


def test_call_admission_has_its_known_values():
    chain = ExactEvaluator.of(environment_of(problems.CallAdmission()))
    cheap, occupancy = chain.view.features[:, 0], np.round(10 * chain.view.features[:, 3])
    rules = [np.where((cheap == 1) & (occupancy >= limit), 0, 1) for limit in range(6, 11)]
    values = [chain.value(np.eye(2)[rule]) for rule in rules]
    assert values[-1] == pytest.approx(0.78450, abs=1e-5)
    assert max(values) == pytest.approx(0.80466, abs=1e-5)


@pytest.mark.parametrize("model", [problems.ThreeStateHard(), problems.CallAdmission()])
def test_sampled_steps_follow_the_listed_outcomes(model):
    state = jax.tree.map(jnp.ones_like, model.reset(KEY))
    listed, chances = model.outcomes(state, jnp.array(1))
    drawn = jax.vmap(lambda key: model.step(key, state, jnp.array(1)))(jax.random.split(KEY, 20000))
    layout = environment_of(model).layout
    found = (layout.pack(drawn.state)[:, None] == layout.pack(listed.state)).all(-1).mean(0)
    np.testing.assert_allclose(found, chances, atol=0.012)
