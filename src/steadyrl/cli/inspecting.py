"""`check` and `problems`."""

import inspect
import sys
from typing import Any

from rich.text import Text

from ..errors import SteadyError, require_count
from ..planning.plan import plannable
from ..problems import BUILT_IN
from ..simulation.checks import Check, check
from ..simulation.environments import environment_of
from . import report
from .settings import parameters
from .sources import Source


def run_check(source: Source, seed: int, as_json: bool) -> None:
    """Report every finding, and exit with 2 if any is a failure."""
    require_count("seed", seed, least=0)
    model = source.model()
    findings = list(check(environment_of(model), seed))
    passed = all(finding.passed for finding in findings)
    if passed:
        findings.append(Check("Methods", True, _methods(model)))
    if as_json:
        report.print_json(vars(source) | {"passed": passed, "findings": findings})
    else:
        report.print_heading(f"{source} {'keeps' if passed else 'breaks'} the contract")
        marks = {True: Text("ok", "green"), False: Text("FAILED", "bold red")}
        rows = ((marks[finding.passed], finding.topic, finding.text) for finding in findings)
        report.print_table(rows, "left", "left", "left")
    if not passed:
        sys.exit(2)


def list_problems(as_json: bool) -> None:
    listed = {
        name: {"summary": (inspect.getdoc(cls) or "").split("\n")[0], "parameters": parameters(cls)}
        for name, cls in BUILT_IN.items()
    }
    if as_json:
        report.print_json(listed)
        return
    rows = []
    for name, entry in listed.items():
        rows.append((Text(name, "bold"), entry["summary"]))
        if defaults := [f"{key}={value}" for key, value in entry["parameters"].items()]:
            rows.append(("", Text("  ".join(defaults), "cyan")))
    report.print_heading("Built-in problems. Change a parameter with --set NAME=VALUE.")
    report.print_table(rows, "left", "left")


def _methods(model: Any) -> str:
    try:
        exact = plannable(model).spec.has_outcomes
    except SteadyError as error:
        return str(error)
    return "Use `plan` or `learn`." + " If states are few, `--method exact` works too." * exact
