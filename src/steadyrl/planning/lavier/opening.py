"""The default planner's first round where states have many dimensions: policy iteration.

In many dimensions anchors are far apart, and a maximum over actions chases the errors between
them. A step here takes no maximum. It values a softmax policy by regression where that policy goes,
and moves it a fixed distance towards its advantages, so the next step's states are much the same.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from jax.tree_util import register_dataclass
from scipy.special import entr, rel_entr, softmax

from ...approximation.quadratic import trust
from ...approximation.ridge import Ridge
from ...approximation.rows import RowIndex
from ...approximation.scaling import Frame
from ...approximation.spread import sample_rows
from ...jobs.job import Job
from ...layout import Rows
from ...mdp.listing import count_outcomes, find_starts
from ...mdp.transitions import Table, expand
from ...objectives import Discounted, Objective
from ...policy import Observer, Policy, View
from ...simulation.noise import draw_seeds
from ...simulation.returns import episode_length
from ...simulation.simulator import Simulator
from ..greedy_policy import best_actions, in_float64, on_device
from .exploration import StickyRandom, visit
from .rounds import StatePool, find_scenarios
from .scenarios import Scenarios
from .selection import BENEFIT_OF_DOUBT, Entry, Verdict, enter
from .sizes import FIRST_ANCHORS, RoundSizes, thin
from .smooth_policy import SmoothPolicy, Stages, Terms, inputs

# A step size is sought within this factor of its natural scale, in so many halvings.
_RANGE, _HALVINGS = 1e6, 10
# Steps of policy iteration: as many as calls are set aside for, and the most.
_USUAL_STEPS, _MOST_STEPS = 12, 20
# It ends after this many steps without a clear gain.
_PATIENCE = 3
# The length of a step, as a divergence. One that clearly loses is taken back, and the next halved.
_STRIDE, _REGROWTH = 0.15, 1.5
# The softmax keeps the neighbours of the best action known. After some steps it shrinks by this
# factor at each, since the best way to act depends on how much is left to chance later.
_WARM_STEPS, _COOLING, _LEAST_SPREAD = 4, 0.7, 0.25
# Each step's policy is also tried greedily. It may then starve a queue, but only after
# hundreds of steps, so that trial is several times as long.
_TRIAL_STEPS, _LONG_TRIAL = 25_000, 3
# A later policy may lose that trial by so many standard errors. This is below 1, because a loss
# that comes from a single episode, however large, is one standard error.
_SLIGHT_DOUBT = 0.5
# Anchors for each term of the regression. There are more, up to the most, while they have no more
# than so many successors: until then they add little to the time of a step's rollouts.
_LEAST_PER_TERM, _PER_TERM, _MOST_ANCHORS, _SUCCESSORS = 3, 6, 2500, 4e5
_LEAST_SCENARIOS, _SCENARIOS = 4, 16
# Numbers held for one step, a row of terms for each anchor and action: 200 MB.
_MOST_NUMBERS = 5e7
# The shares of the calls that go to anchors, and to trials. The rest choose seeds.
_BRANCHING, _TRYING = 0.5, 0.4
# Seeds are chosen anew at each step, so their errors average out, and as in a round of at most
# this many calls.
_MOST_SEEDING = 2e5
# Rollouts are this long, and visit this many states for each that becomes an anchor.
_ROLLOUT, _VISITS_EACH = 200, 12
# The share of a rollout that an average leaves out. The first states are often unlike all others.
_WARM_UP = 0.3
# Values sum this many steps, the second half of them fading out. The fixed point itself would
# swing to either infinity while the policy still lets its states drift away.
_LOOKAHEAD = 256
# Of probabilities that add up to 1, in single precision.
_ROUNDING = 1e-4
# This share of the anchors counts as not extrapolating at all.
_INSIDE = 0.95
# Anchors are expanded in parts: so many at first, then enough for about so many successors.
_FIRST_PART, _PART = 16, 1 << 15
_RESTART_DRAWS = 256


@register_dataclass
@dataclass(frozen=True)
class SoftmaxPolicy(Policy):
    """Draws each action with a chance that grows with its advantage."""

    greedy: SmoothPolicy

    @property
    def observer(self) -> Observer:  # pyright: ignore[reportIncompatibleVariableOverride]
        return self.greedy.observer

    def for_rollouts(self) -> Policy:
        return on_device(self)

    def decide(
        self, view: View, memory: np.ndarray, time: int | None, rng: np.random.Generator | None
    ) -> tuple[np.ndarray, np.ndarray]:
        assert rng is not None
        noise = rng.gumbel(size=view.allowed.shape)
        with in_float64(view) as view:
            logits = self.logits(view, self.greedy.stage(time)) + noise
        return best_actions(logits, view.allowed), memory

    def logits(self, view: View, stage: Stages) -> Table:
        return self.greedy.advantages(view, stage) / self.greedy.temperature


class TrustRegion(NamedTuple):
    stride: float  # the mean Kullback–Leibler divergence between two steps' softmax policies
    spread: float  # the entropy that they keep, as a share of one nat or of half the most possible


class SoftmaxStates(NamedTuple):
    """Softmax policies at some weighted states."""

    allowed: np.ndarray
    weights: np.ndarray

    def probabilities(self, logits: Table) -> Table:
        return softmax(np.where(self.allowed, logits, -np.inf), 1)

    def entropy(self, logits: Table) -> float:
        return float(np.average(entr(self.probabilities(logits)).sum(1), weights=self.weights))

    def step(self, logits: Table, gains: Table, region: TrustRegion) -> tuple[float, float]:
        """How far to move along `gains`, and the share of the new logits that may be kept."""
        before = self.probabilities(logits) + 1e-300

        def divergence(step: float) -> float:
            after = self.probabilities(logits + step * gains)
            return float(np.average(rel_entr(after, before).sum(1), weights=self.weights))

        scale = 1 / (abs(gains[self.allowed]).mean() or 1)
        step = _largest(
            lambda step: divergence(step) <= region.stride, scale / _RANGE, scale * _RANGE
        )
        least, moved = region.spread * min(1, self.entropy(0 * logits) / 2), logits + step * gains
        return step, _largest(lambda kept: self.entropy(kept * moved) >= least, 1 / _RANGE, 1)


def _largest(holds: Callable[[float], bool], low: float, high: float) -> float:
    """About the largest number in a positive range for which something holds, by bisection."""
    for _ in range(_HALVINGS):
        middle = float(np.sqrt(low * high))
        low, high = (middle, high) if holds(middle) else (low, middle)
    return high


class OpeningSizes(NamedTuple):
    anchors: int
    scenarios: int
    seeding: RoundSizes
    trial_steps: int

    @classmethod
    def of(cls, simulator: Simulator, pool: StatePool, calls: float) -> "OpeningSizes | None":
        """None where interpolation needs no help, or so many calls would not fit the terms."""
        spec, visited = simulator.spec, np.vstack(pool.visits)
        actions, view = spec.num_actions, simulator.view(visited)
        dimensions = Frame.of(view.features, view.features).axes.shape[1]
        if actions < 2 or not thin(FIRST_ANCHORS, dimensions):
            return None
        terms = Terms.most(inputs(simulator.observer, view, 0).shape[1])
        each = _BRANCHING * calls / _USUAL_STEPS
        scenarios = int(np.clip(each / (_PER_TERM * terms * actions), _LEAST_SCENARIOS, _SCENARIOS))
        branches = count_outcomes(simulator, visited) if spec.has_outcomes else scenarios
        anchors = min(
            max(_PER_TERM * terms, min(_SUCCESSORS / (actions * branches), _MOST_ANCHORS)),
            each / (actions * (1 if spec.has_outcomes else scenarios) + _VISITS_EACH),
            _MOST_NUMBERS / (actions * max(terms, branches)),
        )
        if anchors < _LEAST_PER_TERM * terms:
            return None
        trial_steps = _TRYING * calls / (_USUAL_STEPS * (1 + _LONG_TRIAL))
        seeding = RoundSizes(min(each, _MOST_SEEDING), 0)
        return cls(int(anchors), scenarios, seeding, int(min(trial_steps, _TRIAL_STEPS)))


@dataclass(frozen=True)
class Opening:
    """Where policy iteration stands between two steps."""

    pool: StatePool
    sizes: OpeningSizes
    last_call: float  # no step starts after it
    steps: int = 0
    stride: float = _STRIDE
    current: Entry[SoftmaxPolicy] | None = None  # the last step that did not clearly lose
    milestone: Entry[SoftmaxPolicy] | None = None  # the last one that clearly gained
    stale: int = 0  # steps since then
    best: Entry[SmoothPolicy] | None = None

    @property
    def policy(self) -> SmoothPolicy | None:
        return self.best and self.best.policy

    def stepped(self, job: Job) -> "Opening":
        simulator, sizes, rng = job.simulator, self.sizes, job.rng(5, self.steps)
        policy = self.current and self.current.policy.greedy
        anchors = _visited_by(simulator, policy, sizes.anchors, rng)
        scenarios = find_scenarios(simulator, anchors.states, sizes.seeding, rng, sizes.scenarios)
        spread = max(_COOLING ** max(self.steps - _WARM_STEPS, 0), _LEAST_SPREAD)
        policy = _improve(
            simulator, policy, anchors, scenarios, TrustRegion(self.stride, spread), rng
        )
        soft = enter(job, SoftmaxPolicy(policy), sizes.trial_steps)
        after = replace(self, steps=self.steps + 1, stale=self.stale + 1)
        if self.current and not Verdict.of(soft, self.current).wins(BENEFIT_OF_DOUBT):
            return replace(after, stride=self.stride / 2)
        if self.milestone is None or Verdict.of(soft, self.milestone).improves:
            after = replace(after, milestone=soft, stale=0)
        greedy = enter(job, policy, _LONG_TRIAL * sizes.trial_steps)
        if self.best is None or Verdict.of(greedy, self.best).wins(_SLIGHT_DOUBT):
            after = replace(after, best=greedy)
        return replace(after, current=soft, stride=min(_REGROWTH * self.stride, _STRIDE))

    def over(self, job: Job) -> bool:
        """Whether steps have stopped paying, or have had their calls or half of a time budget."""
        spent = job.simulator.calls > self.last_call or job.seconds > job.seconds_left
        return spent or self.stale == _PATIENCE or self.steps == _MOST_STEPS


class Visits(NamedTuple):
    states: Rows
    stages: np.ndarray  # in rising order. All are 0 unless the horizon is finite.


def _visited_by(
    simulator: Simulator, policy: SmoothPolicy | None, count: int, rng: np.random.Generator
) -> Visits:
    """Up to `count` states that the softmax policy meets, or else that random actions do."""
    objective = simulator.spec.objective
    average, staged = objective.continuing, objective.staged
    steps = _ROLLOUT if average else episode_length(objective, 0)
    steps = steps if staged else min(steps, _ROLLOUT)
    origins = simulator.reset(draw_seeds(rng, max(_VISITS_EACH * count // steps, 2)))
    visits = visit(
        simulator, SoftmaxPolicy(policy) if policy else StickyRandom(), origins, steps, rng
    )
    visits = visits[int(_WARM_UP * steps) * average :]
    stages = np.repeat(np.arange(len(visits)) * staged, [len(states) for states in visits])
    chosen = np.sort(sample_rows(np.arange(len(stages)), count, rng))
    return Visits(np.vstack(visits)[chosen], stages[chosen])


def _improve(
    simulator: Simulator,
    policy: SmoothPolicy | None,
    anchors: Visits,
    scenarios: Scenarios | None,
    region: TrustRegion,
    rng: np.random.Generator,
) -> SmoothPolicy:
    """The next policy, from anchors that `policy` visited. None stands for random actions."""
    view = simulator.view(anchors.states)
    features = inputs(simulator.observer, view, anchors.stages)
    terms = Terms.of(features)
    design, fading = terms(features).astype(float), terms(features, fading=True).astype(float)
    weights = trust(terms.frame(features))
    logits = SoftmaxPolicy(policy).logits(view, anchors.stages) if policy else 0.0 * view.allowed
    choices = SoftmaxStates(view.allowed, weights)

    rewards, ahead = _look_ahead(simulator, anchors, terms, scenarios, rng)
    probabilities, objective = choices.probabilities(logits), simulator.spec.objective
    plain = Ridge.of(design, weights)

    def coefficients_under(probabilities: Table) -> np.ndarray:
        following = (probabilities[:, None].astype(ahead.dtype) @ ahead)[:, 0]
        return _value_coefficients(
            objective, design, plain, (probabilities * rewards).sum(1), following
        )

    table = rewards + objective.discount * np.einsum(
        "nat,t->na", ahead, coefficients_under(probabilities)
    )
    table -= (probabilities * table).sum(1, keepdims=True)

    ridge = Ridge.of(fading, weights)
    gains = np.zeros((fading.shape[1], table.shape[1]))
    for action in np.flatnonzero(view.allowed.any(0)):
        allows = view.allowed[:, action]
        own = ridge if allows.all() else Ridge.of(fading[allows], weights[allows])
        gains[:, action] = own.validated(table[allows, action])
    before = ridge.fit(logits - logits.mean(1, keepdims=True))
    step, kept = choices.step(fading @ before, fading @ gains, region)
    # Advantages are averaged over the steps so far, and the temperature is their total weight.
    total = step + (1 / policy.temperature if policy else 0)
    preferences = (before + step * gains) / total
    greedy = np.where(view.allowed, fading @ preferences, -np.inf).argmax(1)
    coefficients = coefficients_under(np.eye(view.allowed.shape[1])[greedy])
    values, whitening = design @ coefficients, ridge.whitening()
    distances = np.linalg.norm(fading @ whitening, axis=1)
    return SmoothPolicy(
        observer=simulator.observer,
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
        found = terms(inputs(simulator.observer, simulator.view(states), stage))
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
        # What lies beyond the lookahead is worth about the same from anywhere.
        missing = earned + (discount * following - design) @ coefficients
        coefficients[0] += missing.mean() / (1 - discount * following[:, 0].mean())
    return coefficients


def _shares(objective: Objective) -> np.ndarray:
    """How much each step ahead counts in a value, apart from the discount."""
    if objective.staged:
        # A regression blurs the last stage, so some of the reward seems to come after it.
        return np.ones(2 * objective.stages)
    return np.linspace(2, 0, _LOOKAHEAD, endpoint=False).clip(max=1)[: objective.limit]
