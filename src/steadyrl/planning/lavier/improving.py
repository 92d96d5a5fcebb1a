"""One cautious step of policy iteration, by regression on states that the policy visits.

In many dimensions anchors are far apart, and a maximum over actions chases the errors between
them. A step here takes no maximum. It values a softmax policy where that policy goes, and moves it
a fixed distance towards its advantages, so the next step's states are much like this one's.
"""

from typing import NamedTuple

import numpy as np

from ...approximation.quadratic import trust
from ...approximation.ridge import Ridge
from ...approximation.rows import RowIndex
from ...mdp.listing import find_starts
from ...mdp.transitions import Table, expand
from ...objectives import Discounted, Objective
from ...simulation.layout import Rows
from ...simulation.returns import episode_length
from ...simulation.simulator import Simulator, draw_seeds
from .anchors import sample_rows
from .exploration import Wandering, visit
from .scenarios import Scenarios
from .smooth_policy import SmoothPolicy, Terms, inputs
from .softening import Choices, Pace, SoftmaxPolicy

# Rollouts are this long, and visit this many states for each that becomes an anchor.
_ROLLOUT, VISITS_EACH = 200, 12
# The share of a rollout that an average leaves out. The first states are often unlike all others.
_WARM_UP = 0.3
# Values sum this many steps, the second half of them fading out. The fixed point itself would
# swing to either infinity while the policy still lets its states drift away.
_FORESIGHT = 256
# Of chances that add up to 1, in single precision.
_ROUNDING = 1e-4
# This share of the anchors counts as not extrapolating at all.
_INSIDE = 0.95
# Anchors are branched out in parts: so many at first, then enough for about so many successors.
_FIRST_PART, _PART = 16, 1 << 15
_RESTART_DRAWS = 256


class Visits(NamedTuple):
    states: Rows
    stages: np.ndarray  # in rising order. All are 0 unless the horizon is finite.


def visited_by(
    simulator: Simulator, policy: SmoothPolicy | None, count: int, rng: np.random.Generator
) -> Visits:
    """Up to `count` states that the softened policy meets, or else that random actions do."""
    objective = simulator.spec.objective
    average, staged = objective.continuing, objective.staged
    steps = _ROLLOUT if average else episode_length(simulator, 0)
    steps = steps if staged else min(steps, _ROLLOUT)
    origins = simulator.reset(draw_seeds(rng, max(VISITS_EACH * count // steps, 2)))
    visits = visit(simulator, SoftmaxPolicy(policy) if policy else Wandering(), origins, steps, rng)
    visits = visits[int(_WARM_UP * steps) * average :]
    stages = np.repeat(np.arange(len(visits)) * staged, [len(states) for states in visits])
    chosen = np.sort(sample_rows(np.arange(len(stages)), count, rng))
    return Visits(np.vstack(visits)[chosen], stages[chosen])


def improve(
    simulator: Simulator,
    policy: SmoothPolicy | None,
    anchors: Visits,
    scenarios: Scenarios | None,
    pace: Pace,
    rng: np.random.Generator,
) -> SmoothPolicy:
    """The next policy, from anchors that `policy` visited. None stands for random actions."""
    view = simulator.view(anchors.states)
    features = inputs(simulator, view, anchors.stages)
    terms = Terms.of(features)
    design, fading = terms(features).astype(float), terms(features, fading=True).astype(float)
    weights = trust(terms.frame(features))
    logits = SoftmaxPolicy(policy).logits(view, anchors.stages) if policy else 0.0 * view.allowed
    choices = Choices(view.allowed, weights)

    rewards, ahead = _look_ahead(simulator, anchors, terms, scenarios, rng)
    chances, objective = choices.chances(logits), simulator.spec.objective
    plain = Ridge.of(design, weights)

    def coefficients_under(chances: Table) -> np.ndarray:
        following = (chances[:, None].astype(ahead.dtype) @ ahead)[:, 0]
        return _value_coefficients(objective, design, plain, (chances * rewards).sum(1), following)

    table = rewards + objective.discount * np.einsum(
        "nat,t->na", ahead, coefficients_under(chances)
    )
    table -= (chances * table).sum(1, keepdims=True)

    ridge = Ridge.of(fading, weights)
    gains = np.zeros((fading.shape[1], table.shape[1]))
    for action in np.flatnonzero(view.allowed.any(0)):
        allows = view.allowed[:, action]
        own = ridge if allows.all() else Ridge.of(fading[allows], weights[allows])
        gains[:, action] = own.validated(table[allows, action])
    before = ridge.fit(logits - logits.mean(1, keepdims=True))
    step, kept = choices.step(fading @ before, fading @ gains, pace)
    # Advantages are averaged over the steps so far, and the temperature is their total weight.
    total = step + (1 / policy.temperature if policy else 0)
    preferences = (before + step * gains) / total
    greedy = np.where(view.allowed, fading @ preferences, -np.inf).argmax(1)
    coefficients = coefficients_under(np.eye(view.allowed.shape[1])[greedy])
    values, whitening = design @ coefficients, ridge.whitening()
    distances = np.linalg.norm(fading @ whitening, axis=1)
    return SmoothPolicy(
        observer=simulator,
        terms=terms,
        anchors=len(features),
        whitening=whitening / max(np.quantile(distances, _INSIDE), 1e-9),
        preferences=preferences,
        coefficients=coefficients,
        lowest=float(values.min()),
        highest=float(values.max()),
        temperature=1 / (kept * total),
    )


def _look_ahead(
    simulator: Simulator,
    anchors: Visits,
    terms: Terms,
    scenarios: Scenarios | None,
    rng: np.random.Generator,
) -> tuple[Table, np.ndarray]:
    """For each anchor and action, the expected reward and the expected terms of the next state."""
    objective = simulator.spec.objective

    def terms_of(states: Rows, stage: int) -> np.ndarray:
        found = terms(inputs(simulator, simulator.view(states), stage))
        over = objective.staged and stage == objective.stages
        return np.zeros_like(found) if over else np.ascontiguousarray(found)

    rewards, ahead, ends, done, size = [], [], [], 0, _FIRST_PART
    while done < len(anchors.states):
        stage, successors = anchors.stages[done], RowIndex(simulator.layout.width)
        stop = min(done + size, np.searchsorted(anchors.stages, stage, "right"))
        part = expand(simulator, anchors.states[done:stop], scenarios, successors)
        rewards.append(part.rewards)
        ends.append(part.ends)
        ahead.append(part.probabilities.astype(np.float32) @ terms_of(successors.rows, stage + 1))
        done, size = stop, max(_PART * (stop - done) // max(part.probabilities.nnz, 1), 1)
    rewards, ends, ahead = np.vstack(rewards), np.vstack(ends), np.vstack(ahead)
    if objective.continuing and ends.any():
        starts = find_starts(simulator, _RESTART_DRAWS, rng)
        ahead += np.outer(ends, starts.probabilities @ terms_of(starts.states, 0))
    return rewards, ahead.reshape(*rewards.shape, -1)


def _value_coefficients(
    objective: Objective,
    design: np.ndarray,
    ridge: Ridge,
    earned: np.ndarray,
    following: np.ndarray,
) -> np.ndarray:
    """The coefficients of a state's value, from each anchor's reward and next state's terms."""
    discount = objective.discount
    flow = discount * ridge.fit(following)
    term = ridge.fit(earned - earned.mean() * objective.continuing)
    coefficients, covariance = np.zeros(len(term)), np.cov(design.T, aweights=ridge.weights)
    # Where episodes end, the mean reward spreads too: some states will earn it and others not.
    ending = following[:, 0].min() < 1 - _ROUNDING
    widest = term @ covariance @ term + ending * earned.mean() ** 2
    for share in _shares(objective):
        coefficients, term = coefficients + share * term, flow @ term
        # Expected rewards spread no further than rewards do. Any more is the regression's error.
        if (spread := term @ covariance @ term) > widest > 0:
            term *= np.sqrt(widest / spread)
    if isinstance(objective, Discounted):
        # What lies beyond the foresight is worth about the same from anywhere.
        missing = earned + (discount * following - design) @ coefficients
        coefficients[0] += missing.mean() / (1 - discount * following[:, 0].mean())
    return coefficients


def _shares(objective: Objective) -> np.ndarray:
    """How much each step ahead counts in a value, apart from the discount."""
    if objective.staged:
        # A regression blurs the last stage, so some of the reward seems to come after it.
        return np.ones(2 * objective.stages)
    return np.linspace(2, 0, _FORESIGHT, endpoint=False).clip(max=1)[: objective.limit]
