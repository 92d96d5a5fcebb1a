"""From a user's model to the interface that methods work with."""

from typing import Any

from ..contract import Contract
from ..errors import SteadyError
from ..model import Model, NumpyModel
from .compiled import CompiledSimulator
from .host import HostSimulator
from .world import World


def world_of(model: Any) -> World:
    """The world of a model. An adapter for an outside environment is its own world."""
    if isinstance(model, World):
        return model
    if isinstance(model, Model):
        return CompiledSimulator(model)
    if isinstance(model, NumpyModel):
        return HostSimulator(model)
    name = Contract.of(model).name
    raise SteadyError(f"{name} must subclass steadyrl.Model or steadyrl.NumpyModel.")
