"""What a policy is to maximise."""

from dataclasses import dataclass
from numbers import Real
from typing import ClassVar

from .errors import SteadyError, as_count


class Objective:
    """How rewards are weighted over time. Methods read these attributes, not the class."""

    discount: float
    staged: ClassVar[bool] = False  # whether a policy must be told the stage
    continuing: ClassVar[bool] = False  # whether an ending leads on to `reset`, and time goes on

    @property
    def limit(self) -> int | None:
        """The number of steps after which the objective itself ends an episode, if it does."""
        return None

    @property
    def stages(self) -> int:
        """How many different stages a policy must be told."""
        return self.limit if self.limit and self.staged else 1


@dataclass(frozen=True)
class Discounted(Objective):
    """The sum of rewards, each weighted by `discount` ** t, where t is when its step began.

    Attributes:
        discount: from 0, and below 1.

    >>> class Tick(sr.NumpyModel):
    ...     num_actions, objective = 1, sr.Discounted(0.5)
    ...     def reset(self, rng):
    ...         return 0
    ...     def step(self, rng, state, action):
    ...         return sr.Step(state, 1)
    >>> round(sr.evaluate(Tick(), lambda state: 0, steps=1000).mean, 3)
    2.0
    """

    discount: float

    def __post_init__(self) -> None:
        if not (isinstance(self.discount, Real) and 0 <= self.discount < 1):
            raise SteadyError(
                f"Discounted needs a discount of at least 0 and below 1, not {self.discount!r}. "
                "Without discounting, use Average(), Episodic(max_steps) or FiniteHorizon(horizon)."
            )
        object.__setattr__(self, "discount", float(self.discount))


@dataclass(frozen=True)
class FiniteHorizon(Objective):
    """The discounted sum of `horizon` rewards. The best action may depend on the stage.

    Attributes:
        horizon: the number of stages.
        discount: from 0 to 1.

    >>> class Tick(sr.NumpyModel):
    ...     num_actions, objective = 1, sr.FiniteHorizon(3, discount=0.5)
    ...     def reset(self, rng):
    ...         return 0
    ...     def step(self, rng, state, action):
    ...         return sr.Step(state, 1)
    >>> round(sr.evaluate(Tick(), lambda state: 0, steps=1000).mean, 3)
    1.75
    """

    horizon: int
    discount: float = 1.0

    staged = True

    def __post_init__(self) -> None:
        object.__setattr__(self, "horizon", as_count("FiniteHorizon's horizon", self.horizon))
        if not (isinstance(self.discount, Real) and 0 <= self.discount <= 1):
            raise SteadyError(f"FiniteHorizon needs a discount from 0 to 1, not {self.discount!r}.")
        object.__setattr__(self, "discount", float(self.discount))

    @property
    def limit(self) -> int:
        return self.horizon


@dataclass(frozen=True)
class Average(Objective):
    """The long-run reward per unit of `duration`. An episode that ends restarts from `reset`.

    >>> class Tick(sr.NumpyModel):
    ...     num_actions, objective = 1, sr.Average()
    ...     def reset(self, rng):
    ...         return 0
    ...     def step(self, rng, state, action):
    ...         return sr.Step(state, 3, duration=2)
    >>> round(sr.evaluate(Tick(), lambda state: 0, steps=1000).mean, 3)
    1.5
    """

    discount = 1.0
    continuing = True


@dataclass(frozen=True)
class Episodic(Objective):
    """The total reward until termination, or until `max_steps` steps have been taken.

    Attributes:
        max_steps: the limit on an episode.

    >>> class Tick(sr.NumpyModel):
    ...     num_actions, objective = 1, sr.Episodic(10)
    ...     def reset(self, rng):
    ...         return 0
    ...     def step(self, rng, state, action):
    ...         return sr.Step(state + 1, 1, terminated=state == 3)
    >>> round(sr.evaluate(Tick(), lambda state: 0, steps=1000).mean, 3)
    4.0
    """

    max_steps: int

    discount = 1.0

    def __post_init__(self) -> None:
        object.__setattr__(self, "max_steps", as_count("Episodic's max_steps", self.max_steps))

    @property
    def limit(self) -> int:
        return self.max_steps
