"""The look that the experiments' figures share."""

from collections.abc import Iterable
from typing import Any

from matplotlib.axes import Axes

from .curves import Curves, Data, margin
from .experiment import DEFAULT

# Okabe and Ito's colours, which stay apart under the common forms of colour blindness.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00")
# Later curves are broken, so that one that lies on an earlier one hides nothing.
_STYLES = ("-", "-", "-", (0, (3, 2)), "-.")


def draw_series(axes: Axes, data: Data, names: Iterable[str], marker: str = "") -> None:
    """Each method's mean with its 95% band, and the default's as a dotted black line."""
    for name, colour, style in zip(names, COLOURS, _STYLES, strict=False):
        if name in data:
            _draw(axes, name, data[name], colour, style, marker)
    if DEFAULT in data:
        _draw(axes, DEFAULT, data[DEFAULT], "black", ":", marker)
    axes.grid(alpha=0.25)


def _draw(axes: Axes, name: str, curves: Curves, colour: str, style: Any, marker: str) -> None:
    x, y, spread = curves.x.mean(0), curves.mean, margin(curves.y)
    label = f"{name}, {curves.runs} run{'s' * (curves.runs > 1)}"
    axes.plot(x, y, color=colour, linestyle=style, marker=marker, markersize=4, label=label)
    axes.fill_between(x, y - spread, y + spread, color=colour, alpha=0.15, linewidth=0)
    if (curves.x != curves.x[0]).any():
        axes.errorbar(x, y, spread, margin(curves.x), fmt=".", color=colour, linewidth=1)
