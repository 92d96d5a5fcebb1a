"""Values of exercise policies, and the Longstaff–Schwartz method, in NumPy."""

from dataclasses import dataclass

import numpy as np
from scipy import stats


@dataclass
class Option:
    assets: int
    spot: float
    volatility: float
    rate: float
    dividend: float
    interval: float  # years between dates
    dates: int  # after today
    put: bool

    @classmethod
    def american_put(cls, spot, volatility, years):
        return cls(1, spot, volatility, 0.06, 0.0, 1 / 50, round(50 * years), True)

    @classmethod
    def max_call(cls, assets, spot):
        return cls(assets, spot, 0.2, 0.05, 0.10, 1 / 3, 9, False)

    def __post_init__(self):
        self.discount = np.exp(-self.rate * self.interval)
        self.drift = (self.rate - self.dividend - self.volatility**2 / 2) * self.interval
        self.spread = self.volatility * np.sqrt(self.interval)

    def payoff(self, prices):
        return np.maximum(40 - prices[:, 0] if self.put else prices.max(1) - 100, 0)

    def quadrature(self, exercises=None):
        """The value of a rule, or of the best one, on a grid of log prices. For 1 or 2 assets."""
        half = 600 if self.assets == 1 else 140
        logs = np.linspace(-1, 1, 2 * half + 1) * 5 * self.spread * np.sqrt(self.dates)
        flow = stats.norm.pdf(logs, logs[:, None] + self.drift, self.spread)
        flow /= flow.sum(1, keepdims=True)
        grid = np.stack(np.meshgrid(*[logs] * self.assets), -1).reshape(-1, self.assets)
        prices = self.spot * np.exp(grid)
        payoff, values = self.payoff(prices), np.zeros(len(grid))
        for date in reversed(range(self.dates + 1)):
            values = flow @ values.reshape(len(logs), -1)
            values = self.discount * (values @ flow.T if self.assets == 2 else values).ravel()
            stops = payoff > values if exercises is None else exercises(prices, date) == 1
            values = np.where(stops, payoff, values)
        return values[len(values) // 2]

    def paths(self, count, seed):
        noise = np.random.default_rng(seed).standard_normal((self.dates, count, self.assets), "f")
        logs = np.cumsum(self.drift + self.spread * noise, 0, "f")
        return self.spot * np.exp(np.concatenate([0 * logs[:1], logs]))

    def returns(self, exercises, paths):
        """The discounted payoff on each path, if `exercises(prices, date)` says when to stop."""
        returns, alive = np.zeros(paths.shape[1]), np.arange(paths.shape[1])
        for date, prices in enumerate(paths):
            stops = exercises(prices[alive], date) == 1
            returns[alive[stops]] = self.discount**date * self.payoff(prices[alive[stops]])
            alive = alive[~stops]
        return returns

    def longstaff_schwartz(self, paths):
        """An exercise rule, by regression on the quadratics of the sorted prices."""

        def basis(prices):
            terms = np.column_stack([np.ones(len(prices)), np.sort(prices) / self.spot - 1])
            first, second = np.triu_indices(terms.shape[1])
            return terms[:, first] * terms[:, second]

        def exercises(prices, date):
            payoff = self.payoff(prices)
            return (payoff > 0) & (payoff > basis(prices) @ fits[date])

        fits = np.zeros((self.dates + 1, basis(paths[0, :1]).size))
        cash = self.payoff(paths[-1]).astype(float)
        for date in reversed(range(self.dates)):
            cash *= self.discount
            payoff = self.payoff(paths[date])
            if (payoff > 0).any():
                fits[date] = np.linalg.lstsq(basis(paths[date, payoff > 0]), cash[payoff > 0])[0]
            cash = np.where(exercises(paths[date], date), payoff, cash)
        return exercises
