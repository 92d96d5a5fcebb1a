"""The batched sampling interface: a world that can be put in any state."""

import time
from abc import abstractmethod
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, UInt64

from ..errors import SteadyError
from ..policy import View
from .environment import Environment, Outcome, Which
from .layout import Layout, Rows

# One seed fixes all the noise of one call to the model.
Seeds = UInt64[np.ndarray, " n"]

# Listed probabilities may miss 1 by this much: float32 rounding, or a cut-off tail.
_PROBABILITY_SLACK = 1e-3
# The first batch pays for compilation. Timing stops once a batch has taken 10 ms.
_TIMED_BATCHES = (1, 8, 64, 512)


def draw_seeds(rng: np.random.Generator, count: int) -> Seeds:
    return rng.bit_generator.random_raw(count)


class Steps(NamedTuple):
    """A batch of steps. The rows of terminated steps hold zeros."""

    states: Float[np.ndarray, "*batch width"]
    rewards: Float[np.ndarray, "*batch"]
    terminated: Bool[np.ndarray, "*batch"]
    truncated: Bool[np.ndarray, "*batch"]


class Simulator(Environment):
    """Calls a model on batches of states, and checks what comes back.

    Subclasses implement the methods that start with `raw_`, for one way of writing a model.
    """

    layout: Layout

    @abstractmethod
    def raw_draw(self, method: str, seeds: Seeds) -> Rows:
        """States from the model's `reset` or `sample_state`."""

    @abstractmethod
    def reset_draws_noise(self) -> bool:
        """Whether `reset` uses its source of randomness at all, which no number of draws shows."""

    @abstractmethod
    def raw_starts(self) -> tuple[Rows, np.ndarray]: ...

    @abstractmethod
    def raw_step(self, seeds: Seeds, states: Rows, actions: np.ndarray) -> Steps: ...

    @abstractmethod
    def raw_outcomes(self, states: Rows, actions: np.ndarray) -> tuple[Steps, np.ndarray]: ...

    @abstractmethod
    def raw_observe(self, states: Rows) -> Rows: ...

    def raw_branch(self, seeds: Seeds, states: Rows, actions: np.ndarray) -> Steps:
        pairs, draws = len(states), len(seeds)
        flat = self.raw_step(
            np.tile(seeds, pairs), np.repeat(states, draws, 0), np.repeat(actions, draws, 0)
        )
        return Steps(*(part.reshape(pairs, draws, *part.shape[1:]) for part in flat))

    def reset(self, seeds: Seeds) -> Rows:
        return self._drawn("reset", seeds)

    def sample(self, seeds: Seeds) -> Rows:
        """States from the model's `sample_state`."""
        return self._drawn("sample_state", seeds)

    def starts(self) -> tuple[Rows, np.ndarray]:
        """The first states that the model's `starts` lists, and their probabilities."""
        states, probabilities = self.raw_starts()
        if (probabilities < 0).any() or not abs(probabilities.sum() - 1) <= _PROBABILITY_SLACK:
            raise SteadyError(f"The probabilities from {self.spec.name}.starts must sum to 1.")
        possible = probabilities > 0
        return states[possible], probabilities[possible] / probabilities.sum()

    def step(self, seeds: Seeds, states: Rows, actions: np.ndarray) -> Steps:
        """One step from each state, with its own action and seed."""
        self.calls += len(states)
        return self._checked(self.raw_step(seeds, states, actions), states, actions)

    def branch(self, seeds: Seeds, states: Rows, actions: np.ndarray) -> Steps:
        """Every state-action pair (first axis) under every seed (second axis)."""
        self.calls += len(states) * len(seeds)
        return self._checked(self.raw_branch(seeds, states, actions), states, actions)

    def outcomes(self, states: Rows, actions: np.ndarray) -> tuple[Steps, np.ndarray]:
        """All outcomes (second axis) of every state-action pair, and their probabilities."""
        self.calls += len(states)
        steps, probabilities = self.raw_outcomes(states, actions)
        totals = probabilities.sum(1, keepdims=True)
        sound = (abs(totals - 1) <= _PROBABILITY_SLACK) & (probabilities >= 0)
        problem = "has outcomes whose probabilities are negative or do not sum to 1"
        self._require_of_step(sound, states, actions, problem)
        padding = probabilities == 0
        steps = steps._replace(
            rewards=np.where(padding, 0.0, steps.rewards), terminated=steps.terminated | padding
        )
        return self._checked(steps, states, actions), probabilities / totals

    def stop_rewards(self, view: View, stops: np.ndarray) -> np.ndarray:
        """The rewards of the actions that end an episode without noise, and −inf for the rest."""
        rewards = np.full(view.allowed.shape, -np.inf)
        rows, actions = np.nonzero(view.allowed & stops)
        if len(rows):
            seeds = np.zeros(len(rows), np.uint64)
            rewards[rows, actions] = self.step(seeds, view.observations[rows], actions).rewards
        return rewards

    def view(self, states: Rows) -> View:
        return self.look(self.raw_observe(states) if self.spec.observes else states)

    def open(self, count: int, seed: np.random.SeedSequence) -> "SimulatedLanes":
        rng = np.random.default_rng(seed)
        return SimulatedLanes(self, self.reset(draw_seeds(rng, count)), rng)

    def clock(self) -> float:
        """Seconds from some origin, as if no sample had been recalled from a journal."""
        return time.perf_counter()

    def measure_speed(self) -> float:
        """Steps per second, by the clock: the quickest of some ever larger batches."""
        rng, fastest = np.random.default_rng(0), 0.0
        for count in _TIMED_BATCHES:
            states = self.reset(draw_seeds(rng, count))
            actions, before = self.view(states).allowed.argmax(1), self.clock()
            self.step(draw_seeds(rng, count), states, actions)
            fastest = max(fastest, count / (self.clock() - before))
            if count > 1 and fastest < 100 * count:
                break
        return fastest

    def _drawn(self, method: str, seeds: Seeds) -> Rows:
        states = self.raw_draw(method, seeds)
        if not np.isfinite(states).all():
            shown = self.layout.show(states[np.argmin(np.isfinite(states).all(1))])
            raise SteadyError(
                f"{self.spec.name}.{method} gave a state that is not finite: {shown}."
            )
        return states

    def _checked(self, steps: Steps, states: Rows, actions: np.ndarray) -> Steps:
        steps.states[steps.terminated] = 0
        problem = "gave a reward that is NaN or infinite; rule an action out with `allowed`"
        self._require_of_step(np.isfinite(steps.rewards), states, actions, problem)
        problem = "gave a next state that is NaN or infinite, and did not terminate"
        self._require_of_step(np.isfinite(steps.states), states, actions, problem)
        return steps

    def _require_of_step(
        self, fine: np.ndarray, states: Rows, actions: np.ndarray, problem: str
    ) -> None:
        if not fine.all():
            pair = np.argmin(fine.reshape(len(states), -1).all(1))
            raise SteadyError(f"{self.name_step(states[pair], actions[pair])} {problem}.")

    def name_step(self, state: np.ndarray, action: object) -> str:
        """The opening of a message about one step."""
        return f"In {self.spec.name}, action {action} in state {self.layout.show(state)}"


class SimulatedLanes:
    """Episodes of a simulator from given states.

    Every lane gets a new seed at every step, stepped or not, so two policies meet the same noise.
    """

    def __init__(self, simulator: Simulator, states: Rows, rng: np.random.Generator) -> None:
        self.simulator, self.states, self.rng = simulator, states.copy(), rng
        self.size = len(states)
        self.restart_seeds = draw_seeds(rng, self.size)

    def view(self, which: Which) -> View:
        return self.simulator.view(self.states[which])

    def step(self, which: Which, actions: np.ndarray) -> Outcome:
        seeds, self.restart_seeds = draw_seeds(self.rng, 2 * self.size).reshape(2, -1)
        steps = self.simulator.step(seeds[which], self.states[which], actions)
        self.states[which] = steps.states
        return Outcome(steps.rewards, steps.terminated, steps.truncated)

    def restart(self, which: Which) -> None:
        self.states[which] = self.simulator.reset(self.restart_seeds[which])
