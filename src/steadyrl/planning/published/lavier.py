"""LAVIER exactly as published: Algorithm 1, with its sample size and Theorem 1's bound."""

import math
from dataclasses import dataclass, replace
from numbers import Real

import numpy as np

from ...approximation.greedy import greedy_anchors
from ...errors import SteadyError, require_count
from ...jobs.job import Job
from ...simulation.noise import draw_seeds
from ..grid import on_grid
from ..job import Plan, Planner
from .backward import Monitor, fit_stages
from .policy import AnchorValues
from .sampling import Design, Pairs, Stages, affordable, require_design, spare_calls, spare_seconds

# The states of a stage that greedy selection chooses among, by default. Selection solves for all
# of them once for each anchor that it adds.
_CANDIDATE_STATES = 128
# A guarantee that needs more calls than this, hours of a compiled model, is refused.
_MOST_CALLS = 10**11
# A guarantee's amplification is checked at every successor, and at this many first states.
_CHECKED_STARTS = 512
# Larger than any norm that rounding leaves meaningful, so only the span is asked for.
_ANY_AMPLIFICATION = 1e12
# Norms may exceed the amplification by the solver's rounding.
_NORM_SLACK = 1e-6


@dataclass(frozen=True, kw_only=True)
class Guarantee:
    """Asks `PublishedLavier` for as many samples as Theorem 1 needs.

    The theorem assumes that rewards and optimal values lie in [0, 1], that no state-action pair
    has weights of norm above the amplification C, and that at every stage some linear function
    of the features is within `approximation_error` of Q*.

    Attributes:
        accuracy: ε, the loss that sampling may cause.
        approximation_error: ε_app. No planner can check it, so it has no default.
        failure: δ, the chance that the bound does not hold.

    >>> method = sr.PublishedLavier(samples=sr.Guarantee(accuracy=0.2, approximation_error=0))
    >>> method.samples.failure
    0.05
    """

    accuracy: float
    approximation_error: float
    failure: float = 0.05

    def __post_init__(self) -> None:
        numbers = all(isinstance(value, Real) for value in vars(self).values())
        if not (
            numbers
            and 0 < self.accuracy < math.inf
            and 0 <= self.approximation_error < math.inf
            and 0 < self.failure < 1
        ):
            raise SteadyError(
                "A Guarantee needs a positive accuracy, an approximation_error of at least 0, and "
                f"a failure between 0 and 1. Found {self}."
            )

    def samples_per_anchor(self, horizon: int, amplification: float, anchors: int) -> float:
        """n = ⌈H⁴ C̄² ln(2 ΣK_t / δ) / ε²⌉, with C̄ = Cᴴ and ΣK_t `anchors`; inf on overflow."""
        try:
            size = (horizon**2 * float(amplification) ** horizon / self.accuracy) ** 2
            return math.ceil(size * math.log(2 * anchors / self.failure))
        except OverflowError:
            return math.inf

    def loss_bound(self, horizon: int, amplification: float) -> float:
        """ε + 4 H² C̄ ε_app."""
        growth = 4 * horizon**2 * float(amplification) ** horizon
        return self.accuracy + growth * self.approximation_error

    def objection(self, met: Monitor, horizon: int, amplification: float) -> str | None:
        """What planning has met that contradicts the theorem's assumptions, if anything."""
        norm = max(norms.max() for norms in met.norms)
        slack = self.loss_bound(horizon, amplification)
        if met.hurried:
            return "it took too few samples"
        if met.rewards[0] < 0 or met.rewards[1] > 1:
            return "a reward lay outside [0, 1]"
        if norm > amplification + _NORM_SLACK:
            return f"weights had norm {norm:.3g}, above the amplification of {amplification:g}"
        if met.values[0] < -slack or met.values[1] > 1 + slack:
            return "a value lay outside [0, 1]"
        return None


@dataclass(frozen=True, kw_only=True)
class PublishedLavier(Planner):
    """Algorithm 1 of Zanette, Lazaric, Kochenderfer and Brunskill (2019), for `FiniteHorizon`.

    Going backward, each anchor's value is the mean of sampled backups r + max_a Q̂_{t+1}(s', a),
    and weights of least ℓ1 norm extend those values to every other state-action pair.

    Attributes:
        samples: simulator calls for each stage, split evenly over its anchors; or a `Guarantee`,
            which takes Algorithm 1's number and reports Theorem 1's bound.
        amplification: C, the largest norm that greedy selection accepts and a guarantee assumes.
        candidates: a function from the stage to (states, actions), among which anchors are chosen
            greedily, starting with the first. By default, pairs from random rollouts.
        anchors: a function of the same kind, whose pairs are the anchors as they stand.

    >>> def both(stage):
    ...     return [1, 2], [0, 0]
    >>> model = sr.problems.TwoState(horizon=5)  # every value is 0
    >>> policy = sr.plan(model, sr.PublishedLavier(anchors=both), evaluation_steps=100).policy
    >>> abs(policy.q([1], time=0).item()) < 0.5
    True
    """

    samples: int | Guarantee = 4000
    amplification: float = 1.05
    candidates: Design | None = None
    anchors: Design | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.samples, Guarantee):
            require_count("samples", self.samples)
        if not (isinstance(self.amplification, Real) and 1 <= float(self.amplification) < math.inf):
            raise SteadyError(f"amplification must be at least 1, not {self.amplification!r}.")
        require_design("candidates", self.candidates)
        require_design("anchors", self.anchors)
        if self.candidates and self.anchors:
            raise SteadyError("Give either anchors, or candidates to choose them from, not both.")

    def step(self, job: Job, state: None) -> Plan:
        job = on_grid(job)
        spec = job.simulator.spec
        if not spec.objective.staged:
            raise SteadyError(
                f"LAVIER as published needs a FiniteHorizon objective, and {spec.name} has "
                f"{spec.objective}. The default planner, steadyrl.Lavier(), takes any."
            )
        size = _CANDIDATE_STATES * spec.num_actions
        offered = Stages.of(job, self.anchors or self.candidates, size)
        anchors = [self._select(offered, stage) for stage in range(offered.count)]
        samples = self._sample_sizes(job, [len(pairs.actions) for pairs in anchors])
        stages = replace(offered, pairs=anchors.__getitem__)
        plan, met = fit_stages(stages, samples, lambda points, _, q: AnchorValues(*points, q))
        if any(np.isinf(norms).any() for norms in met.norms):
            remark = "some successors lay outside the anchors' span, and were projected onto it"
            plan = replace(plan, stopped=f"{plan.stopped}; {remark}")
        if isinstance(self.samples, Guarantee):
            return self._certified(plan, met, self.samples, offered.count)
        return plan

    def _select(self, offered: Stages, stage: int) -> Pairs:
        pairs = offered.pairs(stage)
        if self.anchors:
            return pairs
        offered.job.report(f"choosing the anchors of stage {stage}")
        in_time = spare_seconds(offered.job) > 0
        amplification = self.amplification if in_time else _ANY_AMPLIFICATION
        points = offered.points(pairs, stage)
        groups = [rows for rows in points.by_group() if len(rows)]
        chosen = [rows[greedy_anchors(points.vectors[rows], amplification)] for rows in groups]
        return pairs.take(np.concatenate(chosen))

    def _sample_sizes(self, job: Job, anchors: list[int]) -> list[int]:
        """The calls for each stage, given how many anchors each has."""
        if not isinstance(self.samples, Guarantee):
            if self.samples < max(anchors):
                raise SteadyError(
                    f"A stage has {max(anchors)} anchors, and each needs a sample. Raise samples "
                    f"from {self.samples}, or allow a larger amplification."
                )
            return [affordable(job, self.samples, len(anchors), max(anchors))] * len(anchors)
        each = self.samples.samples_per_anchor(len(anchors), self.amplification, sum(anchors))
        limit = min(spare_calls(job), _MOST_CALLS)
        if each * sum(anchors) > limit:
            raise SteadyError(
                f"This guarantee needs {float(each) * sum(anchors):.3g} simulator calls, and the "
                f"limit is {limit:.3g}. Ask for less accuracy, or give samples as a number."
            )
        return [int(each) * count for count in anchors]

    def _certified(self, plan: Plan, met: Monitor, guarantee: Guarantee, horizon: int) -> Plan:
        """The plan with Theorem 1's bound, or with the reason why the theorem does not apply."""
        simulator = met.job.simulator
        starts = simulator.view(simulator.reset(draw_seeds(met.job.rng(2), _CHECKED_STARTS)))
        met.norms.append(np.asarray(plan.policy.norms(starts, 0)))
        if objection := guarantee.objection(met, horizon, self.amplification):
            return replace(plan, stopped=f"{plan.stopped}; Theorem 1 does not apply: {objection}")
        return replace(plan, bound=guarantee.loss_bound(horizon, self.amplification))
