"""The figure of a learning result."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from ..figure import Figure


def plot_learning(result: Any) -> Figure:
    """Runs that diverged are left out, and the title counts them."""
    history, sound = result.history, ~result.diverged
    steps = np.array([snapshot.steps for snapshot in history])
    adaptive = history[-1].gains is not None
    figure = Figure(figsize=(10 if adaptive else 5.5, 4), layout="constrained")
    curve, *others = figure.subplots(1, 1 + adaptive, squeeze=False)[0]
    title = f"{result.policy.observer.spec.name}, {type(result.method).__name__}"
    lost = f": {np.sum(~sound)} of {len(sound)} runs diverged" if not sound.all() else ""
    figure.suptitle(title + lost, parse_math=False)

    shown = sound if sound.any() else ~sound
    values = np.array([snapshot.values[shown] for snapshot in history])
    label = "median run, with 10% to 90%" if len(shown) > 1 else "the run"
    _band(curve, steps, np.percentile(values, (10, 50, 90), 1), label)
    curve.set(ylabel="exact value, sampling" if result.exact else "reward earned while learning")
    for axes in others:
        for label, name in (("policy", "gains"), ("critic", "critic_gains")):
            if getattr(history[-1], name) is not None:
                gains = np.array([getattr(snapshot, name)[shown] for snapshot in history])
                _band(axes, steps, np.median(gains, 1).T, label)
        axes.set(yscale="log", ylabel="gains: median, with 10% to 90%")
    return figure


def _band(axes: Axes, steps: np.ndarray, percentiles: Any, label: str) -> None:
    low, middle, high = percentiles
    (line,) = axes.plot(steps, middle, label=label)
    axes.fill_between(steps, low, high, color=line.get_color(), alpha=0.2, linewidth=0)
    axes.set(xscale="log", xlabel="steps", xlim=(steps[0] / 1.1, steps[-1] * 1.1))
    axes.legend(frameon=False)
