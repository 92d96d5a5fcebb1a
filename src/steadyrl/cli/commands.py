"""The commands' arguments and help. The work is done in modules that load only when needed."""

from contextlib import suppress
from pathlib import Path
from typing import Annotated

from typer import Argument, BadParameter, Option

from ..errors import SteadyError

_PROBLEM_FORMS = "A built-in name, file.py[:Name], gym:ID, gymnax:ID, or a .pomdp or .mdp file."

Problem = Annotated[str, Argument(help=_PROBLEM_FORMS)]
OwnProblem = Annotated[
    str | None,
    Option(metavar="PROBLEM", help="The model, if it is your own code or not the saved one."),
]
Settings = Annotated[
    list[str] | None,
    Option("--set", metavar="NAME=VALUE", help="Set a parameter of the problem. Repeatable."),
]
Seed = Annotated[int, Option(metavar="N", help="The same seed gives the same result.")]
Out = Annotated[
    Path | None, Option(metavar="FOLDER", help="Save the result here. The same command resumes.")
]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace what --out already holds.")]
Workers = Annotated[
    int | None, Option(metavar="N", help="Share the work among so many local processes.")
]
Scheduler = Annotated[
    str | None, Option(metavar="ADDRESS", help="Share the work on your own Dask cluster.")
]
Start = Annotated[
    str | None,
    Option(metavar="RULE", help="Start from file.py:name or a saved result, and report the gain."),
]
AsJson = Annotated[bool, Option("--json", help="Print one JSON object, with rewards, not costs.")]
FullyObserved = Annotated[
    bool, Option("--fully-observed", help="For a .pomdp file: use the underlying MDP.")
]


def _count(text: str | int) -> int:
    """A whole number, which may be written as 1e6 or 1_000_000."""
    with suppress(ValueError):
        if float(text).is_integer():
            return int(float(text))
    raise BadParameter(f"{text!r} is not a whole number.")


def _team(workers: int | None, scheduler: str | None) -> int | str | None:
    if workers is not None and scheduler is not None:
        raise SteadyError("--workers starts a cluster and --scheduler joins one. Give only one.")
    return workers if scheduler is None else scheduler


def plan(
    problem: Problem,
    settings: Settings = None,
    method: Annotated[
        str,
        Option(
            metavar="M",
            help="auto, paired-gradient, lavier, exact, published-lavier, least-squares or lstd.",
        ),
    ] = "auto",
    seed: Seed = 0,
    start: Start = None,
    at_most: Annotated[
        list[str] | None, Option(metavar="METRIC=NUMBER", help="A limit on a metric. Repeatable.")
    ] = None,
    budget_seconds: Annotated[
        float | None, Option(metavar="S", help="Plan for at most this long.")
    ] = None,
    budget_calls: Annotated[
        int | None, Option(metavar="N", parser=_count, help="At most this many simulator calls.")
    ] = None,
    fully_observed: FullyObserved = False,
    out: Out = None,
    overwrite: Overwrite = False,
    workers: Workers = None,
    scheduler: Scheduler = None,
    as_json: AsJson = False,
) -> None:
    """Plan, with a simulator that can start from any state."""
    from ..jobs.job import Budget
    from .solving import Output, run_plan
    from .sources import Source

    budget = Budget(seconds=budget_seconds, calls=budget_calls)
    source = Source.parse(problem, settings, fully_observed)
    run_plan(
        source,
        method,
        seed,
        start,
        at_most or (),
        budget,
        _team(workers, scheduler),
        Output(out, overwrite, as_json),
    )


def learn(
    problem: Problem,
    settings: Settings = None,
    method: Annotated[
        str,
        Option(
            metavar="M", help="smd-actor-critic, smd-pomdp, ol-pomdp, conj-pomdp or natural-pomdp."
        ),
    ] = "smd-actor-critic",
    steps: Annotated[int, Option(metavar="N", parser=_count, help="For each run.")] = 1_000_000,
    runs: Annotated[int, Option(metavar="N", help="Independent runs. The best is kept.")] = 1,
    seed: Seed = 0,
    start: Start = None,
    fully_observed: FullyObserved = False,
    out: Out = None,
    overwrite: Overwrite = False,
    workers: Workers = None,
    scheduler: Scheduler = None,
    as_json: AsJson = False,
) -> None:
    """Learn from a stream of experience."""
    from .solving import Output, run_learn
    from .sources import Source

    source = Source.parse(problem, settings, fully_observed)
    run_learn(
        source,
        method,
        seed,
        start,
        steps,
        runs,
        _team(workers, scheduler),
        Output(out, overwrite, as_json),
    )


def evaluate(
    folders: Annotated[list[Path], Argument(help="Saved results.")],
    problem: OwnProblem = None,
    settings: Settings = None,
    seed: Seed = 0,
    steps: Annotated[
        int | None, Option(metavar="N", parser=_count, help="About how many steps to simulate.")
    ] = None,
    sample: Annotated[
        bool | None,
        Option(
            "--sample/--most-likely", help="How a learned policy acts. By default, as when saved."
        ),
    ] = None,
    workers: Workers = None,
    scheduler: Scheduler = None,
    as_json: AsJson = False,
) -> None:
    """Simulate a saved policy, or compare several."""
    from .evaluating import run_evaluate

    run_evaluate(
        folders, problem, settings, seed, steps, sample, _team(workers, scheduler), as_json
    )


def act(
    folder: Annotated[Path, Argument(help="A saved result.")],
    table: Annotated[Path, Argument(help="A CSV file of observations, one to a row.")],
    problem: OwnProblem = None,
    settings: Settings = None,
    decimal: Annotated[
        str | None, Option(metavar="MARK", help="'.' or ',', where the file leaves it open.")
    ] = None,
    out: Annotated[
        Path | None, Option(metavar="OUT.csv", help="Write here, not to standard output.")
    ] = None,
    overwrite: Overwrite = False,
) -> None:
    """Add a saved policy's action to each row of a CSV file.

    Columns are matched by name; `check` lists the names. A policy that depends on the stage also
    reads `time`. For a policy with memory the rows are consecutive steps, and a change in an
    `episode` column starts afresh.
    """
    from .acting import run_act

    run_act(folder, table, problem, settings, decimal, out, overwrite)


def simulate(
    policy: Annotated[str, Argument(help="A saved result, or a rule as file.py:name.")],
    problem: OwnProblem = None,
    settings: Settings = None,
    episodes: Annotated[int, Option(metavar="N", parser=_count, help="How many to run.")] = 10,
    steps: Annotated[
        int | None, Option(metavar="N", parser=_count, help="The most in an episode.")
    ] = None,
    seed: Seed = 0,
    out: Annotated[
        Path | None, Option(metavar="OUT.csv", help="Write here, not to standard output.")
    ] = None,
    figure: Annotated[Path | None, Option(metavar="OUT.png", help="Draw the columns here.")] = None,
    overwrite: Overwrite = False,
) -> None:
    """Run a policy, and write every step as a row of a table."""
    from .simulating import run_simulate

    run_simulate(policy, problem, settings, (episodes, steps), seed, (out, figure), overwrite)


def tune(
    problem: Problem,
    rule: Annotated[str, Argument(help="A function with parameters, as file.py:name.")],
    ranges: Annotated[
        list[str], Argument(metavar="NAME=LOW:HIGH...", help="Two integers mean whole numbers.")
    ],
    settings: Settings = None,
    seed: Seed = 0,
    as_json: AsJson = False,
) -> None:
    """Find the best parameters for a rule of your own."""
    from .sources import Source
    from .tuning import run_tune

    run_tune(Source.parse(problem, settings), rule, ranges, seed, as_json)


def explain(
    folder: Annotated[Path, Argument(help="A saved result.")],
    problem: OwnProblem = None,
    settings: Settings = None,
) -> None:
    """Show a saved policy as a rule of a few lines, and what that loses."""
    from .handing_over import run_explain

    run_explain(folder, problem, settings)


def export(
    folder: Annotated[Path, Argument(help="A saved result.")],
    out: Annotated[Path, Argument(metavar="OUT.onnx", help="The file to write.")],
    problem: OwnProblem = None,
    settings: Settings = None,
    overwrite: Overwrite = False,
) -> None:
    """Write a saved policy as an ONNX file, which needs neither SteadyRL nor the model."""
    from .handing_over import run_export

    run_export(folder, out, problem, settings, overwrite)


def check(
    problem: Problem, settings: Settings = None, seed: Seed = 0, as_json: AsJson = False
) -> None:
    """Test a model against the contract."""
    from .inspecting import run_check
    from .sources import Source

    run_check(Source.parse(problem, settings), seed, as_json)


def reproduce(
    name: Annotated[
        str,
        Argument(
            help="two-state, chain, bandit-chain, three-state, three-state-hard, puck-world or all."
        ),
    ],
    quick: Annotated[bool, Option("--quick", help="A smaller run, within a minute.")] = False,
    out: Annotated[
        Path, Option(metavar="FOLDER", help="Save the figure, the data and the claims here.")
    ] = Path("reproduction"),
    workers: Workers = None,
    scheduler: Scheduler = None,
    as_json: Annotated[bool, Option("--json", help="Print one JSON object.")] = False,
) -> None:
    """Rerun a paper's experiment, and test its claims."""
    from .reproduce import run_reproduce

    run_reproduce(name, quick, out, _team(workers, scheduler), as_json)


def problems(as_json: AsJson = False) -> None:
    """List the built-in problems and their parameters."""
    from .inspecting import list_problems

    list_problems(as_json)
