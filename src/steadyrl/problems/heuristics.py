"""The usual rules for the built-in problems, to put beside a result. No method may read this."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import jax.numpy as jnp
import numpy as np
from scipy import special

from ..planning.tuning import best_parameters
from ..simulation.environments import environment_of
from . import dual_sourcing, joint_replenishment, serial
from .dual_sourcing import DualSourcing
from .joint_replenishment import JointReplenishment
from .lost_sales import LostSales
from .serial import Serial


@dataclass(frozen=True)
class Heuristic:
    """A usual rule: a function of one observation, which `evaluate` can measure."""

    name: str
    description: str
    rule: Callable[[Any], Any]


def heuristics(model: Any) -> list[Heuristic]:
    """The usual rules for this model, tuned to it."""
    makers = {
        LostSales: _capped_base_stock,
        Serial: _echelon_base_stock,
        JointReplenishment: _joint_order_up_to,
        DualSourcing: _dual_index,
    }
    return [makers[type(model)](model)] if type(model) in makers else []


def _capped_base_stock(model: LostSales) -> Heuristic:
    def order(state: Any, level: int, cap: int) -> Any:
        return jnp.clip(level - state.sum(), 0, cap)

    ranges = {
        "level": (0, model.newsvendor(model.lead_time + 1)),
        "cap": (0, model.num_actions - 1),
    }
    words = "order up to {level} in stock and on the way, at most {cap} at a time"
    return _tuned("Best capped base-stock", words, model, order, ranges)


def _echelon_base_stock(model: Serial) -> Heuristic:
    """The optimal kind of rule, with each level half way between two newsvendor bounds."""
    costs = model.penalty + np.append(model.holding_costs, 0)
    periods = 3 + 2 * np.arange(model.stages)
    margins = (special.ndtri(costs[1:] / costs[0]) + special.ndtri(costs[1:] / costs[:-1])) / 2
    levels = serial.MEAN_DEMAND * periods + serial.DEMAND_DEVIATION * np.sqrt(periods) * margins

    def ship(state: Any) -> Any:
        return jnp.clip(
            levels - jnp.cumsum(state["stock"] + state["coming"]), *model.allowed(state)
        )

    words = ", ".join(f"{level:.1f}" for level in levels)
    return Heuristic("Echelon base-stock", f"ship up to {words} at and below each stage", ship)


def _joint_order_up_to(model: JointReplenishment) -> Heuristic:
    """Order all products up to their levels once Q units have been sold in all."""
    means, most = model.mean_demands, joint_replenishment.LARGEST_ORDER

    def order(stock: Any, total: int, **levels: int) -> Any:
        short = jnp.array(list(levels.values())) - stock
        return jnp.clip(short, 0, most) * (short.sum() >= total)

    levels = {f"level{product}": (0, 2 * most) for product in range(len(means))}
    ranges = {"total": (1, int(most * means.sum() / means.max()))} | levels
    words = "once {total} units are sold in all, order up to " + ", ".join(
        f"{{{n}}}" for n in levels
    )
    return _tuned("Best (Q, S) rule", words, model, order, ranges)


def _dual_index(model: DualSourcing) -> Heuristic:
    """One level for the stock alone, and one with all that is on its way."""
    most = dual_sourcing.LARGEST_DEMAND

    def order(state: Any, low: int, high: int) -> Any:
        express = jnp.clip(low - state[0], 0, 2 * most)
        return {"express": express, "regular": jnp.clip(high - state.sum() - express, 0, most)}

    ranges = {"low": (-most, 2 * most), "high": (0, (model.lead_time + 2) * most)}
    words = "order by express up to {low} in stock, and regularly up to {high} with what is coming"
    return _tuned("Best dual index", words, model, order, ranges)


def _tuned(name: str, words: str, model: Any, rule: Callable[..., Any], ranges: dict) -> Heuristic:
    parameters = best_parameters(environment_of(model), rule, ranges)
    return Heuristic(name, words.format(**parameters), partial(rule, **parameters))
