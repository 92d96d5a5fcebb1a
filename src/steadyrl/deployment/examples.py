"""What a policy does in the states that it, or an imitation of it, meets."""

from typing import NamedTuple, Self

import numpy as np

from ..policy import Policy, View
from ..simulation.environment import Environment
from ..simulation.evaluation import default_steps
from ..simulation.intervals import Estimate
from ..simulation.returns import sample_returns
from ..simulation.rollout import sample_steps


class Examples(NamedTuple):
    view: View
    stages: np.ndarray
    actions: np.ndarray

    @classmethod
    def of(
        cls, environment: Environment, teacher: Policy, student: Policy, count: int, seed: int
    ) -> Self:
        """The teacher's actions where the student goes, so that its slips are mended (DAgger)."""
        remembers = bool(teacher.initial_memory().size)
        noise = np.random.SeedSequence(seed, spawn_key=(2,))
        steps = sample_steps(environment, teacher if remembers else student, noise, count)
        view = environment.observer.view(steps.observations, steps.allowed)
        stages = steps.age * environment.spec.objective.staged
        own = remembers or student is teacher
        return cls(view, stages, steps.actions if own else teacher.decide_by_stage(view, stages))

    def plus(self, others: "Examples") -> "Examples":
        view = View(*map(np.concatenate, zip(self.view, others.view, strict=True)))
        return Examples(view, *map(np.concatenate, zip(self[1:], others[1:], strict=True)))


def loss_of(
    environment: Environment, student: Policy, teacher: Policy, seed: int = 0
) -> tuple[Estimate, Estimate, float]:
    """The student's value, its paired loss, and that as a share of the teacher's value."""
    noise = np.random.SeedSequence(seed, spawn_key=(3,))
    steps = default_steps(environment, student, teacher)
    own, other = sample_returns(environment, [student, teacher], noise, steps)
    loss = Estimate.of(other.minus(own))
    return Estimate.of(own), loss, loss.mean / (abs(other.values.mean()) or 1e-300)
