"""`act`: a saved policy's action for each row of a table."""

import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ..adapters.cassandra.beliefs import BeliefPolicy
from ..errors import SteadyError, printable
from ..files import write_whole
from ..layout import Rows
from ..planning.greedy_policy import GreedyPolicy
from ..policy import Observer, Policy
from ..storage.saving import Saved
from .folders import model_for, require_free
from .sheet import Sheet

# Rows are given to the policy this many at a time, which bounds its memory.
_BATCH = 8192
# Cells are read as float64, which confuses the whole numbers beyond this.
_LARGEST_WHOLE = 2**53 - 1


def run_act(
    folder: Path,
    table: Path,
    problem: str | None,
    settings: Sequence[str] | None,
    decimal: str | None,
    out: Path | None,
    overwrite: bool,
) -> None:
    if decimal not in (None, ".", ","):
        raise SteadyError(f"--decimal must be . or , and not {decimal!r}.")
    require_free(out, overwrite)
    saved = Saved.read(folder)
    model = model_for([saved], problem, settings)[1]
    policy = saved.policy(model)
    observer = policy.observer
    names, objective = observer.layout.names, observer.spec.objective
    clock, masks, sheet = observer.clock, observer.mask_columns, Sheet.read(table, observer.columns)
    timed = objective.limit is not None and sheet.has(clock)
    mark = decimal or sheet.decimal_mark(names + [clock] * timed)
    rows = _observations(sheet, observer, mark)
    times = _times(sheet, clock, mark, objective.limit)
    allowed = _allowed(sheet, masks, mark) if masks else None
    actions, norms = _act(policy, rows, times, _depths(sheet, policy), allowed)
    columns = observer.spec.actions.columns(
        np.reshape(actions, (-1, *observer.spec.actions.shape))
    ) | ({"extrapolation": norms} if norms else {})
    in_place = bool(out and out.exists() and out.samefile(table))
    text = sheet.with_columns(columns, mark, titles=in_place)
    if out:
        write_whole(out, sheet.encode(text))
    elif sys.stdout.isatty():
        print(*(printable(line.expandtabs()) for line in text.splitlines()), sep="\n")
    else:
        sys.stdout.buffer.write(sheet.encode(text))


def _observations(sheet: Sheet, observer: Observer, mark: str) -> Rows:
    layout = observer.layout
    rows = np.column_stack([sheet.numbers(name, mark) for name in layout.names])
    # Only a compiled model's types are fixed: in plain Python, a 0 may later become 0.5.
    fixed = observer.traceable
    for name, column, dtype in zip(layout.names, rows.T, layout.dtypes, strict=True):
        if fixed and dtype.kind != "f":
            sheet.require(column % 1 == 0, name, "is not a whole number")
        low, high = _limits(dtype if fixed or dtype.kind == "f" else np.dtype(int))
        problem = f"is outside the range of the model's numbers, {low} to {high}"
        sheet.require((low <= column) & (column <= high), name, problem)
    return rows


def _limits(dtype: np.dtype) -> tuple[Any, Any]:
    """The least and the greatest value that reach the model unchanged, but for rounding."""
    if dtype.kind == "b":
        return 0, 1
    if dtype.kind == "f":
        return np.finfo(dtype).min, np.finfo(dtype).max
    return max(np.iinfo(dtype).min, -_LARGEST_WHOLE), min(np.iinfo(dtype).max, _LARGEST_WHOLE)


def _allowed(sheet: Sheet, names: list[str], mark: str) -> np.ndarray:
    mask = np.column_stack([sheet.numbers(name, mark) for name in names])
    for name, column in zip(names, mask.T, strict=True):
        sheet.require(np.isin(column, (0, 1)), name, "is not 0 or 1")
    sheet.require(np.any(mask, axis=1), names[-1], "leaves the row with no allowed action")
    return mask


def _times(sheet: Sheet, clock: str, mark: str, limit: int | None) -> np.ndarray:
    if limit is None or not sheet.has(clock):
        return np.zeros(len(sheet.rows), int)
    times = sheet.numbers(clock, mark)
    valid = (times % 1 == 0) & (times >= 0) & (times < limit)
    sheet.require(valid, clock, f"is not a stage from 0 to {limit - 1}")
    return times.astype(int)


def _depths(sheet: Sheet, policy: Policy) -> np.ndarray:
    """How many rows before each one the policy remembers."""
    places = np.arange(len(sheet.rows))
    if not (len(places) and policy.initial_memory().size):
        return np.zeros_like(places)
    episodes = np.array(sheet.cells("episode")) if sheet.has("episode") else np.zeros_like(places)
    first = np.append(True, episodes[1:] != episodes[:-1])
    return places - np.maximum.accumulate(places * first)


def _act(
    policy: Policy, rows: Rows, times: np.ndarray, depths: np.ndarray, allowed: np.ndarray | None
) -> tuple[list[Any], list[float]]:
    """Each row's action, and for a planned policy its extrapolation. Like rows go together."""
    layout = policy.observer.layout
    memory, actions, norms = policy.initial_memory(len(rows)), {}, {}
    order = np.lexsort((times, depths))
    edges = np.flatnonzero(np.diff(times[order]) | np.diff(depths[order])) + 1
    for group in np.split(order, edges):
        for start in range(0, len(group), _BATCH):
            batch = group[start : start + _BATCH]
            items, time = list(layout.items(rows[batch])), int(times[batch[0]])
            before = memory[batch - 1] if depths[batch[0]] else None
            mask = None if allowed is None else allowed[batch]
            chosen, memory[batch] = policy.step(before, items, time, allowed=mask)
            chosen = policy.observer.spec.actions.flattened(chosen, len(batch))
            actions.update(zip(batch.tolist(), chosen, strict=True))
            if (found := _extrapolation(policy, items, memory[batch], time)) is not None:
                norms.update(zip(batch.tolist(), found.round(4), strict=True))
    return [actions[row] for row in sorted(actions)], [norms[row] for row in sorted(norms)]


def _extrapolation(policy: Policy, items: list, memory: np.ndarray, time: int) -> np.ndarray | None:
    if isinstance(policy, BeliefPolicy):
        return policy.planned.extrapolation(memory, time)
    return policy.extrapolation(items, time) if isinstance(policy, GreedyPolicy) else None
