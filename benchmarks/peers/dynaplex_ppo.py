"""DynaPlex's PPO on lost sales, tuned for speed. Its documented settings do far worse."""

import tempfile
from functools import partial

from dynaplex.algorithms.ppo import PPO, PPOConfig
from dynaplex.nn import MLP

from .dynaplex_model import Standardised, lost_sales, orders
from .entrant import enter, offer

HIDDEN = (32, 32)
SETTINGS = {
    "total_timesteps": 4_000_000,
    "num_envs": 2048,
    "num_steps": 32,
    "minibatch_size": 2048,
    "update_epochs": 2,
    "lr": 5e-3,
    "gamma": 0.97,
    "ent_coef": 0.003,
    "vf_coef": 0.01,
    "clip_vloss": False,
    "critic_hidden": HIDDEN,
    "eval_interval": 5,
}


class Offering(PPO):
    """Offers its policy in the place of its own evaluations."""

    def _assess(self, actor):
        offer(partial(orders, self._agent_from_state(actor.state_dict(), {})))


def solve(problem, seed, lead_time):
    with tempfile.TemporaryDirectory() as folder:
        given = {"features": Standardised, "network": MLP(HIDDEN), "root": folder, "verbose": False}
        agent = Offering(lost_sales(lead_time), config=PPOConfig(**SETTINGS, seed=seed), **given)
        offer(partial(orders, agent.train()), SETTINGS["total_timesteps"], last=True)


if __name__ == "__main__":
    enter(solve)
