"""Small problems with known answers, in JAX and in plain Python."""

import itertools

import jax
import jax.numpy as jnp
import numpy as np
from scipy import stats
from scipy.optimize import linprog

import steadyrl as sr

DEMANDS = stats.poisson.pmf(np.arange(40), 5)


class Shop(sr.Model):
    """Lost sales with lead time 2. It pays for holding, and any penalty for a lost sale."""

    penalty: float = 0.0
    num_actions = 11
    objective = sr.Average()

    def reset(self, key):
        return {"stock": 0, "coming": 0}

    def step(self, key, state, action):
        return self.period(jnp, state, action, jax.random.poisson(key, 5.0))

    def period(self, xp, state, action, demand):
        left, lost = xp.maximum(state["stock"] - demand, 0), xp.maximum(demand - state["stock"], 0)
        after = {"stock": xp.minimum(left + state["coming"], 30), "coming": action + 0 * left}
        return sr.Step(after, -left - self.penalty * lost, metrics={"lost": lost, "left": left})


class ListedShop(Shop):
    def outcomes(self, state, action):
        return self.period(jnp, state, action, jnp.arange(len(DEMANDS))), DEMANDS


class PythonShop(sr.NumpyModel):
    penalty, num_actions, objective = 0.0, 11, sr.Average()

    def reset(self, rng):
        return {"stock": 0, "coming": 0}

    def step(self, rng, state, action):
        return Shop.period(self, np, state, action, rng.poisson(5))


def top_up(state, level=18, cap=10):
    return jnp.clip(level - state["stock"] - state["coming"], 0, cap)


def shop_tables():
    """Transitions by (state, order, next), and each state's expected stock left and sales lost."""
    stock, coming = np.divmod(np.arange(31 * 11), 11)
    net = stock[:, None] - np.arange(len(DEMANDS))
    after, moves = np.minimum(net.clip(0) + coming[:, None], 30), np.zeros((len(net), 11, len(net)))
    for order in range(11):
        np.add.at(moves[:, order], (np.arange(len(net))[:, None], 11 * after + order), DEMANDS)
    return moves, net.clip(0) @ DEMANDS, (-net).clip(0) @ DEMANDS


def shop_averages(orders):
    """The exact stock left and sales lost, given a function from (stock, coming) to orders."""
    moves, left, lost = shop_tables()
    chain = moves[np.arange(len(left)), orders(*np.divmod(np.arange(len(left)), 11))]
    shares = np.linalg.matrix_power((chain + np.eye(len(left))) / 2, 512)[0]
    return shares @ left, shares @ lost


def shop_program(most_lost):
    """The least stock left, by a linear program over visits, and the price of the limit."""
    moves, left, lost = shop_tables()
    flow = np.repeat(np.eye(len(left)), 11, 0).T - moves.reshape(-1, len(left)).T
    equalities = np.vstack([flow, np.ones(flow.shape[1])]), np.eye(len(left) + 1)[-1]
    found = linprog(np.repeat(left, 11), np.repeat(lost, 11)[None], [most_lost], *equalities)
    return found.fun, -found.ineqlin.marginals[0]


RATES, HOURS, COSTS = np.array([9.0, 8, 5, 1]), np.array([1.0, 2, 10]), np.array([0.0, 5, 8])


class Press(sr.Model):
    """Run a wearing press, patch it, or overhaul it, which is cheap but takes long."""

    objective: object = sr.Average()
    num_actions = 3

    def reset(self, key):
        return 0

    def starts(self):
        return np.array([0]), np.array([1.0])

    def step(self, key, wear, action):
        return self.period(jnp, wear, action, jax.random.uniform(key) < 0.3)

    def period(self, xp, wear, action, wears):
        worn = xp.minimum(wear + wears, 3)
        after = xp.where(action == 0, worn, xp.where(action == 1, xp.maximum(wear - 1, 0), 0))
        reward = (action == 0) * xp.asarray(RATES)[wear] - xp.asarray(COSTS)[action]
        hours = xp.asarray(HOURS)[action]
        return sr.Step(after, reward, duration=hours, metrics={"down": (action > 0) * hours})


class ListedPress(Press):
    def outcomes(self, wear, action):
        return self.period(jnp, wear, action, jnp.array([0, 1])), jnp.array([0.7, 0.3])


class PythonPress(sr.NumpyModel):
    num_actions, objective = 3, sr.Average()

    def reset(self, rng):
        return 0

    def step(self, rng, wear, action):
        return Press.period(self, np, wear, action, rng.random() < 0.3)


def press_value(actions, discount=1.0):
    """From no wear: per hour, or discounted by the hour."""
    chain, rewards, hours = np.zeros((4, 4)), np.zeros(4), HOURS[list(actions)]
    for (wear, action), (wears, chance) in itertools.product(
        enumerate(actions), [(0, 0.7), (1, 0.3)]
    ):
        step = Press.period(None, np, wear, action, wears)
        chain[wear, step.state] += chance
        rewards[wear] = step.reward
    if discount < 1:
        return np.linalg.solve(np.eye(4) - discount ** hours[:, None] * chain, rewards)[0]
    shares = np.linalg.matrix_power((chain + np.eye(4)) / 2, 4096)[0]
    return shares @ rewards / (shares @ hours)


def press_optimum(discount=1.0):
    return max(press_value(plan, discount) for plan in itertools.product(range(3), repeat=4))
