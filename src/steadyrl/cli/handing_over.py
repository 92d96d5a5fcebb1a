"""`explain` and `export`: a saved policy in a form for others."""

from collections.abc import Sequence
from pathlib import Path

from ..deployment.explaining import explain
from ..extras import needs_extra
from ..simulation.environments import environment_of
from ..simulation.managed import managed
from ..storage.saving import Saved
from . import report
from .folders import model_for, require_free


def run_explain(folder: Path, problem: str | None, settings: Sequence[str] | None) -> None:
    model = model_for([saved := Saved.read(folder)], problem, settings)[1]
    with managed(environment_of(model)) as environment:
        print(explain(environment, saved.policy(model)))


def run_export(
    folder: Path, out: Path, problem: str | None, settings: Sequence[str] | None, overwrite: bool
) -> None:
    with needs_extra("onnx"):
        from ..deployment.export import export

    require_free(out, overwrite)
    model = model_for([saved := Saved.read(folder)], problem, settings)[1]
    with managed(environment_of(model)) as environment:
        loss = export(environment, saved.policy(model), out)
    form = f"a distilled network, which loses {loss}" if loss else "the policy as it is"
    report.print_facts(
        {"Wrote": str(out), "Holds": form, "Columns": ", ".join(environment.observer.columns)}
    )
