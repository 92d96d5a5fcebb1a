"""A rule that a job starts from, and must beat."""

from typing import Any, NamedTuple

import numpy as np

from ..policy import Policy
from ..simulation.environment import Environment
from ..simulation.intervals import Estimate, Returns
from ..simulation.managed import request_key
from ..simulation.rollout import sample_steps
from ..simulation.rules import as_policy, blaming_rule

# A rule is tried for this many steps before any long work.
_TRIED_STEPS = 256


class Start(NamedTuple):
    policy: Policy
    digest: str  # of what it did, so that a job resumes only from the same rule

    @classmethod
    def of(cls, environment: Environment, rule: Any) -> "Start | None":
        if rule is None:
            return None
        policy = as_policy(environment, rule)
        with blaming_rule():
            steps = sample_steps(environment, policy, np.random.SeedSequence(0), _TRIED_STEPS)
        return cls(policy, request_key("", steps.actions).hex()[:16])


class Outcome(NamedTuple):
    """What a job hands over."""

    policy: Policy
    value: Estimate
    gain: Estimate | None = None  # of the policy that was found, on the starting rule
    kept_start: bool = False


def outcome(
    found: Outcome, own: Returns, start: Policy, rival: Returns, may_keep: bool = True
) -> Outcome:
    """The policy that was found if it is shown to beat the rule, and otherwise the rule."""
    gain = Estimate.of(own.minus(rival))
    # A rule under which the model runs away has no interval.
    if (gain.mean if gain.drifting else gain.low) > 0 or not may_keep:
        return found._replace(gain=gain)
    return Outcome(start, Estimate.of(rival), gain, kept_start=True)
