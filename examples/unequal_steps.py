"""Run a wearing press, patch it or overhaul it. Times differ, and profit is by the hour."""

from itertools import product

import jax
import jax.numpy as jnp
import numpy as np

import steadyrl as sr

HOURLY = np.array([10, 9, 7, 5, 2, 0])  # by wear
HOURS, BILLS, WEARS = np.array([1, 2, 12]), np.array([0, 6, 15]), 0.25


class Press(sr.Model):
    num_actions = 3
    action_values = ("run", "patch", "overhaul")
    objective = sr.Average()

    def reset(self, key):
        return 0

    def outcomes(self, wear, action):
        after = jnp.array([[wear, wear + 1], [wear - 1] * 2, [0, 0]])[action].clip(0, 5)
        profit = (action == 0) * jnp.array(HOURLY)[wear] - jnp.array(BILLS)[action]
        return sr.Step(after, profit, duration=jnp.array(HOURS)[action]), [1 - WEARS, WEARS]

    def step(self, key, wear, action):
        step, chances = self.outcomes(wear, action)
        return step._replace(state=jax.random.choice(key, step.state, p=jnp.array(chances)))


def hourly_profit(actions):
    """Of an action for each degree of wear, by renewal theory."""
    same, actions = np.eye(6), np.array(actions)
    running = (1 - WEARS) * same + WEARS * same[[1, 2, 3, 4, 5, 5]]
    chain = np.choose(actions[:, None], [running, same[[0, 0, 1, 2, 3, 4]], same[[0] * 6]])
    visits = np.linalg.matrix_power((chain + same) / 2, 4096)[0]
    return visits @ ((actions == 0) * HOURLY - BILLS[actions]) / (visits @ HOURS[actions])


OPTIMUM = max(map(hourly_profit, product(range(3), repeat=6)))

if __name__ == "__main__":
    result = sr.plan(Press(), sr.Exact())
    print("planned:", result.value, result.policy.act(range(6)))
    print(f"the best of all 729 policies: {OPTIMUM:.4f}")
