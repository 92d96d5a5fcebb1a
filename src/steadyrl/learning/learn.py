"""`learn`: run a learner on a model, then measure its policy."""

import time
import warnings
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from ..errors import SteadyError, require_count
from ..runs.progress import Progress, Reporter
from ..simulation.evaluation import Estimate, default_steps
from ..simulation.returns import sample_returns
from ..simulation.worlds import world_of
from .actor_critic import SmdActorCritic
from .history import Snapshot
from .learner import Learner
from .policy import LearnedPolicy
from .result import LearnResult
from .training import Group, Training

# Noise is numbered by rounds of at least 64 steps, in 32 bits.
_MOST_STEPS = 2 * 10**11
_FORMS = {False: "most likely action", True: "sampled actions"}


def learn(
    model: Any,
    method: Learner = SmdActorCritic(),  # noqa: B008
    *,
    steps: int,
    runs: int = 1,
    seed: int = 0,
    progress: Reporter | None = None,
) -> LearnResult:
    """Learn a policy from a stream of experience.

    Args:
        steps: for each run. It is rounded down to whole blocks, of 200 for the default method.
        runs: how many independent runs to make. Run k has the same noise under every method.
        progress: called with a `Progress` about once a second.

    Raises:
        LearningError: if the model gives a reward or an observation that is not finite.
    """
    if not isinstance(method, Learner):
        raise SteadyError(
            f"method must be a learner, such as steadyrl.SmdActorCritic(), not {method!r}."
        )
    steps = int(steps) if isinstance(steps, float) and steps.is_integer() else steps
    require_count("steps", steps)
    require_count("runs", runs)
    require_count("seed", seed, least=0)
    if steps > _MOST_STEPS:
        raise SteadyError(f"A run can take at most {_MOST_STEPS:,} steps, not {steps:,}.")
    began, report = time.perf_counter(), progress or (lambda _: None)
    training = Training(model, world_of(model), method, steps, runs)
    histories, policies = [], []
    for group in _finished_groups(training, seed, runs, report):
        histories.append(group.history)
        policies += training.policies(group)
    history = [Snapshot.joined(groups) for groups in zip(*histories, strict=True)]
    last, samples = history[-1], history[-1].steps * runs
    if last.diverged.any():
        warnings.warn(
            f"{last.diverged.sum()} of {runs} runs diverged (see `diverged`). Lower the gains, or "
            "use the default method.",
            RuntimeWarning,
            stacklevel=2,
        )
    policy = policies[np.lexsort((np.nan_to_num(last.values, nan=-np.inf), ~last.diverged))[-1]]
    report(Progress("measuring the policy", samples, 1.0))
    return LearnResult(
        policy=policy,
        policies=policies,
        value=_measure(training, policy, seed),
        samples=samples,
        seconds=time.perf_counter() - began,
        history=history,
        exact=training.chain is not None,
        model=model,
        method=method,
        seed=seed,
    )


def _finished_groups(training: Training, seed: int, runs: int, report: Reporter) -> Iterator[Group]:
    """Train as many groups at a time as there are workers. Only this thread reports."""
    driver = training.driver
    numbers = [range(runs)[at : at + driver.group_size] for at in range(0, runs, driver.group_size)]
    with ThreadPoolExecutor(driver.workers) as pool:
        for first in range(0, len(numbers), driver.workers):
            groups = [
                training.start(seed, some) for some in numbers[first : first + driver.workers]
            ]
            before, active = numbers[first].start, sum(len(group.numbers) for group in groups)
            while groups[0].blocks < training.blocks:
                # A thread inherits no JAX settings, and an environment may be tied to its thread.
                groups = list((pool.map if len(groups) > 1 else map)(training.advance, groups))
                blocks = before * training.blocks + active * groups[0].blocks
                value = groups[0].history[-1].mean if groups[0].history else np.nan
                fraction = blocks / (runs * training.blocks)
                known = None if np.isnan(value) else value
                report(Progress("learning", blocks * driver.block_steps, fraction, known))
            yield from groups


def _measure(training: Training, policy: LearnedPolicy, seed: int) -> Estimate:
    """The value of the most likely action; with hidden state, of sampling if that is better."""
    world, chain = training.world, training.chain
    hidden = world.contract.hidden_state is not False
    if chain:
        chances = chain.probabilities(policy.network)
        values = [chain.value(np.eye(chances.shape[1])[chances.argmax(1)]), chain.value(chances)]
        sample = hidden and values[1] > values[0]
        return Estimate(*[values[sample]] * 3, form=_FORMS[sample])

    def simulate(stream: int, steps: int, sample: bool) -> Estimate:
        noise = np.random.SeedSequence(seed, spawn_key=(stream, 0))
        returns = sample_returns(world, [policy], noise, steps, sample=sample)[0]
        return Estimate.of(returns, _FORMS[sample])

    steps = default_steps(world)
    sample = hidden and simulate(0, steps // 4, True).mean > simulate(0, steps // 4, False).mean
    return simulate(1, steps, sample)
