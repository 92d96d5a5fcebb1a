"""A shop that several examples share, and exact answers for it that owe nothing to SteadyRL."""

import jax
import jax.numpy as jnp
import numpy as np
from scipy import optimize, stats

import steadyrl as sr

DEMANDS = stats.poisson.pmf(np.arange(40), 5)
STOCK, COMING = np.divmod(np.arange(31 * 11), 11)  # every state


class Shop(sr.Model):
    """Orders take two periods. It pays 1 for a unit left over, and `penalty` for a lost sale."""

    penalty: float = 4.0
    num_actions = 11
    objective = sr.Average()

    def reset(self, key):
        return {"stock": 0, "coming": 0}

    def step(self, key, state, order):
        return self.period(jnp, state, order, jax.random.poisson(key, 5.0))

    def period(self, xp, state, order, demand):
        left, lost = xp.maximum(state["stock"] - demand, 0), xp.maximum(demand - state["stock"], 0)
        after = {"stock": xp.minimum(left + state["coming"], 30), "coming": order + 0 * left}
        return sr.Step(after, -left - self.penalty * lost, metrics={"lost": lost, "left": left})


def top_up(state, level=18, cap=10):
    return jnp.clip(level - state["stock"] - state["coming"], 0, cap)


def tables():
    """Transitions by (state, order, next), and each state's expected stock left and sales lost."""
    net = STOCK[:, None] - np.arange(len(DEMANDS))
    after, moves = np.minimum(net.clip(0) + COMING[:, None], 30), np.zeros((len(net), 11, len(net)))
    for order in range(11):
        np.add.at(moves[:, order], (np.arange(len(net))[:, None], 11 * after + order), DEMANDS)
    return moves, net.clip(0) @ DEMANDS, (-net).clip(0) @ DEMANDS


def exact_averages(act):
    """The stock left and the sales lost in a period, under a function of a batch of states."""
    (moves, left, lost), orders = tables(), act({"stock": STOCK, "coming": COMING})
    chain = moves[np.arange(len(left)), orders]
    shares = np.linalg.matrix_power((chain + np.eye(len(left))) / 2, 512)[0]
    return shares @ left, shares @ lost


def exact_cost(act):
    return np.dot([1, 4], exact_averages(act))


def least_cost(penalty=4, most_lost=5):
    """By a linear program over how often each order is placed in each state; and its dual."""
    moves, left, lost = tables()
    flow = np.repeat(np.eye(len(left)), 11, 0).T - moves.reshape(-1, len(left)).T
    equalities = np.vstack([flow, np.ones(flow.shape[1])]), np.eye(len(left) + 1)[-1]
    costs, losses = np.repeat([left + penalty * lost, lost], 11, 1)
    found = optimize.linprog(costs, losses[None], [most_lost], *equalities)
    return found.fun, -found.ineqlin.marginals[0]
