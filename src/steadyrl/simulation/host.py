"""The simulator of a plain Python model."""

import copy
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from .. import contract
from ..contract import Contract, as_outcomes, as_step, provides
from ..errors import SteadyError
from ..model import NumpyModel
from .layout import MISFITS, Layout, Rows
from .simulator import Seeds, Simulator, Transitions


class HostSimulator(Simulator):
    """Calls a `NumpyModel` one state at a time, or through its `step_batch`."""

    def __init__(self, model: NumpyModel) -> None:
        self.model: Any = model
        self.contract = Contract.of(model)
        first = model.reset(np.random.default_rng(0))
        self.layout = Layout(copy.deepcopy(first))
        self.observation_layout = Layout(contract.observe(model, copy.deepcopy(first)))

    def raw_draw(self, method: str, seeds: Seeds) -> Rows:
        draw = getattr(self.model, method)
        return self._gather(self.layout, [draw(rng) for rng in _generators(seeds)], method)

    def raw_starts(self) -> tuple[Rows, np.ndarray]:
        states, probabilities = self.model.starts()
        return self.layout.read(states), np.asarray(probabilities, float)

    def raw_step(self, seeds: Seeds, states: Rows, actions: np.ndarray) -> Transitions:
        if len(states) and provides(self.model, "step_batch"):
            return self._step_together(seeds, states, actions)
        return self.step_singly(seeds, states, actions)

    def raw_branch(self, seeds: Seeds, states: Rows, actions: np.ndarray) -> Transitions:
        if not (len(states) and provides(self.model, "step_batch")):
            return super().raw_branch(seeds, states, actions)
        # A batch has one generator, so pairs meet the same noise only in batches of their own.
        draws = len(seeds)
        branches = (
            self._step_together(seeds, state.repeat(draws, 0), action.repeat(draws, 0))
            for state, action in zip(states[:, None], actions[:, None], strict=True)
        )
        return Transitions(*map(np.stack, zip(*branches, strict=True)))

    def step_singly(self, seeds: Seeds, states: Rows, actions: np.ndarray) -> Transitions:
        """`raw_step` by the model's `step`, even where it has `step_batch`."""
        plain = actions.tolist() if actions.ndim == 1 else actions.copy()
        results = list(map(self.model.step, _generators(seeds), self.layout.items(states), plain))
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
        return Transitions(rows, numbers, ended, np.array(truncated, bool))

    def raw_outcomes(self, states: Rows, actions: np.ndarray) -> tuple[Transitions, np.ndarray]:
        results = map(self.model.outcomes, self.layout.items(states), actions.tolist())
        listed = [as_outcomes(self.model, result) for result in results]
        shape = len(listed), max((len(chances) for _, chances in listed), default=1)
        steps = Transitions(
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
        seen = [self.model.observe(state) for state in self.layout.items(states)]
        return self._gather(self.observation_layout, seen, "observe")

    def describe(self, observations: Rows) -> tuple[np.ndarray, np.ndarray]:
        count, items = len(observations), self.observation_layout.items
        features, allowed = observations, np.ones((count, self.contract.num_actions), bool)
        if count and provides(self.model, "features"):
            described = [self.model.features(item) for item in items(observations)]
            features = self._gather(Layout(described[0]), described, "features")
        if count and provides(self.model, "allowed"):
            masks = [self.model.allowed(item) for item in items(observations)]
            for length in {len(mask) for mask in masks}:
                contract.check_mask_shape(self.model, (length,), self.contract.num_actions)
            allowed = np.array(masks, bool)
        return features, allowed

    def _step_together(self, seeds: Seeds, states: Rows, actions: np.ndarray) -> Transitions:
        rng = np.random.default_rng(seeds[0])
        result = self.model.step_batch(rng, self.layout.unpack(states), actions.copy())
        after, *rest = as_step(self.model, result)
        steps = Transitions(
            np.empty_like(states), np.empty(len(states)), *np.empty((2, len(states)), bool)
        )
        try:
            rows = self.layout.pack(after).reshape(states.shape)
            for table, part in zip(steps, (rows, *rest), strict=True):
                table[:] = part
        except MISFITS as error:
            raise SteadyError(
                f"{self.contract.name}.step_batch must return a Step with one state and reward for "
                f"each of the {len(states)} that it is given, on the first axis ({error})."
            ) from None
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
                f"{self.contract.name}.{method} must always return something shaped like "
                f"{layout.show_example()}, but it changes shape ({error})."
            ) from None


def _generators(seeds: Seeds) -> Iterator[np.random.Generator]:
    """One generator, rewound to each seed in turn: ten times quicker than making new ones."""
    rng = np.random.default_rng(0)
    bits = rng.bit_generator
    state: Any = bits.state
    for state["state"]["state"] in seeds.tolist():
        bits.state = state
        yield rng
