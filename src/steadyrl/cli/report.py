"""Results on standard output: tables for people, or one JSON object."""

import json
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from rich.console import Console
from rich.table import Table
from rich.text import Text

from ..errors import printable
from ..objectives import Objective
from ..problems.heuristics import heuristics
from ..problems.references import Reference, references
from ..simulation.evaluation import evaluate
from ..simulation.intervals import Estimate
from ..storage.accounts import plain
from .text import number


class Row(NamedTuple):
    name: str
    value: Estimate | Reference
    remark: str = ""
    style: str = ""
    rule: str = ""  # what a heuristic does


def print_json(document: dict[str, Any]) -> None:
    print(json.dumps(plain(document, depth=8), indent=2))


def print_heading(text: str) -> None:
    Console().print(Text(f"\n{printable(text)}\n", "bold"), soft_wrap=True)


def print_table(rows: Iterable[Sequence[str | Text]], *columns: str) -> None:
    """Cells stay plain text. `columns` are their justifications."""
    table = Table(box=None, show_header=False, padding=(0, 0, 0, 2))
    for justify in columns:
        table.add_column(justify=justify, overflow="fold")  # type: ignore[arg-type]
    for row in rows:
        table.add_row(*(cell if isinstance(cell, Text) else Text(printable(cell)) for cell in row))
    console = Console()
    # A file or a pipe has no width to wrap to.
    console.width = console.width if console.is_terminal else 1000
    with console.capture() as captured:
        console.print(table)
    print(*(line.rstrip() for line in captured.get().splitlines()), "", sep="\n")


def print_facts(facts: dict[str, str]) -> None:
    print_table(((Text(name, "dim"), text) for name, text in facts.items()), "left", "left")


def print_values(objective: Objective, rows: Sequence[Row]) -> None:
    """A table of values. Where none is positive, they are shown as costs."""
    ends = [(row.value.low, row.value.high) for row in rows]
    means = [_mean(row.value) for row in rows]
    sign = -1 if max(means) <= 0 and min(means) < 0 else 1
    title = _title(objective, "cost" if sign < 0 else "reward")
    lines: list[Sequence[str | Text]] = [
        [Text(text, "dim") for text in ("", title, "95% interval")]
    ]
    for row, mean, (low, high) in zip(rows, means, ends, strict=True):
        margin = (high - low) / 2
        interval = " to ".join(number(end, margin) for end in sorted([sign * low, sign * high]))
        if not margin > 0:
            interval = _no_interval(row.value)
        doubt = getattr(row.value, "unsettled", "")
        remark = "; ".join(filter(None, [row.remark, doubt and f"not settled: {doubt}"]))
        cells = row.name, number(sign * mean, margin), interval, remark
        lines.append([Text(printable(cell), row.style) for cell in cells])
    print_table(lines, "left", "right", "left", "left")


def print_metrics(rows: Sequence[Row], differences: dict[str, Estimate] | None = None) -> None:
    """A table of the rows' metrics, if they have any, with their paired differences by row."""
    lines: list[Sequence[str | Text]] = []
    for row in rows:
        for name, own in getattr(row.value, "metrics", {}).items():
            margin, gap = (own.high - own.low) / 2, (differences or {}).get(row.name)
            interval = (
                f"{number(own.low, margin)} to {number(own.high, margin)}"
                if margin > 0
                else _no_interval(own)
            )
            remark = f"not settled: {own.unsettled}" if own.unsettled else ""
            remark = remark or (f"beside the highest: {gap.metrics[name]}" if gap else "")
            lines.append(
                (
                    f"{row.name}: " * (len(rows) > 1) + name,
                    number(own.mean, margin),
                    interval,
                    remark,
                )
            )
    if lines:
        print_table(
            [[Text(text, "dim") for text in ("Metric", "Value", "95% interval")], *lines],
            "left",
            "right",
            "left",
            "left",
        )


def baselines(model: Any, seed: int) -> list[Row]:
    """The model's known values, and its usual rules as simulated now."""
    rows = [Row(reference.name, reference) for reference in references(model)]
    for heuristic in heuristics(model):
        value = evaluate(model, heuristic.rule, seed)
        rows.append(Row(heuristic.name, value, rule=heuristic.description))
    return rows


def beside(value: Estimate, baseline: Row) -> Row:
    """A baseline, with a remark on how the policy's value compares with it."""
    other = baseline.value
    if not (value.settled and getattr(other, "settled", True) and _mean(other)):
        return baseline
    # Published values have four digits or more.
    slack = 1e-4 * abs(_mean(other))
    if value.low - slack <= other.high and other.low <= value.high + slack:
        return baseline._replace(remark="within noise")
    gain = (value.mean - _mean(other)) / abs(_mean(other))
    word = "better" if gain > 0 else "worse"
    return baseline._replace(remark=f"policy {abs(gain):.{2 if abs(gain) < 0.01 else 1}%} {word}")


def _mean(value: Estimate | Reference) -> float:
    return value.mean if isinstance(value, Estimate) else (value.low + value.high) / 2


def _no_interval(value: Estimate | Reference) -> str:
    if isinstance(value, Reference):
        return ""
    if value.drifting:
        return "none"
    return "no variation seen" if value.episodes else "exact"


def _title(objective: Objective, noun: str) -> str:
    if objective.continuing:
        return f"Average {noun}"
    discounted = objective.discount < 1
    return f"{'Discounted' if discounted else 'Total'} {noun}"
