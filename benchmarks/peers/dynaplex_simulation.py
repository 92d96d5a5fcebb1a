"""DynaPlex's comparer on lost sales, under a base-stock rule or under a network."""

from dynaplex.modelling.featurizers import feature_spec
from dynaplex.models.lost_sales import BaseStockPolicy
from dynaplex.nn import MLP, NNAgent
from dynaplex.utilities.policy_comparer import PolicyComparer

from .dynaplex_model import Standardised, lost_sales
from .entrant import enter, repeat

WARM_UP, PERIODS = 128, 1024


def network(model):
    spec, shape = feature_spec(Standardised, model), MLP((32, 32))
    name = f"{Standardised.__module__}.{Standardised.__name__}"
    return NNAgent(shape.build(spec, model.num_actions), spec, model.num_actions, name, shape)


def solve(problem, seed, lead_time, policy, steps):
    model, episodes = lost_sales(lead_time), steps // (WARM_UP + PERIODS)
    policy = BaseStockPolicy(model) if policy == "rule" else network(model)
    comparer = PolicyComparer(
        model, number_of_trajectories=episodes, warmup_time=WARM_UP, horizon=PERIODS, seed=seed
    )
    repeat(lambda: comparer.assess(policy) and episodes * (WARM_UP + PERIODS))


if __name__ == "__main__":
    enter(solve)
