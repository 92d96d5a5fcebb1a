"""The errors that a user can cause."""

from numbers import Integral


class SteadyError(Exception):
    """A mistake in a model, a setting or a file. The message names the cause and the cure."""


def require_count(name: str, value: object, least: int = 1) -> None:
    """Refuse a setting that is not a whole number of at least `least`."""
    if not isinstance(value, Integral) or int(value) < least:
        raise SteadyError(f"{name} must be a whole number of at least {least}, not {value!r}.")
