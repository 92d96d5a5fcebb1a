"""Try a model against its contract, and say what was found in plain words."""

import time
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from ..errors import SteadyError
from ..layout import Rows
from ..spaces import Choice
from ..spec import provides
from .agreement import disagreement, mean_disagreement
from .environment import Environment, Steps
from .host import HostSimulator
from .noise import draw_seeds
from .rollout import Trajectory, sample_steps
from .rules import Uniform
from .simulator import Simulator

# The trial run: enough to get well away from the first states, and quick even in plain Python.
_LANES, _STEPS = 64, 300
# Distributions are compared at so many states, with so many draws: an error of 0.05 shows.
_PAIRS, _DRAWS = 24, 4096
# Speed is measured on batches of this size, for about this long.
_BATCH, _TIMED_SECONDS = 4096, 0.3


class Check(NamedTuple):
    topic: str
    passed: bool
    text: str


def check(environment: Environment, seed: int) -> Iterator[Check]:
    """One finding for each topic that applies. A model that cannot be run gets no further ones."""
    yield _found("Shapes", _shapes, environment)
    try:
        began, trial = time.perf_counter(), _run(environment, seed)
    except SteadyError as error:
        yield Check("Steps", False, str(error))
        return
    rate = len(trial.rewards) / (time.perf_counter() - began)
    yield Check("Steps", True, _steps(trial))
    yield _found("Seeds", _seeds, environment, trial, seed)
    yield Check("Masks", True, _masks(environment, trial))
    if isinstance(environment, Simulator):
        yield from _simulator_findings(environment, trial, np.random.default_rng(seed))
    else:
        yield Check("Speed", True, f"{rate:,.0f} steps a second.")


def _simulator_findings(
    simulator: Simulator, trial: Trajectory, rng: np.random.Generator
) -> Iterator[Check]:
    spec = simulator.spec
    batched = isinstance(simulator, HostSimulator) and provides(simulator.model, "step_batch")
    for topic, applies, test in [
        ("outcomes", spec.has_outcomes, _outcomes),
        ("starts", spec.has_starts, _starts),
        ("sample_state", spec.has_sampler, _sampled_states),
        ("step_batch", batched, _batches),
        ("Speed", True, _speed),
    ]:
        if applies:
            yield _found(topic, test, simulator, trial, rng)


def _found(topic: str, test: Callable[..., str], *arguments: object) -> Check:
    try:
        return Check(topic, True, test(*arguments))
    except SteadyError as error:
        return Check(topic, False, str(error))


def _run(environment: Environment, seed: int) -> Trajectory:
    """Steps under random allowed actions, one to a row."""
    policy, noise = Uniform(environment.spec.actions), np.random.SeedSequence(seed)
    trial = sample_steps(environment, policy, noise, _LANES * _STEPS, lanes=_LANES, sample=True)
    environment.observer.view(trial.observations, trial.allowed)  # checks the features
    return trial


def _shapes(environment: Environment) -> str:
    spec, layout = environment.spec, environment.observation_layout
    features = environment.observer.feature_count
    names = layout.names if layout.width <= 8 else [*layout.names[:6], "…", layout.names[-1]]
    return (
        f"An observation is ({', '.join(names)}), with {features} features. "
        f"There are {spec.actions}. The objective is {spec.objective}."
    )


def _steps(trial: Trajectory) -> str:
    rewards, endings = trial.rewards, trial.ended.sum()
    ended = f"{endings:,} episodes ended" if endings else "No episode ended"
    return (
        f"In {len(rewards):,} random steps all states and rewards were finite, and rewards ran "
        f"from {rewards.min() + 0:.4g} to {rewards.max() + 0:.4g}. {ended}."
    )


def _seeds(environment: Environment, trial: Trajectory, seed: int) -> str:
    again = _run(environment, seed)
    if not (
        np.array_equal(trial.observations, again.observations)
        and (trial.rewards == again.rewards).all()
    ):
        raise SteadyError(
            "The same seed gave different steps. Draw all random numbers from the generator that "
            "the model is given, and keep everything that changes in the state."
        )
    return "The same seed gives the same steps."


def _masks(environment: Environment, trial: Trajectory) -> str:
    space = environment.spec.actions
    if not (limited := (trial.allowed != space.unlimited.astype(trial.allowed.dtype)).any(1)).any():
        return "Every action was allowed everywhere."
    if not (isinstance(space, Choice) and space.count):
        return f"`allowed` narrowed the actions in {limited.mean():.0%} of the states."
    counts = trial.allowed.sum(1)
    never = [str(space.labels[a]) for a in np.flatnonzero(~trial.allowed.any(0))]
    unseen = f" These were never allowed: {', '.join(never)}." if never else ""
    return f"From {counts.min()} to {counts.max()} actions were allowed in each state.{unseen}"


def _pairs(trial: Trajectory, rng: np.random.Generator) -> Iterator[tuple[Rows, np.ndarray]]:
    """Different state-action pairs of the trial, so that rare ones count as much as common ones."""
    pairs = np.column_stack([trial.states, trial.actions.reshape(len(trial.states), -1)])
    for row in rng.permutation(np.unique(pairs, axis=0, return_index=True)[1])[:_PAIRS]:
        yield trial.states[row, None], trial.actions[row, None]


def _step_disagreement(
    simulator: Simulator, drawn: Steps, listed: Steps, probabilities: np.ndarray
) -> str | None:
    # A listed reward may be the mean of a noisy one, so only the means of rewards must agree.
    numbers = (np.column_stack([s.rewards, s.durations, s.metrics]) for s in (drawn, listed))
    names = ["the reward", "the duration", *simulator.metric_names]
    rewards = mean_disagreement(*numbers, probabilities, names)  # type: ignore[call-arg]
    names = [*simulator.layout.names, "terminated", "truncated"]
    drawn_rows, listed_rows = (np.column_stack([s[0], *s[2:4]]) for s in (drawn, listed))
    return rewards or disagreement(drawn_rows, listed_rows, probabilities, names)


def _outcomes(simulator: Simulator, trial: Trajectory, rng: np.random.Generator) -> str:
    for state, action in _pairs(trial, rng):
        listed, probabilities = simulator.outcomes(state, action)
        drawn = simulator.branch(draw_seeds(rng, _DRAWS), state, action)
        if found := _step_disagreement(simulator, _only(drawn), _only(listed), probabilities[0]):
            raise SteadyError(
                f"{simulator.name_step(state[0], action[0])} does not step as `outcomes` says: "
                f"{found}."
            )
    return "It agrees with `step`."


def _starts(simulator: Simulator, trial: Trajectory, rng: np.random.Generator) -> str:
    drawn = simulator.reset(draw_seeds(rng, _DRAWS))
    if found := disagreement(drawn, *simulator.starts(), simulator.layout.names):
        raise SteadyError(f"`reset` does not draw as `starts` says: {found}.")
    return "It agrees with `reset`."


def _sampled_states(simulator: Simulator, trial: Trajectory, rng: np.random.Generator) -> str:
    states = simulator.sample(draw_seeds(rng, _DRAWS))
    actions = simulator.spec.actions.sample(simulator.view(states).allowed, rng)
    simulator.step(draw_seeds(rng, _DRAWS), states, actions)
    return f"Steps from {_DRAWS:,} of its states were finite."


def _batches(simulator: Simulator, trial: Trajectory, rng: np.random.Generator) -> str:
    # The simulator compares the two forms in every batch.
    for rows in rng.integers(len(trial.states), size=(_PAIRS, _LANES)):
        simulator.branch(draw_seeds(rng, _LANES), trial.states[rows], trial.actions[rows])
    return "It agrees with `step`."


def _speed(simulator: Simulator, trial: Trajectory, rng: np.random.Generator) -> str:
    rows = rng.integers(len(trial.states), size=_BATCH)
    batch = draw_seeds(rng, _BATCH), trial.states[rows], trial.actions[rows]
    began, steps = time.perf_counter(), 0
    while (seconds := time.perf_counter() - began) < _TIMED_SECONDS or not steps:
        steps += len(simulator.step(*batch).rewards)
    return f"{float(f'{steps / seconds:.2g}'):,.0f} steps a second."


def _only(steps: Steps) -> Steps:
    """The steps of a batch's only pair."""
    return Steps(*(part[0] for part in steps))
