"""The default planner's first try: a model with few states needs no interpolation."""

import numpy as np

from ...approximation.spread import sample_rows
from ...layout import Rows
from ...mdp.listing import TabularMdp, count_outcomes, find_starts, list_states
from ...mdp.tabular import tables_kept
from ...simulation.simulator import Simulator
from .rounds import StatePool, find_scenarios
from .sizes import BudgetAllocation, RoundSizes

# Past these, listing states is no quicker than interpolating between some of them.
_MOST_STATES, _MOST_OUTCOMES, _DEEPEST = 30_000, 3e7, 500
# The tables of all stages together: 400 MB.
_MOST_NUMBERS = 5e7
_START_DRAWS, _SEEN = 4096, 256
# Few seeds find the states. Then as many as calls allow, up to the most, give the probabilities.
_LISTING_SCENARIOS, _MOST_SCENARIOS = 32, 4096


def tabulate(
    simulator: Simulator, pool: StatePool, allocation: BudgetAllocation, rng: np.random.Generator
) -> TabularMdp | None:
    """All reachable states with accurate transitions, if a first round's calls can find them."""
    calls = allocation.first_round
    draws = int(min(_START_DRAWS, calls / 16))
    starts = find_starts(simulator, draws, rng)
    if len(starts.states) > max(draws / 2, 1) and not simulator.spec.has_starts:
        return None
    actions, objective = simulator.spec.num_actions, simulator.spec.objective

    def attempt(probed: Rows, count: int, sizes: RoundSizes) -> TabularMdp | None:
        scenarios = find_scenarios(simulator, probed, sizes, rng, count)
        if scenarios is None:
            pairs = min(sizes.calls, _MOST_OUTCOMES / count_outcomes(simulator, probed))
        else:
            pairs = sizes.calls / len(scenarios.seeds)
        most = min(_MOST_STATES, min(pairs, _MOST_NUMBERS / tables_kept(objective)) / actions)
        # Known states shorten the search, but must not be stepped past a step limit.
        known = probed[:0] if objective.limit else probed
        return list_states(
            simulator, starts, known, scenarios, lambda found, far: found <= most and far < _DEEPEST
        )

    seen = np.vstack([pool.distant, sample_rows(np.vstack(pool.visits), _SEEN, rng)])
    count = int(np.clip(np.sqrt(calls) / 16, 4, _LISTING_SCENARIOS))
    rough = attempt(seen, count, RoundSizes(calls, 0))
    if rough is None or simulator.spec.has_outcomes:
        return rough
    # More seeds may find more states, for which three quarters of the calls are left.
    each = allocation.table / 4 / (len(rough.states) * actions)
    return attempt(
        rough.states, int(np.clip(each, count, _MOST_SCENARIOS)), RoundSizes(allocation.table, 3)
    )
