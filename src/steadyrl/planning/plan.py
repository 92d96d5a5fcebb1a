"""`plan`: run a planner on a model, then measure its policy."""

from functools import partial
from typing import Any, NamedTuple

from ..errors import SteadyError, as_count, require_count
from ..jobs.progress import Reporter
from ..parallel import worker_pool
from ..policy import Policy
from ..simulation.environments import environment_of
from ..simulation.evaluation import Estimate
from ..simulation.managed import managed
from ..simulation.simulator import Simulator
from ..spec import provides
from ..storage.checkpoints import Out, keeping
from ..storage.saving import Folder, plain
from .greedy_policy import GreedyPolicy
from .job import Budget, Checkpoint, Extrapolation, Job, Plan, Planner
from .lavier.planner import Lavier
from .measuring import measure
from .result import PlanResult


class Measured(NamedTuple):
    """The last checkpoint of a job."""

    found: Plan
    value: Estimate
    extrapolation: Extrapolation | None


def plan(
    model: Any,
    method: Planner = Lavier(),  # noqa: B008
    *,
    seed: int = 0,
    budget: Budget | None = None,
    evaluation_steps: int | None = None,
    progress: Reporter | None = None,
    out: Folder | Out | None = None,
    workers: Any = None,
) -> PlanResult:
    """Find a good policy for a model that can be started from any state.

    Args:
        budget: a limit on time or simulator calls. Without one, the default planner stops when
            more effort gains nothing measurable.
        evaluation_steps: about how many steps measure the policy, as `steps` does in `evaluate`.
        progress: called with a `Progress` as planning goes on.
        out: a folder for checkpoints and the result. The same call resumes from it.
        workers: a number of local processes, a Dask `Client`, or its scheduler's address.

    An exception that stops planning, Ctrl-C included, carries the best `policy` so far.
    """
    if not isinstance(method, Planner):
        raise SteadyError(f"method must be a planner, such as steadyrl.Lavier(), not {method!r}.")
    if not isinstance(budget, Budget | None):
        raise SteadyError("Say what the budget counts: Budget(seconds=...) or Budget(calls=...).")
    require_count("seed", seed, least=0)
    if evaluation_steps is not None:
        evaluation_steps = as_count("evaluation_steps", evaluation_steps)
    simulator, budget = plannable(model), budget or Budget()
    settings = plain({"seed": seed, "budget": budget, "evaluation_steps": evaluation_steps})
    with (
        worker_pool(workers) as executor,
        keeping(out, model, method, **settings) as checkpointer,
        managed(simulator, executor, checkpointer.journal) as simulator,
    ):
        simulator.calls, seconds, state = checkpointer.resume(simulator) or Checkpoint()
        acting, started = partial(_acting, model), simulator.clock() - seconds
        job = Job(simulator, seed, budget, progress, checkpointer, acting, started, state)
        result = _result(job, model, method, _measured(job, method, evaluation_steps))
        checkpointer.finish(result)
    return result


def _measured(job: Job, method: Planner, steps: int | None) -> Measured:
    """Solve and measure, or do whichever of them an earlier process left undone."""
    if isinstance(found := job.resumed, Measured):
        return found
    if not isinstance(found, Plan):
        found = method.solve(job)
        job.keep(found, found.policy)
    job.report("measuring the policy")
    measured = Measured(found, *measure(job, found, steps))
    job.keep(measured, found.policy)
    return measured


def _acting(model: Any, planned: GreedyPolicy) -> Policy:
    return model.acting_policy(planned) if recasts(model) else planned


def _result(job: Job, model: Any, method: Planner, measured: Measured) -> PlanResult:
    found, value, extrapolation = measured
    return PlanResult(
        policy=job.acting(found.policy),
        greedy=found.policy,
        value=value,
        samples=job.simulator.calls,
        seconds=job.seconds,
        history=found.history,
        model=model,
        method=method,
        seed=job.seed,
        stopped=found.stopped,
        bound=found.bound,
        extrapolation=extrapolation,
    )


def recasts(model: Any) -> bool:
    """Whether the model is planned in another form, as a POMDP is over its beliefs.

    Such a model has `planning_model()`, which gives a model with the same optimal value, and
    `acting_policy(planned)`, which turns a policy for that model into one for itself.
    """
    return provides(model, "planning_model")


def plannable(model: Any) -> Simulator:
    """The model's simulator, or the reason why it cannot be planned on."""
    environment = environment_of(model.planning_model() if recasts(model) else model)
    spec = environment.spec
    if not isinstance(environment, Simulator):
        raise SteadyError(
            f"{spec.name} cannot be put in a chosen state, which planning needs. Use `learn`."
        )
    if not spec.num_actions:
        raise SteadyError(
            f"{spec.name} has continuous actions, and `plan` needs a finite set. Discretise: "
            "set num_actions = 11, say, and have `step` look its action up in "
            "linspace(low, high, 11). Or use `learn`."
        )
    if spec.hidden_state is None:
        raise SteadyError(
            f"{spec.name} has `observe`. Set hidden_state = False if an observation tells all "
            "that matters about the state; otherwise set it to True, and use `learn`."
        )
    if spec.hidden_state:
        raise SteadyError(f"{spec.name} has hidden state, which `plan` cannot use. Use `learn`.")
    return environment
