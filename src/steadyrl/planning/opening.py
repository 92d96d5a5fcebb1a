"""The default planner's first round where states have many dimensions: policy iteration."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from ..interpolation.frame import Frame
from ..interpolation.terms import Terms
from ..objectives import FiniteHorizon
from ..simulation.simulator import Simulator
from .effort import FIRST_ANCHORS, Effort, thin
from .fitted_policy import FittedPolicy
from .improving import VISITS_EACH, Softened, improve, visited_by
from .job import Job
from .judging import Entry, Verdict, enter
from .rounds import Ground, find_scenarios
from .tabular import count_outcomes

# Steps of policy iteration: as many as calls are set aside for, and the most.
_USUAL_STEPS, _MOST_STEPS = 12, 20
# It ends after this many steps without a clear gain.
_PATIENCE = 3
# The length of a step, as a divergence. One that clearly loses is taken back, and the next halved.
_STRIDE, _REGROWTH = 0.15, 1.5
# The last policies are tried without softening. One may starve a queue only after hundreds of
# steps, so this trial is several times as long as a step's own.
_FINALISTS, _FINAL_FACTOR, _TRIAL_STEPS = 3, 3, 25_000
# Anchors for each term of the regression. There are more, up to the most, while they have no more
# than so many successors: until then they add little to the time of a step's rollouts.
_LEAST_PER_TERM, _PER_TERM, _MOST_ANCHORS, _SUCCESSORS = 3, 6, 2500, 4e5
_LEAST_SCENARIOS, _SCENARIOS = 4, 16
# Numbers held for one step, a row of terms for each anchor and action: 200 MB.
_MOST_NUMBERS = 5e7
# The shares of the calls that go to anchors, and to trials. The rest choose seeds.
_BRANCHING, _TRYING = 0.6, 0.3
# Seeds are chosen anew at each step, so their errors average out, and as in a round of at most
# this many calls.
_MOST_SEEDING = 2e5


class Sizes(NamedTuple):
    anchors: int
    scenarios: int
    seeding: Effort
    trial_steps: int

    @classmethod
    def of(cls, simulator: Simulator, ground: Ground, calls: float) -> "Sizes | None":
        """None where interpolation needs no help, or so many calls would not fit the terms."""
        contract, visited = simulator.contract, np.vstack(ground.visits)
        actions, features = contract.num_actions, simulator.view(visited).features
        if isinstance(contract.objective, FiniteHorizon) or actions < 2:
            return None
        if not thin(FIRST_ANCHORS, Frame.of(features, features).axes.shape[1]):
            return None
        terms, each = Terms.count(features.shape[1]), _BRANCHING * calls / _USUAL_STEPS
        scenarios = int(np.clip(each / (_PER_TERM * terms * actions), _LEAST_SCENARIOS, _SCENARIOS))
        branches = count_outcomes(simulator, visited) if contract.has_outcomes else scenarios
        anchors = min(
            max(_PER_TERM * terms, min(_SUCCESSORS / (actions * branches), _MOST_ANCHORS)),
            each / (actions * (1 if contract.has_outcomes else scenarios) + VISITS_EACH),
            _MOST_NUMBERS / (actions * max(terms, branches)),
        )
        if anchors < _LEAST_PER_TERM * terms:
            return None
        trial_steps = _TRYING * calls / (_USUAL_STEPS + _FINALISTS * _FINAL_FACTOR)
        seeding = Effort(min(each, _MOST_SEEDING), 0)
        return cls(int(anchors), scenarios, seeding, int(min(trial_steps, _TRIAL_STEPS)))


@dataclass(frozen=True)
class Opening:
    """Where policy iteration stands between two steps."""

    ground: Ground
    sizes: Sizes
    last_call: float  # no step starts after it
    steps: int = 0
    stride: float = _STRIDE
    kept: tuple[Entry[Softened], ...] = ()  # the last few steps that did not clearly lose
    milestone: Entry[Softened] | None = None  # the last one that clearly gained
    stale: int = 0  # steps since then

    @property
    def policy(self) -> FittedPolicy | None:
        return self.kept[-1].policy.greedy if self.kept else None

    def stepped(self, job: Job) -> "Opening":
        simulator, sizes, rng = job.simulator, self.sizes, job.rng(5, self.steps)
        anchors = visited_by(simulator, self.policy, sizes.anchors, rng)
        scenarios = find_scenarios(simulator, anchors, sizes.seeding, rng, sizes.scenarios)
        policy = improve(simulator, self.policy, anchors, scenarios, self.stride, rng)
        entry = enter(job, Softened(policy), sizes.trial_steps)
        after = replace(self, steps=self.steps + 1, stale=self.stale + 1)
        if self.kept and not Verdict.of(entry, self.kept[-1]).wins(favoured=True):
            return replace(after, stride=self.stride / 2)
        if self.milestone is None or Verdict.of(entry, self.milestone).improves:
            after = replace(after, milestone=entry, stale=0)
        stride = min(_REGROWTH * self.stride, _STRIDE)
        return replace(after, stride=stride, kept=(*self.kept, entry)[-_FINALISTS:])

    def over(self, job: Job) -> bool:
        """Whether steps have stopped paying, or have had their calls or half of a time budget."""
        spent = job.simulator.calls > self.last_call or job.seconds > job.seconds_left
        return spent or self.stale == _PATIENCE or self.steps == _MOST_STEPS

    def winner(self, job: Job) -> FittedPolicy:
        steps = _FINAL_FACTOR * self.sizes.trial_steps
        entries = [enter(job, past.policy.greedy, steps) for past in self.kept]
        return max(entries, key=lambda entry: entry.value.mean).policy
