"""What some random steps show about the scales of a problem, before a network is made for it."""

from typing import NamedTuple, Self

import numpy as np

from ..policy import Observer
from ..simulation.rollout import Trajectory
from ..spaces import Space
from .encoding import Encoding
from .experience import Interface

# Values are learned on a logarithmic scale if large rewards late in the pilot are this many times
# those early in it. A cost that grows with the square of the time stays below that.
_GROWTH = 50
# Categories are sought by their effect on so many features, and on the rewards of so many actions.
_EFFECTS = 64


class Pilot(NamedTuple):
    """Steps under random actions, in the order of their episodes."""

    steps: Trajectory
    features: np.ndarray

    @classmethod
    def of(cls, observer: Observer, steps: Trajectory) -> Self:
        order = np.lexsort((steps.age, steps.number))
        steps = Trajectory(*(part[order] for part in steps))
        return cls(steps, observer.view(steps.observations, steps.allowed).features)

    def encoding(self, interface: Interface) -> Encoding:
        """Of the actor's readings. A memory's scale is that of what it remembers."""
        blank = np.zeros((len(self.features), interface.memory_size))
        stages = np.linspace(0, interface.objective.stages - 1, len(blank))
        readings = interface.readings(self.features, blank, stages).T
        # The values that `reset` gives would seem to stand out, just for coming early.
        order = np.argsort(self.steps.age, kind="stable")
        effects = self._effects(interface.head.space)[order]
        return Encoding.of(readings[order], effects[len(order) // 4 :])

    def value_unit(self, interface: Interface) -> np.ndarray | None:
        """For a critic on a logarithmic scale, if rewards keep their sign and grow that much."""
        paid = self.steps.rewards != 0
        rewards, ages = self.steps.rewards[paid], self.steps.age[paid]
        if interface.objective.continuing or not len(rewards) or np.ptp(np.sign(rewards)):
            return None
        early, late = (
            abs(rewards[ages <= np.quantile(ages, 0.25)]),
            abs(rewards[ages >= np.quantile(ages, 0.75)]),
        )
        grows = np.quantile(late, 0.9) > _GROWTH * np.quantile(early, 0.9) and np.median(
            late
        ) > np.median(early)
        return np.array(np.quantile(early, 0.2), np.float32) if grows else None

    def _effects(self, space: Space) -> np.ndarray:
        steps, features = self.steps, self.features[:, :_EFFECTS]
        goes_on = np.append(np.diff(steps.age) == 1, False)[:, None]
        moves = np.diff(features, axis=0, append=0 * features[:1]) * goes_on
        actions = steps.actions.reshape(len(features), -1)[:, :_EFFECTS]
        taken = actions == np.arange(min(space.count, _EFFECTS)) if space.count else actions
        by_action = (steps.rewards - steps.rewards.mean())[:, None] * (taken - taken.mean(0))
        return np.column_stack([steps.rewards, by_action, moves])
