"""The simulator of a plain Python model."""

import copy
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..errors import SteadyError
from ..layout import MISFITS, Layout, Rows
from ..model import NumpyModel, Step
from ..policy import Observer, View
from ..spec import ModelSpec, as_limits, as_outcomes, as_step, metric_names, provides
from . import replay
from .environment import Steps
from .noise import Seeds, draw_seeds, generators, outside_noise
from .simulator import Simulator

# A call of `step_batch` costs about as much as this many calls of `step`.
_FEWEST_BATCHED = 8
# One pair of each batch is stepped alone under this many seeds, to see that the two forms agree.
_COMPARED_SEEDS = 8
# Whenever the calls so far have doubled, so many of them are made again, three times each.
_AUDITED = 3


class Methods:
    """Calls the methods of a Python model on one item after another."""

    def __init__(self, model: Any) -> None:
        self._model = model
        self._reusing: set[str] = set()  # the methods that return one buffer again and again

    def results(
        self,
        method: str,
        arguments: Callable[[], list[Any]],
        name_call: Callable[[int], str] | None = None,
    ) -> list[Any]:
        """Map a method over columns of arguments.

        If later calls may have overwritten earlier results, the batch is made again, and from then
        on that method's results are copied as they come.
        """
        calls, results = map(getattr(self._model, method), *arguments()), []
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
        return self.results(method, arguments, name_call)

    def rows(self, layout: Layout, items: Sequence[Any], method: str) -> Rows:
        try:
            return layout.gather(items)
        except MISFITS as error:
            raise SteadyError(
                f"{type(self._model).__name__}.{method} must always return something shaped like "
                f"{layout.show_example()}, but it changes shape ({error})."
            ) from None


class HostObserver(Observer):
    """Asks a `NumpyModel` for features and masks, and `step` for the rewards of stopping."""

    def __init__(self, model: Any, layout: Layout, step: Callable[..., Steps]) -> None:
        self.model, self.spec, self.layout, self._step = model, ModelSpec.of(model), layout, step
        self._methods = Methods(model)

    def __reduce__(self) -> tuple[Any, ...]:
        return _observer_of, (self.model,)

    def features(self, observations: Rows) -> np.ndarray:
        if not (len(observations) and provides(self.model, "features")):
            return observations
        described = self._methods.results("features", lambda: [self.layout.items(observations)])
        return self._methods.rows(Layout(described[0]), described, "features")

    def allowed(self, observations: Rows) -> np.ndarray:
        if not (len(observations) and provides(self.model, "allowed")):
            return super().allowed(observations)
        given = self._methods.results("allowed", lambda: [self.layout.items(observations)])
        return as_limits(self.spec, given)

    def stop_rewards(self, view: View, stops: np.ndarray) -> np.ndarray:
        rewards = np.full(view.allowed.shape, -np.inf)
        rows, actions = np.nonzero(view.allowed & stops)
        if len(rows):
            seeds = np.zeros((len(rows), 2), np.uint32)
            rewards[rows, actions] = self._step(seeds, view.observations[rows], actions).rewards
        return rewards


class HostSimulator(Simulator):
    """Calls a `NumpyModel` one state at a time; or with `step_batch`, one seed at a time.

    All else rests on a call depending only on its seed, state and action, so that is audited.
    """

    def __init__(self, model: NumpyModel) -> None:
        self.model: Any = model
        self.spec, self._methods = ModelSpec.of(model), Methods(model)
        first = copy.deepcopy(model.reset(np.random.default_rng(0)))
        seen = self.model.observe(copy.deepcopy(first)) if self.spec.observes else first
        self.layout = Layout(first)
        self.observer = HostObserver(model, Layout(seen), self.step)
        self.answered = replay.CallSample(self.layout.width, self.spec.actions.shape)
        self._metric_names: tuple[str, ...] | None = None

    @property
    def metric_names(self) -> tuple[str, ...]:
        if self._metric_names is None:  # only a step can tell
            rng = np.random.default_rng(0)
            states = HostSimulator.raw_draw(self, "reset", seeds := draw_seeds(rng, 1))
            actions = self.spec.actions.sample(self.view(states).allowed, rng)
            HostSimulator.raw_step(self, seeds, states, actions)
        return self._metric_names or ()

    def step(self, seeds: Seeds, states: Rows, actions: np.ndarray) -> Steps:
        before, steps = self.calls, super().step(seeds, states, actions)
        if len(states):
            self._note(before, replay.stepped(seeds, states, actions, steps))
        return steps

    def branch(self, seeds: Seeds, states: Rows, actions: np.ndarray) -> Steps:
        before, steps = self.calls, super().branch(seeds, states, actions)
        if steps.rewards.size:
            # Of each pair's draws, those of the extreme rewards are the likeliest to be rare.
            pairs = np.tile(np.arange(len(states)), 2)
            draws = np.append(steps.rewards.argmin(1), steps.rewards.argmax(1))
            kept = Steps(*(part[pairs, draws] for part in steps))
            self._note(before, replay.stepped(seeds[draws], states[pairs], actions[pairs], kept))
        return steps

    def outcomes(self, states: Rows, actions: np.ndarray) -> tuple[Steps, np.ndarray]:
        before, listed = self.calls, super().outcomes(states, actions)
        if len(states):
            self._note(before, replay.listed(states, actions, *listed))
        return listed

    def replayed(self, calls: Rows) -> Rows:
        """Earlier calls with today's answers, from the model itself and not from a journal."""
        listing, seeds, states, actions = self.answered.requests(calls)
        actions, again = actions.astype(int if self.spec.actions.whole else float), calls.copy()
        if not listing.all():
            given = seeds[~listing], states[~listing], actions[~listing]
            again[~listing] = replay.stepped(*given, HostSimulator.raw_step(self, *given))
        if listing.any():
            pairs = states[listing], actions[listing]
            again[listing] = replay.listed(*pairs, *HostSimulator.raw_outcomes(self, *pairs))
        return again

    def descriptions(self, calls: Rows) -> Rows:
        """The observation, the features and the mask of the state of each call."""
        return np.column_stack(self.view(self.answered.requests(calls)[2]))

    def _note(self, calls_before: int, calls: Rows) -> None:
        self.answered.add(calls)
        if self.calls.bit_length() > calls_before.bit_length():
            self._audit()

    def _audit(self) -> None:
        """Make some calls again: at once, and then twice after a reset."""
        known, rng = self.answered.calls(), np.random.default_rng(self.calls)
        # An extreme, a kind of step from near the head of the ranking, and any call at all.
        reaches = np.geomspace(2, max(len(known), 2), _AUDITED)
        calls = known[(rng.random(_AUDITED) * reaches).astype(int) % len(known)]
        seed, described, noise = draw_seeds(rng, 1), self.descriptions(calls), []
        repeats = replay.agree(self.replayed(calls), calls)
        for _ in range(2):
            HostSimulator.raw_draw(self, "reset", seed)
            repeats &= replay.agree(self.replayed(calls), calls)
            repeats &= replay.agree(self.descriptions(calls), described)
            noise.append(outside_noise(self.model))
        self.calls += 3 * _AUDITED
        if noise[0] != noise[1]:
            raise SteadyError(
                f"{self.spec.name} draws from a generator other than the `rng` that it is given, "
                "so no seed fixes its steps. Write rng.poisson(5), not np.random.poisson(5), and "
                "pass random_state=rng to SciPy."
            )
        if not repeats.all():
            _, _, states, actions = self.answered.requests(calls[~repeats])
            raise SteadyError(
                f"{self.name_step(states[0], actions[0])} gave another "
                "result when it was repeated under the same seed. One model serves many episodes "
                "at once, so keep all that changes, such as a clock, in the state and not on "
                "`self`; and draw only from the `rng` that is passed in."
            )

    def raw_draw(self, method: str, seeds: Seeds) -> Rows:
        drawn = self._methods.results(method, lambda: [generators(seeds)])
        return self._methods.rows(self.layout, drawn, method)

    def reset_draws_noise(self) -> bool:
        self.model.reset(rng := np.random.default_rng(0))
        return rng.bit_generator.state != np.random.default_rng(0).bit_generator.state

    def raw_starts(self) -> tuple[Rows, np.ndarray]:
        states, probabilities = self.model.starts()
        return self.layout.read(states), np.asarray(probabilities, float)

    def raw_step(self, seeds: Seeds, states: Rows, actions: np.ndarray) -> Steps:
        results = self._each("step", states, actions, seeds)
        steps = [as_step(self.model, result) for result in results]
        columns = zip(*steps, strict=True) if steps else [()] * len(Step._fields)
        after, rewards, terminated, truncated, durations, metrics = columns
        ended, metrics = np.array(terminated, bool), list(map(self._metrics, steps))
        try:
            rows = np.zeros_like(states)
            rows[~ended] = self.layout.gather([after[i] for i in np.flatnonzero(~ended).tolist()])
            rewards, durations = (
                np.array(n, float).reshape(len(rows)) for n in (rewards, durations)
            )
            metrics = np.array(metrics, float).reshape(len(rows), len(self._metric_names or ()))
        except MISFITS:
            misfit = next(i for i, step in enumerate(steps) if not self._fits(step))
            raise SteadyError(
                f"{self.name_step(states[misfit], actions[misfit])} gave {steps[misfit]}. The "
                "reward must be one number, like any duration and metric, and the state must not "
                f"change shape from {self.layout.show_example()}."
            ) from None
        return Steps(rows, rewards, ended, np.array(truncated, bool), durations, metrics)

    def raw_branch(self, seeds: Seeds, states: Rows, actions: np.ndarray) -> Steps:
        if len(states) < _FEWEST_BATCHED or not provides(self.model, "step_batch"):
            return super().raw_branch(seeds, states, actions)
        batches = [self._step_together(rng, states, actions) for rng in generators(seeds)]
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
        shape = len(listed), max((len(law) for _, law in listed), default=1)
        metrics = [self._metrics(step) for step, _ in listed]
        steps, probabilities = self._blank(*shape), np.zeros(shape)
        tables = *steps[:-1], *np.moveaxis(steps.metrics, -1, 0), probabilities
        for i, (step, law) in enumerate(listed):
            try:
                parts = self.layout.rows(step.state), *step[1:-1], *metrics[i], law
                for table, part in zip(tables, parts, strict=True):
                    table[i, : len(law)] = part
            except MISFITS as error:
                raise SteadyError(
                    f"{self.name_step(states[i], actions[i])} has outcomes that do not fit: give "
                    f"one state and reward for each probability ({error})."
                ) from None
        return steps, probabilities

    def raw_observe(self, states: Rows) -> Rows:
        seen = self._methods.results("observe", lambda: [self.layout.items(states)])
        return self._methods.rows(self.observation_layout, seen, "observe")

    def _each(self, method: str, states: Rows, actions: np.ndarray, *seeds: Seeds) -> list[Any]:
        """Call a method on each state and action. An exception says which of them raised it."""

        def arguments() -> list[Any]:
            plain = self.spec.actions.items(actions)
            return [*map(generators, seeds), self.layout.items(states), plain]

        return self._methods.results(
            method, arguments, lambda i: self.name_step(states[i], actions[i])
        )

    def _step_together(self, rng: np.random.Generator, states: Rows, actions: np.ndarray) -> Steps:
        result = self.model.step_batch(
            rng, self.layout.unpack(states), self.spec.actions.structured(actions.copy())
        )
        step = as_step(self.model, result)
        metrics, steps = self._metrics(step), self._blank(len(states))
        try:
            parts = self.layout.pack(step.state).reshape(states.shape), *step[1:-1], *metrics
            for table, part in zip((*steps[:-1], *steps.metrics.T), parts, strict=True):
                table[:] = part
        except MISFITS as error:
            raise SteadyError(
                f"{self.spec.name}.step_batch must return a Step with one state and reward for "
                f"each of the {len(states)} that it is given, on the first axis ({error})."
            ) from None
        steps.states[steps.terminated] = 0
        return steps

    def _metrics(self, step: Step) -> list[Any]:
        """In the order of their names, which the first step fixes."""
        if step.metrics is None and self._metric_names == ():
            return []
        names = metric_names(self.model, step)
        if self._metric_names not in (None, names):
            raise SteadyError(
                f"{self.spec.name} gave the metrics {list(names)} in one step, and "
                f"{list(self._metric_names or ())} in another. Give all of them in every step, "
                "with 0 where nothing happened."
            )
        self._metric_names = names
        return [step.metrics[name] for name in names] if step.metrics else []

    def _blank(self, *shape: int) -> Steps:
        states, metrics = (
            np.zeros((*shape, n)) for n in (self.layout.width, len(self.metric_names))
        )
        terminated, truncated = np.zeros((2, *shape), bool)
        return Steps(states, np.zeros(shape), terminated, truncated, np.ones(shape), metrics)

    def _fits(self, step: Any) -> bool:
        try:
            self.layout.gather([] if step.terminated else [step.state])
            for number in step.reward, step.duration, *self._metrics(step):
                np.array(number, float).reshape(())
        except MISFITS:
            return False
        return True


def _observer_of(model: NumpyModel) -> Observer:
    return HostSimulator(model).observer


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
