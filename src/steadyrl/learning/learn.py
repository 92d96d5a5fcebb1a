"""`learn`: run a learner on a model, then measure its policy."""

import warnings
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from .. import xla
from ..errors import SteadyError, as_count
from ..jobs.job import Budget, Job, start_job
from ..jobs.progress import Reporter
from ..model import Model, with_fields
from ..simulation.environments import environment_of
from ..simulation.evaluation import default_steps
from ..simulation.intervals import Estimate
from ..simulation.returns import sample_returns
from ..simulation.rollout import sample_steps
from ..storage.accounts import device
from ..storage.checkpoints import Out
from ..storage.saving import Folder
from .actor_critic import SmdActorCritic
from .history import Snapshot
from .learner import Learner
from .policy import LearnedPolicy
from .result import LearnResult
from .runners import LocalRunner, RemoteRunner, Runner
from .schedule import Learning, in_order
from .training import Training

# Steps of the policy that a saved result keeps, to see that a model's features are the same.
_EXAMPLES = 256
# Episodes are numbered in 32 bits, and noise would repeat itself far beyond this.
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
    if steps > _MOST_STEPS:
        raise SteadyError(f"A run can take at most {_MOST_STEPS:,} steps, not {steps:,}.")
    with start_job(
        model,
        environment_of(model),
        method,
        seed=seed,
        budget=Budget(),
        progress=progress,
        out=out,
        workers=workers,
        steps=steps,
        runs=runs,
        device=device(),  # it decides how runs are grouped, and so how their state is laid out
    ) as job:
        training = Training(job.environment, method, steps, runs)
        solver = Learning(_runner(job, training, steps, runs), runs)
        state = job.run(solver)
        groups, policy = in_order(state.finished), solver.policy(job, state)
        history = [Snapshot.joined(at) for at in zip(*(g.history for g in groups), strict=True)]
        last, samples = history[-1], history[-1].steps * runs
        job.report("measuring the policy", samples=samples, fraction=1.0)
        visits = sample_steps(job.environment, policy, job.seeds(), _EXAMPLES, lanes=8, sample=True)
        result = LearnResult(
            policy=policy,
            policies=[policy for group in groups for policy in training.policies(group)],
            value=_measure(training, policy, seed),
            samples=samples,
            seconds=job.seconds,
            history=history,
            exact=training.chain is not None,
            model=model,
            method=method,
            seed=seed,
            resumed=job.resumed,
            examples=(visits.observations, visits.age),
        )
        job.finish(result)
    if last.diverged.any():
        warnings.warn(
            f"{last.diverged.sum()} of {runs} runs diverged (see `diverged`). Lower the gains, or "
            "use the default method.",
            RuntimeWarning,
            stacklevel=2,
        )
    return result


def _runner(job: Job, training: Training, steps: int, runs: int) -> Runner:
    """Workers take whole groups, if there are several and no accelerator is at hand for them."""
    model, seed, executor = job.model, job.seed, job.environment.workers
    accelerated = isinstance(model, Model) and not xla.on_cpu()
    if not executor.remote or accelerated or runs <= training.driver.group_size:
        return LocalRunner(training, seed)
    build = partial(_runner_of_worker, model, training.driver.learner, seed, steps, runs)
    return RemoteRunner(training, executor, executor.per_worker(build, model))


def _runner_of_worker(model: Any, method: Learner, seed: int, steps: int, runs: int) -> LocalRunner:
    return LocalRunner(Training(environment_of(model), with_fields(method), steps, runs), seed)


def _measure(training: Training, policy: LearnedPolicy, seed: int) -> Estimate:
    """The value of the most likely action; with hidden state, of sampling if that is better."""
    environment, chain = training.environment, training.chain
    hidden = environment.spec.hidden_state is not False
    if chain:
        probabilities = chain.probabilities(policy.network)
        values = [
            chain.value(np.eye(probabilities.shape[1])[probabilities.argmax(1)]),
            chain.value(probabilities),
        ]
        sample = hidden and values[1] > values[0]
        return replace(Estimate.exact(values[sample]), form=_FORMS[sample])

    def simulate(stream: int, steps: int, sample: bool) -> Estimate:
        noise = np.random.SeedSequence(seed, spawn_key=(stream, 0))
        returns = sample_returns(environment, [policy], noise, steps, sample=sample)[0]
        return Estimate.of(returns, _FORMS[sample])

    steps = default_steps(environment, policy)
    sample = hidden and simulate(0, steps // 4, True).mean > simulate(0, steps // 4, False).mean
    return simulate(1, steps, sample)
