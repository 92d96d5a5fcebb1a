"""Where the default planner stands between rounds, and when it has done enough."""

from dataclasses import dataclass, replace

from ..job import Round
from .anchor_policy import AnchorPolicy
from .rounds import StatePool
from .selection import BENEFIT_OF_DOUBT, Candidate, Entry, Verdict
from .sizes import FIRST_ANCHORS, thin
from .smooth_policy import SmoothPolicy

# While rounds differ clearly, anchors are still finding their place, so they grow more slowly.
_SLOW_GROWTH = 0.5
# A trial cannot see small gains, so rounds go on regardless within so many nominal seconds: more
# when it is blind, and most while anchors are thin.
_ASSURANCE, _BLIND_ASSURANCE, _THIN_ASSURANCE = 14.0, 22.0, 130.0
# A trial is blind if its interval is wider than this share of the value.
_BLIND = 0.03
# No round is started that would take longer than this, or pass this level of 32,768 anchors.
_LONGEST_ROUND, _TOP_LEVEL = 150.0, 7


@dataclass(frozen=True)
class PlannerState:
    pool: StatePool
    best: Entry[Candidate]
    latest: Candidate
    clocked: AnchorPolicy | None = None  # the best policy with its clock, if that was left out
    history: tuple[Round, ...] = ()
    works: tuple[float, ...] = ()  # the nominal seconds of each round
    level: float = 0.0  # of the latest round
    differs: bool = True  # whether the latest round clearly won or lost
    stale: int = 0  # rounds since one clearly won
    equals: int = 0  # rounds in a row that were shown to be as good as the best

    @property
    def policy(self) -> Candidate:
        return self.best.policy

    @property
    def growth(self) -> float:
        """How many levels higher the next round is."""
        return _SLOW_GROWTH if self.differs else 1.0

    def doubt(self, challenger: AnchorPolicy) -> float:
        """The errors by which a round may lose. Thin anchors must show a gain on a regression."""
        unlikely = isinstance(self.policy, SmoothPolicy) and _is_thin(challenger)
        return -1 if unlikely else BENEFIT_OF_DOUBT

    def judged(self, verdict: Verdict) -> "PlannerState":
        # Equal returns prove nothing while no policy has yet found anything to aim for.
        varied = len({past.value and past.value.mean for past in self.history}) > 1
        return replace(
            self,
            differs=verdict.differs,
            stale=0 if verdict.improves else self.stale + 1,
            equals=self.equals + 1 if verdict.equal and varied else 0,
        )

    def reason_to_stop(self, timed: bool) -> str | None:
        """Why more rounds would not pay, if so. A `timed` job may use all of its time."""
        next_work, at_top = 2**self.growth * self.works[-1], self.level + self.growth > _TOP_LEVEL
        assured = at_top or (not timed and sum(self.works) + next_work > self._assurance)
        # One that clearly lost to another like it may have been unlucky, so it gets one more try.
        tries = self.differs and isinstance(self.policy, AnchorPolicy)
        if self.equals >= 2 or (assured and self.stale > tries):
            return "more anchors gained nothing measurable"
        if at_top or (next_work > _LONGEST_ROUND and not timed):
            return "rounds still differed at the limit of default effort"
        return None

    @property
    def _assurance(self) -> float:
        value, latest = self.best.value, self.latest
        if isinstance(self.best.policy, AnchorPolicy) and isinstance(latest, AnchorPolicy):
            # A round that found fewer different states than it had room for is not short of them.
            full = len(latest.anchor_sets[0].points) >= int(FIRST_ANCHORS * 2**self.level)
            if full and _is_thin(latest):
                return _THIN_ASSURANCE
        blind = value.high - value.low > _BLIND * abs(value.mean)
        return _BLIND_ASSURANCE if blind else _ASSURANCE


def _is_thin(policy: AnchorPolicy) -> bool:
    return thin(*policy.anchor_sets[0].points.shape)
