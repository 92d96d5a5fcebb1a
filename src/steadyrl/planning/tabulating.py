"""The default planner's first try: a model with few states needs no interpolation."""

import numpy as np

from ..simulation.layout import Rows
from ..simulation.simulator import Simulator
from .branches import find_starts
from .effort import Effort
from .rounds import Ground, find_scenarios
from .tabular import Closure, close, count_outcomes

# Past these, listing states is no quicker than interpolating between some of them.
_MOST_STATES, _DEEPEST = 30_000, 500
_START_DRAWS = 4096
# Few seeds find the states. Then as many as the calls allow, up to the most, weigh the chances.
_SCOUTING_SCENARIOS, _MOST_SCENARIOS = 32, 4096


def tabulate(
    simulator: Simulator, ground: Ground, calls: float, rng: np.random.Generator
) -> Closure | None:
    """All reachable states with accurate branches, if a few times `calls` are enough for that."""
    draws = int(min(_START_DRAWS, calls / 16))
    starts = find_starts(simulator, draws, rng)
    if len(starts.states) > draws / 2 and not starts.exact:
        return None
    actions = simulator.contract.num_actions

    def attempt(known: Rows, count: int, effort: Effort) -> Closure | None:
        scenarios = find_scenarios(simulator, known, effort, rng, count)
        each = count_outcomes(simulator, known) if scenarios is None else len(scenarios.seeds)
        most = min(_MOST_STATES, effort.calls / (actions * each))
        return close(
            simulator, starts, known, scenarios, lambda found, far: found <= most and far < _DEEPEST
        )

    seen = np.vstack([ground.pool, ground.visits[-1]])
    count = int(np.clip(np.sqrt(calls) / 16, 4, _SCOUTING_SCENARIOS))
    rough = attempt(seen, count, Effort(calls, 0))
    if rough is None or simulator.contract.has_outcomes:
        return rough
    count = int(np.clip(calls / (len(rough.states) * actions), count, _MOST_SCENARIOS))
    return attempt(rough.states, count, Effort(4 * calls, 3))
