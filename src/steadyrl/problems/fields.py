"""Checks on the parameters of built-in problems."""

import math
from numbers import Real

from ..errors import SteadyError


def require_choice(name: str, value: object, *choices: str) -> None:
    if value not in choices:
        raise SteadyError(f"{name} must be {' or '.join(choices)}, not {value!r}.")


def require_positive(**parameters: object) -> None:
    for name, value in parameters.items():
        if not (isinstance(value, Real) and 0 < float(value) < math.inf):
            raise SteadyError(f"{name} must be a positive number, not {value!r}.")
