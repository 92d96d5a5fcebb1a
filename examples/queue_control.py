"""One server, two queues, and a cost for switching between them. Which queue should it serve?"""

import jax
import jax.numpy as jnp

import steadyrl as sr


class TwoQueues(sr.Model):
    arrivals: tuple = (0.2, 0.25)
    services: tuple = (0.7, 0.5)
    holding: tuple = (2.0, 1.0)
    switching: float = 5.0
    room: int = 30

    num_actions = 2
    objective = sr.Average()

    def reset(self, key):
        return {"waiting": jnp.zeros(2, int), "server": 0}

    def step(self, key, state, action):
        arrival_key, service_key = jax.random.split(key)
        arrived = jax.random.bernoulli(arrival_key, jnp.array(self.arrivals))
        served = jax.random.bernoulli(service_key, jnp.array(self.services)[action])
        waiting = jnp.maximum(state["waiting"] - served * (jnp.arange(2) == action), 0)
        cost = state["waiting"] @ jnp.array(self.holding)
        cost += self.switching * (action != state["server"])
        after = {"waiting": jnp.minimum(waiting + arrived, self.room), "server": action}
        return sr.Step(after, -cost)


if __name__ == "__main__":
    model = TwoQueues()
    rules = {"plan": sr.plan(model).policy, "priority": lambda state: state["waiting"][0] == 0}
    print(sr.compare(model, rules))
