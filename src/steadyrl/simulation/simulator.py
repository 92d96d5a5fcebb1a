"""The batched sampling interface: an environment that can be put in any state."""

from abc import abstractmethod
from typing import Any

import numpy as np

from ..arrays import select
from ..errors import NotFiniteError, SteadyError
from ..layout import Layout, Rows
from ..policy import View
from .environment import Environment, Steps, VectorEnv, are_durations
from .noise import Seeds, draw_seeds

# Listed probabilities may miss 1 by this much: float32 rounding, or a cut-off tail.
_PROBABILITY_SLACK = 1e-3
# The first batch pays for compilation. Timing stops once a batch has taken 10 ms.
_TIMED_BATCHES = (1, 8, 64, 512)
# The host's loop runs at most so many episodes at once, whose states hold at most so many numbers.
_MOST_LANES, _MOST_NUMBERS = 32_768, 2**22


class Simulator(Environment):
    """Calls a model on batches of states, and checks what comes back. Terminated rows hold zeros.

    Subclasses implement the methods that start with `raw_`, for one way of writing a model.
    """

    layout: Layout

    @property
    def state_names(self) -> list[str]:
        return self.layout.names

    @abstractmethod
    def raw_draw(self, method: str, seeds: Seeds) -> Rows:
        """States from the model's `reset` or `sample_state`."""

    @abstractmethod
    def reset_draws_noise(self) -> bool:
        """Whether `reset` uses its source of randomness at all, which no number of draws shows."""

    def step_draws_noise(self) -> bool:
        """False only where that can be proved."""
        return True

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
            np.tile(seeds, (pairs, 1)), np.repeat(states, draws, 0), np.repeat(actions, draws, 0)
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
        steps = Steps(steps.states, *select(padding, (0.0, True, False, 1.0, 0.0), steps[1:]))
        return self._checked(steps, states, actions), probabilities / totals

    def observe(self, states: Rows) -> Rows:
        return self.raw_observe(states) if self.spec.observes else states

    def allowed(self, states: Rows, observations: Rows) -> np.ndarray:
        return self.observer.mask(observations)

    def view(self, states: Rows) -> View:
        return self.observer.view(self.observe(states))

    def open(self, count: int) -> tuple[VectorEnv, int]:
        return self, min(count, _MOST_LANES, max(_MOST_NUMBERS // self.layout.width, 1))

    def restart(self, ended: np.ndarray, seeds: Seeds, states: Rows) -> Rows:
        states = states.copy()
        states[ended] = self.reset(seeds[ended])
        return states

    def measure_speed(self) -> float:
        """Steps per second, by the clock: the quickest of some ever larger batches."""
        rng, fastest = np.random.default_rng(0), 0.0
        for count in _TIMED_BATCHES:
            states = self.reset(draw_seeds(rng, count))
            actions, before = self.spec.actions.sample(self.view(states).allowed, rng), self.clock()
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
        self._require_of_step(np.isfinite(steps.rewards), states, actions, problem, NotFiniteError)
        problem = "gave a next state that is NaN or infinite, and did not terminate"
        self._require_of_step(np.isfinite(steps.states), states, actions, problem, NotFiniteError)
        problem = "gave a metric that is NaN or infinite"
        self._require_of_step(np.isfinite(steps.metrics), states, actions, problem)
        if (steps.durations != 1).any():
            self.timed, problem = True, "gave a duration that is negative, NaN or infinite"
            self._require_of_step(are_durations(steps.durations), states, actions, problem)
        return steps

    def _require_of_step(
        self,
        fine: np.ndarray,
        states: Rows,
        actions: np.ndarray,
        problem: str,
        error: type = SteadyError,
    ) -> None:
        if not fine.all():
            pair = np.argmin(fine.reshape(len(states), -1).all(1))
            raise error(f"{self.name_step(states[pair], actions[pair])} {problem}.")

    def name_step(self, state: np.ndarray, action: Any) -> str:
        """The opening of a message about one step."""
        action = self.spec.actions.show(action)
        return f"In {self.spec.name}, action {action} in state {self.layout.show(state)}"
