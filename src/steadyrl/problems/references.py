"""What is known about the built-in problems, to put beside a result. No method may read this."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from .acrobot import Acrobot
from .american_put import AmericanPut
from .battery import Battery
from .call_admission import CallAdmission
from .cartpole import Cartpole
from .lost_sales import LostSales
from .max_call import MaxCall
from .mountain_car import MountainCar
from .perishable import Perishable
from .three_state import ThreeState, ThreeStateHard

# Optimal costs by demand and penalty, for lead times from 1 (Zipkin, 2008).
_LOST_SALES: dict[tuple[str, float], tuple[float, ...]] = {
    ("poisson", 4): (4.0407, 4.3953, 4.5987, 4.7285),
    ("poisson", 9): (5.4382, 6.0936, 6.5314, 6.8359),
    ("geometric", 4): (9.8175, 10.2402, 10.4667, 10.6065),
}
# Optimal costs from empty stock, for lives from 2.
_PERISHABLE = {
    "lifo": (1603.597, 1542.698, 1512.855, 1497.378),
    "fifo": (1510.470, 1479.059, 1477.213, 1477.165),
}
# By volatility and years, for spots 36, 40 and 44 (Longstaff and Schwartz, 2001).
_PUTS: dict[tuple[float, float], tuple[float, ...]] = {
    (0.2, 1): (4.478, 2.314, 1.110),
    (0.4, 1): (7.101, 5.312, 3.948),
    (0.2, 2): (4.840, 2.885, 1.690),
}
# 95% intervals by assets, for spots 90, 100 and 110 (Andersen and Broadie, 2004).
_MAX_CALLS = {
    2: ((8.053, 8.082), (13.892, 13.934), (21.316, 21.359)),
    5: ((16.602, 16.655), (26.109, 26.292), (36.704, 36.832)),
}


@dataclass(frozen=True)
class Reference:
    """A value as a reward, or where it is known only roughly, an interval."""

    name: str
    low: float
    high: float

    @classmethod
    def at(cls, name: str, value: float) -> "Reference":
        return cls(name, value, value)


def references(model: Any) -> list[Reference]:
    """The published or computed values for exactly this model, if there are any."""
    known = _known(model) if type(model).__module__.startswith(f"{__package__}.") else []
    return [reference for reference in known if reference is not None]


def _known(model: Any) -> list[Reference | None]:
    match model:
        case LostSales():
            costs = _LOST_SALES.get((model.demand, model.penalty), ())
            return [_optimum(-np.array(costs), (1, 2, 3, 4), model.lead_time)]
        case Perishable():
            return [_optimum(-np.array(_PERISHABLE[model.issuing]), (2, 3, 4, 5), model.life)]
        case AmericanPut():
            values = _PUTS.get((model.volatility, model.years), ())
            return [_optimum(values, (36, 40, 44), model.spot)]
        case MaxCall():
            intervals = zip((90, 100, 110), _MAX_CALLS.get(model.assets, ()), strict=False)
            return [Reference("Optimum", *ends) for spot, ends in intervals if spot == model.spot]
        case Battery(capacity=4, wear=10):
            return [Reference("Optimum", 4.320, 4.321)]  # by dynamic programming on fine grids
        case CallAdmission():
            return [Reference.at("Optimum", 0.80466), Reference.at("Always accepting", 0.78450)]
        case ThreeStateHard():
            return [Reference.at("Optimum", 2.6)]
        case ThreeState():
            return [Reference.at("Optimum", 0.8)]
        case MountainCar():
            return [Reference.at("Counts as solved", -110)]
        case Cartpole():
            return [Reference.at("Counts as solved", 475)]
        case Acrobot():
            return [Reference.at("Counts as solved", -100)]
    return []


def _optimum(values: Any, settings: tuple[int, ...], setting: float) -> Reference | None:
    value = dict(zip(settings, values, strict=False)).get(setting)  # type: ignore[arg-type]
    return None if value is None else Reference.at("Optimum", float(value))
