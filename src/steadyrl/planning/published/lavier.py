"""LAVIER exactly as published."""

import math
from dataclasses import dataclass, replace
from numbers import Real

import numpy as np
from jaxtyping import Float, Int

from ...approximation.greedy import greedy_anchors
from ...approximation.weights import min_l1_weights
from ...errors import SteadyError, require_count
from ...simulation.simulator import draw_seeds
from ..job import Job, Plan, Planner
from .allowance import affordable, spare_calls, spare_seconds
from .backward import Fitter, Record, backward_pass
from .basis import Vectors
from .design import Design, Points, Stages, require_design
from .guarantee import Guarantee
from .pairs import Counts, Pairs
from .policy import Fit, Prediction

# The states of a stage that greedy selection chooses among, by default. Selection solves for all
# of them once for each anchor that it adds.
_CANDIDATE_STATES = 128
# A guarantee that needs more calls than this, hours of a compiled model, is refused.
_MOST_CALLS = 10**11
# A guarantee's amplification is checked at every successor, and at this many first states.
_CHECKED_STARTS = 512
# Larger than any norm that rounding leaves meaningful, so only the span is asked for.
_ANY_AMPLIFICATION = 1e12


@dataclass(frozen=True, eq=False)
class AnchorValues(Fit):
    """Q̂ = Σ θ_i Q_i, with the θ of least ℓ1 norm such that Σ θ_i φ_i = φ.

    A vector outside the anchors' span has no such θ. Its norm is infinite, and so that the policy
    can still act, its value is that of its projection. A group without anchors gets the worst one.
    """

    vectors: Float[np.ndarray, "anchors d"]
    group: Int[np.ndarray, " anchors"]
    groups: int
    values: Float[np.ndarray, " anchors"]

    def predict(self, vectors: Vectors) -> Prediction:
        queries = vectors.reshape(-1, vectors.shape[2])
        values = np.full((len(queries), self.groups), self.values.min())
        norms = np.full_like(values, np.inf)
        for group in np.unique(self.group):
            anchors, known = self.vectors[self.group == group], self.values[self.group == group]
            found = min_l1_weights(anchors, queries)
            values[:, group] = (found.weights * known[found.indices]).sum(1)
            norms[:, group] = found.norm
            if not found.in_span.all():
                outside = ~found.in_span
                values[outside, group] = queries[outside] @ np.linalg.lstsq(anchors, known)[0]
        shape = (len(vectors), vectors.shape[1] * self.groups)
        return Prediction(values.reshape(shape), norms.reshape(shape))


@dataclass(frozen=True, kw_only=True)
class PublishedLavier(Planner, Fitter):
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

    def solve(self, job: Job) -> Plan:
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
        plan, record = backward_pass(replace(offered, pairs=anchors.__getitem__), self, samples)
        if any(np.isinf(norms).any() for norms in record.norms):
            remark = "some successors lay outside the anchors' span, and were projected onto it"
            plan = replace(plan, stopped=f"{plan.stopped}; {remark}")
        if isinstance(self.samples, Guarantee):
            return self._certified(plan, record, self.samples, offered.count)
        return plan

    def fit(self, points: Points, counts: Counts, targets: np.ndarray) -> AnchorValues:
        return AnchorValues(*points, targets)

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

    def _certified(self, plan: Plan, record: Record, guarantee: Guarantee, horizon: int) -> Plan:
        """The plan with Theorem 1's bound, or with the reason why the theorem does not apply."""
        simulator = record.job.simulator
        starts = simulator.view(simulator.reset(draw_seeds(record.job.rng(2), _CHECKED_STARTS)))
        record.norms.append(np.asarray(plan.policy.norms(starts, 0)))
        if objection := guarantee.objection(record, horizon, self.amplification):
            return replace(plan, stopped=f"{plan.stopped}; Theorem 1 does not apply: {objection}")
        return replace(plan, bound=guarantee.loss_bound(horizon, self.amplification))
