"""A machine wears, and on rare occasions fails at great cost. When should it be serviced?"""

import jax
import jax.numpy as jnp

import steadyrl as sr


class Machine(sr.Model):
    worst: int = 40
    failure_cost: float = 2000.0

    num_actions = 3
    action_values = ("run", "repair", "replace")
    objective = sr.Discounted(0.99)

    def reset(self, key):
        return 0

    def step(self, key, wear, action):
        wear_key, failure_key = jax.random.split(key)
        wear = jnp.array([wear, wear // 2, 0])[action]
        fails = jax.random.uniform(failure_key) < 0.0002 + 0.02 * (wear / self.worst) ** 2
        cost = jnp.array([0, 25, 60])[action] + 0.1 * wear + self.failure_cost * fails
        worn = jnp.minimum(wear + jax.random.randint(wear_key, (), 0, 3), self.worst)
        return sr.Step(jnp.where(fails, 0, worn), -cost)


if __name__ == "__main__":
    result = sr.plan(Machine())
    print(result.value)
    print("actions by wear:", result.policy.act(jnp.arange(20)))
