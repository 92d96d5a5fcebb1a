"""A sample of the calls that a Python model has answered, to be put to it again.

No fingerprint of Python code is complete, so only replay can show that a model still gives what it
gave: a moment ago, before other episodes were stepped; or in the process that left a checkpoint.
"""

import numpy as np

from ..approximation.rows import fingerprints
from ..layout import Rows
from .environment import Steps
from .noise import Seeds

# Calls are rows: these columns, then the action, the state, and the step that was the answer.
_LISTED, _SEED, _ACTION = 0, slice(1, 3), 3
# The sample holds at most so many calls and numbers. New ones wait until they are as many.
_MOST_CALLS, _MOST_NUMBERS = 2**14, 2**19
# A sum may round otherwise in a batch, or on another processor.
_ROUNDING = 1e-5


def stepped(seeds: Seeds, states: Rows, actions: np.ndarray, steps: Steps) -> Rows:
    """Calls of `step`, as rows."""
    actions = actions.reshape(len(states), -1)
    after = np.where(steps.terminated[:, None] == 1, 0, steps.states)
    answer = after, steps.metrics.sum(1), steps.durations, *steps[1:4]
    return np.column_stack([np.zeros(len(states)), seeds, actions, states, *answer])


def listed(states: Rows, actions: np.ndarray, steps: Steps, probabilities: np.ndarray) -> Rows:
    """Calls of `outcomes`, as rows. The mean outcome stands for the answer."""
    probabilities = probabilities / probabilities.sum(1, keepdims=True)
    # Neither padding nor the state of a terminated step need be finite.
    steps = steps._replace(states=np.where(steps.terminated[..., None], 0, steps.states))
    weighed = (np.where(probabilities.T > 0, part.T * probabilities.T, 0).T for part in steps)
    means = Steps(*(part.sum(1) for part in weighed))
    calls = stepped(np.zeros((len(states), 2), np.uint32), states, actions, means)
    calls[:, _LISTED] = 1
    return calls


def agree(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Which rows are the same, but for rounding."""
    return np.all(np.isclose(first, second, _ROUNDING, _ROUNDING**2, equal_nan=True), axis=1)


class CallSample:
    """Keeps the most varied calls, so that a rare branch of a model is among the first."""

    def __init__(self, width: int, action_shape: tuple[int, ...]) -> None:
        self._shape, start = action_shape, _ACTION + int(np.prod(action_shape))
        self._actions, self._states = slice(_ACTION, start), slice(start, start + width)
        self._parts, self._waiting = [np.empty((0, start + 2 * width + 5))], 0
        self._room = min(_MOST_CALLS, _MOST_NUMBERS // self._parts[0].shape[1] + 1)

    def add(self, calls: Rows) -> None:
        self._parts.append(calls)
        self._waiting += len(calls)
        if self._waiting > self._room:
            self.calls()

    def calls(self) -> Rows:
        """The extremes of reward, one of each kind of step, and then different states at random."""
        if self._waiting:
            calls = np.concatenate(self._parts)
            self._parts, self._waiting = [calls[self._ranking(calls)[: self._room]]], 0
        return self._parts[0]

    def requests(self, calls: Rows) -> tuple[np.ndarray, Seeds, Rows, np.ndarray]:
        """Which calls were of `outcomes`, and their seeds, states and actions."""
        actions = calls[:, self._actions].reshape(len(calls), *self._shape)
        return (
            calls[:, _LISTED] == 1,
            calls[:, _SEED].astype(np.uint32),
            calls[:, self._states],
            actions,
        )

    def _ranking(self, calls: Rows) -> np.ndarray:
        actions, states, rewards = calls[:, self._actions], calls[:, self._states], calls[:, -3]
        moves = np.sign(calls[:, self._states.stop : -5] - states)
        whole = np.where(actions % 1 == 0, actions, 0)
        kinds = [
            calls[:, _LISTED],
            whole,
            np.sign(rewards),
            np.frexp(rewards)[1],
            calls[:, -2:] > 0,
        ]
        ranked = [np.array([rewards.argmin(), rewards.argmax()])]
        for key in kinds, [*kinds, moves], [*kinds, actions, states]:
            # Fingerprints rise in no meaningful order, so the least are a fair sample.
            ranked.append(np.unique(fingerprints(np.column_stack(key)), return_index=True)[1])
        order = np.concatenate(ranked)
        return order[np.sort(np.unique(order, return_index=True)[1])]
