"""`evaluate`: simulate saved policies under the same noise."""

from collections.abc import Sequence
from pathlib import Path

from ..jobs.progress import Progress
from ..simulation.evaluation import Comparison, compare
from ..spec import ModelSpec
from ..storage.saving import Saved
from . import report
from .folders import model_for
from .progress import showing_progress
from .text import number


def run_evaluate(
    paths: Sequence[Path],
    problem: str | None,
    settings: Sequence[str] | None,
    seed: int,
    steps: int | None,
    sample: bool | None,
    workers: int | str | None,
    as_json: bool,
) -> None:
    folders = [Saved.read(path) for path in paths]
    source, model = model_for(folders, problem, settings)
    policies = {str(saved.folder): saved.policy(model) for saved in folders}
    if sample is None:
        measured = (saved.document["value"] for saved in folders if "value" in saved.document)
        sample = any(value["form"] == "sampled actions" for value in measured)
    with showing_progress() as progress:
        progress(Progress("simulating", 0))
        values = compare(model, policies, seed, steps=steps, sample=sample, workers=workers)
    top = values.highest
    differences = {name: values.difference(name, top) for name in values if name != top}
    if as_json:
        summary = {"value": values[top], "best": values.best, "values": values.estimates}
        report.print_json(vars(source) | {"seed": seed, **summary, "differences": differences})
        return
    rows = [
        report.Row(name, value, _remark(values, name), "bold" if name == values.best else "")
        for name, value in values.items()
    ]
    others = report.baselines(model, seed)
    if len(rows) == 1:
        others = [report.beside(values[top], row) for row in others]
    report.print_heading(f"{source}, simulated for {values[top].steps:,} steps")
    report.print_values(ModelSpec.of(model).objective, rows + others)
    report.print_metrics(rows, differences)


def _remark(values: Comparison, name: str) -> str:
    remarks = [] if values[name].form == "deterministic" else [values[name].form]
    if name != values.highest:
        gap = values.difference(values.highest, name)
        margin = (gap.high - gap.low) / 2
        word = "worse" if gap.settled and gap.low > 0 else "lower, but not shown to be worse,"
        noise = f" ± {number(margin, margin)}" if margin > 0 else ""
        remarks.append(f"{word} by {number(gap.mean, margin)}{noise}" if gap.mean else "the same")
    elif len(values) > 1 and values.best:
        remarks.append("best")
    return "; ".join(remarks)
