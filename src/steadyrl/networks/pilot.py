"""What some random steps show about the scales of a problem, before a network is made for it."""

from functools import partial
from typing import NamedTuple, Self

import numpy as np

from ..arrays import take
from ..errors import NotFiniteError
from ..simulation.environment import Environment
from ..simulation.returns import episode_length
from ..simulation.rollout import Trajectory, sample_steps
from ..simulation.rules import Uniform
from ..spaces import Space
from .encoding import Encoding
from .experience import Collector, Interface
from .network import Network

MOST_STEPS = 8192
# Lanes are as long as a discount reaches, within these limits; or, if the model overflows, shorter.
_TICKS, _FEW_TICKS = (64, 256), 16
# Values are learned on a logarithmic scale if large rewards late in the pilot are this many times
# those early in it. A cost that grows with the square of the time stays below that.
_GROWTH = 50
# Categories are sought by their effect on so many features, and on the rewards of so many actions.
_EFFECTS = 64


class Scales(NamedTuple):
    """The units in which training starts."""

    inputs: Encoding
    privileged: Encoding
    value_unit: np.ndarray | None  # for a critic on a logarithmic scale
    network: Network | None = None  # the first actor's, where it imitates a rule
    steps: int = 0  # that were taken to find all this

    @classmethod
    def plain(cls, interface: Interface) -> Self:
        """Without a pilot. The first block of experience sets all but the stage's."""
        objective, count = interface.objective, 64
        blank = np.zeros((count, interface.features + interface.memory_size))
        stages = np.linspace(0, objective.stages - 1, count)
        features, memory = np.hsplit(blank, [interface.features])
        inputs = interface.inputs(features, memory, stages).T
        clock = np.linspace(0, 1, count)[:, None][:, : interface.clocked]
        return cls(Encoding.standardising(inputs), Encoding.standardising(clock), None)


class Pilot(NamedTuple):
    """Steps under random actions, in the order of their episodes."""

    steps: Trajectory
    features: np.ndarray

    @classmethod
    def run(cls, environment: Environment, seed: np.random.SeedSequence, count: int) -> Self:
        objective, policy = environment.spec.objective, Uniform(environment.spec.actions)
        reach = episode_length(objective, 0) if objective.discount < 1 else 0
        lanes = max(count // int(np.clip(reach, *_TICKS)), 2)
        sampled = partial(sample_steps, environment, policy, seed, count, sample=True)
        try:
            steps = sampled(lanes=lanes)
        except NotFiniteError:  # as an unstable system is under random actions, given time
            steps = sampled(lanes=max(count // _FEW_TICKS, lanes))
        order = np.lexsort((steps.age, steps.number))
        steps = take(steps, order)
        return cls(steps, environment.observer.view(steps.observations, steps.allowed).features)

    def scales(self, collector: Collector) -> Scales:
        """A memory's scale is that of what it remembers."""
        interface, steps = collector.interface, self.steps
        blank = np.zeros((len(self.features), interface.memory_size))
        stages = np.linspace(0, interface.objective.stages - 1, len(blank))
        inputs = interface.inputs(self.features, blank, stages).T
        ages = np.linspace(0, interface.objective.limit or 0, len(blank))
        # The values that `reset` gives would seem to stand out, just for coming early.
        order = np.argsort(steps.age, kind="stable")
        effects = self._effects(interface.head.space)[order]
        return Scales(
            Encoding.of(inputs[order], effects[len(order) // 4 :]),
            Encoding.of(collector.privileged(steps.states, ages).T, steps.rewards[:, None]),
            None if interface.objective.continuing else self._value_unit(),
            steps=len(blank),
        )

    def _value_unit(self) -> np.ndarray | None:
        """A typical early reward, if rewards keep their sign and grow that much."""
        paid = self.steps.rewards != 0
        rewards, ages = self.steps.rewards[paid], self.steps.age[paid]
        if not len(rewards) or np.ptp(np.sign(rewards)):
            return None
        first, last = np.quantile(ages, [0.25, 0.75])
        early, late = abs(rewards[ages <= first]), abs(rewards[ages >= last])
        grows = np.quantile(late, 0.9) > _GROWTH * np.quantile(early, 0.9)
        grows &= np.median(late) > np.median(early)
        return np.array(np.quantile(early, 0.2), np.float32) if grows else None

    def _effects(self, space: Space) -> np.ndarray:
        """Changes, not levels: those persist, and so would seem more certain than they are."""
        steps = self.steps
        features = np.column_stack([steps.rewards, self.features[:, :_EFFECTS]])
        goes_on = np.append(np.diff(steps.age) == 1, False)[:, None]
        moves = np.diff(features, axis=0, append=0 * features[:1]) * goes_on
        actions = steps.actions.reshape(len(features), -1)[:, :_EFFECTS]
        taken = actions == np.arange(min(space.count, _EFFECTS)) if space.count else actions
        by_action = (steps.rewards - steps.rewards.mean())[:, None] * (taken - taken.mean(0))
        return np.column_stack([by_action, moves])
