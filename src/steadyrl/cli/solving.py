"""`plan` and `learn`: run a method, save its result, and report it."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import steadyrl

from ..errors import SteadyError
from ..jobs.job import Budget
from ..jobs.result import Result
from ..planning.job import Planner
from ..spec import ModelSpec
from ..storage.accounts import device
from ..storage.checkpoints import Out
from . import report
from .progress import showing_progress
from .settings import suggestion
from .sources import Source, rule_from
from .text import duration, hyphenated


@dataclass(frozen=True)
class Output:
    """Where a result goes."""

    folder: Path | None
    overwrite: bool
    as_json: bool

    def out(self, source: Source) -> Out | None:
        return self.folder and Out(self.folder, self.overwrite, vars(source.anchored()))

    def deliver(
        self, source: Source, result: Result, verb: str, facts: dict[str, str], fields: dict
    ) -> None:
        """Report. `facts` are for people, and `fields` say the same in JSON."""
        method = hyphenated(type(result.method).__name__)
        if self.as_json:
            common = {
                name: getattr(result, name)
                for name in ("seed", "value", "gain", "kept_start", "samples", "seconds", "resumed")
            }
            folder = self.folder and str(self.folder)
            place = {"device": device(), "folder": folder}
            report.print_json(vars(source) | {"method": method, **common, **fields, **place})
            return
        value = result.value
        name = "Your rule" if result.kept_start else "This policy"
        own = report.Row(name, value, value.form if result.policy.stochastic else "", "bold")
        others = [report.beside(value, row) for row in report.baselines(result.model, result.seed)]
        report.print_heading(f"{source}, {verb} by {method}")
        report.print_values(ModelSpec.of(result.model).objective, [own, *others])
        report.print_metrics([own])
        effort = f"{result.samples:,} simulator calls in {duration(result.seconds)}"
        rules = "; ".join(row.rule for row in others if row.rule)
        facts = {"Heuristic": rules, **facts, "Effort": effort, "Saved in": str(self.folder or "")}
        report.print_facts({name: text for name, text in facts.items() if text})


def run_plan(
    source: Source,
    method: str,
    seed: int,
    start: str | None,
    at_most: Sequence[str],
    budget: Budget,
    workers: int | str | None,
    output: Output,
) -> None:
    planner, model = _method(method, Planner), source.model()
    with showing_progress() as progress:
        result = steadyrl.plan(
            model,
            planner,
            seed=seed,
            start=rule_from(start, model) if start else None,
            at_most=_limits(at_most),
            budget=budget,
            progress=progress,
            out=output.out(source),
            workers=workers,
        )
    fields = {
        name: getattr(result, name) for name in ("extrapolation", "bound", "stopped", "prices")
    }
    output.deliver(source, result, "planned", result.facts(), fields)


def run_learn(
    source: Source,
    method: str,
    seed: int,
    start: str | None,
    steps: int,
    runs: int,
    workers: int | str | None,
    output: Output,
) -> None:
    # Planning should not wait for the learners to load.
    from ..experiments.settings import published
    from ..learning.learner import Learner

    papers = published(source.problem, method)
    learner, model = papers or _method(method, Learner), source.model()
    with showing_progress() as progress:
        result = steadyrl.learn(
            model,
            learner,
            steps=steps,
            runs=runs,
            seed=seed,
            start=rule_from(start, model) if start else None,
            progress=progress,
            out=output.out(source),
            workers=workers,
        )
    facts = {"Settings": "as in the paper"} if papers else {}
    fields = {"runs": runs, "diverged": int(result.diverged.sum())}
    output.deliver(source, result, "learned", facts | result.facts(), fields)


def _limits(given: Sequence[str]) -> dict[str, float]:
    limits = {}
    for text in given:
        name, _, number = text.rpartition("=")
        try:
            limits[name.strip()] = float(number if name else "")
        except ValueError:
            raise SteadyError(
                f"Write --at-most METRIC=NUMBER, as in lost=0.25, not {text!r}."
            ) from None
    return limits


def _method(name: str, kind: type) -> Any:
    """The package's public subclass of `kind` with this command-line name, at its defaults."""
    public = {hyphenated(key): key for key in dir(steadyrl) if key[0].isupper()}

    def is_method(word: str) -> bool:
        found = getattr(steadyrl, public[word]) if word in public else None
        return isinstance(found, type) and issubclass(found, kind)

    if not is_method(name):
        choices = suggestion(name, filter(is_method, public))
        raise SteadyError(f"There is no {kind.__name__.lower()} {name!r}. {choices}")
    return getattr(steadyrl, public[name])()
