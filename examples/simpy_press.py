"""Learn on a SimPy model, which owns its loop. It is the press of unequal_steps.py."""

import random

import simpy
from unequal_steps import BILLS, HOURLY, HOURS, OPTIMUM, WEARS, hourly_profit

import steadyrl as sr


def press(clock, rng, decide):
    wear = profit = hours = 0
    while True:
        action = decide(wear, reward=profit, duration=hours)
        yield clock.timeout(hours := rng.expovariate(1 / HOURS[action]))
        if action == 0:
            profit, wear = HOURLY[wear] * hours, min(wear + (rng.random() < WEARS), 5)
        else:
            profit, wear = -BILLS[action], max(wear - 1, 0) if action == 1 else 0


def run(decide, seed):
    clock = simpy.Environment()
    clock.process(press(clock, random.Random(seed), decide))
    clock.run()


model = sr.from_callback(run, action_space=sr.Choice(3), objective=sr.Average())

if __name__ == "__main__":
    result = sr.learn(model, steps=100_000)
    print("learned:", result.value)
    print(f"exactly: {hourly_profit(result.policy.act(range(6))):.4f} of {OPTIMUM:.4f}")
