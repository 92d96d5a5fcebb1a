"""Exact values of policies, and optima, from NumPy transcriptions that share no code with SteadyRL.

A chain lists, for a batch of integer states and actions, every next state with its probability and
reward. Continuous variables live on fine grids.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse, stats

from benchmarks.newcomers import LAKE


class Chain:
    discount = 1.0  # 1 without a horizon means average reward
    horizon = None

    def observe(self, states):
        return states

    def permitted(self, states, action):
        return np.ones(len(states), bool)

    def value(self, policy):
        """The exact value of a policy from the first state."""
        if self.horizon:
            states, moves = self.explore(self.every_action)
            return self.backward(moves, lambda t: policy.act(self.observe(states), t))
        _, [(flow, rewards)] = self.explore(lambda states: [policy.act(self.observe(states))])
        return self.iterate([(flow, rewards)])

    def optimum(self):
        _, moves = self.explore(self.every_action)
        return self.backward(moves) if self.horizon else self.iterate(moves)

    def every_action(self, states):
        return [np.full(len(states), action) for action in range(self.actions)]

    def explore(self, choices):
        """The states that some choices of action reach, and each choice's matrix and rewards."""
        code = lambda states: states @ 512 ** np.arange(len(self.start), dtype=np.int64)  # noqa: E731
        frontier, layers, steps = np.array([self.start]), [], []
        while len(frontier):
            if frontier.max() >= 512:
                raise OverflowError("the policy lets the state run away")
            layers.append(frontier)
            steps.append([])
            reached = []
            for actions in choices(frontier):
                after, chances, rewards, goes = self.moves(frontier, actions)
                fine = self.permitted(frontier, actions)
                chances = np.broadcast_to(chances, after.shape[:2])
                live = (chances * goes > 1e-14) & fine[:, None]
                mean = np.where(fine, (chances * rewards).sum(1), -np.inf)
                steps[-1].append((live.sum(1), code(after[live]), chances[live], mean))
                reached.append(after[live][np.unique(steps[-1][-1][1], return_index=True)[1]])
            reached = np.vstack(reached)
            codes, first = np.unique(code(reached), return_index=True)
            frontier = reached[first[~np.isin(codes, code(np.vstack(layers)))]]
        states = np.vstack(layers)
        order = np.argsort(code(states))
        moves = []
        for choice in zip(*steps, strict=True):
            counts, codes, chances, rewards = map(np.concatenate, zip(*choice, strict=True))
            columns = order[np.searchsorted(code(states), codes, sorter=order)]
            rows = np.append(0, np.cumsum(counts))
            moves.append((sparse.csr_array((chances, columns, rows), (len(states),) * 2), rewards))
        return states, moves

    def backup(self, moves, values):
        return np.array([rewards + self.discount * (flow @ values) for flow, rewards in moves])

    def backward(self, moves, act=None):
        values = np.zeros(len(moves[0][1]))
        for t in reversed(range(self.horizon)):
            q = self.backup(moves, values)
            values = q.max(0) if act is None else q[act(t), np.arange(len(values))]
        return values[0]

    def iterate(self, moves):
        values = np.zeros(len(moves[0][1]))
        for _ in range(200_000):
            change = self.backup(moves, values).max(0) - values
            if self.discount == 1 and np.ptp(change) < 1e-6:
                return change[0]
            if self.discount < 1 and np.abs(change).max() < 1e-9 * (1 + np.abs(values).max()):
                return values[0]
            values += change if self.discount < 1 else 0.8 * change
        raise RuntimeError("the oracle did not converge")


@dataclass
class LostSalesChain(Chain):
    lead_time: int
    penalty: float = 4
    demand: str = "poisson"

    def __post_init__(self):
        self.start = [0] * self.lead_time

    def moves(self, states, orders):
        law = stats.poisson(5) if self.demand == "poisson" else stats.geom(1 / 6, loc=-1)
        stock, demands = states[:, :1], np.arange(states[:, 0].max() + 1)
        # Demands of the whole stock or more are one outcome.
        chances = np.where(demands < stock, law.pmf(demands), 0)
        chances += (demands == stock) * law.sf(stock - 1)
        left = np.maximum(stock - demands, 0)
        held = (chances * left).sum(1, keepdims=True)
        after = np.repeat(np.column_stack([states[:, 1:], orders])[:, None], len(demands), 1)
        after[..., 0] += left
        return after, chances, -held - self.penalty * (5 - stock + held), True


@dataclass
class PerishableChain(Chain):
    life: int
    issuing: str
    discount = 0.99

    def __post_init__(self):
        self.start = [0] * self.life

    def moves(self, states, orders):
        chances = np.diff(stats.gamma(4).cdf(np.arange(30) + 0.5), prepend=0, append=1)
        unmet = np.tile(np.arange(31), (len(states), 1))
        left = np.repeat(states[:, None], 31, 1)
        for age in range(self.life) if self.issuing == "lifo" else reversed(range(self.life)):
            taken = np.minimum(left[..., age], unmet)
            left[..., age] -= taken
            unmet -= taken
        costs = 3 * orders[:, None] + 5 * unmet + 7 * left[..., -1] + left[..., :-1].sum(2)
        after = np.roll(left, 1, 2)
        after[..., 0] = orders[:, None]
        return after, chances, -costs, True


class QueueChain(Chain):
    start, actions = (0, 0, 0), 2

    def __init__(self, model):
        self.model = model

    def observe(self, states):
        return {"waiting": states[:, :2], "server": states[:, 2]}

    def moves(self, states, actions):
        model, events = self.model, np.indices((2, 2, 2)).reshape(3, -1).T
        rates = np.column_stack(
            [np.tile(model.arrivals, (len(states), 1)), np.take(model.services, actions)]
        )
        chances = np.where(events, rates[:, None], 1 - rates[:, None]).prod(2)
        served = events[:, 2:] * np.eye(2, dtype=int)[actions][:, None]
        waiting = np.minimum(
            np.maximum(states[:, None, :2] - served, 0) + events[:, :2], model.room
        )
        after = np.dstack([waiting, np.repeat(actions[:, None], 8, 1)])
        costs = states[:, :2] @ model.holding + model.switching * (actions != states[:, 2])
        return after, chances, -costs[:, None], True


class MachineChain(Chain):
    start, actions, discount = (0,), 3, 0.99

    def observe(self, states):
        return states[:, 0]

    def moves(self, states, actions):
        wear = np.choose(actions, [states[:, 0], states[:, 0] // 2, 0])[:, None]
        risk = 0.0002 + 0.02 * (wear / 40) ** 2
        after = np.hstack([np.minimum(wear + np.arange(3), 40), 0 * wear])
        costs = np.take([0, 25, 60], actions)[:, None] + 0.1 * wear + 2000 * risk
        return after[..., None], np.hstack([(1 - risk) / 3] * 3 + [risk]), -costs, True


class LakeChain(MachineChain):
    actions = 4

    def moves(self, states, actions):
        shifts = np.array([(0, -1), (1, 0), (0, 1), (-1, 0)])[(actions[:, None] + [-1, 0, 1]) % 4]
        cells = np.clip(np.dstack(np.divmod(states, 8)) + shifts, 0, 7) @ [8, 1]
        return (
            cells[..., None],
            1 / 3,
            cells == 63,
            np.isin(np.array(list(LAKE))[cells], ["S", "F"]),
        )


def grid_chances(grid, means, spread):
    """The chance that a normal variable is nearest to each point of a grid."""
    edges = (grid[1:] + grid[:-1]) / 2
    return np.diff(stats.norm.cdf((edges - means[:, None]) / spread), prepend=0, append=1)


class BatteryChain(Chain):
    start, actions, discount = (0, 120), 5, 0.98
    prices = np.linspace(-50, 150, 241)

    def observe(self, states):
        return {"charge": states[:, 0], "price": self.prices[states[:, 1]]}

    def permitted(self, states, actions):
        return np.isin(states[:, 0] + actions - 2, range(11))

    def moves(self, states, actions):
        bought, price = actions - 2, self.prices[states[:, 1]]
        after = np.dstack(np.broadcast_arrays((states[:, 0] + bought)[:, None], np.arange(241)))
        paid = price * bought * np.where(bought > 0, 1, 0.9)
        return after, grid_chances(self.prices, 5 + 0.9 * price, 8), -paid[:, None], True


class FisheryChain(Chain):
    start, actions, discount = (320,), 11, 0.97
    logs = np.log(400) + 0.01 * (np.arange(500) - 320)

    def observe(self, states):
        return np.exp(self.logs[states[:, 0]])

    def moves(self, states, actions):
        stock = self.observe(states)
        catch = 0.06 * actions * stock
        left = stock - catch
        growth = 0.8 * (1 - left / 1000) * (left - 150) / (left + 150)
        chances = grid_chances(self.logs, np.log(left) + growth, 0.2)
        after = np.broadcast_to(np.arange(500)[:, None], (len(states), 500, 1))
        return after, chances, (catch - 0.001 * catch**2)[:, None], self.logs > np.log(20)


class SeatsChain(Chain):
    start, actions, horizon = (40, 20), 8, 30
    moods = np.linspace(-1.6, 1.6, 41)

    def observe(self, states):
        return {"seats": states[:, 0], "mood": self.moods[states[:, 1]]}

    def moves(self, states, actions):
        price, mood, seats = 60 + 30 * actions[:, None], self.moods[states[:, 1]], states[:, :1]
        sold, rate = np.arange(41), 6 * np.exp(mood[:, None] - price / 100)
        sales = np.where(sold < seats, stats.poisson.pmf(sold, rate), 0)
        sales += (sold == seats) * stats.poisson.sf(seats - 1, rate)
        chances = sales[..., None] * grid_chances(self.moods, 0.8 * mood, 0.25)[:, None]
        sold, moods = np.indices((41, 41)).reshape(2, -1)
        after = np.dstack(np.broadcast_arrays(seats - sold, moods))
        return after, chances.reshape(len(states), -1), price * sold, sold < seats


def battery_optimum(model, charges=81, shocks=61):
    """The built-in battery's best reward an hour, by backward induction on a fine grid."""
    from steadyrl.problems import battery

    charge, shock = np.linspace(0, model.capacity, charges), np.linspace(-5, 5, shocks)
    moves = np.exp(-((shock - battery.MEMORY * shock[:, None]) ** 2) / (2 - 2 * battery.MEMORY**2))
    moves /= moves.sum(1, keepdims=True)
    trades = charge - charge[:, None]
    wear = np.where(abs(trades) <= 1 + 1e-9, model.wear * trades**2, np.inf)
    values, days = np.zeros((shocks, charges)), []
    for _ in range(6):
        for hour in reversed(range(battery.HOURS)):
            wave = battery.WAVE * np.sin(2 * np.pi * hour / battery.HOURS)
            prices = battery.MEAN_PRICE + wave + battery.SHOCK * shock
            values = ((moves @ values)[:, None] - prices[:, None, None] * trades - wear).max(2)
        days.append(values[shocks // 2, 0])
    return (days[-1] - days[-2]) / battery.HOURS
