"""`learn`: run a learner on a model, then measure its policy."""

import time
import warnings
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from .. import xla
from ..errors import SteadyError, as_count, require_count
from ..jobs.progress import Progress, Reporter
from ..model import Model
from ..parallel import Executor, worker_pool
from ..simulation.environments import environment_of
from ..simulation.evaluation import Estimate, default_steps
from ..simulation.managed import managed
from ..simulation.returns import sample_returns
from ..storage.checkpoints import Out, keeping
from ..storage.saving import Folder, device, plain
from .actor_critic import SmdActorCritic
from .history import Snapshot
from .learner import Learner
from .policy import LearnedPolicy
from .result import LearnResult
from .runners import LocalRunner, RemoteRunner, Runner
from .schedule import Checkpoint, highest, train
from .training import Training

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
    out: Folder | Out | None = None,
    workers: Any = None,
) -> LearnResult:
    """Learn a policy from a stream of experience.

    Args:
        steps: for each run. It is rounded down to whole blocks, of 200 for the default method.
        runs: how many independent runs to make. Run k has the same noise under every method.
        progress: called with a `Progress` about once a second.
        out: a folder for checkpoints and the result. The same call resumes from it.
        workers: a number of local processes, a Dask `Client`, or its scheduler's address.

    An exception that stops learning, Ctrl-C included, carries the best `policy` so far.

    Raises:
        LearningError: if the model gives a reward or an observation that is not finite.
    """
    if not isinstance(method, Learner):
        raise SteadyError(
            f"method must be a learner, such as steadyrl.SmdActorCritic(), not {method!r}."
        )
    steps, runs = as_count("steps", steps), as_count("runs", runs)
    require_count("seed", seed, least=0)
    if steps > _MOST_STEPS:
        raise SteadyError(f"A run can take at most {_MOST_STEPS:,} steps, not {steps:,}.")
    began, report, world = time.perf_counter(), progress or (lambda _: None), environment_of(model)
    # The device decides how runs are grouped, and so how their state is laid out.
    settings = plain({"seed": seed, "steps": steps, "runs": runs, "device": device()})
    with (
        worker_pool(workers) as executor,
        keeping(out, model, method, **settings) as checkpointer,
        managed(world, executor, checkpointer.journal) as world,
    ):
        earlier = checkpointer.resume(world) or Checkpoint()
        training, began = Training(model, world, method, steps, runs), began - earlier.seconds
        runner = _runner(model, training, seed, steps, runs, executor)
        groups = train(runner, runs, earlier, checkpointer, report)
        history = [Snapshot.joined(at) for at in zip(*(g.history for g in groups), strict=True)]
        policies = [policy for group in groups for policy in training.policies(group)]
        last, samples = history[-1], history[-1].steps * runs
        policy = policies[highest(last.values, last.diverged)]
        if (value := earlier.value) is None:
            if len(groups) > len(earlier.finished):
                checkpointer.keep(Checkpoint(time.perf_counter() - began, groups), policy)
            report(Progress("measuring the policy", samples, 1.0))
            value = _measure(training, policy, seed)
            checkpointer.keep(Checkpoint(time.perf_counter() - began, groups, value=value), policy)
        result = LearnResult(
            policy=policy,
            policies=policies,
            value=value,
            samples=samples,
            seconds=time.perf_counter() - began,
            history=history,
            exact=training.chain is not None,
            model=model,
            method=method,
            seed=seed,
        )
        checkpointer.finish(result)
    if last.diverged.any():
        warnings.warn(
            f"{last.diverged.sum()} of {runs} runs diverged (see `diverged`). Lower the gains, or "
            "use the default method.",
            RuntimeWarning,
            stacklevel=2,
        )
    return result


def _runner(
    model: Any, training: Training, seed: int, steps: int, runs: int, executor: Executor
) -> Runner:
    """Workers take whole groups, if there are several and no accelerator is at hand for them."""
    accelerated = isinstance(model, Model) and not xla.on_cpu()
    if not executor.remote or accelerated or runs <= training.driver.group_size:
        return LocalRunner(training, seed)
    build = partial(_runner_of_worker, model, training.driver.learner, seed, steps, runs)
    return RemoteRunner(training, executor, executor.per_worker(build, model))


def _runner_of_worker(model: Any, method: Learner, seed: int, steps: int, runs: int) -> LocalRunner:
    return LocalRunner(Training(model, environment_of(model), method, steps, runs), seed)


def _measure(training: Training, policy: LearnedPolicy, seed: int) -> Estimate:
    """The value of the most likely action; with hidden state, of sampling if that is better."""
    world, chain = training.world, training.chain
    hidden = world.spec.hidden_state is not False
    if chain:
        chances = chain.probabilities(policy.network)
        values = [chain.value(np.eye(chances.shape[1])[chances.argmax(1)]), chain.value(chances)]
        sample = hidden and values[1] > values[0]
        return replace(Estimate.exact(values[sample]), form=_FORMS[sample])

    def simulate(stream: int, steps: int, sample: bool) -> Estimate:
        noise = np.random.SeedSequence(seed, spawn_key=(stream, 0))
        returns = sample_returns(world, [policy], noise, steps, sample=sample)[0]
        return Estimate.of(returns, _FORMS[sample])

    steps = default_steps(world)
    sample = hidden and simulate(0, steps // 4, True).mean > simulate(0, steps // 4, False).mean
    return simulate(1, steps, sample)
