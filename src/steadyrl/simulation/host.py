"""The simulator of a plain Python model."""

import copy
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from .. import spec
from ..errors import SteadyError
from ..model import NumpyModel
from ..spec import ModelSpec, as_outcomes, as_step, provides
from .layout import MISFITS, Layout, Rows
from .simulator import Seeds, Simulator, Steps

# A call of `step_batch` costs about as much as this many calls of `step`.
_FEWEST_BATCHED = 8
# One pair of each batch is stepped alone under this many seeds, to see that the two forms agree.
_COMPARED_SEEDS = 8


class HostSimulator(Simulator):
    """Calls a `NumpyModel` one state at a time; or with `step_batch`, one seed at a time."""

    def __init__(self, model: NumpyModel) -> None:
        self.model: Any = model
        self.spec = ModelSpec.of(model)
        first = model.reset(np.random.default_rng(0))
        self.layout = Layout(copy.deepcopy(first))
        self.observation_layout = Layout(spec.observe(model, copy.deepcopy(first)))
        self._reusing: set[str] = set()  # the methods that return one buffer again and again

    def raw_draw(self, method: str, seeds: Seeds) -> Rows:
        drawn = self._results(method, lambda: [_generators(seeds)])
        return self._gather(self.layout, drawn, method)

    def reset_draws_noise(self) -> bool:
        self.model.reset(rng := np.random.default_rng(0))
        return rng.bit_generator.state != np.random.default_rng(0).bit_generator.state

    def raw_starts(self) -> tuple[Rows, np.ndarray]:
        states, probabilities = self.model.starts()
        return self.layout.read(states), np.asarray(probabilities, float)

    def raw_step(self, seeds: Seeds, states: Rows, actions: np.ndarray) -> Steps:
        results = self._each("step", states, actions, seeds)
        steps = [as_step(self.model, result) for result in results]
        after, rewards, terminated, truncated = zip(*steps, strict=True) if steps else [()] * 4
        ended = np.array(terminated, bool)
        try:
            rows = np.zeros_like(states)
            rows[~ended] = self.layout.gather([after[i] for i in np.flatnonzero(~ended).tolist()])
            numbers = np.array(rewards, float).reshape(len(states))
        except MISFITS:
            misfit = next(i for i, step in enumerate(steps) if not self._fits(step))
            raise SteadyError(
                f"{self.name_step(states[misfit], actions[misfit])} gave {steps[misfit]}. The "
                "reward must be one number, and the state must not change shape from "
                f"{self.layout.show_example()}."
            ) from None
        return Steps(rows, numbers, ended, np.array(truncated, bool))

    def raw_branch(self, seeds: Seeds, states: Rows, actions: np.ndarray) -> Steps:
        if len(states) < _FEWEST_BATCHED or not provides(self.model, "step_batch"):
            return super().raw_branch(seeds, states, actions)
        batches = [self._step_together(rng, states, actions) for rng in _generators(seeds)]
        steps = Steps(*(np.stack(part, 1) for part in zip(*batches, strict=True)))
        alone = super().raw_branch(seeds[:_COMPARED_SEEDS], states[-1:], actions[-1:])
        for batched, single in zip(steps, alone, strict=True):
            if not np.allclose(batched[-1:, :_COMPARED_SEEDS], single, equal_nan=True):
                raise SteadyError(
                    f"{self.name_step(states[-1], actions[-1])} steps differently in `step_batch` "
                    "than in `step`, under the same seed. Draw the noise exactly as `step` does, "
                    "once, and let the whole batch share it."
                )
        return steps

    def raw_outcomes(self, states: Rows, actions: np.ndarray) -> tuple[Steps, np.ndarray]:
        results = self._each("outcomes", states, actions)
        listed = [as_outcomes(self.model, result) for result in results]
        shape = len(listed), max((len(chances) for _, chances in listed), default=1)
        steps = Steps(
            np.zeros((*shape, self.layout.width)), np.zeros(shape), *np.zeros((2, *shape), bool)
        )
        probabilities = np.zeros(shape)
        for i, ((after, *rest), chances) in enumerate(listed):
            try:
                parts = (self.layout.rows(after), *rest, chances)
                for table, part in zip((*steps, probabilities), parts, strict=True):
                    table[i, : len(chances)] = part
            except MISFITS as error:
                raise SteadyError(
                    f"{self.name_step(states[i], actions[i])} has outcomes that do not fit: give "
                    f"one state and reward for each probability ({error})."
                ) from None
        return steps, probabilities

    def raw_observe(self, states: Rows) -> Rows:
        seen = self._results("observe", lambda: [self.layout.items(states)])
        return self._gather(self.observation_layout, seen, "observe")

    def describe(self, observations: Rows) -> tuple[np.ndarray, np.ndarray]:
        count, items = len(observations), self.observation_layout.items
        features, allowed = observations, np.ones((count, self.spec.num_actions), bool)
        if count and provides(self.model, "features"):
            described = self._results("features", lambda: [items(observations)])
            features = self._gather(Layout(described[0]), described, "features")
        if count and provides(self.model, "allowed"):
            masks = self._results("allowed", lambda: [items(observations)])
            for shape in {(len(mask),) if hasattr(mask, "__len__") else () for mask in masks}:
                spec.check_mask_shape(self.model, shape, self.spec.num_actions)
            allowed = np.array(masks, bool)
        return features, allowed

    def _each(self, method: str, states: Rows, actions: np.ndarray, *seeds: Seeds) -> list[Any]:
        """Call a method on each state and action. An exception says which of them raised it."""

        def arguments() -> list[Any]:
            plain = actions.tolist() if actions.ndim == 1 else actions.copy()
            return [*map(_generators, seeds), self.layout.items(states), plain]

        return self._results(method, arguments, lambda i: self.name_step(states[i], actions[i]))

    def _results(
        self,
        method: str,
        arguments: Callable[[], list[Any]],
        name_call: Callable[[int], str] | None = None,
    ) -> list[Any]:
        """Map a method over columns of arguments.

        If later calls may have overwritten earlier results, the batch is made again, and from then
        on that method's results are copied as they come.
        """
        calls, results = map(getattr(self.model, method), *arguments()), []
        copying = method in self._reusing
        try:
            for result in map(copy.deepcopy, calls) if copying else calls:
                results.append(result)
        except Exception as error:
            if name_call:
                error.add_note(f"{name_call(len(results))} raised this.")
            raise
        if copying or len(results) < 2 or not _share_memory(results[0], results[-1]):
            return results
        self._reusing.add(method)
        return self._results(method, arguments, name_call)

    def _step_together(self, rng: np.random.Generator, states: Rows, actions: np.ndarray) -> Steps:
        result = self.model.step_batch(rng, self.layout.unpack(states), actions.copy())
        after, *rest = as_step(self.model, result)
        steps = Steps(
            np.empty_like(states), np.empty(len(states)), *np.empty((2, len(states)), bool)
        )
        try:
            rows = self.layout.pack(after).reshape(states.shape)
            for table, part in zip(steps, (rows, *rest), strict=True):
                table[:] = part
        except MISFITS as error:
            raise SteadyError(
                f"{self.spec.name}.step_batch must return a Step with one state and reward for "
                f"each of the {len(states)} that it is given, on the first axis ({error})."
            ) from None
        steps.states[steps.terminated] = 0
        return steps

    def _fits(self, step: Any) -> bool:
        try:
            self.layout.gather([] if step.terminated else [step.state])
            np.array(step.reward, float).reshape(())
        except MISFITS:
            return False
        return True

    def _gather(self, layout: Layout, items: Sequence[Any], method: str) -> Rows:
        try:
            return layout.gather(items)
        except MISFITS as error:
            raise SteadyError(
                f"{self.spec.name}.{method} must always return something shaped like "
                f"{layout.show_example()}, but it changes shape ({error})."
            ) from None


def _share_memory(first: Any, second: Any) -> bool:
    """Whether changing a part of one result in place would change the other."""
    match first, second:
        case np.ndarray(), np.ndarray():
            return np.may_share_memory(first, second)
        case (list() | dict(), _) if first is second:
            return True
        case dict(), dict():
            return any(map(_share_memory, first.values(), second.values()))
        case list() | tuple(), list() | tuple():
            return any(map(_share_memory, first, second))
    return False


def _generators(seeds: Seeds) -> Iterator[np.random.Generator]:
    """One generator, rewound to each seed in turn: ten times quicker than making new ones."""
    rng = np.random.default_rng(0)
    bits = rng.bit_generator
    state: Any = bits.state
    for state["state"]["state"] in seeds.tolist():
        bits.state = state
        yield rng
