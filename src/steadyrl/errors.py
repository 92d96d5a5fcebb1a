"""The errors that a user can cause."""


class SteadyError(Exception):
    """A mistake in a model, a setting or a file. The message names the cause and the cure."""
