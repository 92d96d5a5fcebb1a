"""Where LAVIER stands between rounds, and when it has done enough."""

from dataclasses import dataclass, replace

from ..job import Round
from ..selection import Entry, Verdict
from .anchor_policy import AnchorPolicy
from .rounds import StatePool
from .settings import LavierSettings

# While rounds differ clearly, anchors are still finding their place, so they grow more slowly.
_SLOW_GROWTH = 0.5
# No round is started that would take longer than this.
_LONGEST_ROUND = 150.0


@dataclass(frozen=True)
class PlannerState:
    pool: StatePool
    best: Entry[AnchorPolicy]
    latest: AnchorPolicy
    clocked: AnchorPolicy | None = None  # the best policy with its clock, if that was left out
    history: tuple[Round, ...] = ()
    works: tuple[float, ...] = ()  # the nominal seconds of each round
    level: float = 0.0  # of the latest round
    differs: bool = True  # whether the latest round clearly won or lost
    stale: int = 0  # rounds since one clearly won
    equals: int = 0  # rounds in a row that were shown to be as good as the best

    @property
    def policy(self) -> AnchorPolicy:
        return self.best.policy

    @property
    def growth(self) -> float:
        """How many levels higher the next round is."""
        return _SLOW_GROWTH if self.differs else 1.0

    def judged(self, verdict: Verdict) -> "PlannerState":
        # Equal returns prove nothing while no policy has yet found anything to aim for.
        varied = len({past.value and past.value.mean for past in self.history}) > 1
        return replace(
            self,
            differs=verdict.differs,
            stale=0 if verdict.improves else self.stale + 1,
            equals=self.equals + 1 if verdict.equal and varied else 0,
        )

    def reason_to_stop(self, settings: LavierSettings, timed: bool) -> str | None:
        """Why more rounds would not pay, if so. A `timed` job may use all of its time."""
        next_work = 2**self.growth * self.works[-1]
        at_top = settings.first_anchors * 2 ** (self.level + self.growth) > settings.most_anchors
        assured = at_top or (not timed and sum(self.works) + next_work > settings.effort)
        if self.equals >= 2 or (assured and self.stale and not self.differs):
            return "more anchors gained nothing measurable"
        # One that clearly lost may have been unlucky, so it gets one more try.
        if assured and self.stale > 1:
            return "more anchors made the policy worse, so this is an earlier round's"
        if at_top or (next_work > _LONGEST_ROUND and not timed):
            return "rounds still differed at the limit of default effort"
        return None
