"""Who meets whom, on what."""

import math
import sys
from functools import partial

from benchmarks import textbook
from steadyrl import problems
from steadyrl.problems.references import references

from . import judges, tables
from .arena import ROOT, Entrant, Match

# Peers get the release of ml-dtypes that is quick to import, as SteadyRL does.
JAX = "jax==0.10.2", "ml-dtypes==0.6.0"
TORCH = "torch==2.13.0" + "+cpu" * (sys.platform == "linux")

PLAN = Entrant("SteadyRL", "steady_plan")
LEARN = Entrant("SteadyRL, JAX model", "steady_learn")
LEARN_GYM = Entrant("SteadyRL, Gymnasium", "steady_gym")
BASE_STOCK = Entrant("Capped base-stock", "base_stock")
REGRESSION = Entrant("Longstaff–Schwartz", "longstaff_schwartz")
FITTED_Q = Entrant("Fitted Q-iteration", "fitted_q", ("scikit-learn==1.9.1",))
SB3 = Entrant("Stable-Baselines3 PPO", "sb3_ppo", ("stable-baselines3==2.9.2", TORCH))
BACKPROPAGATION = Entrant("Backpropagation with Adam", "backpropagation")
DYNAPLEX = "dynaplex[gym]==1.14.1", "scipy", TORCH
DYNAPLEX_PPO = Entrant("DynaPlex PPO", "dynaplex_ppo", DYNAPLEX)
REJAX = Entrant("rejax PPO", "rejax_ppo", ("rejax==0.1.3", "gymnax==0.0.9", *JAX))
REJAX_CHAIN = Entrant("rejax PPO", "rejax_chain", (*REJAX.requirements, str(ROOT)))
# mdpax's own requirements bring CUDA with them.
MDPAX = Entrant(
    "mdpax",
    "mdpax_iteration",
    (*JAX, "chex", "hydra-core", "jaxtyping", "loguru", "numpyro", "orbax-checkpoint"),
    bare=("mdpax==0.2.2",),
)


def perishable(life):
    optimum = references(problems.Perishable(life))[0].low
    return Match(
        f"perishable, life {life}: to within 0.3% of {optimum}, import aside",
        {"problem": "perishable", "life": life},
        (PLAN, MDPAX),
        partial(judges.perishable, life),
        tables.to_target,
        target=1.003 * optimum,
        imports=False,
    )


def lost_sales(lead_time):
    return Match(
        f"lost-sales, lead time {lead_time}",
        {"problem": "lost-sales", "lead_time": lead_time},
        (PLAN, BASE_STOCK, DYNAPLEX_PPO, REJAX, FITTED_Q),
        partial(judges.lost_sales, lead_time),
        tables.at_equal_time,
        spacing=1.3,
    )


def exact_lost_sales(lead_time=4):
    return Match(
        f"lost-sales, lead time {lead_time}: to the optimum, import aside",
        {"problem": "lost-sales", "lead_time": lead_time},
        (PLAN, Entrant("DynaPlex's exact solver", "dynaplex_exact", DYNAPLEX)),
        partial(judges.lost_sales, lead_time),
        tables.at_equal_time,
        imports=False,
    )


def simulation(policy, steps):
    return Match(
        f"lost-sales, lead time 10: the rate of simulation under a {policy}",
        {"problem": "lost-sales", "lead_time": 10, "policy": policy, "steps": steps},
        (
            Entrant("SteadyRL", "steady_simulation"),
            Entrant("DynaPlex", "dynaplex_simulation", DYNAPLEX),
        ),
        lambda _: (0, 0),
        tables.rates,
    )


def supply_chain(name):
    return Match(
        name,
        {"problem": name},
        (PLAN, BACKPROPAGATION, REJAX_CHAIN),
        judges.Average(getattr(textbook, name)()),
        tables.at_equal_time,
        spacing=1.3,
    )


def max_call(assets):
    return Match(
        f"max-call, {assets} assets",
        {"problem": "max-call", "assets": assets},
        (PLAN, REGRESSION),
        judges.MaxCall(assets),
        tables.at_equal_time,
        spacing=math.inf,
    )


def control(name, environment, every):
    model = problems.BUILT_IN[name]()
    target = references(model)[0].low
    return Match(
        f"{name}: to {target}",
        {"problem": name, "environment": environment, "every": every},
        (LEARN, LEARN_GYM, SB3, REJAX),
        judges.Episodes(model),
        tables.to_target,
        target=target,
    )


def gymnasium_rate():
    return Match(
        "Gymnasium's CartPole-v1: the rate of learning",
        {"problem": "cartpole", "environment": "CartPole-v1", "every": 1000},
        (LEARN_GYM, SB3),
        judges.Episodes(problems.Cartpole()),
        tables.rates,
        steps=100_000,
        spacing=math.inf,
    )


MATCHES = {
    **{f"perishable-{life}": perishable(life) for life in (4, 5)},
    **{f"lost-sales-{lead_time}": lost_sales(lead_time) for lead_time in (2, 6, 10)},
    "exact": exact_lost_sales(),
    "simulation-rule": simulation("rule", 2**26),
    "simulation-network": simulation("network", 2**23),
    **{name.lower(): supply_chain(name) for name in ("Serial", "Stores")},
    **{f"max-call-{assets}": max_call(assets) for assets in (2, 5)},
    "cartpole": control("cartpole", "CartPole-v1", 1000),
    "acrobot": control("acrobot", "Acrobot-v1", 4000),
    "gymnasium-rate": gymnasium_rate(),
}
