"""Some textbook problems again, in plain Python."""

import numpy as np

import steadyrl as sr
from benchmarks import textbook


class Backlog(sr.NumpyModel):
    num_actions = 13
    objective = sr.Average()

    def reset(self, rng):
        return np.full(8, 3.0)

    def step(self, rng, pipeline, order):
        net, arriving, *others = pipeline.tolist()
        net -= rng.binomial(10, 0.3)
        return sr.Step(np.array([net + arriving, *others, order]), -max(net, -19 * net))


class Serial(sr.NumpyModel):
    action_space = textbook.Serial.action_space
    objective = sr.Average()

    def reset(self, rng):
        return {"held": np.full(4, 5.0), "coming": np.full(4, 5.0)}

    def step(self, rng, state, orders):
        sent = np.minimum(orders, [*state["held"][1:], 12])
        net = state["held"] - [max(rng.normal(5, 1.6), 0), *sent[:3]]
        cost = max(net[0], -9 * net[0]) + 0.5 * net[1] + 0.25 * net[2] + 0.1 * net[3]
        return sr.Step({"held": net + state["coming"], "coming": sent}, -cost)


class Flights(sr.NumpyModel):
    action_space = textbook.Flights.action_space
    objective = textbook.Flights.objective

    def reset(self, rng):
        return np.arange(2.0, 7)

    def step(self, rng, seats, fares):
        sales = (rng.random(5) < np.exp(-fares)) & (seats > 0)
        return sr.Step(seats - sales, fares @ sales)


TWINS = {Backlog: textbook.Backlog(), Serial: textbook.Serial(), Flights: textbook.Flights()}
