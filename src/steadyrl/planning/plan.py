"""`plan`: run a planner on a model, then measure its policy."""

from typing import Any

from ..contract import provides
from ..errors import SteadyError, require_count
from ..runs.progress import Reporter
from ..simulation.simulator import Simulator
from ..simulation.worlds import world_of
from .job import Budget, Job, Planner
from .lavier import Lavier
from .measuring import measure
from .result import PlanResult


def plan(
    model: Any,
    method: Planner = Lavier(),  # noqa: B008
    *,
    seed: int = 0,
    budget: Budget | None = None,
    evaluation_steps: int | None = None,
    progress: Reporter | None = None,
) -> PlanResult:
    """Find a good policy for a model that can be started from any state.

    Args:
        budget: a limit on time or simulator calls. Without one, the default planner stops when
            more effort gains nothing measurable.
        evaluation_steps: about how many steps measure the policy, as `steps` does in `evaluate`.
        progress: called with a `Progress` as planning goes on.
    """
    if not isinstance(method, Planner):
        raise SteadyError(f"method must be a planner, such as steadyrl.Lavier(), not {method!r}.")
    if not isinstance(budget, Budget | None):
        raise SteadyError("Say what the budget counts: Budget(seconds=...) or Budget(calls=...).")
    require_count("seed", seed, least=0)
    if evaluation_steps is not None:
        require_count("evaluation_steps", evaluation_steps)
    job = Job(plannable(model), seed, budget or Budget(), progress)
    found = method.solve(job)
    job.report("measuring the policy")
    value, extrapolation = measure(job, found, evaluation_steps)
    return PlanResult(
        policy=model.acting_policy(found.policy) if recasts(model) else found.policy,
        greedy=found.policy,
        value=value,
        samples=job.simulator.calls,
        seconds=job.seconds,
        history=found.history,
        model=model,
        method=method,
        seed=seed,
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
    world = world_of(model.planning_model() if recasts(model) else model)
    contract = world.contract
    if not isinstance(world, Simulator):
        raise SteadyError(
            f"{contract.name} cannot be put in a chosen state, which planning needs. Use `learn`."
        )
    if not contract.num_actions:
        raise SteadyError(
            f"{contract.name} has continuous actions, and `plan` needs a finite set. Discretise: "
            "set num_actions = 11, say, and have `step` look its action up in "
            "linspace(low, high, 11). Or use `learn`."
        )
    if contract.hidden_state is None:
        raise SteadyError(
            f"{contract.name} has `observe`. Set hidden_state = False if an observation tells all "
            "that matters about the state; otherwise set it to True, and use `learn`."
        )
    if contract.hidden_state:
        raise SteadyError(
            f"{contract.name} has hidden state, which `plan` cannot use. Use `learn`."
        )
    return world
