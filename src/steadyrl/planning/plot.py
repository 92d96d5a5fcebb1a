"""The figure of a planning result."""

from typing import Any

import numpy as np
from matplotlib import colormaps, rc_context
from matplotlib.axes import Axes
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator

from ..jobs.figure import Figure
from ..policy import Observer
from ..simulation.rollout import Trajectory

_MOST_LABELS = 12


def plot_plan(result: Any) -> Figure:
    # Names of states and actions are the user's text, not formulas.
    with rc_context({"text.parse_math": False}):
        figure = Figure(figsize=(13, 3.8), layout="constrained")
        values, norms, actions = figure.subplots(1, 3)
        _plot_values(values, result)
        _plot_norms(norms, result)
        _plot_slice(actions, result.greedy.observer, result.visits)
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
    """The actions in states that the policy meets, over the two parts that best tell them."""
    stages, actions = visits.age * observer.spec.objective.staged, visits.actions
    points = np.column_stack([stages, visits.observations])
    names = ["stage", *observer.layout.names, "action"]
    points = np.column_stack([points, actions])
    across, up = [*sorted(_telling(points[:, :-1], actions)[:2]), -1, -1][:2]
    used = np.unique(actions)
    colours = colormaps["viridis"](np.linspace(0, 0.9, len(used)))
    axes.scatter(points[:, across], points[:, up], 12, colours[np.searchsorted(used, actions)])
    shown = np.unique(np.linspace(0, len(used) - 1, _MOST_LABELS).round().astype(int))
    labels = [str(observer.spec.actions.labels[action]) for action in used[shown]]
    patches = [Patch(color=colour) for colour in colours[shown]]
    axes.legend(patches, labels, title="action", loc="center left", bbox_to_anchor=(1, 0.5))
    axes.set(title="Policy in the states that it meets", xlabel=names[across], ylabel=names[up])


def _telling(points: np.ndarray, actions: np.ndarray) -> np.ndarray:
    """The columns that vary, by the share of their variance that lies between actions."""
    varying = np.flatnonzero(np.ptp(points, 0))
    columns = points[:, varying]
    within = sum(columns[actions == a].var(0) * np.mean(actions == a) for a in np.unique(actions))
    return varying[np.argsort(within / columns.var(0))]
