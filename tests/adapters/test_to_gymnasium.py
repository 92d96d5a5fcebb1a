"""Models as Gymnasium environments."""

import warnings
from contextlib import closing

import equinox as eqx
import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from gymnasium.vector.utils import iterate

import steadyrl as sr


class Stock(sr.NumpyModel):
    num_actions = 3
    objective = sr.Episodic(4)

    def reset(self, rng):
        return {"stock": 0, "prices": rng.random(2)}

    def allowed(self, observation):
        return [True, True, False]

    def step(self, rng, state, action):
        return sr.Step({"stock": state["stock"] + action, "prices": rng.random(2)}, action)


class Dial(sr.NumpyModel):
    action_bounds = (0.0, 0.1)
    objective = sr.Average()

    def reset(self, rng):
        return 0

    def step(self, rng, state, action):
        return sr.Step(0, action)


def started(model, **options):
    env = sr.to_gymnasium(model, **options)
    env.reset(seed=0)
    return env


@pytest.mark.parametrize("model", [Stock(), sr.problems.Cartpole()])
def test_models_pass_gymnasiums_checker(model):
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        check_env(sr.to_gymnasium(model), skip_render_check=True)


def test_an_exported_model_keeps_its_mask_and_its_limit():
    env = sr.to_gymnasium(Stock())
    mask = env.reset(seed=0)[1]["action_mask"]
    assert mask.tolist() == env.action_masks().tolist() == [1, 1, 0]
    env.action_space.seed(0)
    for given in None, mask, env.action_masks():
        assert {env.action_space.sample(mask=given) for _ in range(50)} == {0, 1}
    steps = [env.step(1) for _ in range(4)]
    assert [step[1:4] for step in steps] == [(1, False, False)] * 3 + [(1, False, True)]
    assert steps[-1][0]["stock"] == 4
    with pytest.raises(gym.error.ResetNeeded):
        env.step(0)


@pytest.mark.parametrize("fallback", [None, 2])
def test_a_forbidden_action_is_refused_and_the_episode_goes_on(fallback):
    env = started(Stock(), fallback=fallback)
    with pytest.raises(sr.SteadyError, match="action 2 is not allowed"):
        env.step(2)
    assert env.step(1)[0]["stock"] == 1


@pytest.mark.parametrize(("fallback", "taken"), [("nearest", 1), (0, 0)])
def test_a_fallback_replaces_only_forbidden_actions(fallback, taken):
    env = started(Stock(), fallback=fallback)
    _, reward, _, _, info = env.step(2)
    assert reward == info["action"] == taken
    assert env.step(1)[1] == 1


def test_continuous_actions_are_clipped_only_on_request():
    assert started(Dial()).step(np.float32(0.1))[1] == 0.1
    assert started(Dial(), fallback="nearest").step(0.5)[1] == 0.1
    with pytest.raises(sr.SteadyError, match="not allowed now"):
        started(Dial()).step(0.5)
    with pytest.raises(sr.SteadyError, match="is not an action"):
        started(Dial(), fallback="nearest").step(np.nan)


@pytest.mark.filterwarnings("ignore:os.fork")
@pytest.mark.parametrize("model", [Stock(), sr.problems.Cartpole()])
def test_forked_workers_step_as_this_process_does(model):
    here = sr.to_gymnasium(model)
    first = here.reset(seed=3)[0]
    second = here.step(1)[0]
    forked = gym.vector.AsyncVectorEnv([lambda: sr.to_gymnasium(model)], context="fork")
    try:
        forked.reset_async(seed=3)
        seen = [forked.reset_wait(timeout=120)[0]]
        forked.step_async(np.array([1]))
        seen.append(forked.step_wait(timeout=120)[0])
    finally:
        forked.close(terminate=True)
    for batch, own in zip(seen, (first, second), strict=True):
        np.testing.assert_equal(next(iterate(forked.observation_space, batch)), own)


@pytest.mark.filterwarnings("ignore:os.fork")
def test_a_model_whose_class_is_sent_by_value_keeps_its_parameters():
    class Price(eqx.Module):
        level: float = 1.0

    class Till(sr.Model):
        price: Price
        count: int = eqx.field(static=True, default=1)
        num_actions = 1
        objective = sr.Average()

        def reset(self, key):
            return 0

        def step(self, key, state, action):
            return sr.Step(state, self.price.level * self.count)

    forked = gym.vector.AsyncVectorEnv(
        [lambda: sr.to_gymnasium(Till(Price(9.0), 2))], context="fork"
    )
    with closing(forked):
        forked.reset(seed=0)
        assert forked.step(np.array([0]))[1].tolist() == [18]
