"""The usual rules for the built-in problems, to put beside a result. No method may read this."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import jax.numpy as jnp
import numpy as np
from scipy import special

from . import dual_sourcing, joint_replenishment, serial
from .dual_sourcing import DualSourcing
from .joint_replenishment import JointReplenishment
from .lost_sales import LostSales
from .serial import Serial

# Every rule in a search meets the same demands, so this many periods rank them well.
_SEARCH_LANES, _SEARCH_PERIODS = 64, 1000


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
    level, cap = best_capped_base_stock(model)

    def order(state: Any) -> Any:
        return jnp.clip(level - state.sum(), 0, cap)

    description = f"order up to {level} in stock and on the way, at most {cap} at a time"
    return Heuristic("Best capped base-stock", description, order)


def best_capped_base_stock(model: LostSales) -> tuple[int, int]:
    """The level S and cap r of the cheapest rule "order min(r, S − stock − pipeline)"."""
    lead, law = model.lead_time, model.demand_probabilities()
    grid = np.indices((model.newsvendor(lead + 1) + 1, model.num_actions), np.int32)
    levels, caps = grid.reshape(2, -1, 1)
    warm_up = 10 * lead
    shape = warm_up + _SEARCH_PERIODS, _SEARCH_LANES
    demands = np.random.default_rng(0).choice(len(law), shape, p=law).astype(np.int32)
    stock, position = np.zeros((2, len(levels), _SEARCH_LANES), np.int32)
    pipeline, costs = np.zeros((lead, *stock.shape), np.int32), np.zeros(len(levels))
    for period, demand in enumerate(demands):
        orders = pipeline[period % lead]
        stock += orders
        orders[:] = np.minimum(levels - position, caps)
        sold = np.minimum(stock, demand)
        stock -= sold
        position += orders - sold
        if period >= warm_up:
            costs += stock.sum(1) + model.penalty * (demand.sum() - sold.sum(1))
    return levels[costs.argmin()].item(), caps[costs.argmin()].item()


def _echelon_base_stock(model: Serial) -> Heuristic:
    """The optimal kind of rule, with each level half way between two newsvendor bounds."""
    costs, periods = (
        model.penalty + np.append(model.holding_costs, 0),
        3 + 2 * np.arange(model.stages),
    )
    margins = (special.ndtri(costs[1:] / costs[0]) + special.ndtri(costs[1:] / costs[:-1])) / 2
    levels = serial.MEAN_DEMAND * periods + serial.DEMAND_DEVIATION * np.sqrt(periods) * margins

    def ship(state: Any) -> Any:
        return jnp.clip(
            levels - jnp.cumsum(state["stock"] + state["coming"]), *model.allowed(state)
        )

    words = ", ".join(f"{level:.1f}" for level in levels)
    return Heuristic("Echelon base-stock", f"ship up to {words} at and below each stage", ship)


def _joint_order_up_to(model: JointReplenishment) -> Heuristic:
    """Order all products up to their levels once Q units have been sold in all, for the best Q."""
    means, most = model.mean_demands, joint_replenishment.LARGEST_ORDER
    demands = np.random.default_rng(0).poisson(means, (_SEARCH_PERIODS, _SEARCH_LANES, len(means)))
    totals = np.arange(1, int(most * means.sum() / means.max() / 1.5))[:, None, None]
    sold, fixed, shortfalls = np.zeros((len(totals), *demands.shape[1:]), np.int16), 0.0, []
    for demand in demands:
        orders = sold * (sold.sum(2, keepdims=True) >= totals)
        fixed += (
            model.delivery_cost * orders.any(2) + model.product_cost * (orders > 0).sum(2)
        ).mean(1)
        shortfalls.append(sold := sold - orders + demand.astype(np.int16))
    levels, costs = _newsvendor(np.concatenate(shortfalls, 1), 1, model.penalty)
    best = np.argmin(fixed / len(demands) + costs.sum(1))
    level, total = levels[best], totals[best].item()

    def order(stock: Any) -> Any:
        return jnp.clip(level - stock, 0, most) * ((level - stock).sum() >= total)

    words = f"once {total} units are sold in all, order up to {', '.join(map(str, level))}"
    return Heuristic("Best (Q, S) rule", words, order)


def _dual_index(model: DualSourcing) -> Heuristic:
    """One level for the stock alone, and one with all that is on its way."""
    lead, most = model.lead_time, dual_sourcing.LARGEST_DEMAND
    demands = np.random.default_rng(0).integers(most + 1, size=(_SEARCH_PERIODS, _SEARCH_LANES))
    gaps = np.arange(lead * most + 1)[:, None]
    # Stock is counted from the express level, which then only shifts it.
    pipeline, stock = np.zeros((lead, len(gaps), _SEARCH_LANES), int), np.zeros_like(gaps)
    shortfalls, expedited = [], 0.0
    for period, demand in enumerate(demands):
        stock = stock + pipeline[period % lead]
        pipeline[period % lead], express = 0, np.maximum(-stock, 0)
        pipeline[period % lead] = np.clip(gaps - stock - express - pipeline.sum(0), 0, most)
        stock, expedited = stock + express - demand, expedited + express.mean(1)
        shortfalls.append(-stock)
    levels, costs = _newsvendor(
        np.concatenate(shortfalls, 1), dual_sourcing.HOLDING_COST, model.penalty
    )
    gap = int(np.argmin(model.premium * expedited / len(demands) + costs))
    low, high = levels[gap], levels[gap] + gap

    def order(state: Any) -> Any:
        express = jnp.clip(low - state[0], 0, 2 * most)
        return {"express": express, "regular": jnp.clip(high - state.sum() - express, 0, most)}

    words = f"order by express up to {low} in stock, and regularly up to {high} with what is coming"
    return Heuristic("Best dual index", words, order)


def _newsvendor(shortfalls: np.ndarray, holding: float, penalty: float) -> tuple[Any, Any]:
    """The best level against the samples on the second axis, and its mean cost."""
    levels = np.quantile(shortfalls, penalty / (penalty + holding), 1, method="higher")
    left = levels[:, None] - shortfalls
    return levels.astype(int), np.maximum(holding * left, -penalty * left).mean(1)
