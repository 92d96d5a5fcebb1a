"""A simulator that owns its loop, and calls back for decisions. Each episode runs on a thread."""

import copy
import math
import threading
import weakref
from collections.abc import Callable
from dataclasses import replace
from queue import SimpleQueue
from typing import Any

import numpy as np

from ..errors import SteadyError
from ..layout import MISFITS, Layout, Rows
from ..model import Step
from ..objectives import Objective
from ..policy import Observer
from ..simulation.environment import Environment, Steps
from ..simulation.noise import Seeds, generators
from ..spec import ModelSpec, metric_names

# Enough episodes side by side to share the cost of a policy's call.
_MOST_THREADS = 64
# A simulator that swallows the signal to stop is waited for this many seconds.
_PATIENCE = 5.0

Run = Callable[[Callable[..., Any], int], Any]


def from_callback(
    run: Run, *, action_space: Any, objective: Objective, hidden_state: bool = False
) -> "CallbackEnvironment":
    """A simulator that owns its loop, as SimPy's do, as a problem for `learn` and `evaluate`.

    Several episodes are in progress at once, though only one computes at a time. So `run` must keep
    an episode's state to itself, and draw from a generator of its own.

    Args:
        run: `run(decide, seed)` simulates one episode. Whenever it needs an action, it calls
            `decide(observation, reward=0, duration=1, metrics=None)`, with what has been earned,
            and the time that has passed, since its last call. If it returns, the episode ends, and
            any number that it returns is the last reward.
        action_space: a `Choice`, `Integers` or `Reals`, or a dictionary of them.
        hidden_state: whether observations leave something out, so that a policy needs memory.

    Returns:
        A problem, which takes the place of a model.

    >>> def run(decide, seed):
    ...     return 10 * decide(observation=0)
    >>> model = from_callback(run, action_space=sr.Choice(3), objective=sr.Episodic(1))
    >>> sr.evaluate(model, lambda observation: 2, steps=10).mean
    20.0
    """
    if not callable(run):
        raise SteadyError(f"from_callback needs a function run(decide, seed), not {run!r}.")
    return CallbackEnvironment(run, action_space, objective, hidden_state)


class _Stop(BaseException):
    """Unwinds an episode that is no longer wanted. `except Exception` lets it pass."""


class _Episode:
    """One call of `run`. It and its caller take turns."""

    def __init__(self, run: Run, seed: int) -> None:
        self._actions, self._reports = SimpleQueue(), SimpleQueue()
        self._thread = threading.Thread(target=self._work, args=(run, seed), daemon=True)
        self._stopping = False
        self._thread.start()

    def report(self) -> Step:
        """What leads up to the next decision, or to the end."""
        if isinstance(report := self._reports.get(), BaseException):
            raise report
        return report

    def step(self, action: Any) -> Step:
        self._actions.put(action)
        return self.report()

    def close(self) -> None:
        self._stopping = True
        self._actions.put(None)
        if self._thread is not threading.current_thread():
            self._thread.join(_PATIENCE)

    def _work(self, run: Run, seed: int) -> None:
        try:
            last = run(self._decide, seed)
            self._reports.put(Step(None, 0 if last is None else last, terminated=True))
        except BaseException as error:
            self._reports.put(error)

    def _decide(
        self, observation: Any, reward: Any = 0, duration: Any = 1, metrics: Any = None
    ) -> Any:
        if not self._stopping:
            self._reports.put(Step(observation, reward, duration=duration, metrics=metrics))
            action = self._actions.get()
            if not self._stopping:
                return action
        raise _Stop


class _Lanes:
    """The `VectorEnv`. The numbers of lanes stand for their states."""

    def __init__(self, environment: "CallbackEnvironment", count: int) -> None:
        self._environment, self._episodes = environment, {}
        self._rows = np.zeros((count, environment.observer.layout.width))
        self.close = weakref.finalize(self, _close, self._episodes)

    def reset(self, seeds: Seeds) -> np.ndarray:
        return self.restart(np.ones(len(seeds), bool), seeds, np.arange(len(seeds)))

    def restart(self, ended: np.ndarray, seeds: Seeds, states: np.ndarray) -> np.ndarray:
        for lane, rng in zip(states[ended].tolist(), generators(seeds[ended]), strict=True):
            if lane in self._episodes:
                self._episodes[lane].close()
            self._episodes[lane] = _Episode(self._environment.run, int(rng.integers(2**31)))
            self._see(lane, _first_observation(self._episodes[lane]))
        return states

    def observe(self, states: np.ndarray) -> Rows:
        return self._rows[states]

    def allowed(self, states: np.ndarray, observations: Rows) -> np.ndarray:
        return self._environment.observer.allowed(observations)

    def step(self, seeds: Seeds, states: np.ndarray, actions: np.ndarray) -> Steps:
        environment, reports = self._environment, []
        for lane, action in zip(
            states.tolist(), environment.spec.actions.items(actions), strict=True
        ):
            reports.append(report := self._episodes[lane].step(action))
            if not report.terminated:
                self._see(lane, report.state)
        environment.calls += len(reports)
        numbers = np.array([environment.numbers(report) for report in reports])
        ended = np.array([report.terminated for report in reports])
        return Steps(states, numbers[:, 0], ended, ended & False, numbers[:, 1], numbers[:, 2:])

    def _see(self, lane: int, observation: Any) -> None:
        """At once, since the simulator may go on to change its observation in place."""
        layout = self._environment.observer.layout
        try:
            self._rows[lane] = layout.gather([observation])[0]
        except MISFITS:
            raise SteadyError(
                f"`decide` was given the observation {observation!r:.200}, which is not shaped "
                f"like the first, {layout.show_example()}."
            ) from None


class CallbackEnvironment(Environment):
    """See `from_callback`. It runs up to two decisions of one episode, to see their shapes."""

    def __init__(
        self, run: Run, action_space: Any, objective: Objective, hidden_state: bool
    ) -> None:
        self.run, self.action_space, self.objective = run, action_space, objective
        self.hidden_state, self._lanes = hidden_state, weakref.WeakSet()
        name = getattr(run, "__name__", type(run).__name__)
        self.spec = replace(ModelSpec.of(self), name=name)
        self.observer, episode = Observer(), _Episode(run, 0)
        try:
            first = copy.deepcopy(_first_observation(episode))
            self.observer.spec, self.observer.layout = self.spec, Layout(first)
            space = self.spec.actions
            action = space.sample(space.unlimited[None], np.random.default_rng(0))
            self._metric_names = metric_names(self, step := episode.step(*space.items(action)))
            self.numbers(step)
        finally:
            episode.close()

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.run, self.action_space, self.objective, self.hidden_state)

    @property
    def metric_names(self) -> tuple[str, ...]:
        return self._metric_names

    def open(self, count: int) -> tuple[_Lanes, int]:
        self._lanes.add(lanes := _Lanes(self, count := min(count, _MOST_THREADS)))
        return lanes, count

    def release(self) -> None:
        super().release()
        for lanes in list(self._lanes):
            lanes.close()

    def numbers(self, report: Step) -> list[float]:
        """A report's reward, duration and metrics, checked. A metric that it leaves out is 0."""
        metrics = report.metrics or {}
        if unknown := metrics.keys() - set(self._metric_names):
            raise SteadyError(
                f"`decide` was given the metric {min(unknown)!r}, which its earlier calls lacked. "
                "Give all metrics in every call, with 0 where nothing happened."
            )
        given = [report.reward, report.duration, *(metrics.get(n, 0) for n in self._metric_names)]
        try:
            numbers = list(map(float, given))
        except (TypeError, ValueError):
            numbers = [math.nan]
        if not (all(map(math.isfinite, numbers)) and numbers[1] >= 0):
            raise SteadyError(
                f"{self.spec.name} gave the reward {report.reward!r:.100}, the duration "
                f"{report.duration!r:.100} and the metrics {metrics!r:.100}. Each must be one "
                "finite number, and a duration must not be negative."
            )
        self.timed |= numbers[1] != 1
        return numbers


def _first_observation(episode: _Episode) -> Any:
    if (report := episode.report()).terminated:
        raise SteadyError("`run` returned before it called `decide`. An episode needs a decision.")
    return report.state


def _close(episodes: dict[int, _Episode]) -> None:
    for episode in episodes.values():
        episode.close()
