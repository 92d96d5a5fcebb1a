"""The figure of a planning result."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator

from ..figure import Figure, plain_text
from ..policy import Observer
from ..simulation.rollout import Trajectory

_MOST_LABELS = 12


def plot_plan(result: Any) -> Figure:
    with plain_text():
        panels = [_plot_values] * (sum(bool(past.value) for past in result.history) > 1)
        panels += [_plot_norms] * any(past.extrapolation for past in result.history)
        figure = Figure(figsize=(4.4 * (len(panels) + 1), 3.8), layout="constrained")
        *others, last = figure.subplots(1, len(panels) + 1, squeeze=False)[0]
        for panel, axes in zip(panels, others, strict=True):
            panel(axes, result)
        _plot_slice(last, result.greedy.observer, result.visits)
    return figure


def _plot_values(axes: Axes, result: Any) -> None:
    for number, past in enumerate(result.history, 1):
        if past.value is not None:
            face = "C0" if past.kept else "white"
            margin = past.value.high - past.value.mean
            axes.errorbar(number, past.value.mean, margin, fmt="o", color="C0", mfc=face)
    axes.axhspan(result.value.low, result.value.high, color="C1", alpha=0.25, linewidth=0)
    axes.axhline(result.value.mean, color="C1", label="returned policy, measured afresh")
    axes.set(title="Value by round (hollow: rejected)", xlabel="round", ylabel="value")
    _number_rounds(axes, result)
    axes.legend()


def _plot_norms(axes: Axes, result: Any) -> None:
    rounds = [(n, r.extrapolation) for n, r in enumerate(result.history, 1) if r.extrapolation]
    axes.axhline(1, color="grey", linewidth=1, label="pure interpolation")
    for field, label in (("largest", "largest"), ("high", "99th percentile"), ("mean", "mean")):
        if rounds:
            numbers, norms = zip(
                *((n, getattr(spread, field)) for n, spread in rounds), strict=True
            )
            axes.plot(numbers, norms, "o-", label=label)
    axes.set(title="Extrapolation at successors", xlabel="round", ylabel="ℓ1 norm of the weights")
    _number_rounds(axes, result)
    axes.legend()


def _number_rounds(axes: Axes, result: Any) -> None:
    axes.set_xlim(0.5, len(result.history) + 0.5)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))


def _plot_slice(axes: Axes, observer: Observer, visits: Trajectory) -> None:
    """An action's first number in states that the policy meets, over the parts that tell it."""
    space = observer.spec.actions
    name, shown = next(iter(space.columns(visits.actions).items()))
    actions = visits.actions.reshape(len(visits.actions), -1)[:, 0]
    points = np.column_stack(
        [visits.age * observer.spec.objective.staged, visits.observations, actions]
    )
    names = ["stage", *observer.layout.names, name]
    edges = np.unique(np.quantile(actions, np.linspace(0, 1, 2 * _MOST_LABELS)))
    across, up = [*sorted(_telling(points[:, :-1], np.digitize(actions, edges))[:2]), -1, -1][:2]
    dots = axes.scatter(points[:, across], points[:, up], 12, actions)
    axes.set(title="Policy in the states that it meets", xlabel=names[across], ylabel=names[up])
    used, places = np.unique(actions, return_index=True)
    if not space.leaves()[0].whole or len(used) > _MOST_LABELS:
        axes.figure.colorbar(dots, label=name)
        return
    patches = [Patch(color=colour) for colour in dots.to_rgba(used)]
    labels = [str(shown[place]) for place in places]
    axes.legend(patches, labels, title=name, loc="center left", bbox_to_anchor=(1, 0.5))


def _telling(points: np.ndarray, actions: np.ndarray) -> np.ndarray:
    """The columns that vary, by the share of their variance that lies between actions."""
    varying = np.flatnonzero(np.ptp(points, 0))
    columns = points[:, varying]
    within = sum(columns[actions == a].var(0) * np.mean(actions == a) for a in np.unique(actions))
    return varying[np.argsort(within / columns.var(0))]
