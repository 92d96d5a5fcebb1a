"""What a learning method provides. The drivers own every loop."""

from abc import abstractmethod
from typing import Any, ClassVar, NamedTuple

import equinox as eqx
import numpy as np
from jaxtyping import Array

from ..errors import SteadyError
from ..networks.experience import Block, Interface
from ..networks.pilot import Scales
from ..networks.policy import NetworkPolicy
from ..policy import Observer, Policy
from ..simulation.environment import Environment
from ..simulation.rollout import NO_LIMIT
from ..spec import ModelSpec


class Clock(NamedTuple):
    """Where a run stands at the end of a block, in floats."""

    steps: Any
    total: Any  # the steps of the whole run


class Behaviour(NamedTuple):
    """How a block of experience is gathered."""

    actor: Any  # from inputs to the head's outputs
    deviations: Any = None
    limit: Any = NO_LIMIT  # the age at which each lane's episode is cut


class Diagnostics(NamedTuple):
    """What a method can say about its state. It leaves None what does not apply to it."""

    gains: Any = None  # a tree of them, for the policy
    critic_gains: Any = None
    iterations: Any = None  # of conjugate gradient
    estimates: Any = None  # of the gradient, each over `period` steps, until the method stopped


class Learner(eqx.Module):
    """A method's settings, with pure functions of its state, which is a tree of arrays.

    A run simulates some lanes side by side. It acts for `ticks` steps of each, and then updates on
    that block.
    """

    ticks: ClassVar[int] = 1
    # Whether a run hands over an earlier policy, if that proves better than its last.
    keeps_best: ClassVar[bool] = False
    # Whether it allows for steps of unequal duration.
    semi_markov: ClassVar[bool] = False

    def lanes(self, steps: int) -> int:
        """For a run of so many steps."""
        return 1

    def prepare(
        self,
        environment: Environment,
        interface: Interface,
        steps: int,
        seed: int,
        start: Policy | None,
    ) -> Scales:
        """What all runs of so many steps begin with. Any steps that this takes count as theirs."""
        if start is not None:
            raise SteadyError("Only the default method can start from a rule.")
        return Scales.plain(interface)

    @abstractmethod
    def interface(self, spec: ModelSpec, features: int) -> Interface: ...

    @abstractmethod
    def init(
        self, interface: Interface, scales: Scales, blank: Block, batch: int, seeds: np.ndarray
    ) -> Any:
        """The first states of some runs, with runs first.

        `blank` has the shapes of a block. `batch` is the lanes that were wanted, which may be more.
        """

    @abstractmethod
    def update(self, interface: Interface, state: Any, block: Block, clock: Clock) -> Any: ...

    @abstractmethod
    def behaviour(self, interface: Interface, state: Any) -> Behaviour: ...

    @abstractmethod
    def learned(self, state: Any) -> Any:
        """The part of the state that makes the policy, if learning stopped here."""

    @abstractmethod
    def policy(self, observer: Observer, interface: Interface, learned: Any) -> NetworkPolicy: ...

    def diagnostics(self, state: Any) -> Diagnostics:
        """Like `learned`, it only picks parts of the state, so it serves a group of runs too."""
        return Diagnostics()


class PeriodicLearner(Learner):
    """A learner that works in trials of `period` steps, each from a restart."""

    period: eqx.AbstractVar[int]

    @abstractmethod
    def conclude(self, state: Any) -> tuple[Any, Array]:
        """End a trial, and number the noise of the next. Equal numbers give equal noise."""
