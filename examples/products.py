"""Order four products that share the cost of a truck, beside a tuned rule."""

import jax
import jax.numpy as jnp

import steadyrl as sr

SALES = jnp.array([1.0, 2, 3, 4])


class Warehouse(sr.Model):
    action_space = sr.Integers(0, 20, shape=4)
    objective = sr.Average()

    def reset(self, key):
        return 2 * SALES

    def step(self, key, stock, orders):
        net = stock + orders - jax.random.poisson(key, SALES)
        return sr.Step(net, -30 * orders.any() - jnp.maximum(net, -9 * net).sum())


def together(stock, low, cover):
    """When all stock falls below a level, fill each product up to so many periods of its sales."""
    return (stock.sum() < low) * jnp.round(cover * SALES - stock).clip(0, 20)


rule = sr.tune(Warehouse(), together, low=(0, 30), cover=(1.0, 5.0))
print("the rule:", rule)
print("the plan gains:", sr.plan(Warehouse(), start=rule.policy).gain)
