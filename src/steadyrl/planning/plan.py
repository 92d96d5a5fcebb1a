"""`plan`: run a planner on a model, then measure its policy."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from .. import xla
from ..errors import SteadyError, as_count
from ..jobs.job import Budget, start_job
from ..jobs.progress import Reporter
from ..simulation.environments import Problem, environment_of
from ..simulation.rules import PolicyLike
from ..simulation.simulator import Simulator
from ..storage.checkpoints import Out
from ..storage.saving import Folder
from .auto import Auto
from .grid import off_grid
from .job import Plan, Planner, recasts
from .limits import Limited, require_limits
from .measuring import extrapolation, measure
from .result import PlanResult

# Planning holds tens of thousands of states at once.
_MOST_NUMBERS = 2000


@xla.preferring_cpu()
def plan(
    model: Problem,
    method: Planner = Auto(),  # noqa: B008
    *,
    seed: int = 0,
    start: PolicyLike | None = None,
    at_most: Mapping[str, float] | None = None,
    budget: Budget | None = None,
    evaluation_steps: int | None = None,
    progress: Reporter | None = None,
    out: Folder | Out | None = None,
    workers: Any = None,
) -> PlanResult:
    """Find a good policy for a model that can be started from any state.

    Args:
        start: a rule or a policy to start from. The result has the `gain` on it, and hands it back
            unless the plan is shown to be better.
        at_most: limits on the model's metrics, by name. The result has their `prices`.
        budget: a limit on time or simulator calls. Without one, planning stops when
            more effort gains nothing measurable.
        evaluation_steps: about how many steps measure the policy, as `steps` does in `evaluate`.
        progress: called with a `Progress` as planning goes on.
        out: a folder for checkpoints and the result. The same call resumes from it.
        workers: a number of local processes, a Dask `Client`, or its scheduler's address.

    Returns:
        A result with the `policy`, its `value`, the `method` that made it, and why it `stopped`.

    Raises:
        SteadyError: if no policy is found that meets the limits. Like any exception that stops
            planning, Ctrl-C included, it carries the best `policy` so far.

    >>> from steadyrl.problems import LostSales
    >>> round(plan(LostSales(lead_time=1)).value.mean, 2)
    -4.04
    """
    if not isinstance(method, Planner):
        raise SteadyError(f"method must be a planner, such as steadyrl.Auto(), not {method!r}.")
    if not isinstance(budget, Budget | None):
        raise SteadyError("Say what the budget counts: Budget(seconds=...) or Budget(calls=...).")
    if evaluation_steps is not None:
        evaluation_steps = as_count("evaluation_steps", evaluation_steps)
    simulator = plannable(model)
    limits = {} if at_most is None else require_limits(simulator, at_most)
    if limits and not method.semi_markov:
        raise SteadyError("The published methods take no limits. Use the default method.")
    if start is not None and recasts(model):
        raise SteadyError(
            "This model is planned over beliefs, which a rule does not read. Use `learn`."
        )
    with start_job(
        model,
        simulator,
        method,
        seed=seed,
        budget=budget or Budget(),
        progress=progress,
        out=out,
        workers=workers,
        start=start,
        at_most=limits,
        evaluation_steps=evaluation_steps,
    ) as job:
        found: Plan = job.run(Limited(method, limits, evaluation_steps) if limits else method)
        found = replace(found, policy=off_grid(found.policy))
        job.report("measuring the policy")
        handed, visits = measure(job, found, evaluation_steps, limits)
        own, kept = slice(0 if recasts(model) else None), handed.kept_start
        result = PlanResult(
            policy=handed.policy if kept else method.policy(job, found),  # type: ignore[arg-type]
            value=handed.value,
            gain=handed.gain,
            kept_start=kept,
            prices=found.prices,
            extrapolation=None if kept else extrapolation(found.policy, visits),
            samples=job.simulator.calls,
            seconds=job.seconds,
            history=found.history,
            model=model,
            method=found.method or method,
            seed=seed,
            resumed=job.resumed,
            examples=(visits.observations[own], visits.age[own]),
            greedy=handed.policy,
            visits=visits,
            stopped="nothing beat the starting rule, which is handed back; " * kept + found.stopped,
            bound=found.bound,
        )
        job.finish(result)
    return result


def plannable(model: Any) -> Simulator:
    """The model's simulator, or the reason why it cannot be planned on."""
    environment = environment_of(model.planning_model() if recasts(model) else model)
    spec = environment.spec
    if not isinstance(environment, Simulator):
        raise SteadyError(
            f"{spec.name} cannot be put in a chosen state, which planning needs. Use `learn`."
        )
    if environment.layout.width > _MOST_NUMBERS:
        raise SteadyError(
            f"A state of {spec.name} has {environment.layout.width:,} numbers, and `plan` takes at "
            f"most {_MOST_NUMBERS:,}. Use `learn`, or keep in the state only what changes."
        )
    return environment
