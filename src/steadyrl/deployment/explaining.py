"""A policy as a rule of a few lines: a small decision tree for each number of an action."""

from dataclasses import dataclass, field
from itertools import islice
from typing import Any

import numpy as np
from jax.tree_util import register_dataclass

from .. import xla
from ..arrays import namespace, stacked
from ..errors import SteadyError, printable
from ..policy import Observer, Policy, View
from ..simulation.environment import Environment
from ..simulation.evaluation import default_steps
from ..simulation.intervals import Estimate
from ..simulation.returns import sample_returns
from ..spaces import Choice
from .examples import Examples, loss_of
from .tree import Leaf, grown

# The numbers of leaves that are tried for each number of an action.
_SIZES = (1, 2, 3, 4, 6, 8)
# A shorter rule is preferred if it loses no more than this share of the value beside a longer one.
_TOLERANCE = 0.005
_EXAMPLES, _MOST_NUMBERS, _MOST_TERMS = 8192, 20, 500


@dataclass(frozen=True, eq=False)
class Explanation:
    """A short rule that imitates a policy. Printing it shows the rule and what it loses.

    Attributes:
        lines: the rule, in the model's own names.
        policy: does just what the lines say.
        value: of that policy, from fresh simulation.
        loss: the explained policy's value minus this one's, under the same noise.
    """

    lines: tuple[str, ...]
    policy: Policy = field(repr=False)
    value: Estimate
    loss: Estimate

    def __str__(self) -> str:
        size = abs(self.value.mean + self.loss.mean)
        share = f", or {self.loss.mean / size:.2%} of its value" if size else ""
        ending = [
            f"Value of this rule: {self.value}",
            f"Loss beside the policy: {self.loss}{share}",
        ]
        return printable("\n".join([*self.lines, "", *ending]))


@register_dataclass
@dataclass(frozen=True, eq=False)
class TreePolicy(Policy):
    """`leaves` has the axes (numbers of an action, leaves). Its terms are sums of columns."""

    observer: Observer  # pyright: ignore[reportIncompatibleVariableOverride]
    sums: np.ndarray
    leaves: Any

    @property
    def traceable(self) -> bool:
        return self.observer.traceable

    def decide(self, view: View, memory: Any, time: Any, rng: Any) -> tuple[Any, Any]:
        space, (low, high, level, slopes) = self.observer.spec.actions, self.leaves
        if self.observer.spec.objective.staged and time is None:
            raise SteadyError("This policy depends on the stage: pass a time.")
        terms = _terms(view, 0 if time is None else time, self.sums)[:, None, None]
        inside = ((low < terms) & (terms <= high)).all(-1)
        numbers = (inside * (level + (slopes * terms).sum(-1))).sum(-1)
        return space.nearest(numbers.reshape(-1, *space.shape), view.allowed), memory


@xla.preferring_cpu()
def explain(environment: Environment, policy: Policy) -> Explanation:
    """Grow trees on what the policy does, and keep the shortest that simulates about as well."""
    observer, space = environment.observer, environment.spec.actions
    if space.size > _MOST_NUMBERS or observer.layout.width > _MOST_TERMS:
        raise SteadyError(
            f"A rule of a few lines is sought for at most {_MOST_NUMBERS} numbers in an action, "
            f"and {_MOST_TERMS} in an observation. `simulate` shows what this policy does."
        )
    names, sums = _named_sums(observer)
    examples = Examples.of(environment, policy, policy, _EXAMPLES, 0)
    rough = _as_policy(observer, sums, _candidates(observer, sums, examples)[-1])
    examples = examples.plus(Examples.of(environment, policy, rough, _EXAMPLES // 4, 1))
    candidates = _candidates(observer, sums, examples)
    rules = [_as_policy(observer, sums, trees) for trees in candidates]
    noise, steps = np.random.SeedSequence(0), default_steps(environment, rough) // 8
    values = np.array(
        [own.values.mean() for own in sample_returns(environment, rules, noise, steps, patience=1)]
    )
    chosen = int(np.argmax(values >= values.max() - _TOLERANCE * abs(values.max())))
    lines = _lines(observer, names, candidates[chosen])
    return Explanation(lines, rules[chosen], *loss_of(environment, rules[chosen], policy)[:2])


def _named_sums(observer: Observer) -> tuple[list[str], np.ndarray]:
    """The terms: each column, the total of each array and of all, and any stage."""
    names, width = observer.layout.names, observer.layout.width
    terms = dict(zip(names, np.eye(width, width + 1), strict=True))
    groups = np.array([name.rpartition(".")[0] or name.rstrip("0123456789") for name in names])
    totals = {
        f"sum({group})"
        if (groups == group).sum() > 1
        else names[(groups == group).argmax()]: groups == group
        for group in groups
    }
    terms |= {name: np.append(members, 0) for name, members in totals.items()}
    if 1 < len(totals) <= 4:
        terms[f"({' + '.join(totals)})"] = np.append(np.ones(width), 0)
    if observer.spec.objective.staged:
        terms["stage" if "time" in terms else "time"] = np.eye(width + 1)[-1]
    return list(terms), np.array(list(terms.values()), np.float32).T


def _terms(view: View, stages: Any, sums: np.ndarray) -> Any:
    xp, rows = namespace(view.observations), view.observations.astype(np.float32)
    return xp.column_stack([rows, xp.full(len(rows), stages, np.float32)]) @ sums


def _candidates(observer: Observer, sums: np.ndarray, examples: Examples) -> list[list[list[Leaf]]]:
    """From the shortest on. Options may stand for amounts, so they are tried as numbers too."""
    terms = _terms(examples.view, examples.stages, sums).astype(float)
    columns, leaves = examples.actions.reshape(len(terms), -1).T, _leaf_of_each(observer)
    options = [leaf.options if isinstance(leaf, Choice) else 0 for leaf in leaves]
    kinds = {tuple(not count for count in options), tuple(count != 2 for count in options)}
    found = []
    for kind in sorted(kinds):
        growing = [
            grown(terms, column, ordered) for column, ordered in zip(columns, kind, strict=True)
        ]
        trees = list(islice(zip(*growing, strict=True), max(_SIZES)))
        found += [list(trees[size - 1]) for size in _SIZES]
    return sorted(found, key=lambda trees: sum(map(len, trees)))


def _leaf_of_each(observer: Observer) -> list[Any]:
    return [leaf for leaf in observer.spec.actions.leaves() for _ in range(leaf.size)]


def _as_policy(observer: Observer, sums: np.ndarray, trees: list[list[Leaf]]) -> TreePolicy:
    """Trees are padded with leaves that hold nowhere, so that all share one compiled loop."""
    nowhere = trees[0][0]._replace(low=np.full(sums.shape[1], np.inf))
    leaves = stacked([stacked(tree + [nowhere] * (max(_SIZES) - len(tree))) for tree in trees])
    return TreePolicy(observer, sums, tuple(part.astype(np.float32) for part in leaves))


def _lines(observer: Observer, names: list[str], trees: list[list[Leaf]]) -> tuple[str, ...]:
    space, lines = observer.spec.actions, []
    titles = space.columns(np.zeros((1, *space.shape), int))
    for title, own, tree in zip(titles, _leaf_of_each(observer), trees, strict=True):
        for leaf in tree:
            condition = " and ".join(filter(None, map(_condition, names, leaf.low, leaf.high)))
            lines.append(
                f"{condition and f'if {condition}: '}{title} = {_formula(leaf, names, own)}"
            )
    sloped = any(leaf.slopes.any() for tree in trees for leaf in tree)
    limited = observer.spec.limited or observer.spec.separate_mask
    return (*lines, *["Take the nearest allowed action."] * (sloped or limited))


def _condition(name: str, low: float, high: float) -> str:
    if low == -np.inf:
        return f"{name} <= {high:.10g}" if high < np.inf else ""
    return f"{low:.10g} < {name} <= {high:.10g}" if high < np.inf else f"{name} > {low:.10g}"


def _formula(leaf: Leaf, names: list[str], space: Any) -> str:
    labels = space.labels if isinstance(space, Choice) else ()
    if not leaf.slopes.any():
        return str(labels[int(leaf.level)]) if labels else f"{leaf.level:.10g}"
    term = int(np.flatnonzero(leaf.slopes)[0])
    slope = leaf.slopes[term]
    factor = "" if abs(slope) == 1 else f"{abs(slope):g} * "
    line = f"{leaf.level:g} {'+' if slope > 0 else '-'} {factor}{names[term]}"
    return line if list(labels) == list(range(len(labels))) else f"option number {line}"
