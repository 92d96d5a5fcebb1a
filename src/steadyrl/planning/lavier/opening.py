"""The default planner's first round where states have many dimensions: policy iteration."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from ...approximation.scaling import Frame
from ...mdp.listing import count_outcomes
from ...simulation.simulator import Simulator
from ..job import Job
from .improving import VISITS_EACH, improve, visited_by
from .rounds import StatePool, find_scenarios
from .selection import BENEFIT_OF_DOUBT, Entry, Verdict, enter
from .sizes import FIRST_ANCHORS, RoundSizes, thin
from .smooth_policy import SmoothPolicy, Terms, inputs
from .softening import Pace, SoftmaxPolicy

# Steps of policy iteration: as many as calls are set aside for, and the most.
_USUAL_STEPS, _MOST_STEPS = 12, 20
# It ends after this many steps without a clear gain.
_PATIENCE = 3
# The length of a step, as a divergence. One that clearly loses is taken back, and the next halved.
_STRIDE, _REGROWTH = 0.15, 1.5
# Softening keeps the neighbours of the best action known. After some steps it shrinks by this
# factor at each, since the best way to act depends on how much is left to chance later.
_WARM_STEPS, _COOLING, _LEAST_SPREAD = 4, 0.7, 0.25
# Each step's policy is also tried without softening. It may then starve a queue, but only after
# hundreds of steps, so that trial is several times as long.
_TRIAL_STEPS, _LONG_TRIAL = 25_000, 3
# A later policy may lose that trial by so many standard errors. One starved lane would lose by 1.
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


class Sizes(NamedTuple):
    anchors: int
    scenarios: int
    seeding: RoundSizes
    trial_steps: int

    @classmethod
    def of(cls, simulator: Simulator, ground: StatePool, calls: float) -> "Sizes | None":
        """None where interpolation needs no help, or so many calls would not fit the terms."""
        spec, visited = simulator.spec, np.vstack(ground.visits)
        actions, view = spec.num_actions, simulator.view(visited)
        dimensions = Frame.of(view.features, view.features).axes.shape[1]
        if actions < 2 or not thin(FIRST_ANCHORS, dimensions):
            return None
        terms = Terms.most(inputs(simulator, view, 0).shape[1])
        each = _BRANCHING * calls / _USUAL_STEPS
        scenarios = int(np.clip(each / (_PER_TERM * terms * actions), _LEAST_SCENARIOS, _SCENARIOS))
        branches = count_outcomes(simulator, visited) if spec.has_outcomes else scenarios
        anchors = min(
            max(_PER_TERM * terms, min(_SUCCESSORS / (actions * branches), _MOST_ANCHORS)),
            each / (actions * (1 if spec.has_outcomes else scenarios) + VISITS_EACH),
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

    ground: StatePool
    sizes: Sizes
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
        anchors = visited_by(simulator, policy, sizes.anchors, rng)
        scenarios = find_scenarios(simulator, anchors.states, sizes.seeding, rng, sizes.scenarios)
        spread = max(_COOLING ** max(self.steps - _WARM_STEPS, 0), _LEAST_SPREAD)
        policy = improve(simulator, policy, anchors, scenarios, Pace(self.stride, spread), rng)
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
