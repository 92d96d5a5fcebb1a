"""`learn`: run a learner on a model, then measure its policy."""

import warnings
from functools import partial
from typing import Any

from .. import xla
from ..errors import SteadyError, as_count
from ..jobs.job import Budget, Job, start_job
from ..jobs.progress import Reporter
from ..model import Model, with_fields
from ..networks.pilot import Scales
from ..simulation.environments import Problem, environment_of
from ..simulation.rollout import sample_steps
from ..simulation.rules import PolicyLike
from ..storage.accounts import device
from ..storage.checkpoints import Out
from ..storage.saving import Folder
from .actor_critic import SmdActorCritic
from .compiled import suits_accelerator
from .history import Snapshot
from .learner import Learner
from .measuring import handed_over, measure
from .result import LearnResult
from .runners import LocalRunner, RemoteRunner, Runner
from .schedule import Learning, best_run, in_order
from .training import Training, interface_of

# Steps of the policy that a saved result keeps, to see that a model's features are the same.
_EXAMPLES = 256
# Episodes are numbered in 32 bits, and noise would repeat itself far beyond this.
_MOST_STEPS = 2 * 10**11


def learn(
    model: Problem,
    method: Learner = SmdActorCritic(),  # noqa: B008
    *,
    steps: int,
    runs: int = 1,
    seed: int = 0,
    start: PolicyLike | None = None,
    progress: Reporter | None = None,
    out: Folder | Out | None = None,
    workers: Any = None,
) -> LearnResult:
    """Learn a policy from a stream of experience.

    Args:
        steps: for each run. It is rounded down to whole blocks, of at most 1,600.
        runs: how many independent runs to make. Run k has the same noise under every method.
        start: a rule or a policy to start from. The result has the `gain` on it, and hands it back
            unless the learned policy is shown to be better.
        progress: called with a `Progress` about once a second.
        out: a folder for checkpoints and the result. The same call resumes from it.
        workers: a number of local processes, a Dask `Client`, or its scheduler's address.

    Returns:
        A result with the best run's `policy`, its `value`, and the `history` of all runs.

    Raises:
        LearningError: if the model gives a reward or an observation that is not finite. Like any
            exception that stops learning, Ctrl-C included, it carries the best `policy` so far.

    >>> from steadyrl.problems import ThreeState
    >>> round(learn(ThreeState(), steps=5000).value.mean, 2)
    0.8
    """
    if not isinstance(method, Learner):
        raise SteadyError(
            f"method must be a learner, such as steadyrl.SmdActorCritic(), not {method!r}."
        )
    steps, runs = as_count("steps", steps), as_count("runs", runs)
    if steps > _MOST_STEPS:
        raise SteadyError(f"A run can take at most {_MOST_STEPS:,} steps, not {steps:,}.")
    if method.ticks == 1:
        xla.fuse_loops()
    with (
        xla.placed(large=isinstance(model, Model) and suits_accelerator(method, steps, runs)),
        start_job(
            model,
            environment_of(model),
            method,
            seed=seed,
            budget=Budget(),
            progress=progress,
            out=out,
            workers=workers,
            start=start,
            steps=steps,
            runs=runs,
            device=device(),  # it decides how runs are grouped, and so how their state is laid out
        ) as job,
    ):
        resumed = job.checkpointer.resumed
        interface = interface_of(job.environment, method)
        scales = (
            resumed.state.scales
            if resumed
            else method.prepare(job.environment, interface, steps, seed, job.start)
        )
        training = Training(job.environment, method, steps, runs, scales)
        groups = in_order(job.run(Learning(_runner(job, training, steps, runs), runs)).finished)
        history = [Snapshot.joined(at) for at in zip(*(g.history for g in groups), strict=True)]
        last, samples = history[-1], history[-1].steps * runs
        job.report("measuring the policy", samples=samples, fraction=1.0)
        policies = [policy for group in groups for policy in handed_over(job, training, group)]
        handed = measure(job, training, policies[best_run(groups)])
        visits = sample_steps(
            job.environment, handed.policy, job.seeds(), _EXAMPLES, lanes=8, sample=True
        )
        result = LearnResult(
            **handed._asdict(),
            policies=policies,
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
    build = partial(_runner_of_worker, model, training.learner, training.scales, seed, steps, runs)
    return RemoteRunner(training, executor, executor.per_worker(build, model))


def _runner_of_worker(
    model: Any, method: Learner, scales: Scales, seed: int, steps: int, runs: int
) -> LocalRunner:
    return LocalRunner(
        Training(environment_of(model), with_fields(method), steps, runs, scales), seed
    )
