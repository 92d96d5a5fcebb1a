"""Stable-Baselines3's PPO, with the settings of RL Baselines3 Zoo for each environment."""

import torch
from stable_baselines3 import PPO
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import VecNormalize

from .entrant import enter, offer


def cartpole(seed):
    agent = PPO(
        "MlpPolicy",
        make_vec_env("CartPole-v1", 8, seed),
        n_steps=32,
        batch_size=256,
        n_epochs=20,
        gamma=0.98,
        gae_lambda=0.8,
        learning_rate=lambda left: 1e-3 * left,
        clip_range=lambda left: 0.2 * left,
        seed=seed,
    )
    return agent, 100_000, lambda observations: observations


def acrobot(seed):
    envs = VecNormalize(make_vec_env("Acrobot-v1", 16, seed))
    agent = PPO("MlpPolicy", envs, n_steps=256, n_epochs=4, gae_lambda=0.94, seed=seed)
    return agent, 1_000_000, envs.normalize_obs


class Offering(BaseCallback):
    """Offers the policy after the first update past each multiple of `every` steps."""

    def __init__(self, act, every):
        super().__init__()
        self.act, self.every, self.offers = act, every, 0

    def _on_rollout_start(self):
        if (due := self.model.num_timesteps // self.every) > self.offers:
            self.offers = due
            offer(self.act, self.model.num_timesteps)

    def _on_step(self):
        return True


def solve(problem, seed, environment, every):
    # Networks this small only lose by threads.
    torch.set_num_threads(1)
    agent, steps, scaled = {"cartpole": cartpole, "acrobot": acrobot}[problem](seed)

    def act(observations, _):
        return agent.predict(scaled(observations), deterministic=True)[0]

    agent.learn(steps, Offering(act, every))
    offer(act, agent.num_timesteps, last=True)


if __name__ == "__main__":
    enter(solve)
