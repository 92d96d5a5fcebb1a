"""`tune`: the best parameters of a rule in a file."""

from collections.abc import Sequence

from ..errors import SteadyError
from ..planning.tuning import tune
from ..spec import ModelSpec
from . import report
from .settings import value_of
from .sources import Source, rule_from


def run_tune(source: Source, rule: str, given: Sequence[str], seed: int, as_json: bool) -> None:
    ranges = {}
    for text in given:
        name, _, ends = text.partition("=")
        if ends.count(":") != 1:
            raise SteadyError(f"Write a range as NAME=LOW:HIGH, as in level=0:40, not {text!r}.")
        ranges[name.strip()] = tuple(value_of(end.strip()) for end in ends.split(":"))
    model = source.model()
    tuned = tune(model, rule_from(rule, model), seed=seed, **ranges)
    if as_json:
        report.print_json(
            vars(source) | {"seed": seed, "parameters": tuned.parameters, "value": tuned.value}
        )
        return
    own = report.Row("Your rule, tuned", tuned.value, style="bold")
    report.print_heading(f"{source}, under {rule}")
    report.print_values(ModelSpec.of(model).objective, [own])
    report.print_metrics([own])
    report.print_facts({name: f"{number:.6g}" for name, number in tuned.parameters.items()})
