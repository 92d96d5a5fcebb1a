"""The optional packages."""

from collections.abc import Iterator
from contextlib import contextmanager

from .errors import SteadyError


@contextmanager
def needs_extra(name: str) -> Iterator[None]:
    """Around imports: explain how to install the package `name`, if it is missing."""
    try:
        yield
    except ModuleNotFoundError as error:
        if error.name != name:
            raise
        raise SteadyError(f"This needs {name}: pip install 'steadyrl[{name}]'.") from None
