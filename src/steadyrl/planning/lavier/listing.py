"""A model with few states needs no interpolation: all of them are anchors."""

from dataclasses import replace

import numpy as np
from scipy.special import ndtr

from ...approximation.rows import distinct
from ...approximation.spread import sample_rows
from ...jobs.job import Job
from ...layout import Rows
from ...mdp.listing import TabularMdp, count_outcomes, find_starts, list_states
from ...mdp.tabular import solve_tabular, tables_kept
from ...mdp.transitions import Scenarios, Table
from ...simulation.intervals import rarest
from ...simulation.noise import draw_seeds
from ...simulation.simulator import Simulator
from ..job import Plan
from ..measuring import spare_calls, spare_seconds
from .listed_outcomes import tabulated
from .rare import RareSeeds
from .rounds import find_scenarios
from .sizes import BudgetAllocation, RoundSizes

# Past these, listing states is no quicker than interpolating between some of them.
_MOST_OUTCOMES, _DEEPEST = 3e7, 500
# The tables of all stages together: 400 MB.
_MOST_NUMBERS = 5e7
_START_DRAWS, _SEEN = 4096, 256
# Real-valued states are not listed if more than this share of those seen are different.
_MOSTLY_NEW = 0.9
# Few seeds find the states. Then as many as calls allow, up to the most, give the probabilities.
_LISTING_SCENARIOS, _MOST_SCENARIOS = 32, 4096
# Noisy rewards are sampled for these nominal seconds at first and at most, in batches of this size.
_FIRST_SECONDS, _MOST_SECONDS, _BATCH = 0.1, 6.0, 2**18
# That ends when a wrong choice is expected to lose less than this share of a typical reward.
_NEGLIGIBLE = 3e-4


def few_states(job: Job, seen: Rows, allocation: BudgetAllocation) -> TabularMdp | None:
    """All reachable states, if a first round's calls can find them. Some have been `seen`."""
    simulator, rng, calls = job.simulator, job.rng(3), allocation.first_round
    if (seen % 1).any() and len(distinct(seen)[0]) > _MOSTLY_NEW * len(seen):
        return None
    seen = sample_rows(seen, _SEEN, rng)
    if simulator.spec.has_sampler:
        seen = np.vstack([seen, simulator.sample(draw_seeds(rng, min(_SEEN, int(calls))))])
    count = int(np.clip(np.sqrt(calls) / 16, 4, _LISTING_SCENARIOS))
    sizes = allocation.sizes(0)
    return _listed(job, seen, find_scenarios(simulator, seen, sizes, rng, count), sizes)


def plan_listed(
    job: Job, rough: TabularMdp, rare: RareSeeds, allocation: BudgetAllocation
) -> Plan | None:
    """Dynamic programming on sampled transitions, unless more seeds show too many states."""
    simulator, calls = job.simulator, allocation.table
    # More seeds may find more states, for which three quarters of the calls are left.
    count = int(np.clip(calls / 4 / rough.transitions.rewards.size, 4, _MOST_SCENARIOS))
    sizes = RoundSizes(calls, 3, allocation.settings)
    scenarios = find_scenarios(simulator, rough.states, sizes, job.rng(8), count)
    if (mdp := _listed(job, rough.states, rare.added_to(scenarios), sizes)) is None:
        return None
    mdp, told_apart = _with_sharper_rewards(job, mdp, rare)
    stopped = f"sampled every action in the {len(mdp.states):,} states that were reached"
    stopped += "" if told_apart else ", but some close actions were not told apart"
    stopped += f"; {rarest(max(rare.draws, sizes.draws))}"
    return tabulated(simulator, mdp, stopped, job)


def _listed(
    job: Job, seen: Rows, scenarios: Scenarios | None, sizes: RoundSizes
) -> TabularMdp | None:
    simulator, spec, calls = job.simulator, job.simulator.spec, sizes.calls
    draws = int(min(_START_DRAWS, calls / 16))
    starts = find_starts(simulator, draws, job.rng(9))
    if len(starts.states) > max(draws / 2, 1) and not spec.has_starts:
        return None
    if scenarios is None:
        pairs = min(calls, _MOST_OUTCOMES / count_outcomes(simulator, seen))
    else:
        pairs = calls / len(scenarios.seeds)
    pairs = min(pairs, _MOST_NUMBERS / tables_kept(spec.objective))
    most = min(sizes.settings.most_listed, pairs / spec.num_actions)
    # Known states shorten the search, but must not be stepped past a step limit.
    known = seen[:0] if spec.objective.limit else seen
    return list_states(
        simulator, starts, known, scenarios, lambda found, far: found <= most and far < _DEEPEST
    )


def _with_sharper_rewards(job: Job, mdp: TabularMdp, rare: RareSeeds) -> tuple[TabularMdp, bool]:
    """The problem after fresh draws of the noisy rewards; and whether those were enough."""
    simulator, before, rng = job.simulator, mdp.transitions, job.rng(13)
    noisy = np.flatnonzero((before.highest > before.lowest).any(1))
    # Fresh draws would weigh a rare event far worse than its own seeds do.
    if not len(noisy) or len(rare.seeds):
        return mdp, True
    allowed, sums, draws = before.allowed[noisy], np.zeros((2, 2, *before.rewards[noisy].shape)), 0
    last_call = simulator.calls + min(_MOST_SECONDS * simulator.speed, spare_calls(job))
    # Calls that a budget has set aside are all used, since nothing follows.
    wanted = last_call - simulator.calls if job.budget.calls else _FIRST_SECONDS * simulator.speed
    while (more := int(min(wanted, last_call - simulator.calls) / allowed.sum())) > 1:
        sums += _reward_sums(
            simulator, mdp.states[noisy], allowed, before.rewards[noisy], more, rng
        )
        draws, wanted = draws + more, 3 * (draws + more) * allowed.sum()
        means, squares = sums / draws
        variances = (squares - means**2).clip(min=0) / (draws - 1)
        # The stratified estimate moves only as far as it is shown to be wrong (James–Stein).
        shares = 1 - variances.sum((1, 2)) / ((means**2).sum((1, 2)) + 1e-300)
        rewards = before.rewards.copy()
        rewards[noisy] += np.tensordot(shares.clip(min=0), means, 1)
        mdp = mdp._replace(transitions=replace(before, rewards=rewards))
        tables = solve_tabular(mdp, simulator.spec.objective).tables
        # Few pairs cannot show that it is right, so some of the doubt about a gap remains.
        errors = 2 * np.sqrt(
            variances[1] * np.clip(shares[1], 2 / allowed.sum() ** 0.5, None).clip(max=1)
        )
        scale = abs(np.take_along_axis(rewards, before.greedy(tables[-1])[:, None], 1)).mean()
        if _expected_loss(tables[-1][noisy], allowed, errors) <= _NEGLIGIBLE * scale:
            return mdp, True
        if spare_seconds(job) < job.seconds:
            break
    return mdp, False


def _reward_sums(
    simulator: Simulator,
    states: Rows,
    allowed: np.ndarray,
    centres: Table,
    draws: int,
    rng: np.random.Generator,
) -> np.ndarray:
    """Sums and sums of squares: of each state's mean error, and of each action's beside it.

    The actions of a state share their seeds.
    """
    (rows, actions), sums = np.nonzero(allowed), np.zeros((2, 2, *allowed.shape))
    size = max(_BATCH // allowed.size, 1)
    for count in np.diff(np.append(np.arange(0, draws, size), draws)).tolist():
        seeds = draw_seeds(rng, count * len(states)).reshape(count, -1, 2)[:, rows].reshape(-1, 2)
        steps = simulator.step(seeds, np.tile(states[rows], (count, 1)), np.tile(actions, count))
        errors = np.zeros((count, *allowed.shape))
        errors[:, rows, actions] = steps.rewards.reshape(count, -1) - centres[rows, actions]
        level = (errors.sum(2) / allowed.sum(1))[..., None] * allowed
        parts = np.stack([level, errors - level])
        sums += [parts.sum(1), (parts**2).sum(1)]
    return sums


def _expected_loss(table: Table, allowed: np.ndarray, errors: Table) -> float:
    """In a typical state, of taking the best action if gaps have normal errors of this size."""
    table = np.where(allowed, table, -np.inf)
    gaps = (table.max(1, keepdims=True) - table) / (errors + 1e-100)
    gaps[np.arange(len(table)), table.argmax(1)] = np.inf
    gaps = gaps.clip(max=40)
    losses = errors * (np.exp(-(gaps**2) / 2) / np.sqrt(2 * np.pi) - gaps * ndtr(-gaps))
    return float(losses.max(1).mean())
