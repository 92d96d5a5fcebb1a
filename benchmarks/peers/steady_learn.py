"""The default learner on a built-in model: the loop inside `sr.learn`, with pauses."""

from functools import partial

import numpy as np

import steadyrl as sr
from steadyrl.learning.training import Training
from steadyrl.policy import View
from steadyrl.simulation.environments import environment_of

from .entrant import enter, offer

# The learner schedules itself over a run, so this is part of its settings.
MOST_STEPS = 75_000


def act(policy, features, _):
    view = View(
        features, features, np.ones((len(features), policy.observer.spec.num_actions), bool)
    )
    return policy.decide(view, policy.initial_memory(len(features)), None, None)[0]


def learn(model, seed, every):
    training = Training(environment_of(model), sr.SmdActorCritic(), MOST_STEPS, 1)
    group, block = training.start(seed, [0]), training.driver.block_steps
    for steps in range(every, MOST_STEPS + 1, every):
        while group.blocks < steps // block:
            group = training.advance(group, steps // block)
        policy = training.policies(group)[0]
        offer(partial(act, policy), group.blocks * block, steps + every > MOST_STEPS)


def solve(problem, seed, environment, every):
    learn(sr.problems.BUILT_IN[problem](), seed, every)


if __name__ == "__main__":
    enter(solve)
