"""`plan` and `learn`: run a method, save its result, and report it."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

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
from .sources import Source
from .text import duration, hyphenated, number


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
                for name in ("seed", "value", "samples", "seconds", "resumed")
            }
            folder = self.folder and str(self.folder)
            place = {"device": device(), "folder": folder}
            report.print_json(vars(source) | {"method": method, **common, **fields, **place})
            return
        value = result.value
        own = report.Row(
            "This policy", value, value.form if result.policy.stochastic else "", "bold"
        )
        others = [report.beside(value, row) for row in report.baselines(result.model, result.seed)]
        report.print_heading(f"{source}, {verb} by {method}")
        report.print_values(ModelSpec.of(result.model).objective, [own, *others])
        effort = f"{result.samples:,} simulator calls in {duration(result.seconds)}"
        rules = "; ".join(row.rule for row in others if row.rule)
        facts = {"Heuristic": rules, **facts, "Effort": effort, "Saved in": str(self.folder or "")}
        report.print_facts({name: text for name, text in facts.items() if text})


def run_plan(
    source: Source,
    method: str,
    seed: int,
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
            budget=budget,
            progress=progress,
            out=output.out(source),
            workers=workers,
        )
    facts = {}
    if norms := result.extrapolation:
        facts["Extrapolation"] = (
            f"mean {norms.mean:.3g}, 99th percentile {norms.high:.3g}, largest "
            f"{norms.largest:.3g} (1 is none)"
        )
    if norms and norms.outside:
        facts["Outside"] = f"{norms.outside:.2%} of visited states lie outside the anchors' span"
    if result.bound is not None:
        facts["Loss at most"] = f"{number(result.bound)}, by Theorem 1"
    facts["Stopped"] = result.stopped
    fields = {name: getattr(result, name) for name in ("extrapolation", "bound", "stopped")}
    output.deliver(source, result, "planned", facts, fields)


def run_learn(
    source: Source,
    method: str,
    seed: int,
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
            progress=progress,
            out=output.out(source),
            workers=workers,
        )
    facts = {"Settings": "as in the paper"} if papers else {}
    values, diverged = result.history[-1].values, int(result.diverged.sum())
    if runs > 1 and np.isfinite(values).any():
        worst, median, best = np.nanquantile(values, [0, 0.5, 1])
        spread = f"worst {worst:.4g}, median {median:.4g}, best {best:.4g}"
        facts["Runs"] = f"{runs}, whose rewards at the end of learning were: {spread}"
    if diverged:
        facts["Diverged"] = f"{diverged} of {runs} runs"
    output.deliver(source, result, "learned", facts, {"runs": runs, "diverged": diverged})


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
